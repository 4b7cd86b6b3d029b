//! The best classes of each row, in order, with no sort of a long row.
//!
//! The n best classes all lie in the n groups with the greatest maxima. That also holds for groups of
//! groups, so the search descends a tree of maxima, and reads n groups at each level.

use super::{
    NEVER, columns_of, first_greatest,
    table::{Place, Table, behind},
    take,
};
use crate::samplers::rows::across;
use randhlo_hlo::{Tensor, dims};

/// The most classes that one maximum stands for. A table's groups must be a multiple of it.
pub(super) const SPAN: usize = 64;

/// Some classes of each row, in order.
#[derive(Clone, Copy)]
pub(super) struct List<'b> {
    pub scores: Tensor<'b>,
    /// Where the score is -inf, this may be any number.
    pub classes: Tensor<'b>,
}

impl<'b> List<'b> {
    /// The place of one column in each row.
    pub fn place(self, column: Tensor<'b>) -> Place<'b> {
        Place { score: take(self.scores, column), class: take(self.classes, column) }
    }

    pub fn last(self) -> Place<'b> {
        let last = self.scores.static_size(1) - 1;
        Place { score: self.scores.at(1, last), class: self.classes.at(1, last) }
    }

    /// The same, with -inf from column `count` on.
    pub fn first(self, count: Tensor<'b>) -> Self {
        let is_kept = columns_of(self.scores).lt(across(count, self.scores));
        Self { scores: is_kept.select(self.scores, NEVER), ..self }
    }
}

pub(super) struct Ranking<'b> {
    /// The table, and then the maxima of each level's groups.
    levels: Vec<Table<'b>>,
    /// The size of those groups.
    fan: usize,
    after: Option<Place<'b>>,
}

impl<'b> Ranking<'b> {
    /// Prepares to find up to `count` of the classes that lie behind `after`.
    pub fn new(table: Table<'b>, count: usize, after: Option<Place<'b>>) -> Self {
        // The groups that are read travel between devices, so a longer list takes smaller ones.
        let fan = if count <= 64 { 8 } else { 4 };
        let mut levels = vec![table];
        while let Some(&level) = levels.last()
            && table.is_long()
            && level.width * SPAN > table.width
            && level.width / fan > count
        {
            levels.push(level.maxima(fan, after.filter(|_| levels.len() == 1)));
        }
        Self { levels, fan, after }
    }

    /// [`Table::peak`], for a ranking of all the classes.
    pub fn peak(&self) -> Tensor<'b> {
        self.levels[self.levels.len() - 1].peak()
    }

    /// The best class of each row.
    pub fn best(&self) -> Tensor<'b> {
        let group = first_greatest(self.coarsest()[0]);
        match self.fan.pow(self.levels.len() as u32 - 1) {
            1 => group,
            span => {
                let [scores, classes] = self.levels[0].members(span, group);
                group * span + first_greatest(behind(self.after, scores, classes))
            }
        }
    }

    /// The `count` best classes of each row.
    pub fn top(&self, count: usize) -> List<'b> {
        let scores = self.coarsest()[0];
        let mut list =
            sorted_top(scores.pad(1, 0, count.saturating_sub(scores.static_size(1)), NEVER), count);
        if self.levels.len() > 1 {
            // This gather changes nothing, but stops a partitioner from splitting the list as it has
            // split the classes. It would then gather the far larger levels below.
            list.classes = take(list.classes, columns_of(list.classes));
        }
        for (depth, level) in self.levels.iter().enumerate().rev().skip(1) {
            // The sort is stable, so groups in ascending order put the lower class first among equals.
            let [groups] = level.builder().sort([list.classes], 1, |[a], [b]| a.lt(b));
            let shape = dims![level.rows(), count * self.fan];
            let [scores, members] = level.members(self.fan, groups).map(|it| it.reshape(&shape));
            let scores = behind(self.after.filter(|_| depth == 0), scores, members);
            // With the others out of the way, the heap of a backend's top-k seldom changes.
            let is_out = scores.lt(across(list.last().score, scores));
            list = sorted_top(is_out.select(NEVER, scores), count);
            list.classes = take(members, list.classes);
        }
        list
    }

    fn coarsest(&self) -> [Tensor<'b>; 2] {
        let [scores, classes] = self.levels[self.levels.len() - 1].all();
        [behind(self.after.filter(|_| self.levels.len() == 1), scores, classes), classes]
    }
}

/// A backend matches exactly this sort and these slices as its own top-k. That would put 0 before
/// -0, but a table holds no -0.
fn sorted_top(scores: Tensor, count: usize) -> List {
    let sorted = scores.builder().sort([scores, columns_of(scores)], 1, |[a, _], [b, _]| a.gt(b));
    let [scores, classes] = sorted.map(|sorted| sorted.slice(1, 0..count));
    List { scores, classes }
}
