//! The ops that choose among the classes of a row, such as the tokens of a language model.
//!
//! They work on matrices [rows, classes], and a class is an `I32`. A row may have 150,000 classes and
//! be split among devices. So no op sorts a long row, and each step reduces it to a short summary.

mod categorical;
mod choice;
mod deep;
mod filter;
mod multinomial;
mod nucleus;
mod pool;
mod ranking;
mod search;
mod settings;
mod table;
mod verify;

use super::integers::limits;
use crate::{Call, Rule};
use randhlo_hlo::{DType, Dim, Result, Tensor};

/// The log-weight of a class that is never drawn.
const NEVER: f64 = f64::NEG_INFINITY;

pub(super) fn rules() -> Vec<Rule> {
    [categorical::rules(), filter::rules(), verify::rules(), multinomial::rules()].concat()
}

/// The operand `name` as a matrix, and the axes that its rows come from.
fn matrix<'b>(op: &Call<'b>, name: &str) -> Result<(Tensor<'b>, &'b [Dim])> {
    let x = op.operand(name)?;
    let no_classes = || op.invalid(name, "have an axis of classes");
    let (&classes, batch) = x.shape().split_last().ok_or_else(no_classes)?;
    op.require_static(name, [batch.len()])?;
    let rows = op.builder().product(batch);
    // Half of `I32` leaves room for the padding.
    if [rows, classes].iter().any(|size| size.known() > Some(1 << 30)) {
        return Err(op.over_limit(name, "have at most 2^30 rows and 2^30 classes"));
    }
    Ok((x.reshape(&[rows, classes]), batch))
}

/// The attribute `dtype`, for results that index the classes of `matrix` or are invalid.
fn index_dtype(op: &Call, matrix: Tensor) -> Result<DType> {
    let (dtype, classes) = (op.dtype("dtype")?, matrix.static_size(1));
    // An unsigned type's top is the invalid value.
    let room = limits(dtype).1 + i128::from(dtype.is_signed());
    let expectation = format_args!("be able to index {classes} classes");
    op.require(classes as i128 <= room, "dtype", expectation).map(|()| dtype)
}

/// Classes as `dtype`, with the invalid value for a negative one.
fn as_indices(classes: Tensor, dtype: DType) -> Tensor {
    classes.max(0).cast(dtype).invalid_unless(classes.ge(0))
}

/// Each element's place along the second axis.
fn columns_of(matrix: Tensor) -> Tensor {
    matrix.builder().iota(matrix.shape(), 1, DType::I32)
}

/// `table[row, at[row, ...]]`
fn take<'b>(table: Tensor<'b>, at: Tensor<'b>) -> Tensor<'b> {
    let (builder, columns) = (table.builder(), at.unsqueeze(at.rank()));
    // A partitioner keeps sharded rows apart only if it sees this iota with no reshape.
    let rows = builder.iota(columns.shape(), 0, DType::I32);
    table.gather(&[0, 1], builder.concatenate(&[rows, columns], at.rank()))
}

/// The first column with the greatest score. For a row with a NaN it may be any number.
fn first_greatest(scores: Tensor) -> Tensor {
    let builder = scores.builder();
    let identities = [builder.scalar(NEVER, scores.dtype()), builder.scalar(i32::MAX, DType::I32)];
    let [_, column] =
        builder.reduce([scores, columns_of(scores)], identities, &[1], |[a, i], [b, j]| {
            let keeps = a.gt(b) | a.eq(b) & i.lt(j);
            [keeps.select(a, b), keeps.select(i, j)]
        });
    column
}

/// The sum of each row of `weights` up to `column`, which is left out.
fn sum_before<'b>(weights: Tensor<'b>, column: Tensor<'b>) -> Tensor<'b> {
    columns_of(weights).lt(column.spread_to(weights.shape())).select(weights, 0).sum(&[1])
}

/// `others`, with what `compute` gives in the `chosen` rows. If there are none, that does not run.
fn for_rows<'b, const N: usize>(
    chosen: Tensor<'b>,
    others: [Tensor<'b>; N],
    compute: impl FnOnce() -> [Tensor<'b>; N],
) -> [Tensor<'b>; N] {
    for_rows_with_cost(false, chosen, others, compute)
}

/// The same, for a `compute` that may be [costly](Tensor::branch_with_cost).
fn for_rows_with_cost<'b, const N: usize>(
    is_costly: bool,
    chosen: Tensor<'b>,
    others: [Tensor<'b>; N],
    compute: impl FnOnce() -> [Tensor<'b>; N],
) -> [Tensor<'b>; N] {
    let own = || merged(chosen, compute(), others);
    chosen.any(&chosen.axes()).branch_with_cost(is_costly, own, || others)
}

/// `own` in the `chosen` rows, and `others` in the rest.
fn merged<'b, const N: usize>(
    chosen: Tensor<'b>,
    own: [Tensor<'b>; N],
    others: [Tensor<'b>; N],
) -> [Tensor<'b>; N] {
    let flags =
        |like: Tensor| if chosen.rank() == 0 { chosen } else { chosen.spread_to(like.shape()) };
    std::array::from_fn(|it| flags(others[it]).select(own[it], others[it]))
}
