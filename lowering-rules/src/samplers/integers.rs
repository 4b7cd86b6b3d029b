//! Bernoulli and RandInt, in exact integer arithmetic.

use super::parameters::{Draw, number};
use crate::{Attribute, AttributeKind, Call, Error, Result, Results, Rule, Signature, bits::words};
use randhlo_hlo::{DType, Tensor};

pub(super) fn rules() -> Vec<Rule> {
    let bound = |name, help| Attribute::new(name, AttributeKind::Integer, help);
    let bernoulli_law = Signature::new("Bernoulli", "True with probability p")
        .parameter(number("p", "the probability, in [0, 1]"))
        .samples(&[], "i1, true with probability p to within 2^-64");
    let rand_int_law = Signature::new("RandInt", "Uniform integers in [low, high)")
        .parameter(bound("low", "the lower bound, included"))
        .parameter(bound("high", "the upper bound, excluded; it may be one past the type's top"))
        .samples(DType::INTEGERS, "in [low, high), with a bias below 2^-32");
    vec![Rule::new(bernoulli_law, bernoulli), Rule::new(rand_int_law, rand_int)]
}

/// bits < p 2^64, with the bits mirrored if p > 1/2 so that p = 1 needs no 65th bit.
fn bernoulli<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let mut draw = Draw::new(op, &["p"])?;
    let p = draw.probability("p", DType::F32)?;
    draw.finish(DType::Bool, |source| {
        let [low, high] = words::split(p.rarer_fixed);
        source.once("bernoulli", [p.is_likely, low, high], |source, [is_likely, low, high]| {
            let bits = source.bits().mirrored_where(is_likely);
            (bits.high.lt(high) | bits.high.eq(high) & bits.low.lt(low)) ^ is_likely
        })
    })
}

/// low + floor(u (high - low)), for a fraction u with twice the bits of the widest range, so that
/// no value is more likely than another by 2^-32 of its probability.
///
/// Lemire, "Fast random integer generation in an interval", 2019, with more bits for its retries.
fn rand_int<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["low", "high"])?, op.dtype("dtype")?);
    let bounds = if op.has("low") { known_bounds(op, dtype)? } else { bounds(&mut draw, dtype)? };
    draw.finish(dtype, |source| {
        let word = if dtype.bits() == 64 { DType::U64 } else { DType::U32 };
        let bounds = bounds.map(|bound| words::low_bits(bound, word));
        source.once("rand_int", bounds, |source, [first, last]| {
            let extension = source.branch(0);
            let bits = source.bits();
            let (high, low) = match word {
                DType::U64 => (bits.joined(), extension.bits().joined()),
                _ => (bits.high, bits.low),
            };
            // The span of a whole type wraps to 0.
            let span = last - first + 1;
            let spill = low.high_product(span);
            let carry = (high * span + spill).lt(spill).cast(word);
            let offset = span.eq(0).select(high, high.high_product(span) + carry);
            truncated_bits(first + offset, dtype)
        })
    })
}

/// The first and the last value of the range, as [`widened_bits`].
fn known_bounds<'b>(op: &Call<'b>, dtype: DType) -> Result<[Tensor<'b>; 2]> {
    let (low, high) = (op.integer("low")?, op.integer("high")?);
    let (bottom, top) = limits(dtype);
    if low >= high {
        let message = format!("`low` must be below `high`, got the empty range `[{low}, {high})`");
        return Err(Error::input(message));
    }
    op.require(low >= bottom, "low", format_args!("be at least {bottom} for {dtype}"))?;
    op.require(high <= top + 1, "high", format_args!("be at most {} for {dtype}", top + 1))?;
    Ok([low, high - 1].map(|bound| op.builder().scalar(bound as u64, DType::U64)))
}

/// The same from operands of any two integer types.
fn bounds<'b>(draw: &mut Draw<'_, 'b>, dtype: DType) -> Result<[Tensor<'b>; 2]> {
    let read = |name| -> Result<_> {
        let bound = draw.operand(name)?;
        draw.op.require(bound.dtype().is_integer(), name, "hold integers")?;
        Ok((bound.lt(0), widened_bits(bound)))
    };
    let ((low_is_negative, low), (high_is_negative, high)) = (read("low")?, read("high")?);
    let (bottom, top) = limits(dtype);
    let signs_agree = low_is_negative.eq(high_is_negative);
    draw.check(signs_agree.select(low.lt(high), low_is_negative));
    draw.check(match bottom {
        0 => !low_is_negative,
        _ => !low_is_negative | low.ge(bottom as u64),
    });
    draw.check(high_is_negative | high.le((top + 1).min(u64::MAX.into())));
    Ok([low, high - 1])
}

/// The least and the greatest value of an integer type.
pub(super) fn limits(dtype: DType) -> (i128, i128) {
    dtype.range().expect("the signature allows only integer types").into_inner()
}

/// An integer of any type as `U64`, in two's complement.
pub(super) fn widened_bits(integer: Tensor) -> Tensor {
    integer
        .cast(if integer.dtype().is_signed() { DType::I64 } else { DType::U64 })
        .bitcast(DType::U64)
}

/// The low bits of an unsigned integer, read as `dtype`.
fn truncated_bits(bits: Tensor, dtype: DType) -> Tensor {
    let unsigned = DType::UNSIGNED.iter().find(|unsigned| unsigned.bits() == dtype.bits());
    words::low_bits(bits, *unsigned.expect("each width has an unsigned type")).bitcast(dtype)
}
