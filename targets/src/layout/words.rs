//! A `U64` as two `U32` words.

use randhlo_hlo::{DType, Tensor};

/// The low bits of an unsigned integer. The mask comes first because StableHLO leaves the
/// conversion of a value that does not fit open.
pub fn low_bits(value: Tensor, dtype: DType) -> Tensor {
    match value.dtype() == dtype {
        true => value,
        false => (value & (u64::MAX >> (64 - dtype.bits()))).cast(dtype),
    }
}

/// The low word, then the high one.
pub fn split(value: Tensor) -> [Tensor; 2] {
    [low_bits(value, DType::U32), (value >> 32).cast(DType::U32)]
}

/// The inverse of [`split`].
pub fn join<'b>(low: Tensor<'b>, high: Tensor<'b>) -> Tensor<'b> {
    low.cast(DType::U64) | high.cast(DType::U64) << 32
}
