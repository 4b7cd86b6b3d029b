//! Where each row's nucleus ends, and what it weighs. A draw needs neither, but a probability does.
//!
//! The nucleus is the fewest best classes whose weight reaches a quota. In a whole row, each pass
//! weighs the classes ahead of a guess, and the secant method improves the guess. Once the end is a few
//! classes away, those are ranked.

use super::{
    NEVER, for_rows, merged,
    pool::{Pool, Rows},
    ranking::{List, Ranking},
    table::Place,
};
use crate::samplers::{interval::Format, rows::across};
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::is_any;

/// How many classes are ranked to find the end. The search aims for the middle of them.
const WINDOW: usize = 64;
/// The secant method takes about five steps. After this many, every other step is a bisection.
const PATIENCE: usize = 10;

/// The classes that every setting keeps: those that `last` covers, unless `min_p` cuts them.
#[derive(Clone, Copy)]
pub(super) struct Nucleus<'b> {
    pub last: Place<'b>,
    pub weight: Tensor<'b>,
}

impl<'b> Nucleus<'b> {
    pub fn of(rows: &Rows<'b>, pool: &Pool<'b>, is_wanted: Tensor<'b>) -> Self {
        let zero = rows.peak.full_like(0);
        let quota = |(table, stages): (_, super::choice::Stages<'b>)| {
            let common = stages.total(table, |logits, _| rows.common_log_weight(logits).exp());
            (common, rows.quota((table, stages), common, is_wanted))
        };
        match pool {
            Pool::Best => Self {
                last: Place { score: rows.peak, class: rows.ranking.best() },
                weight: zero + 1,
            },
            &Pool::Listed(list) => Self::in_list(rows, list, zero, quota(rows.tabled(list)).1),
            Pool::Deep(deep) => deep.nucleus(rows, is_wanted),
            Pool::Whole => {
                let (common, quota) = quota((rows.table, rows.stages));
                let (all, is_cut) =
                    (Self { last: rows.table.end(), weight: common }, quota.lt(common));
                let is_cut = rows.settings.has_top_p & is_cut;
                Self::from(for_rows(is_cut, all.parts(), || search(rows, quota, is_cut).parts()))
            }
        }
    }

    /// The nucleus that ends in `list`, or at its end. The classes ahead of the list weigh `before`.
    pub fn in_list(rows: &Rows<'b>, list: List<'b>, before: Tensor<'b>, quota: Tensor<'b>) -> Self {
        let weights = rows.common_log_weight(list.scores).exp();
        let ahead = weights.cumsum(1).pad(1, 1, 0, 0).slice(1, 0..weights.static_size(1));
        let is_inside = ahead.lt(across(quota - before, ahead)) & list.scores.gt(NEVER);
        let count = is_inside.cast(DType::I32).sum(&[1]).max(1);
        Self { last: list.place(count - 1), weight: before + super::sum_before(weights, count) }
    }

    pub fn parts(self) -> [Tensor<'b>; 3] {
        [self.last.score, self.last.class, self.weight]
    }
}

impl<'b> From<[Tensor<'b>; 3]> for Nucleus<'b> {
    fn from([score, class, weight]: [Tensor<'b>; 3]) -> Self {
        Self { last: Place { score, class }, weight }
    }
}

/// The end of a row's nucleus lies behind `short`, and `enough` covers it.
#[derive(Clone, Copy)]
struct Search<'b> {
    step: Tensor<'b>,
    is_open: Tensor<'b>,
    /// Once the row is no longer open, this is its nucleus.
    short: Nucleus<'b>,
    enough: Nucleus<'b>,
    /// The last logit that was tried, and the log-odds of the weight that it covers.
    tried: [Tensor<'b>; 2],
    /// How the logit changes with those log-odds.
    slope: Tensor<'b>,
}

impl<'b> Search<'b> {
    fn parts(self) -> [Tensor<'b>; 11] {
        let ([a, b, c], [d, e, f]) = (self.short.parts(), self.enough.parts());
        [self.step, self.is_open, a, b, c, d, e, f, self.tried[0], self.tried[1], self.slope]
    }

