//! A pool of more classes than one list holds, which is ranked a chunk at a time.
//!
//! The draw is that from the sorted list of the pool: a group of ranks by its total, and then a rank
//! within it. One sweep finds those totals, and where each chunk starts. A chunk is ranked again when a
//! draw falls into it, so the whole list is never stored.

use super::{
    NEVER,
    choice::{FEW_CLASSES, choose_among, group_size, group_size_of},
    columns_of, for_rows, merged,
    nucleus::Nucleus,
    pool::Rows,
    ranking::{List, Ranking},
    sum_before,
    table::Place,
    take,
};
use crate::samplers::rows::across;
use randhlo_hlo::{DType::I32, Tensor, dims};
use randhlo_targets::ops::{Source, is_any};

/// No group of ranks is smaller, since a deep pool has more than 64 classes.
const LEAST_GROUP: usize = 16;

/// How many classes are ranked at once. It is a multiple of the size of any group of ranks.
pub(super) fn chunk_size(classes: usize) -> usize {
    group_size(classes).max(256).min(classes.next_power_of_two())
}

pub(super) struct Deep<'b> {
    /// The number of ranks that get noise, and the size of their groups. Both are scalars.
    ranks: Tensor<'b>,
    size: Tensor<'b>,
    /// The weight of each group's classes that `min_p` keeps.
    totals: Tensor<'b>,
    /// The weight that `top_p` asks for, which is infinite without one.
    quota: Tensor<'b>,
    /// The place that each chunk starts after.
    starts: List<'b>,
    /// The first chunk, into which most draws fall.
    first: List<'b>,
}

