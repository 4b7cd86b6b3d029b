//! One class from each row of a matrix, by the Gumbel-max trick. The sizes here are part of the
//! format: they decide which noise a class gets.

use super::{first_greatest, table::Table};
use crate::samplers::variates::Variates;
use randhlo_hlo::Tensor;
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

/// How the classes of a row take their noise.
#[derive(Clone, Copy)]
pub(super) enum Stages<'b> {
    /// Each has its own, as in a matrix of this width.
    One(Tensor<'b>),
    /// A group of this size is picked by its total, and then a class within it. That takes noise for
    /// about 2 sqrt(K) of the K classes. With no running sum, a small weight is never rounded away.
    Two(usize),
}

impl<'b> Stages<'b> {
    /// The table of `scores` for groups of `size`, and its stages.
    pub fn of(scores: Tensor<'b>, size: usize) -> (Table<'b>, Self) {
        let classes = scores.static_size(1);
        let width = scores.builder().scalar(classes, randhlo_hlo::DType::I32);
        (Table::new(scores, size), if size == classes { Self::One(width) } else { Self::Two(size) })
    }

    /// The table of `scores` for a choice among all its classes, and its stages.
    pub fn for_all(scores: Tensor<'b>) -> (Table<'b>, Self) {
        Self::of(scores, group_size(scores.static_size(1)))
    }

    /// Each row's total of `weight`, which maps scores and their classes to at least 0.
    pub fn total(
        self,
        table: Table<'b>,
        weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let [scores, classes] = table.all();
        match self {
            Self::One(_) => weight(scores, classes).sum(&[1]),
            Self::Two(size) => table.totals(size, weight).sum(&[1]),
        }
    }

    /// Draws a class per row, and gives the row's total weight. `log_weight` maps scores and their
    /// classes to at most 0.
    pub fn choose(
        self,
        source: Source<'b>,
        table: Table<'b>,
        log_weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> [Tensor<'b>; 2] {
        let weight = |scores, classes| log_weight(scores, classes).exp();
        match self {
            Self::One(width) => {
                let [scores, classes] = table.all();
                [
                    choose_among(source, log_weight(scores, classes), width),
                    self.total(table, weight),
                ]
            }
            Self::Two(size) => {
                let ([for_group, for_member], totals) =
                    (source.split(), table.totals(size, weight));
                let group = first_greatest(perturbed(for_group, totals.ln()));
                let [scores, classes] = table.members(size, group);
                let member = first_greatest(perturbed(for_member, log_weight(scores, classes)));
                [group * size + member, totals.sum(&[1])]
            }
        }
    }
}
