//! `F16` and `BF16` values inside an `F32`, by integer arithmetic on its bits.

use crate::DType::{self, BF16, F32, I32};
use crate::Tensor;

const SIGN: i32 = i32::MIN;
const INFINITY: i32 = 0x7f80_0000;
/// How far the exponent's bias in `F32` lies above that in `F16`.
const REBIAS: i32 = 127 - 15;
const F16_LEAST_NORMAL: f64 = 1.0 / (1 << 14) as f64;
/// An `F16` below the least normal one is a multiple of this number's inverse.
const F16_STEPS: f64 = (1 << 24) as f64;

/// `x` rounded to the nearest value of `dtype`, ties to even.
pub(super) fn rounded(x: Tensor, dtype: DType) -> Tensor {
    let (bits, dropped) = (x.bitcast(I32), if dtype == BF16 { 16 } else { 13 });
    let half = (bits >> dropped & 1) + ((1 << (dropped - 1)) - 1);
    let mut nearest = ((bits + half) & (-1 << dropped)).bitcast(F32);
    if dtype != BF16 {
        let subnormal = (x * F16_STEPS).round_ties_even() * F16_STEPS.recip();
        nearest = nearest.abs().gt(65504).select((bits & SIGN | INFINITY).bitcast(F32), nearest);
        nearest = x.abs().lt(F16_LEAST_NORMAL).select(subnormal, nearest);
    }
    (bits & !SIGN).gt(INFINITY).select(f64::NAN, nearest)
}

/// The 16 bits of `x`, which is a value of `dtype`, as `I32`.
pub(super) fn to_bits(x: Tensor, dtype: DType) -> Tensor {
    let bits = x.bitcast(I32);
    if dtype == BF16 {
        return bits >> 16 & 0xffff;
    }
    let magnitude = bits & !SIGN;
    let normal =
        magnitude.ge(INFINITY).select(magnitude >> 13 & 0x7fff, (magnitude >> 13) - (REBIAS << 10));
    let is_subnormal = magnitude.lt((F16_LEAST_NORMAL as f32).to_bits());
    let steps = (is_subnormal.select(x.abs(), 0) * F16_STEPS).cast(I32);
    bits >> 16 & 0x8000 | is_subnormal.select(steps, normal)
}

/// The inverse of [`to_bits`].
pub(super) fn from_bits(bits: Tensor, dtype: DType) -> Tensor {
    if dtype == BF16 {
        return (bits << 16).bitcast(F32);
    }
    let magnitude = bits & 0x7fff;
    let normal =
        magnitude.ge(0x7c00).select(magnitude << 13 | INFINITY, (magnitude << 13) + (REBIAS << 23));
    let subnormal = (magnitude.cast(F32) * F16_STEPS.recip()).bitcast(I32);
    (bits << 16 & SIGN | magnitude.lt(0x400).select(subnormal, normal)).bitcast(F32)
}
