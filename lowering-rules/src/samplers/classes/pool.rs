//! The classes that `top_k` leaves to a row, which are its pool. How many they are decides how the
//! row is drawn, and a way that no row takes does not run.

use super::{
    NEVER,
    choice::{FEW_CLASSES, Stages, group_size},
    deep::{Deep, chunk_size},
    for_rows,
    ranking::{List, Ranking},
    settings::Settings,
    table::Table,
};
use randhlo_hlo::Tensor;

/// Logits, with what every pool needs to know of them.
pub(super) struct Rows<'b> {
    pub settings: Settings<'b>,
    pub table: Table<'b>,
    pub stages: Stages<'b>,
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
    Whole,
    /// A few classes, in order. Those that a row's `top_k` cuts have the logit -inf.
    Listed(List<'b>),
    /// More classes than one list holds.
    Deep(Deep<'b>),
}

impl<'b> Rows<'b> {
    pub fn new(logits: Tensor<'b>, settings: Settings<'b>) -> Self {
        let (table, stages) = Stages::for_all(logits);
        let ranking = Ranking::new(table, most_listed(&settings, table.classes), None);
        let peak = ranking.peak();
        Self {
            settings,
            table,
            stages,
            ranking,
            peak,
            is_valid: settings.is_valid & peak.gt(NEVER),
        }
    }

    /// What `compute` gives for each valid row's pool, and `invalid` for the other rows. It also gets
    /// the rows that have that pool, so that no loop waits for the others.
    pub fn by_pool<const N: usize>(
        &self,
        invalid: [Tensor<'b>; N],
        compute: impl Fn(&Pool<'b>, Tensor<'b>) -> [Tensor<'b>; N],
    ) -> [Tensor<'b>; N] {
        let (Settings { top_k, kept, .. }, classes) = (self.settings, self.table.classes);
        let most_listed = most_listed(&self.settings, classes);
        let is_cut = top_k.gt(1) & top_k.lt(classes);
        let mut found = for_rows(kept.eq(1), invalid, || compute(&Pool::Best, self.is_valid));
        let mut add = |has_it: Tensor<'b>, pool: &dyn Fn(Tensor<'b>) -> Pool<'b>| {
            if has_it.known() != Some(0.0) {
                let (has_it, is_wanted) =
                    (has_it & kept.gt(1), has_it & kept.gt(1) & self.is_valid);
                found = for_rows(has_it, found, || compute(&pool(is_wanted), is_wanted));
            }
        };
        add(top_k.eq(classes), &|_| Pool::Whole);
        if most_listed > 1 {
            let listed = |_| Pool::Listed(self.ranking.top(most_listed).first(top_k));
            add(is_cut & top_k.le(most_listed), &listed);
        }
        if most_listed + 1 < classes {
            add(is_cut & top_k.gt(most_listed), &|is_wanted| {
                Pool::Deep(Deep::new(self, is_wanted))
            });
        }
        super::merged(self.is_valid, found, invalid)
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

    /// The weight that `top_p` asks for in `table`, of which `min_p` keeps the weight `common`. It is
    /// infinite in a row that has no `top_p`, or is not wanted.
    pub fn quota(
        &self,
        (table, stages): (Table<'b>, Stages<'b>),
        common: Tensor<'b>,
        is_wanted: Tensor<'b>,
    ) -> Tensor<'b> {
        let Settings { has_top_p, top_p, min_p, .. } = self.settings;
        let [total] = for_rows(has_top_p & min_p.gt(0) & is_wanted, [common], || {
            [stages.total(table, |logits, _| self.log_weight(logits).exp())]
        });
        (has_top_p & is_wanted).select(total * top_p, f64::INFINITY)
    }

    /// The table of a list, and the stages that give each row its own noise. With one `top_k` for all
    /// rows, they are those of a matrix that has just the listed classes.
    pub fn tabled(&self, list: List<'b>) -> (Table<'b>, Stages<'b>) {
        let (top_k, width) = (self.settings.top_k, list.scores.static_size(1));
        match top_k.rank() {
            0 if width <= FEW_CLASSES => {
                (Table::new(list.scores, 1), Stages::One(top_k.min(width)))
            }
            0 => Stages::for_all(list.scores),
            _ => Stages::of(list.scores, width.min(group_size(self.table.classes))),
        }
    }
}

/// The length of [`Pool::Listed`].
fn most_listed(settings: &Settings, classes: usize) -> usize {
    let known = settings.top_k.known().map(|count| count as usize);
    let fits = |count: &usize| (2..classes).contains(count) && *count <= chunk_size(classes);
    known.filter(fits).unwrap_or(FEW_CLASSES.min(classes - 1))
}
