//! Helpers for tensors whose last axis holds a row of numbers.

use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::{SHORT_ROW, in_long_rows, once_if_large, reduce_rows};

/// The maximum along the last axis.
pub(super) fn greatest(x: Tensor) -> Tensor {
    reduce_rows(x, f64::NEG_INFINITY, |a, b| a.max(b))
}

/// How many flags are true along the last axis, as `F32`.
pub(super) fn count(flags: Tensor) -> Tensor {
    reduce_rows(flags.cast(DType::F32), 0.0, |a, b| a + b)
}

/// Numbers that are at least 0, scaled row by row so that their sum and its reciprocal are finite
/// and normal. Dividing by the maximum would not do, since a compiler may multiply by its reciprocal.
pub(super) fn summable(x: Tensor) -> Tensor {
    let huge = 2f64.powi(64);
    x * per_row(x, || greatest(x).gt(huge).select(x.builder().scalar(1.0 / huge, x.dtype()), 1))
}

/// A value that is computed once for each row, and repeated to the shape of `like`.
pub(super) fn per_row<'b>(like: Tensor<'b>, value: impl FnOnce() -> Tensor<'b>) -> Tensor<'b> {
    across(once_if_large(like, "randhlo_per_row", value), like)
}

/// A value that is computed once for each element of `like`, in one loop however short the rows are.
pub(super) fn per_element<'b>(like: Tensor<'b>, value: impl FnOnce() -> Tensor<'b>) -> Tensor<'b> {
    let merged = || in_long_rows(value(), SHORT_ROW);
    once_if_large(like, "randhlo_per_element", merged).reshape(like.shape())
}

/// A value per row, repeated to the shape of `like`.
pub(super) fn across<'b>(per_row: Tensor<'b>, like: Tensor<'b>) -> Tensor<'b> {
    per_row.spread_to(like.shape())
}
