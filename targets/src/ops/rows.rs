//! The abstract ops on rows, which lie along a tensor's last axis.

use super::abstract_op;
use crate::layout::{LONG_LOOP, merged};
use randhlo_hlo::Tensor;

/// A function of two numbers. The target chooses in which order it combines those of a row.
pub type Combine = for<'b> fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>;

/// A smaller tensor would not repay kernels of its own. They would also change the order in which XLA
/// adds up its rows, and so the last bit of a released value.
fn is_large(x: Tensor) -> bool {
    x.ty().is_static() && x.ty().size() >= 1 << 14
}

/// Computes `body` in a kernel of its own if `like` is large, and else leaves that to the backend.
pub fn once_if_large<'b>(
    like: Tensor<'b>,
    name: &str,
    body: impl FnOnce() -> Tensor<'b>,
) -> Tensor<'b> {
    if is_large(like) { like.builder().once_capturing(name, body) } else { body() }
}

/// Reduces each row with `combine`, starting from `identity`.
pub fn reduce_rows(x: Tensor, identity: f64, combine: Combine) -> Tensor {
    let axis = x.rank() - 1;
    abstract_op("reduce_rows", &[x], [x.with_shape(&x.shape()[..axis])], move |how, x| {
        let fold = || how.backend.vectorizer.fold_columns(x[0], combine);
        vec![
            is_large(x[0])
                .then(fold)
                .flatten()
                .unwrap_or_else(|| x[0].reduce(&[axis], identity, combine)),
        ]
    })[0]
}

/// The maximum of each row of a float matrix, or NaN if the row has one.
pub fn row_maxima(matrix: Tensor) -> Tensor {
    abstract_op("row_maxima", &[matrix], [matrix.with_shape(&matrix.shape()[..1])], |how, x| {
        let by_columns = how.backend.vectorizer.fold_columns(x[0], |a, b| a.max_or_nan(b));
        // Some backends drop a NaN in their maximum.
        vec![by_columns.unwrap_or_else(|| {
            let has_no_nan = (how.backend.rows_without_nan)(x[0]);
            x[0].reduce(&[1], f64::NEG_INFINITY, Tensor::max).invalid_unless(has_no_nan)
        })]
    })[0]
}

/// `x` with its last axes merged, if it has many rows of fewer than `width`. As a kernel's result, it
/// then makes one long loop. Those rows can no longer be sharded.
pub fn in_long_rows(x: Tensor, width: usize) -> Tensor {
    let is_short = x.shape().last().is_some_and(|last| last.is_below(width));
    match is_short && x.ty().is_static() && x.ty().size() >= LONG_LOOP {
        true => x.reshape(&merged(x.builder(), x.shape())),
        false => x,
    }
}
