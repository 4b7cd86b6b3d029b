//! The end of a whole row's nucleus, with no sort.
//!
//! A sample of the row gives the first guess. Each pass weighs the classes ahead of a guess, and the secant
//! method improves it. Once the end is a few classes away, those are ranked.

use super::{
    NEVER, merged,
    nucleus::Nucleus,
    pool::Rows,
    ranking::Ranking,
    table::{Place, Table},
};
use crate::samplers::{interval::Format, rows::across};
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::is_any;

/// How many classes are ranked to find the end.
const WINDOW: usize = 64;
/// The sample's secant spans a thirty-second of the log-weights. A narrower one would be mostly noise.
const HALVINGS: usize = 5;
/// For this many passes, the sample gives a better slope than the last two guesses do.
const TRUSTED: usize = 2;
/// The secant method takes about three passes. After this many, every other one is a bisection.
const PATIENCE: usize = 10;

/// The nucleus of each wanted row, given the classes that `min_p` keeps and the weight of all.
pub(super) fn search<'b>(
    rows: &Rows<'b>,
    common: Nucleus<'b>,
    total: Tensor<'b>,
    is_wanted: Tensor<'b>,
) -> Nucleus<'b> {
    let table = rows.whole.table;
    let search = Search { rows, table, quota: rows.settings.quota(total), total };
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
    quota: Tensor<'b>,
    total: Tensor<'b>,
}

impl<'b> Search<'_, 'b> {
    fn start(&self, is_open: Tensor<'b>) -> State<'b> {
        let (zero, before_first) = (self.quota.full_like(0), self.table.start().class);
        State {
            is_open,
            passes: before_first.full_like(0),
            short: [self.rows.peak, before_first, zero].into(),
            enough: [self.table.end().score, before_first + self.table.classes, self.total].into(),
            line: self.line_of_sample(),
        }
    }

    /// The first secant, from a bisection on a sample of the row. The sample estimates the weight behind
    /// a guess, and not that ahead of it, which may lie in a few classes that it misses.
    fn line_of_sample(&self) -> [Tensor<'b>; 3] {
        let (weights, stride) =
            self.table.sample(self.rows.whole.size, |logits| self.rows.log_weight(logits).exp());
        let halve = |[step, low, low_odds, high, high_odds]: [Tensor<'b>; 5]| {
            let middle = (low + high) / 2;
            let behind = weights.lt(across(middle.exp(), weights)).select(weights, 0).sum(&[1]);
            let odds = self.log_odds(self.total - behind * stride);
            let (lower, upper) = ([low, low_odds, middle, odds], [middle, odds, high, high_odds]);
            let [low, low_odds, high, high_odds] =
                merged(odds.lt(self.log_odds(self.quota)), lower, upper);
            [step + 1, low, low_odds, high, high_odds]
        };
        // No class outside the nucleus outweighs its last one, so that weighs at least this much.
        let least = (self.weight_behind(self.quota) / self.table.classes).ln();
        let (builder, zero) = (self.table.builder(), self.quota.full_like(0));
        let step = builder.scalar(0, DType::I32);
        let first = [step, least, self.log_odds(self.total), zero, self.log_odds(zero + 1)];
        let [_, low, low_odds, high, high_odds] =
            builder.while_loop(first, |[step, ..]| step.lt(HALVINGS), halve);
        [high, high_odds, (low - high) / (low_odds - high_odds).max(self.rounding())]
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
        // Where the type has few values, a good guess may round to the one just past a bound.
        let (is_number, guess) = (guess.eq(guess), ordinals.of(guess));
        let is_usable = is_number & guess.ge(low) & guess.le(high + 1) & !is_lost;
        let middle = (high >> 1) + (low >> 1) + (high & low & 1);
        let ordinal = is_usable.select(guess, middle).max(low + 1).min(high);

        let (share, between) =
            ((aim - short.weight) / (enough.weight - short.weight), now.classes_between());
        let share = (share.ge(0) & share.le(1) & !is_lost).select(share, 0.5);
        let skipped =
            (share * between.cast(share.dtype())).cast(DType::I32).max(1).min(between - 1);
        let class = now.is_tie().select(short.last.class + skipped, self.table.classes - 1);

        let pivot = Place { score: ordinals.value(ordinal), class };
        let ahead = |logits, classes| {
            pivot.covers(logits, classes).select(self.rows.log_weight(logits), NEVER)
        };
        let weight = self.rows.whole.totals(ahead).sum(&[1]);
        // The place after the last class of a score is the one before the first class of the next.
        let next = [ordinals.value(ordinal - 1), self.table.start().class, weight];
        let (found, is_short) = ([pivot.score, pivot.class, weight], weight.lt(self.quota));
        let point = [self.rows.log_weight(pivot.score), self.log_odds(weight)];
        let secant = (point[0] - tried) / (point[1] - odds);
        let secant = (secant.lt(0) & secant.is_finite()).select(secant, slope * 2);
        State {
            passes: now.passes + 1,
            short: merged(is_short, merged(now.is_tie(), found, next), short.parts()).into(),
            enough: merged(is_short, enough.parts(), found).into(),
            line: [point[0], point[1], now.passes.lt(TRUSTED).select(slope, secant)],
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
        (weight.max(0.5) / self.weight_behind(weight)).ln()
    }

    /// What is left of the total after `weight`. It is never 0.
    fn weight_behind(&self, weight: Tensor<'b>) -> Tensor<'b> {
        (self.total - weight).max(self.total * self.rounding())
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
