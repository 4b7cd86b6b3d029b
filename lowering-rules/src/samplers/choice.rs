//! One class from each row of a matrix, by the Gumbel-max trick. The sizes here are part of the
//! format: they decide which noise a class gets.

use super::{
    rows::{across, classes_of, first_greatest, grouped, members, take},
    variates::Variates,
};
use randhlo_hlo::{DType, Tensor, dims};
use randhlo_targets::ops::{Source, index_type};

const NEVER: f64 = f64::NEG_INFINITY;

/// Up to this many classes, each gets noise of its own and there is no second stage.
pub(super) const FEW_CLASSES: usize = 64;

/// The classes of a row that count.
#[derive(Clone, Copy)]
pub(super) enum Kept<'b> {
    All,
    /// An `I32` scalar. The draw is that from a matrix that ends there, provided that this lies on
    /// the same side of [`FEW_CLASSES`] as the width. The other classes must weigh 0.
    First(Tensor<'b>),
    /// A count for each row. Every row takes `noise` values whatever its count is, so that no two
    /// rows share any. The other classes must weigh 0.
    ByRow {
        count: Tensor<'b>,
        noise: usize,
    },
}

impl Kept<'_> {
    /// The size of the groups in a matrix that has this many classes.
    pub fn group_size(self, classes: usize) -> usize {
        match self {
            Self::ByRow { noise, .. } => noise,
            _ => group_size(classes),
        }
    }
}

/// How many noise values per row [`choose`] needs at once, which is also the size of its groups.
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

/// The same, with the noise of a matrix of `width` classes.
fn perturbed_as<'b>(source: Source<'b>, log_weights: Tensor<'b>, width: Tensor<'b>) -> Tensor<'b> {
    let (shape, real) = (log_weights.shape(), log_weights.dtype());
    let noise = source.narrowed(shape).once("gumbel", [width], |source, [width]| {
        let [row, class] = [0, 1]
            .map(|axis| width.builder().iota(shape, axis, index_type(width.builder(), shape)));
        source.bits_at(row * width.cast(row.dtype()) + class).point(real).gumbel()
    });
    log_weights + noise
}

/// Draws a class per row, and gives the row's total weight. `log_weight` maps elements of `values`
/// and their classes to at most 0.
///
/// It picks a group by its total, then a class within it. That takes noise for about 2 sqrt(K) of the
/// K classes. With no running sum, a small weight is never rounded away.
pub(super) fn choose<'b>(
    source: Source<'b>,
    values: Tensor<'b>,
    kept: Kept<'b>,
    log_weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
) -> [Tensor<'b>; 2] {
    let (rows, classes) = (values.shape()[0], values.static_size(1));
    let (widest, log_weights) = (kept.group_size(classes), log_weight(values, classes_of(values)));
    let count = match kept {
        Kept::First(count) => count,
        _ => values.builder().scalar(classes, DType::I32),
    };
    let best = |source, log_weights, width| match kept {
        Kept::First(_) => first_greatest(perturbed_as(source, log_weights, width)),
        _ => first_greatest(perturbed(source, log_weights)),
    };
    if widest == classes {
        return [best(source, log_weights, count), log_weights.exp().sum(&[1])];
    }
    let size = match kept {
        Kept::First(_) => group_size_of(count).max(1),
        _ => count.full_like(widest),
    };
    // Each of `groups` as a row of `widest` log-weights.
    let read = |groups: Tensor<'b>| {
        let first = groups * across(size, groups);
        let members = members(first, widest);
        let is_member = members.lt(across((first + across(size, groups)).min(classes), members));
        is_member.select(log_weight(take(values, members), members), NEVER)
    };
    let totals = match kept {
        Kept::First(_) => read(values.builder().iota(&dims![rows, widest], 1, DType::I32)).exp(),
        _ => grouped(log_weights.exp(), widest, 0.0),
    };
    let totals = totals.sum(&[2]);
    let [for_group, for_member] = source.split();
    let group = best(for_group, totals.ln(), (count + size - 1) / size);
    [group * size + best(for_member, read(group), size), totals.sum(&[1])]
}
