//! StochasticRound: x becomes one of its two neighbours in a narrower type, the nearer one more often,
//! so that its mean is x.
//!
//! The floats are rounded as integers, since a backend may flush a subnormal float to zero.

use crate::{Attribute, AttributeKind, Call, Results, Role, Rule, Signature, results};
use randhlo_hlo::{
    DType::{self, *},
    NarrowFloat, Result, Specials, Tensor,
};

#[rustfmt::skip]
const NARROW: &[DType] = &[
    BF16, F16, F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, I8, U8,
];

const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const BIAS: i32 = f32::MAX_EXP - 1;
const INFINITY: u32 = f32::INFINITY.to_bits();

pub(crate) fn rules() -> Vec<Rule> {
    let dtype = Attribute::new("dtype", AttributeKind::DType(NARROW), "the type to round to");
    let y = "a neighbour of x, or the type's nearest end; x itself if the type holds it";
    let round =
        Signature::new("StochasticRound", "Rounds to a narrower type at random, with no bias")
            .operand("x", &[F16, BF16, F32], "the input")
            .attribute(dtype.with_default(BF16))
            .in_parts()
            .result_as(Role::Sample, "y", y)
            .any_size()
            .draws();
    vec![Rule::new(round, stochastic_round).slopes("StochasticRoundSlope", &["x"], slope)]
}

/// The gradient is that of the mean, which is x.
fn slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(op.builder().full(1, op.operand("x")?.shape(), F32))
}

fn stochastic_round<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (x, dtype) = (op.operand("x")?, op.dtype("dtype")?);
    let (noise, key) = op.key()?.bits(x.shape(), U32);
    let y = match NarrowFloat::of(dtype) {
        Some(_) if dtype == BF16 => to_bf16(f32_bits(x), noise).cast(U16).bitcast(BF16),
        Some(format) => {
            let unsigned = if format.bits == 8 { U8 } else { U16 };
            to_float(f32_bits(x), noise, format).cast(unsigned).bitcast(dtype)
        }
        None => to_integer(x.cast(F32), noise, dtype),
    };
    Ok(results![y, key])
}

/// The bits of `x` as an `F32`. A conversion could flush a subnormal `BF16`.
fn f32_bits(x: Tensor) -> Tensor {
    if x.dtype() == BF16 { x.bitcast(U16).cast(U32) << 16 } else { x.cast(F32).bitcast(U32) }
}

/// A `BF16` is the high half of an `F32`, so it rounds up when noise in the low half carries. This
/// gives what `to_float` would, in fewer steps.
fn to_bf16<'b>(bits: Tensor<'b>, noise: Tensor<'b>) -> Tensor<'b> {
    let (greatest, quiet_nan) = (INFINITY - (1 << 16), INFINITY | 1 << 22);
    let magnitude = (bits & (u32::MAX >> 1)).bitcast(I32);
    let unrounded = magnitude.gt(INFINITY).select(quiet_nan, bits);
    magnitude.lt(greatest).select(bits + (!noise >> 16), unrounded) >> 16
}

/// The bits in `format`. Codes count up through the magnitudes, so rounding up adds 1, also into the
/// next power of two.
fn to_float<'b>(bits: Tensor<'b>, noise: Tensor<'b>, format: NarrowFloat) -> Tensor<'b> {
    let magnitude = bits & (u32::MAX >> 1);
    let (code, fraction) = split(magnitude, format);
    let code = (code + noise.lt(fraction).cast(U32)).min(format.overflow() - 1);
    let special = magnitude.eq(INFINITY).select(code.full_like(format.overflow()), format.nan());
    let code = magnitude.lt(INFINITY).select(code, special);
    let signed = code | bits >> (32 - format.bits) & format.sign();
    if format.specials == Specials::UnsignedZero { code.eq(0).select(0, signed) } else { signed }
}

/// The code at or below an `F32` `magnitude`, and the way from there to the next in units of 2^-32.
fn split(magnitude: Tensor, format: NarrowFloat) -> (Tensor, Tensor) {
    let (dropped, least_normal) = (FRACTION_BITS - format.fraction_bits, BIAS - format.bias + 1);
    // Below the least normal number, the leading 1 joins the fraction, and each lower exponent drops
    // one more bit.
    let exponent = (magnitude >> FRACTION_BITS).max(1).min(least_normal);
    let fixed = magnitude - ((exponent - 1) << FRACTION_BITS);
    let dropped = (i64::from(least_normal) + i64::from(dropped)) - exponent;
    // `fixed` then has 24 bits, so a shift by 31 leaves as little as a longer one would.
    let fraction = (fixed << (32 - dropped.min(32))) >> (dropped.max(32) - 32).min(31);
    (fixed >> dropped.min(31), fraction)
}

/// An integer type has no NaN, so that gives the invalid marker.
fn to_integer<'b>(x: Tensor<'b>, noise: Tensor<'b>, dtype: DType) -> Tensor<'b> {
    let (is_number, (least, most)) = (x.eq(x), if dtype == I8 { (-128, 127) } else { (0, 255) });
    let magnitude = is_number.select(x.max(least).min(most), 0).abs();
    let fraction = ((magnitude - magnitude.floor()) * 2f64.powi(32)).cast(U32);
    let rounded = magnitude.cast(I32) + noise.lt(fraction).cast(I32);
    x.lt(0).select(-rounded, rounded).cast(dtype).invalid_unless(is_number)
}
