//! Helpers for tensors whose last axis holds a row of numbers.

use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::{in_long_rows, once_if_large, reduce_rows};

/// A loop over a shorter row takes 4 to 13 times as long, which is more than merging the rows ever costs.
pub(super) const NARROWEST_LOOP: usize = 8;

/// The maximum along the last axis.
pub(super) fn greatest(x: Tensor) -> Tensor {
    reduce_rows(x, f64::NEG_INFINITY, |a, b| a.max(b))
}

/// The sum along the last axis, whose last bit may depend on the target.
pub(super) fn sum_in_any_order(x: Tensor) -> Tensor {
    reduce_rows(x, 0.0, |a, b| a + b)
}

/// How many flags are true along the last axis, as `F32`.
pub(super) fn count(flags: Tensor) -> Tensor {
    sum_in_any_order(flags.cast(DType::F32))
}

/// For each row of numbers that are at least 0, a power of two that makes their sum and its reciprocal
/// finite and normal. Dividing by the maximum would not do, since a compiler may multiply by its reciprocal.
pub(super) fn scale_for_summing(x: Tensor) -> Tensor {
    let huge = 2f64.powi(64);
    greatest(x).gt(huge).select(x.builder().scalar(1.0 / huge, x.dtype()), 1)
}

/// `x`, with each row multiplied by its [`scale_for_summing`].
pub(super) fn summable(x: Tensor) -> Tensor {
    x * across(per_row(x, || scale_for_summing(x)), x)
}

/// A value that is computed once for each row of `like`.
pub(super) fn per_row<'b>(like: Tensor<'b>, value: impl FnOnce() -> Tensor<'b>) -> Tensor<'b> {
    once_if_large(like, "randhlo_per_row", value)
}

/// A value that is computed once for each element of `like`. Rows shorter than `width` make one loop.
pub(super) fn per_element<'b>(
    like: Tensor<'b>,
    width: usize,
    value: impl FnOnce() -> Tensor<'b>,
) -> Tensor<'b> {
    let merged = || in_long_rows(value(), width);
    once_if_large(like, "randhlo_per_element", merged).reshape(like.shape())
}

/// A value per row, repeated to the shape of `like`.
pub(super) fn across<'b>(per_row: Tensor<'b>, like: Tensor<'b>) -> Tensor<'b> {
    per_row.spread_to(like.shape())
}