    fn from([step, is_open, a, b, c, d, e, f, logit, odds, slope]: [Tensor<'b>; 11]) -> Self {
        let (short, enough) = ([a, b, c].into(), [d, e, f].into());
        Self { step, is_open, short, enough, tried: [logit, odds], slope }
    }
}

/// The nucleus of each whole row that is wanted.
fn search<'b>(rows: &Rows<'b>, quota: Tensor<'b>, is_wanted: Tensor<'b>) -> Nucleus<'b> {
    let Rows { table, settings, peak, .. } = *rows;
    let (builder, order) = (table.builder(), Ordinals(table.dtype));
    let (total, epsilon) = (quota / settings.top_p, Format::of(peak.dtype()).epsilon);
    let log_odds =
        |weight: Tensor<'b>| (weight.max(0.5) / (total - weight).max(total * epsilon)).ln();
    let weight_at = |logit: Tensor<'b>| rows.log_weight(logit).exp();

    // The last class of a nucleus typically weighs a few times the mean of those outside it.
    let first_guess = settings.temperature * (((total - quota) / table.classes).ln() + 2.5).min(-1);
    let tried = [peak, log_odds(peak.full_like(1))];
    let last_class = table.end().class.full_like(table.classes - 1);
    let start = Search {
        step: builder.scalar(0, DType::I32),
        is_open: is_wanted,
        short: [peak, table.start().class, peak.full_like(0)].into(),
        enough: [table.end().score, last_class, total].into(),
        tried,
        slope: first_guess / (log_odds(quota) - tried[1]).max(epsilon),
    };

    let step = |now: Search<'b>| {
        let Search { short, enough, tried: [logit, odds], slope, .. } = now;
        let guess = |weight: Tensor<'b>| logit + slope * (log_odds(weight) - odds);
        // Once the two have one logit, only the class is left to find.
        let (high, low) = (order.of(short.last.score), order.of(enough.last.score));
        let (is_tie, ties) = (high.le(low), enough.last.class - short.last.class);
        let at_end = weight_at(within(guess(quota), enough.last.score, short.last.score));
        let lacking = quota - short.weight;
        let is_near = lacking.le(at_end * (WINDOW * 3 / 4) + quota * (4.0 * epsilon))
            | is_tie & ties.le(WINDOW);

        let weigh = || {
            let aim = quota - at_end * (WINDOW * 3 / 8);
            let (guess, is_lost) = (guess(aim), now.step.ge(PATIENCE) & (now.step & 1).eq(0));
            let is_usable = guess.ge(enough.last.score) & guess.le(short.last.score) & !is_lost;
            let middle = (high >> 1) + (low >> 1) + (high & low & 1);
            let ordinal = is_usable.select(order.of(guess), middle).max(low + 1).min(high);
            let share = is_lost.select(0.5, (aim - short.weight) / (enough.weight - short.weight));
            let skipped = (within(share, peak.full_like(0), peak.full_like(1))
                * ties.cast(peak.dtype()))
            .cast(DType::I32);
            let class = is_tie.select(short.last.class + skipped.max(1).min(ties - 1), last_class);
            let pivot = Place { score: order.value(ordinal), class };
            let weight = rows.stages.total(table, |logits, classes| {
                pivot.covers(logits, classes).select(rows.log_weight(logits).exp(), 0)
            });
            // The place after the last class of a logit is the one before the first of the next.
            let next = [order.value(ordinal - 1), table.start().class, weight];
            let found = [pivot.score, pivot.class, weight];
            let (is_short, tried) = (weight.lt(quota), [pivot.score, log_odds(weight)]);
            let secant = (tried[0] - logit) / (tried[1] - odds);
            Search {
                short: merged(is_short, merged(is_tie, found, next), short.parts()).into(),
                enough: merged(is_short, enough.parts(), found).into(),
                tried,
                slope: (secant.lt(0) & secant.is_finite()).select(secant, slope * 2),
                ..now
            }
        };
        let rank = || {
            let list = Ranking::new(table, WINDOW, Some(short.last)).top(WINDOW);
            let found = Nucleus::in_list(rows, list, short.weight, quota);
            // Sums in another order round otherwise, so the quota alone might never be met.
            let has_ended = found.weight.ge(quota * (1.0 - 4.0 * epsilon))
                | list.last().covers(enough.last.score, enough.last.class)
                | list.last().score.eq(NEVER);
            Search { is_open: now.is_open & !has_ended, short: found, ..now }
        };
        let is_far = now.is_open & !is_near;
        let moved = |is_moved: Tensor<'b>, next: Search<'b>| {
            let mut parts =
                merged(is_moved, next.parts(), now.parts().map(|it| it.spread_to(peak.shape())));
            parts[0] = now.step + 1;
            parts
        };
        is_any(is_far).branch(|| moved(is_far, weigh()), || moved(now.is_open, rank()))
    };
    let goes_on = |state| is_any(Search::from(state).is_open);
    Search::from(builder.while_loop(start.parts(), goes_on, |state| step(Search::from(state))))
        .short
}

/// `x` moved into the interval. A NaN goes to `low`.
fn within<'b>(x: Tensor<'b>, low: Tensor<'b>, high: Tensor<'b>) -> Tensor<'b> {
    x.gt(low).select(x.min(high), low)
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
