//! Helpers for tensors whose last axis holds a row of numbers.

use randhlo_hlo::Tensor;

/// The maximum along the last axis.
pub(super) fn greatest(x: Tensor) -> Tensor {
    x.reduce(&[x.rank() - 1], f64::NEG_INFINITY, Tensor::max)
}

/// Numbers that are at least 0, scaled row by row so that their sum and its reciprocal are finite
/// and normal. Dividing by the maximum would not do, since a compiler may multiply by its reciprocal.
pub(super) fn summable(x: Tensor) -> Tensor {
    let (peak, huge) = (greatest(x), 2f64.powi(64));
    x * across(peak.gt(huge).select(peak.full_like(1.0 / huge), 1), x)
}

/// A value per row, repeated to the shape of `like`.
pub(super) fn across<'b>(per_row: Tensor<'b>, like: Tensor<'b>) -> Tensor<'b> {
    per_row.spread_to(like.shape())
}
