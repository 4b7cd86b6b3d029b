//! IREE 3.14's CPU backend. These forms change no value, only the speed.
//!
//! - It walks a tensor in tiles of at most 64 elements along each axis. With longer rows a tile is not
//!   contiguous, and a pass takes three times as long.
//! - It unrolls only a reduction along the last axis. In any other kernel, each round of a cipher waits for
//!   the one before.
//! - The longer such a chain of ops is, the fewer elements the processor works on at once.
//! - It ends a kernel at a value that a later one uses too, so it cuts a long formula into many. It cannot cut a `map`.

use super::iree::stored;
use crate::layout::counter;
use randhlo_hlo::{Builder, DType::U32, Dim, Tensor, TensorType};

/// The number of words in the widest vector.
pub const VECTOR: usize = 16;
/// The number of rows in a reduction's tile. A last tile with fewer slows them all down.
pub const REDUCED_ROWS: usize = 32;

/// Whether a pass over a tensor may cost more than the start of a kernel.
pub fn may_be_large(ty: &TensorType) -> bool {
    !ty.is_static() || ty.size() >= 1 << 15
}

/// The sizes to cut an axis of `size` into, so that the last fills both whole vectors and one tile.
pub fn in_short_rows(size: usize) -> Vec<Dim> {
    match [64, 32, VECTOR].into_iter().find(|&row| size.is_multiple_of(row)) {
        Some(row) => vec![(size / row).into(), row.into()],
        None => vec![size.into()],
    }
}

/// Each element's row-major index. A long row would be counted in 64 bits and under a mask, so this counts
/// short rows.
pub fn flat_index<'b>(builder: Builder<'b>, shape: &[Dim]) -> Tensor<'b> {
    match (short_row(shape), builder.product(shape)) {
        (Some(row), Dim::Static(size)) => index_in_rows(builder, size / row, row).reshape(shape),
        _ => counter::flat_index(builder, shape),
    }
}

/// The length of the short rows that the last axis of a static `shape` is worth cutting into.
fn short_row(shape: &[Dim]) -> Option<usize> {
    // A smaller draw would not repay more kernels, and a larger one has no index of 32 bits.
    let size: usize = shape.iter().filter_map(|size| size.known()).product();
    let rows = in_short_rows(shape.last()?.known()?);
    rows.get(1)?.known().filter(|_| (1 << 15..1 << 32).contains(&size))
}

/// A `U32` constant with a number for each column. IREE would count an `iota` in 64 bits, in every row.
pub fn table(builder: Builder, numbers: impl Iterator<Item = usize>) -> Tensor {
    builder.vector(&Vec::from_iter(numbers), U32)
}

/// The row-major index in a matrix, with the places in a row read from a table.
pub fn index_in_rows(builder: Builder, rows: usize, row: usize) -> Tensor {
    // IREE would store a product with a constant, at the size of the matrix.
    let starts = builder.iota(&[rows, row], 0, U32) * stored(builder.scalar(row, U32));
    starts + table(builder, 0..row).broadcast_to(&[rows, row])
}

/// A word for each row of the `Bool` matrices `planes`. `place` maps a plane's number and a column to a bit.
pub fn packed<'b>(planes: &[Tensor<'b>], place: impl Fn(usize, usize) -> usize) -> Tensor<'b> {
    let bits = |(plane, flags): (usize, &Tensor<'b>)| {
        let bits = (0..flags.static_size(1)).map(|column| 1 << place(plane, column));
        flags.select(table(flags.builder(), bits).broadcast_to(flags.shape()), 0)
    };
    let all = planes.iter().enumerate().map(bits).reduce(|all, more| all | more);
    stored(all.expect("there is a plane").reduce(&[1], 0, |all, more| all | more))
}

/// The low `count` bits of each of `words`, as a row of a `Bool` matrix.
pub fn unpacked(words: Tensor, count: usize) -> Tensor {
    let shape = [words.shape()[0], count.into()];
    let bits = table(words.builder(), (0..count).map(|column| 1 << column));
    (words.spread_to(&shape) & bits.broadcast_to(&shape)).ne(0)
}

/// `flags`, by way of a reduction, so that the kernel that computes them is unrolled.
pub fn unrolled(flags: Tensor) -> Tensor {
    if short_row(flags.shape()).is_none() {
        return flags;
    }
    let rows = flags.reshape(&[flags.ty().size() / VECTOR, VECTOR]);
    unpacked(packed(&[rows], |_, column| column), VECTOR).reshape(flags.shape())
}

/// `flag` and the `positive` float, stored as one signed number. IREE would split a kernel with two results
/// into many.
pub fn stored_as_one<'b>(flag: Tensor<'b>, positive: Tensor<'b>) -> [Tensor<'b>; 2] {
    let signed = stored(flag.select(-positive, positive));
    [signed.lt(0), signed.abs()]
}