impl<'b> Deep<'b> {
    /// Sweeps over the pools of the rows that are wanted.
    pub fn new(rows: &Rows<'b>, is_wanted: Tensor<'b>) -> Self {
        let (table, settings) = (rows.whole.table, rows.settings);
        let (builder, length) = (table.builder(), chunk_size(table.classes));
        // With a `top_k` for each row, no row's noise may depend on another's.
        let ranks = match settings.top_k.rank() {
            0 => settings.top_k.max(FEW_CLASSES + 1),
            _ => builder.scalar(table.classes - 1, I32),
        };
        let size = group_size_of(ranks);
        let filled = |value: f64, width: usize, like: Tensor| {
            builder.full(value, &dims![table.rows(), width], like.dtype())
        };
        let (Place { score, class }, chunks) = (table.start(), table.classes.div_ceil(length) + 1);
        let initial = [
            builder.scalar(0, I32),
            filled(0.0, group_size(table.classes), score),
            score.full_like(0),
            filled(f64::INFINITY, chunks, score),
            filled(-1.0, chunks, class),
            filled(NEVER, length, score),
            filled(0.0, length, class),
        ];
        let goes_on =
            |[chunk, ..]: [Tensor<'b>; 7]| is_any(is_wanted & settings.top_k.gt(chunk * length));
        let step = |[chunk, totals, total, scores, classes, first @ ..]: [Tensor<'b>; 7]| {
            let list = ranked(rows, List { scores, classes }, class.full_like(0) + chunk);
            let (next, is_next) = (list.last(), columns_of(scores).eq(chunk + 1));
            let first = merged(chunk.eq(0), [list.scores, list.classes], first);
            let weights = rows.common_log_weight(list.scores).exp();
            [
                chunk + 1,
                totals + by_group(weights, chunk * length, size, totals.static_size(1)),
                total + rows.log_weight(list.scores).exp().sum(&[1]),
                is_next.select(across(next.score, scores), scores),
                is_next.select(across(next.class, classes), classes),
                first[0],
                first[1],
            ]
        };
        let [_, totals, total, scores, classes, first @ ..] =
            builder.while_loop(initial, goes_on, step);
        Self {
            ranks,
            size,
            totals,
            quota: settings.quota(total),
            starts: List { scores, classes },
            first: List { scores: first[0], classes: first[1] },
        }
    }

    /// Draws again among the ranks ahead, for as long as a row's draw lies outside its nucleus.
    pub fn draw(&self, rows: &Rows<'b>, source: &Source<'b>, is_wanted: Tensor<'b>) -> Tensor<'b> {
        let (builder, size, widest) = (source.builder(), self.size, self.totals.static_size(1));
        let end = rows.whole.table.end().class;
        let step = |[round, class, is_open, limit, totals]: [Tensor<'b>; 5]| {
            let [for_group, for_member] = source.branch(round).split();
            let group = choose_among(for_group, totals.ln(), (self.ranks + size - 1) / size);
            let (list, offset) = self.chunk_of(rows, group, is_open);
            let members = columns_of(totals);
            let is_member = members.lt(across(size.min(limit - group * size), members));
            let logits = take(list.scores, across(offset, members) + members);
            let log_weights = is_member.select(rows.common_log_weight(logits), NEVER);
            let member = choose_among(for_member, log_weights, size);

            let within = across(sum_before(log_weights.exp(), member), totals);
            let own = across(group, totals);
            let totals = members.lt(own).select(totals, members.eq(own).select(within, 0));
            let class = is_open.select(take(list.classes, offset + member), class);
            let is_outside = is_open & totals.sum(&[1]).ge(self.quota);
            [round + 1, class, is_outside, group * size + member, totals]
        };
        let first = [builder.scalar(0, randhlo_hlo::DType::U64), end, is_wanted, end, self.totals];
        if rows.settings.has_top_p.known() == Some(0.0) {
            return step(first)[1];
        }
        let goes_on =
            |[round, _, is_open, ..]: [Tensor<'b>; 5]| round.le(widest * widest) & is_any(is_open);
        builder.while_loop(first, goes_on, step)[1]
    }

    pub fn nucleus(&self, rows: &Rows<'b>, is_wanted: Tensor<'b>) -> Nucleus<'b> {
        let is_short = self.totals.cumsum(1).lt(across(self.quota, self.totals));
        let last = (rows.settings.top_k - 1) / self.size;
        let group = is_short.cast(I32).sum(&[1]).min(last);
        let (list, offset) = self.chunk_of(rows, group, is_wanted);
        let before = sum_before(self.totals, group - offset / self.size);
        Nucleus::in_list(rows, list, before, self.quota)
    }

    /// The chunk that holds each row's `group`, and where in it the group starts.
    fn chunk_of(
        &self,
        rows: &Rows<'b>,
        group: Tensor<'b>,
        is_wanted: Tensor<'b>,
    ) -> (List<'b>, Tensor<'b>) {
        let (rank, length) = (group * self.size, self.first.scores.static_size(1));
        let first = [self.first.scores, self.first.classes];
        let [scores, classes] = for_rows(is_wanted & rank.ge(length), first, || {
            let list = ranked(rows, self.starts, rank / length);
            [list.scores, list.classes]
        });
        (List { scores, classes }, rank % length)
    }
}

/// One `chunk` of each row, with -inf for the ranks that its `top_k` cuts.
fn ranked<'b>(rows: &Rows<'b>, starts: List<'b>, chunk: Tensor<'b>) -> List<'b> {
    let length = chunk_size(rows.whole.table.classes);
    let list = Ranking::new(rows.whole.table, length, Some(starts.place(chunk))).top(length);
    list.first(rows.settings.top_k - chunk * length)
}

/// The totals of `groups` groups of `size` ranks, over the `weights` of the ranks from `first` on.
fn by_group<'b>(
    weights: Tensor<'b>,
    first: Tensor<'b>,
    size: Tensor<'b>,
    groups: usize,
) -> Tensor<'b> {
    let (rows, parts) = (weights.shape()[0], weights.static_size(1) / LEAST_GROUP);
    let sums = weights.reshape(&dims![rows, parts, LEAST_GROUP]).sum(&[2]);
    let owners = (weights.builder().iota(&[parts], 0, I32) * LEAST_GROUP + first) / size;
    let sums = sums.broadcast_in_dim(&dims![rows, groups, parts], &[0, 2]);
    columns_of(sums).eq(owners.broadcast_to(sums.shape())).select(sums, 0).sum(&[2])
}
