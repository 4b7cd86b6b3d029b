//! The classes that `top_k` leaves to a row, which are its pool. How many they are decides how the
//! row is drawn. Each kind of pool has a branch, which runs only if some row has such a pool.

use super::{
    NEVER,
    choice::{Choice, FEW_CLASSES, group_size},
    deep::{Deep, chunk_size},
    for_rows, for_rows_with_cost, merged,
    ranking::{List, Ranking},
    settings::Settings,
};
use crate::registry::flushed;
use randhlo_hlo::Tensor;

/// From this many classes on, skipping the passes that a row does not need repays taking the rows in turns.
const LEAST_CLASSES_FOR_TURNS: usize = 20_000;

/// Logits, with what every pool needs to know of them.
pub(super) struct Rows<'b> {
    pub settings: Settings<'b>,
    pub whole: Choice<'b>,
    pub ranking: Ranking<'b>,
    /// The greatest logit.
    pub peak: Tensor<'b>,
    /// Whether the settings are valid, and the row has no NaN and a possible class.
    pub is_valid: Tensor<'b>,
}

pub(super) enum Pool<'b> {
    /// The first maximum alone.
    Best,
    /// Every class.
    Whole(Weighed<'b>),
    /// A few classes, in order. Those that a row's `top_k` cuts have the logit -inf.
    Listed(List<'b>, Weighed<'b>),
    /// More classes than one list holds.
    Deep(Deep<'b>),
}

/// A choice among logits, and each group's weight in the classes that `min_p` keeps.
#[derive(Clone, Copy)]
pub(super) struct Weighed<'b> {
    pub choice: Choice<'b>,
    pub totals: Tensor<'b>,
}

impl<'b> Rows<'b> {
    pub fn new(logits: Tensor<'b>, settings: Settings<'b>) -> Self {
        let whole =
            if settings.is_sharded { Choice::new(logits) } else { Choice::in_place(logits) };
        let ranking = Ranking::new(whole.table, most_listed(&settings, whole.table.classes), None);
        let peak = ranking.peak();
        let is_valid = settings.is_valid & peak.gt(NEVER);
        Self { settings, whole, ranking, peak: flushed(peak), is_valid }
    }

    /// What `compute` gives for each valid row's pool, and `invalid` for the other rows. It also gets
    /// the rows that have that pool, so that no loop waits for the others.
    pub fn by_pool<const N: usize>(
        &self,
        invalid: [Tensor<'b>; N],
        compute: impl Fn(&Pool<'b>, Tensor<'b>) -> [Tensor<'b>; N],
    ) -> [Tensor<'b>; N] {
        let (Settings { top_k, kept, .. }, classes) = (self.settings, self.whole.table.classes);
        let most_listed = most_listed(&self.settings, classes);
        let is_cut = top_k.gt(1) & top_k.lt(classes);
        let mut found = for_rows(kept.eq(1), invalid, || compute(&Pool::Best, self.is_valid));
        let mut add = |has_it: Tensor<'b>, is_costly, pool: &dyn Fn(Tensor<'b>) -> Pool<'b>| {
            if has_it.known() != Some(0.0) {
                let has_it = has_it & kept.gt(1);
                let is_wanted = has_it & self.is_valid;
                let own = || compute(&pool(is_wanted), is_wanted);
                found = for_rows_with_cost(is_costly, has_it, found, own);
            }
        };
        let is_costly = !self.settings.is_sharded && classes >= LEAST_CLASSES_FOR_TURNS;
        add(top_k.eq(classes), is_costly, &|_| Pool::Whole(self.weighed(self.whole)));
        if most_listed > 1 {
            // A list is never costly, since it reads only a few groups of the row.
            add(is_cut & top_k.le(most_listed), false, &|_| self.listed(most_listed));
        }
        if most_listed + 1 < classes {
            add(is_cut & top_k.gt(most_listed), is_costly, &|is_wanted| {
                Pool::Deep(Deep::new(self, is_wanted))
            });
        }
        merged(self.is_valid, found, invalid)
    }

    /// The log-weights of `logits`, which have a row for each of these rows.
    pub fn log_weight(&self, logits: Tensor<'b>) -> Tensor<'b> {
        self.settings.log_weight(logits, self.peak)
    }

    /// The same, with -inf for the classes that `min_p` cuts.
    pub fn common_log_weight(&self, logits: Tensor<'b>) -> Tensor<'b> {
        let log_weight = self.log_weight(logits);
        self.settings.is_rare(log_weight).select(NEVER, log_weight)
    }

    /// The weight that `top_p` asks of a pool, in each row that is wanted.
    pub fn quota(&self, pool: Weighed<'b>, is_wanted: Tensor<'b>) -> Tensor<'b> {
        self.settings.quota(self.total(pool, is_wanted))
    }

    /// The weight of a pool. It counts the classes that `min_p` cuts, which take a pass of their own.
    pub fn total(&self, pool: Weighed<'b>, is_wanted: Tensor<'b>) -> Tensor<'b> {
        let has_rare = self.settings.min_p.gt(0);
        let all = || [pool.choice.totals(|logits, _| self.log_weight(logits))];
        let [totals] = match has_rare.known() {
            Some(0.0) => [pool.totals],
            _ => for_rows(has_rare & is_wanted, [pool.totals], all),
        };
        totals.sum(&[1])
    }

    fn weighed(&self, choice: Choice<'b>) -> Weighed<'b> {
        Weighed { choice, totals: choice.totals(|logits, _| self.common_log_weight(logits)) }
    }

    /// With one `top_k` for all rows, the noise is that of a matrix of just the listed classes. With
    /// one for each, every row takes as much noise whatever its `top_k` is, so that no two share any.
    fn listed(&self, length: usize) -> Pool<'b> {
        let top_k = self.settings.top_k;
        let list = self.ranking.top(length).first(top_k);
        let choice = match top_k.rank() {
            0 if length <= FEW_CLASSES => Choice::among_first(list.scores, top_k.min(length)),
            0 => Choice::new(list.scores),
            _ => Choice::in_groups(list.scores, length.min(group_size(self.whole.table.classes))),
        };
        Pool::Listed(list, self.weighed(choice))
    }
}

/// The length of [`Pool::Listed`].
fn most_listed(settings: &Settings, classes: usize) -> usize {
    let known = settings.top_k.known().map(|count| count as usize);
    let fits = |count: &usize| (2..classes).contains(count) && *count <= chunk_size(classes);
    known.filter(fits).unwrap_or(FEW_CLASSES.min(classes - 1))
}
