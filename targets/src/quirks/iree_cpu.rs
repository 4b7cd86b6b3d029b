//! IREE 3.14's CPU backend. These forms change no value, only the speed.
//!
//! - It walks a tensor in tiles of at most 64 elements along each axis. With longer rows a tile is not
//!   contiguous, and a pass takes three times as long.
//! - It unrolls only a kernel that has a reduction along the last axis. In any other, each op of a long formula
//!   waits for the one before, and the kernel takes twice as long.
//! - The longer such a chain of ops is, the fewer elements the processor works on at once.
//! - It ends a kernel at a value that a later one uses too, so it cuts a long formula into many. It cannot cut a `map`.

use super::iree::stored;
use crate::layout::counter;
use randhlo_hlo::{
    Builder,
    DType::{Bool, I32, U32},
    Dim, Graph, Op, Result, Tensor, TensorType, dims,
    passes::{Features, Formula, fuse_into_maps},
};
use std::cell::Cell;

/// The number of words in the widest vector.
pub const VECTOR: usize = 16;
/// The number of rows in a reduction's tile. A last tile with fewer slows them all down.
pub const REDUCED_ROWS: usize = 32;

/// Whether a pass over a tensor may cost more than the start of a kernel.
pub fn may_be_large(ty: &TensorType) -> bool {
    !ty.is_static() || ty.size() >= 1 << 12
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
    match with_short_rows(builder, shape) {
        Some(cut) => index_in_rows(builder, &cut).reshape(shape),
        None => counter::flat_index(builder, shape),
    }
}

/// A smaller draw would not repay more kernels, and a larger one has no index of 32 bits.
fn is_worth_cutting(builder: Builder, shape: &[Dim]) -> bool {
    builder.product(shape).known().is_some_and(|size| (1 << 15..1 << 32).contains(&size))
}

/// `shape` with its last axis cut [into short rows](in_short_rows), if that is possible and worth it.
fn with_short_rows(builder: Builder, shape: &[Dim]) -> Option<Vec<Dim>> {
    let (last, outer) = shape.split_last().filter(|_| is_worth_cutting(builder, shape))?;
    let rows = in_short_rows(last.known()?);
    (rows.len() > 1).then(|| [outer, &rows].concat())
}

/// A `U32` constant with a number for each column. IREE would count an `iota` in 64 bits, in every row.
pub fn table(builder: Builder, numbers: impl Iterator<Item = usize>) -> Tensor {
    builder.vector(&Vec::from_iter(numbers), U32)
}

/// The row-major index in a static `shape`, with the places in a row read from a table.
pub fn index_in_rows<'b>(builder: Builder<'b>, shape: &[Dim]) -> Tensor<'b> {
    let last = shape.len() - 1;
    let places = table(builder, 0..shape[last].known().expect("the shape is static"));
    (0..last).fold(places.broadcast_to(shape), |index, axis| {
        // IREE would store a product with a constant, at the size of the whole tensor.
        let step = stored(builder.size(builder.product(&shape[axis + 1..]), U32));
        index + builder.iota(shape, axis, U32) * step
    })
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
    if with_short_rows(flags.builder(), flags.shape()).is_none() {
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

/// Whether a formula is so long that IREE would cut it up, or would read more scalars than a kernel can take.
pub fn needs_map(formula: &Formula) -> bool {
    /// IREE fuses a shorter formula well enough by itself.
    const LEAST_LENGTH: usize = 32;
    /// A kernel can take only so many tensors, and its neighbours bring some more.
    const MOST_OPERANDS: usize = 16;
    /// Each scalar counts as such a tensor, and a cipher brings a dozen.
    const MOST_SCALARS: usize = 10;
    let Formula { length, scalars, operands, result, .. } = formula;
    // On Vulkan a flag must never be stored.
    let fits = operands.len() <= MOST_OPERANDS && operands.iter().all(|ty| ty.dtype() != Bool);
    fits && (*length >= LEAST_LENGTH && may_be_large(result) || *scalars > MOST_SCALARS)
}

/// Turns each formula that `needs_map` into a `map`, in a kernel that IREE unrolls.
pub fn fuse_and_unroll<'b>(
    graph: Graph<'b>,
    needs_map: fn(&Formula) -> bool,
    lacks: &Features,
) -> Result<Graph<'b>> {
    let count = Cell::new(0);
    let unroll = |x| in_unrolled_kernel(x, count.replace(count.get() + 1));
    keep_barriers_apart(fuse_into_maps(graph, needs_map, &unroll)?, lacks)
}

/// `x`, xored with a zero that comes from a reduction. IREE puts the reduction and the formula
/// of `x` into one kernel, which then works on a group of rows at once. LLVM drops the reduction.
///
/// Each kernel needs a `number` of its own, or two would share one reduction.
fn in_unrolled_kernel(x: Tensor, number: usize) -> Tensor {
    let Some(shape) = in_groups(x.builder(), x.shape()).filter(|_| x.dtype().bits() == 32) else {
        return x;
    };
    let last = shape.len() - 1;
    let hidden = stored(x.builder().full(number, &shape[last - 1..], I32)).broadcast_to(&shape);
    let zero = hidden.reduce(&[last], 0, |all, one| all & one).spread_to(&shape);
    (x.reshape(&shape).bitcast(I32) ^ zero).bitcast(x.dtype()).reshape(x.shape())
}

/// A large static `shape`, split so that it ends in a group of at most 8 rows. To merge axes, IREE would store the
/// tensor. A group divides its axis, since a partial one would run under a mask.
fn in_groups(builder: Builder, shape: &[Dim]) -> Option<Vec<Dim>> {
    /// Threads do not share a group, so long rows would leave some of them idle.
    const LONGEST_ROW: usize = 1 << 13;
    let grouped = |shape: &[Dim]| {
        let [ref outer @ .., Dim::Static(rows), Dim::Static(row @ VECTOR..=LONGEST_ROW)] = *shape
        else {
            return None;
        };
        let group = (2..=8).rfind(|&group| rows.is_multiple_of(group))?;
        Some([outer, &dims![rows / group, group, row]].concat())
    };
    let cut = with_short_rows(builder, shape).and_then(|cut| grouped(&cut));
    cut.or_else(|| grouped(shape).filter(|_| is_worth_cutting(builder, shape)))
}

/// IREE merges equal barriers, so two draws in one module would share an index or a reduction, and store it. Each
/// barrier on a constant therefore takes the key too, which is the last argument of an op that draws.
fn keep_barriers_apart<'b>(graph: Graph<'b>, lacks: &Features) -> Result<Graph<'b>> {
    let (matches, lacks) = (|op: &Op| *op == Op::Barrier, lacks.clone());
    let may_be_key = move |ty: &TensorType| {
        !may_be_large(ty) && ty.dtype().bits() >= 32 && !lacks.has_type(ty.dtype())
    };
    graph.rewrite(matches, move |barrier| {
        let key = barrier.builder.function_arguments().pop().filter(|it| may_be_key(it.ty()));
        match (barrier.operands, key) {
            (&[x], Some(key)) if x.known().is_some() => vec![barrier.builder.barrier(&[x, key])[0]],
            _ => barrier.emit(),
        }
    })
}
