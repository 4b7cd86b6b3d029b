//! The end of a whole row's nucleus, with no sort.
//!
//! Each pass weighs the classes ahead of a guess, and the secant method improves the guess. Once the end
//! is a few classes away, those are ranked.

use super::{
    choice::Choice,
    merged,
    nucleus::Nucleus,
    pool::Rows,
    ranking::Ranking,
    table::{Place, Table},
};
use crate::samplers::interval::Format;
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::is_any;

/// How many classes are ranked to find the end.
const WINDOW: usize = 64;
/// The secant method takes about five passes. After this many, every other one is a bisection.
const PATIENCE: usize = 10;

/// The nucleus of each wanted row, given the classes that `min_p` keeps.
pub(super) fn search<'b>(
    rows: &Rows<'b>,
    common: Nucleus<'b>,
    is_wanted: Tensor<'b>,
) -> Nucleus<'b> {
    let Choice { table, size, .. } = rows.whole;
    // A pass over stored weights takes half as long as one that computes them.
    let weights = table.mapped(|logits| rows.log_weight(logits).exp());
    let total = weights.totals(size, |weights, _| weights).sum(&[1]);
    let search = Search { rows, table, weights, quota: rows.settings.quota(total), total };
    let repeat = |start: State<'b>,
                  goes_on: &dyn Fn(State<'b>) -> Tensor<'b>,
                  step: &dyn Fn(State<'b>) -> State<'b>| {
        let advance =
            |parts| merged(goes_on(State::of(parts)), step(State::of(parts)).parts(), parts);
        State::of(table.builder().while_loop(
            start.parts(),
            |it| is_any(goes_on(State::of(it))),
            advance,
        ))
    };
    let narrowed =
        |start| repeat(start, &|it| it.is_open & !search.is_near(it), &|it| search.weigh(it));
    let is_cut = is_wanted & search.quota.lt(common.weight);
    let found = repeat(search.start(is_cut), &|it| it.is_open, &|it| search.rank(narrowed(it)));
    merged(is_cut, found.short.parts(), common.parts()).into()
}

/// Where each row's search stands.
#[derive(Clone, Copy)]
struct State<'b> {
    is_open: Tensor<'b>,
    passes: Tensor<'b>,
    /// Some best classes that weigh too little. Once the row is no longer open, they are its nucleus.
    short: Nucleus<'b>,
    /// Some that weigh enough.
    enough: Nucleus<'b>,
    /// The secant: the last log-weight that was tried, the log-odds of the weight ahead of it, and how
    /// the first changes with the second.
    line: [Tensor<'b>; 3],
}

impl<'b> State<'b> {
    fn parts(self) -> [Tensor<'b>; 11] {
        let ([a, b, c], [d, e, f], [g, h, i]) =
            (self.short.parts(), self.enough.parts(), self.line);
        [self.is_open, self.passes, a, b, c, d, e, f, g, h, i]
    }

    fn of([is_open, passes, a, b, c, d, e, f, line @ ..]: [Tensor<'b>; 11]) -> Self {
        Self { is_open, passes, short: [a, b, c].into(), enough: [d, e, f].into(), line }
    }

    /// Whether the two bounds have one score, so that only the class is left to find.
    fn is_tie(self) -> Tensor<'b> {
        self.short.last.score.le(self.enough.last.score)
    }

    fn classes_between(self) -> Tensor<'b> {
        self.enough.last.class - self.short.last.class
    }
}

struct Search<'r, 'b> {
    rows: &'r Rows<'b>,
    table: Table<'b>,
    weights: Table<'b>,
    quota: Tensor<'b>,
    total: Tensor<'b>,
}

