//! Bernoulli and RandInt, in exact integer arithmetic.

use super::parameters::{Draw, number};
use crate::Framework::{Aten, Onnx};
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature};
use randhlo_hlo::{Builder, DType, Result, Tensor};
use randhlo_targets::ops::{Bits, Source, words};

/// Up to this span, the direct method takes one word. A value is then at most 2^-16 more likely than another.
const SHORT_SPAN: f64 = 65536.0;

pub(super) fn rules() -> Vec<Rule> {
    let bound = |name, help| Attribute::new(name, AttributeKind::Integer, help);
    let bernoulli_law = Signature::new("Bernoulli", "True with probability p")
        .parameter(number("p", "the probability").within(0.0..=1.0))
        .samples(&[], "i1, true with probability p to within 2^-64, or 2^-33 if direct")
        .known_as([
            Onnx.calls(&["Bernoulli"]).with("input", "p"),
            Aten.calls(&["bernoulli", "bernoulli_"])
                .with_default("p", "p", 0.5)
                .noting("`bernoulli` without `p` takes its input for it"),
        ]);
    let rand_int_law = Signature::new("RandInt", "Uniform integers in [low, high)")
        .parameter(bound("low", "the lower bound, included"))
        .parameter(bound("high", "the upper bound, excluded; it may be one past the type's top"))
        .samples(DType::INTEGERS, "in [low, high), with a bias below 2^-32, or 2^-16 if direct")
        .known_as([
            Aten.calls(&["randint", "randint_like"])
                .with_default("low", "low", 0)
                .with("high", "high"),
            Aten.calls(&["random_"])
                .with_default("from", "low", 0)
                .with("to", "high")
                .noting("without `to`, up to the last whole number that the type counts to"),
        ]);
    vec![Rule::sampler(bernoulli_law, bernoulli), Rule::sampler(rand_int_law, rand_int)]
}

/// bits < p 2^64, with the bits mirrored if p > 1/2 so that p = 1 needs no 65th bit.
fn bernoulli<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let mut draw = Draw::new(op)?;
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
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    let bounds = bounds(&mut draw, dtype)?;
    draw.finish(dtype, |source| {
        let word = if dtype.bits() == 64 { DType::U64 } else { DType::U32 };
        let bounds = bounds.map(|bound| words::low_bits(bound, word));
        source.once("rand_int", bounds, |source, [first, last]| {
            // The span of a whole type wraps to 0.
            let span = last - first + 1;
            let is_short = span.known().is_some_and(|span| (1.0..=SHORT_SPAN).contains(&span));
            let draw = |source: Source<'b>| match source.is_one_word() && !is_short {
                true => Bits::new(source.copy().bits().high, source.branch(1).bits().high),
                false => source.bits(),
            };
            let (extension, bits) = (source.branch(0), draw(source));
            let (high, low) = match word {
                DType::U64 => (bits.joined(), draw(extension).joined()),
                _ => (bits.high, bits.low),
            };
            let spill = low.high_product(span);
            let carry = (high * span + spill).lt(spill).cast(word);
            let offset = span.eq(0).select(high, high.high_product(span) + carry);
            truncated_bits(first + offset, dtype)
        })
    })
}

/// The first and the last value of the range, as [`widened_bits`].
fn bounds<'b>(draw: &mut Draw<'_, 'b>, dtype: DType) -> Result<[Tensor<'b>; 2]> {
    let (low, high) = (Bound::read(draw, "low")?, Bound::read(draw, "high")?);
    let (bottom, top) = limits(dtype);
    let [floor, ceiling] = [bottom, top + 1].map(|limit| Bound::known(draw.op.builder(), limit));
    draw.check(!low.is_below(floor), "low", format_args!("be at least {bottom} for {dtype}"))?;
    let expectation = format!("be at most {} for {dtype}", top + 1);
    draw.check(!ceiling.is_below(high), "high", expectation)?;
    draw.check(low.is_below(high), "high", "be above `low`")?;
    Ok([low.bits, high.bits - 1])
}

/// `wraps` · 2^64 + `bits`: an integer of any type, or one past the top of `U64`.
#[derive(Clone, Copy)]
struct Bound<'b> {
    wraps: Tensor<'b>,
    bits: Tensor<'b>,
}

impl<'b> Bound<'b> {
    fn read(draw: &Draw<'_, 'b>, name: &str) -> Result<Self> {
        if let Ok(bound) = draw.op.integer(name) {
            return Ok(Self::known(draw.op.builder(), bound));
        }
        let bound = draw.given(name)?;
        draw.op.require(bound.dtype().is_integer(), name, "hold integers")?;
        Ok(Self { wraps: -bound.lt(0).cast(DType::I32), bits: widened_bits(bound) })
    }

    fn known(builder: Builder<'b>, bound: i128) -> Self {
        let wraps = builder.scalar((bound >> 64).clamp(-2, 2), DType::I32);
        Self { wraps, bits: builder.scalar(bound as u64, DType::U64) }
    }

    fn is_below(self, other: Self) -> Tensor<'b> {
        self.wraps.eq(other.wraps).select(self.bits.lt(other.bits), self.wraps.lt(other.wraps))
    }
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
    words::low_bits(bits, dtype.unsigned().expect("each width has an unsigned type")).bitcast(dtype)
}
