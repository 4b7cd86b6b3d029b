//! One class from each row of a matrix, by the Gumbel-max trick. The sizes here decide which noise a
//! class gets, so changing one would change released values.

use super::{first_greatest, table::Table};
use crate::samplers::variates::Variates;
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::{Source, index_type};

/// Up to this many classes, each gets noise of its own and there is no second stage.
pub(super) const FEW_CLASSES: usize = 64;

/// How many noise values per row a choice among `classes` needs at once, which is also the size of
/// its groups.
pub(super) fn group_size(classes: usize) -> usize {
    if classes <= FEW_CLASSES { classes } else { ((classes - 1).isqrt() + 1).next_power_of_two() }
}

/// [`group_size`] of an `I32`.
pub(super) fn group_size_of(classes: Tensor) -> Tensor {
    classes.le(FEW_CLASSES).select(classes, 1 << ((33 - (classes - 1).leading_zeros()) >> 1))
}

/// Log-weights plus Gumbel noise. The order of the sums is that of draws without replacement
/// (Yellott, 1977). The noise is finite, so -inf stays last.
pub(super) fn perturbed<'b>(source: Source<'b>, log_weights: Tensor<'b>) -> Tensor<'b> {
    let (source, real) = (source.narrowed(log_weights.shape()), log_weights.dtype());
    log_weights + source.once("gumbel", [], |source, []| source.bits().point(real).gumbel())
}

/// Draws a column of each row, with the noise of a matrix that has `width` of them. That is an `I32`
/// scalar, and the columns past it must weigh 0.
pub(super) fn choose_among<'b>(
    source: Source<'b>,
    log_weights: Tensor<'b>,
    width: Tensor<'b>,
) -> Tensor<'b> {
    let (shape, real) = (log_weights.shape(), log_weights.dtype());
    if width.known() == Some(log_weights.static_size(1) as f64) {
        return first_greatest(perturbed(source, log_weights));
    }
    let noise = source.narrowed(shape).once("gumbel", [width], |source, [width]| {
        let [row, class] = [0, 1]
            .map(|axis| width.builder().iota(shape, axis, index_type(width.builder(), shape)));
        source.bits_at(row * width.cast(row.dtype()) + class).point(real).gumbel()
    });
    first_greatest(log_weights + noise)
}

/// Scores to choose among, and how their classes take their noise.
#[derive(Clone, Copy)]
pub(super) struct Choice<'b> {
    pub table: Table<'b>,
    /// A group of this size is picked by its total, and then a class within it. That takes noise for
    /// about 2 sqrt(K) of the K classes. With no running sum, a small weight is never rounded away.
    pub size: usize,
    /// If there is only one group: the width of the matrix whose noise it takes.
    width: Option<Tensor<'b>>,
}

impl<'b> Choice<'b> {
    /// A choice among all the classes of `scores`.
    pub fn new(scores: Tensor<'b>) -> Self {
        Self::in_groups(scores, group_size(scores.static_size(1)))
    }

    /// The same, with a table that is read [in place](Table::in_place).
    pub fn in_place(scores: Tensor<'b>) -> Self {
        let choice = Self::new(scores);
        Self { table: Table::in_place(scores, choice.size), ..choice }
    }

    pub fn in_groups(scores: Tensor<'b>, size: usize) -> Self {
        let width =
            (size == scores.static_size(1)).then(|| scores.builder().scalar(size, DType::I32));
        Self { table: Table::new(scores, size), size, width }
    }

    /// A choice among the first `width` of a few classes. The others must weigh 0.
    pub fn among_first(scores: Tensor<'b>, width: Tensor<'b>) -> Self {
        Self { width: Some(width), ..Self::new(scores) }
    }

    /// Each group's total weight. `log_weight` maps scores and their classes to at most 0.
    pub fn totals(self, log_weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>) -> Tensor<'b> {
        self.table.totals(self.size, |scores, classes| log_weight(scores, classes).exp())
    }

    /// Draws a class per row. `totals` are those of `log_weight`.
    pub fn draw(
        self,
        source: Source<'b>,
        totals: Tensor<'b>,
        log_weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        if let Some(width) = self.width {
            let [scores, classes] = self.table.all();
            return choose_among(source, log_weight(scores, classes), width);
        }
        let [for_group, for_member] = source.split();
        let group = first_greatest(perturbed(for_group, totals.ln()));
        let [scores, classes] = self.table.members(self.size, group);
        group * self.size + first_greatest(perturbed(for_member, log_weight(scores, classes)))
    }
}

/// Draws a class from each row of `log_weights`, which are at most 0.
pub(super) fn choose<'b>(source: Source<'b>, log_weights: Tensor<'b>) -> Tensor<'b> {
    let (choice, same) = (Choice::new(log_weights), |log_weights, _| log_weights);
    choice.draw(source, choice.totals(same), same)
}
