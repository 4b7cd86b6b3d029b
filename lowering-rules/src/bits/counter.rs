//! The counter of each block in a draw.

use super::words;
use randhlo_hlo::{Builder, DType, Tensor};

/// Each element's row-major index: `U32` where that is enough, which is faster, else `U64`.
///
/// It is built axis by axis, with no reshape, so that XLA can shard it along any axis.
pub(crate) fn flat_index<'b>(builder: Builder<'b>, shape: &[usize]) -> Tensor<'b> {
    let count: usize = shape.iter().product();
    let dtype = if count <= 1 << 32 { DType::U32 } else { DType::U64 };
    let term = |axis: usize| match shape[axis + 1..].iter().product::<usize>() {
        0 | 1 => builder.iota(shape, axis, dtype),
        _ if count == 0 => builder.iota(shape, axis, dtype),
        stride => builder.iota(shape, axis, dtype) * stride,
    };
    let terms = (0..shape.len()).filter(|&axis| shape[axis] != 1).map(term);
    terms.reduce(|sum, term| sum + term).unwrap_or_else(|| builder.full(0, shape, dtype))
}

/// The words of `start + index`, for a `U64` scalar `start`, and where that sum wrapped.
pub(super) fn add<'b>(start: Tensor<'b>, index: Tensor<'b>) -> ([Tensor<'b>; 2], Tensor<'b>) {
    if index.dtype() == DType::U64 {
        let sum = index + start;
        return (words::split(sum), sum.lt(index));
    }
    let start = words::split(start);
    let carries = (index + start[0]).lt(index);
    let high = carries.select(start[1] + 1, start[1]);
    ([index + start[0], high], carries & start[1].eq(u32::MAX))
}
