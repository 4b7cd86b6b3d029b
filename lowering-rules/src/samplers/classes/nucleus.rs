//! Where each row's nucleus ends, and what it weighs. A draw needs neither, but a probability does.

use super::{
    NEVER, for_rows,
    pool::{Pool, Rows},
    ranking::List,
    search::search,
    sum_before,
    table::Place,
};
use crate::samplers::rows::across;
use randhlo_hlo::{DType, Tensor};

/// The classes that every setting keeps: those that `last` covers, unless `min_p` cuts them.
#[derive(Clone, Copy)]
pub(super) struct Nucleus<'b> {
    pub last: Place<'b>,
    pub weight: Tensor<'b>,
}

impl<'b> Nucleus<'b> {
    /// The nucleus of each row that is wanted.
    pub fn of(rows: &Rows<'b>, pool: &Pool<'b>, is_wanted: Tensor<'b>) -> Self {
        let (zero, has_top_p) = (rows.peak.full_like(0), rows.settings.has_top_p);
        match *pool {
            Pool::Best => Self::from([rows.peak, rows.ranking.best(), zero + 1]),
            Pool::Listed(list, pool) => {
                Self::in_list(rows, list, zero, rows.quota(pool, is_wanted))
            }
            Pool::Deep(ref deep) => deep.nucleus(rows, is_wanted),
            Pool::Whole(pool) => {
                let all = Self { last: rows.whole.table.end(), weight: pool.totals.sum(&[1]) };
                let is_wanted = is_wanted & has_top_p;
                let cut = || search(rows, all, rows.total(pool, is_wanted), is_wanted).parts();
                for_rows(has_top_p, all.parts(), cut).into()
            }
        }
    }

    /// The fewest classes that weigh `quota`, or all up to the end of `list`. Those ahead of the list
    /// weigh `before`.
    pub fn in_list(rows: &Rows<'b>, list: List<'b>, before: Tensor<'b>, quota: Tensor<'b>) -> Self {
        let weights = rows.common_log_weight(list.scores).exp();
        let ahead = weights.cumsum(1).pad(1, 1, 0, 0).slice(1, 0..weights.static_size(1));
        let is_inside = ahead.lt(across(quota - before, ahead)) & list.scores.gt(NEVER);
        let count = is_inside.cast(DType::I32).sum(&[1]).max(1);
        Self { last: list.place(count - 1), weight: before + sum_before(weights, count) }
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
