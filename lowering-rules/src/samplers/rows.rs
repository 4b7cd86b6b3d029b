//! Choosing among the classes in each row of a matrix [rows, classes]. A class is an `I32`.

use super::integers::limits;
use crate::{Call, registry::flushed};
use randhlo_hlo::{DType, Dim, Result, Tensor, dims};

const NEVER: f64 = f64::NEG_INFINITY;

/// The static number of classes along the last axis of `operand`, and the attribute `dtype` for
/// results that index them or are invalid.
pub(super) fn classes(op: &Call, operand: &str, rows: Dim) -> Result<(usize, DType)> {
    let x = op.operand(operand)?;
    op.require_static(operand, [x.rank() - 1])?;
    let classes = x.static_size(x.rank() - 1);
    // Half of `I32` leaves room for the padding to a power of two.
    if classes.max(rows.known().unwrap_or(0)) > 1 << 30 {
        return Err(op.over_limit(operand, "have at most 2^30 rows and 2^30 classes"));
    }
    let dtype = op.dtype("dtype")?;
    // An unsigned type's top is the invalid value.
    let room = limits(dtype).1 + i128::from(dtype.is_signed());
    let expectation = format_args!("be able to index {classes} classes");
    op.require(classes as i128 <= room, "dtype", expectation)?;
    Ok((classes, dtype))
}

/// Classes as `dtype`, with the invalid value for a negative one.
pub(super) fn as_indices(classes: Tensor, dtype: DType) -> Tensor {
    classes.max(0).cast(dtype).invalid_unless(classes.ge(0))
}

/// The maximum along the last axis.
pub(super) fn greatest(x: Tensor) -> Tensor {
    x.reduce(&[x.rank() - 1], NEVER, Tensor::max)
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

/// Each element's class.
pub(super) fn classes_of(matrix: Tensor) -> Tensor {
    matrix.builder().iota(matrix.shape(), 1, DType::I32)
}

/// `table[row, at[row, ...]]`
pub(super) fn take<'b>(table: Tensor<'b>, at: Tensor<'b>) -> Tensor<'b> {
    let (builder, columns) = (table.builder(), at.unsqueeze(at.rank()));
    // A partitioner keeps sharded rows apart only if it sees this iota with no reshape.
    let rows = builder.iota(columns.shape(), 0, DType::I32);
    table.gather(&[0, 1], builder.concatenate(&[rows, columns], at.rank()))
}

/// The `k` greatest scores of each row, descending, and their classes. Among equals the lower
/// class comes first.
///
/// They all lie in the `k` groups with the greatest maxima, so only those are searched.
pub(super) fn top(scores: Tensor, k: usize) -> [Tensor; 2] {
    let size = (scores.static_size(1) / k).isqrt().next_power_of_two();
    if size < 8 {
        return sorted_top(scores, k);
    }
    let [maxima, groups] = sorted_top(greatest(grouped(scores, size, NEVER)), k);
    let [groups] = scores.builder().sort([groups], 1, |[a], [b]| a.lt(b));
    let members = members(groups * size, size).reshape(&dims![scores.shape()[0], k * size]);
    let found = flushed(take(scores, members));
    // With the others out of the way, the heap of a backend's top-k seldom changes.
    let may_be_top =
        members.lt(scores.static_size(1)) & !found.lt(across(maxima.at(1, k - 1), found));
    let [best, places] = sorted_top(may_be_top.select(found, NEVER), k);
    [best, take(members, places)]
}

/// A backend matches exactly this sort and these slices as its own top-k. That would put 0 before
/// -0, which flushing the scores rules out.
fn sorted_top(scores: Tensor, k: usize) -> [Tensor; 2] {
    let inputs = [flushed(scores), classes_of(scores)];
    let sorted = scores.builder().sort(inputs, 1, |[a, _], [b, _]| a.gt(b));
    sorted.map(|sorted| sorted.slice(1, 0..k))
}

/// [rows, groups, size], with the last group filled up.
pub(super) fn grouped(matrix: Tensor, size: usize, filling: f64) -> Tensor {
    let (rows, classes) = (matrix.shape()[0], matrix.static_size(1));
    let groups = classes.div_ceil(size);
    matrix.pad(1, 0, groups * size - classes, filling).reshape(&dims![rows, groups, size])
}

/// The `size` classes from each of `first` on, along a new last axis.
pub(super) fn members(first: Tensor, size: usize) -> Tensor {
    let shape = [first.shape(), &[size.into()]].concat();
    let offsets = first.builder().iota(&shape, first.rank(), DType::I32);
    across(first, offsets) + offsets
}

/// The first class with the greatest score. For a row with a NaN it may be any number.
pub(super) fn first_greatest(scores: Tensor) -> Tensor {
    let builder = scores.builder();
    let identities = [builder.scalar(NEVER, scores.dtype()), builder.scalar(i32::MAX, DType::I32)];
    let [_, class] =
        builder.reduce([scores, classes_of(scores)], identities, &[1], |[a, i], [b, j]| {
            let keeps = a.gt(b) | a.eq(b) & i.lt(j);
            [keeps.select(a, b), keeps.select(i, j)]
        });
    class
}