impl<'b> Search<'_, 'b> {
    fn start(&self, is_open: Tensor<'b>) -> State<'b> {
        let (zero, before_first) = (self.quota.full_like(0), self.table.start().class);

        // The last class of a nucleus typically weighs a dozen times the mean of those outside it.
        let guess = (((self.total - self.quota) / self.table.classes).ln() + 2.5).min(-1);
        let odds = self.log_odds(zero + 1);
        State {
            is_open,
            passes: before_first.full_like(0),
            short: [self.rows.peak, before_first, zero].into(),
            enough: [self.table.end().score, before_first + self.table.classes, self.total].into(),
            line: [zero, odds, guess / (self.log_odds(self.quota) - odds).max(self.rounding())],
        }
    }

    /// Whether the end is likely to lie within a window of the classes that weigh too little.
    fn is_near(&self, now: State<'b>) -> Tensor<'b> {
        let reach = self.weight_at_end(now) * (WINDOW * 7 / 8) + self.quota * self.rounding();
        (self.quota - now.short.weight).le(reach) | now.is_tie() & now.classes_between().le(WINDOW)
    }

    /// One pass, which moves one of the two bounds.
    fn weigh(&self, now: State<'b>) -> State<'b> {
        let (State { short, enough, line: [tried, odds, slope], .. }, ordinals) =
            (now, Ordinals(self.table.dtype));
        let aim = self.quota - self.weight_at_end(now) * (WINDOW * 7 / 16);
        let is_lost = now.passes.ge(PATIENCE) & (now.passes & 1).eq(0);

        let (high, low, guess) =
            (ordinals.of(short.last.score), ordinals.of(enough.last.score), self.guess(now, aim));
        let is_usable = guess.ge(enough.last.score) & guess.le(short.last.score) & !is_lost;
        let middle = (high >> 1) + (low >> 1) + (high & low & 1);
        let ordinal = is_usable.select(ordinals.of(guess), middle).max(low + 1).min(high);

        let (share, between) =
            ((aim - short.weight) / (enough.weight - short.weight), now.classes_between());
        let share = (share.ge(0) & share.le(1) & !is_lost).select(share, 0.5);
        let skipped =
            (share * between.cast(share.dtype())).cast(DType::I32).max(1).min(between - 1);
        let class = now.is_tie().select(short.last.class + skipped, self.table.classes - 1);

        let pivot = Place { score: ordinals.value(ordinal), class };
        let ahead = |[logits, weights]: [Tensor<'b>; 2], classes| {
            pivot.covers(logits, classes).select(weights, 0)
        };
        let weight =
            Table::totals_over([self.table, self.weights], self.rows.whole.size, ahead).sum(&[1]);
        // The place after the last class of a score is the one before the first class of the next.
        let next = [ordinals.value(ordinal - 1), self.table.start().class, weight];
        let (found, is_short) = ([pivot.score, pivot.class, weight], weight.lt(self.quota));
        let point = [self.rows.log_weight(pivot.score), self.log_odds(weight)];
        let secant = (point[0] - tried) / (point[1] - odds);
        State {
            passes: now.passes + 1,
            short: merged(is_short, merged(now.is_tie(), found, next), short.parts()).into(),
            enough: merged(is_short, enough.parts(), found).into(),
            line: [
                point[0],
                point[1],
                (secant.lt(0) & secant.is_finite()).select(secant, slope * 2),
            ],
            ..now
        }
    }

    /// Ranks the next classes, which most likely ends the search.
    fn rank(&self, now: State<'b>) -> State<'b> {
        let list = Ranking::new(self.table, WINDOW, Some(now.short.last)).top(WINDOW);
        let short = Nucleus::in_list(self.rows, list, now.short.weight, self.quota);
        // Sums in another order round otherwise, so the quota alone might never be met.
        let has_ended = short.weight.ge(self.quota * (1.0 - self.rounding()))
            | list.last().covers(now.enough.last.score, now.enough.last.class)
            | self.rows.common_log_weight(list.last().score).exp().eq(0);
        State { is_open: !has_ended, short, ..now }
    }

    /// The score ahead of which the secant expects this `weight`.
    fn guess(&self, now: State<'b>, weight: Tensor<'b>) -> Tensor<'b> {
        let [tried, odds, slope] = now.line;
        self.rows.settings.logit(tried + slope * (self.log_odds(weight) - odds), self.rows.peak)
    }

    /// What the last class of the nucleus is likely to weigh.
    fn weight_at_end(&self, now: State<'b>) -> Tensor<'b> {
        let (guess, low) = (self.guess(now, self.quota), now.enough.last.score);
        self.rows.log_weight(guess.gt(low).select(guess.min(now.short.last.score), low)).exp()
    }

    /// For real logits, this is nearly linear in the log-weight at which the classes are cut.
    fn log_odds(&self, weight: Tensor<'b>) -> Tensor<'b> {
        (weight.max(0.5) / (self.total - weight).max(self.total * self.rounding())).ln()
    }

    /// The relative error of a sum of weights.
    fn rounding(&self) -> f64 {
        2.0 * Format::of(self.quota.dtype()).epsilon
    }
}

/// Numbers the values that a table of this type may hold, in their order.
#[derive(Clone, Copy)]
struct Ordinals(DType);

impl Ordinals {
    /// The signed type of the same width, and the number of subnormals that a table leaves out.
    fn bits(self) -> (DType, i64) {
        match self.0 {
            DType::F16 => (DType::I16, 0),
            DType::BF16 => (DType::I16, (1 << 7) - 1),
            DType::F32 => (DType::I32, (1 << 23) - 1),
            _ => (DType::I64, (1 << 52) - 1),
        }
    }

    fn of(self, x: Tensor) -> Tensor {
        let (signed, subnormals) = self.bits();
        let magnitude =
            (x.abs().cast(self.0).bitcast(signed).at_least_32_bits() - subnormals).max(0);
        x.lt(0).select(-magnitude, magnitude)
    }

    fn value(self, ordinal: Tensor) -> Tensor {
        let (signed, subnormals) = self.bits();
        let bits = ordinal.eq(0).select(0, ordinal.abs() + subnormals);
        let magnitude = bits.cast(signed).bitcast(self.0).cast(self.0.widened());
        ordinal.lt(0).select(-magnitude, magnitude)
    }
}
