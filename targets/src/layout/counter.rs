//! The counter of each block in a draw.

use super::words;
use randhlo_hlo::{Builder, DType, Dim, Tensor};

/// The type that numbers the elements of `shape`: `U32` where that is enough, which is faster. A dynamic
/// shape is assumed to be that small.
pub fn index_type(builder: Builder, shape: &[Dim]) -> DType {
    match builder.product(shape).known() {
        Some(count) if count > 1 << 32 => return DType::U64,
        Some(_) => {}
        None => builder.assume_countable(shape),
    }
    DType::U32
}

/// The number of elements of `shape`, as `U64`.
pub fn count<'b>(builder: Builder<'b>, shape: &[Dim]) -> Tensor<'b> {
    shape
        .iter()
        .fold(builder.scalar(1, DType::U64), |all, &size| all * builder.size(size, DType::U64))
}

/// Each element's row-major index.
pub fn flat_index<'b>(builder: Builder<'b>, shape: &[Dim]) -> Tensor<'b> {
    match builder.product(shape) {
        Dim::Static(0 | 1) => builder.full(0, shape, DType::U32),
        _ => row_major(shape, |axis| builder.iota(shape, axis, index_type(builder, shape))),
    }
}

/// The index in `shape` of the element at `place(axis)` along each axis, of which there is one at
/// least. It is built axis by axis, with no reshape, so that a partitioner can shard it along any axis.
pub fn row_major<'b>(shape: &[Dim], place: impl Fn(usize) -> Tensor<'b>) -> Tensor<'b> {
    let term = |axis: usize| {
        let (place, later) = (place(axis), &shape[axis + 1..]);
        place * place.builder().size(place.builder().product(later), place.dtype())
    };
    let terms = (0..shape.len()).filter(|&axis| shape[axis] != 1).map(term);
    terms.reduce(|sum, term| sum + term).unwrap_or_else(|| place(0).full_like(0))
}

/// The words of `start + index`, for a `U64` scalar `start`, and where that sum wrapped.
pub fn add<'b>(start: Tensor<'b>, index: Tensor<'b>) -> ([Tensor<'b>; 2], Tensor<'b>) {
    if index.dtype() == DType::U64 {
        let sum = index + start;
        return (words::split(sum), sum.lt(index));
    }
    let start = words::split(start);
    let carries = (index + start[0]).lt(index);
    let high = carries.select(start[1] + 1, start[1]);
    ([index + start[0], high], carries & start[1].eq(u32::MAX))
}
