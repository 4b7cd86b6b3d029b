//! The continuous laws whose distribution function can be inverted (Devroye, "Non-uniform random
//! variate generation", 1986, section II.2). Each spends 64 bits per element.

use super::{
    interval::LowerBound,
    parameters::{Domain, Draw, number},
};
use crate::{Call, Result, Results, Rule, Signature};
use randhlo_hlo::DType;

pub(super) fn rules() -> Vec<Rule> {
    let uniform_law = Signature::new("Uniform", "Uniform floats in [low, high)")
        .parameter(number("low", "the lower bound, included").with_default(0))
        .parameter(number("high", "the upper bound, excluded; above `low`").with_default(1))
        .samples(DType::FLOATS, "in [low, high), also after rounding");
    let normal_law = Signature::new("Normal", "Normal (Gaussian) floats")
        .parameter(number("mean", "the mean").with_default(0))
        .parameter(number("std", "the standard deviation, at least 0").with_default(1))
        .samples(DType::FLOATS, "within 9.2 standard deviations of the mean");
    let exponential_law = Signature::new("Exponential", "Exponential floats, with mean 1 / rate")
        .parameter(number("rate", "the rate, above 0").with_default(1))
        .samples(DType::FLOATS, "in [0, 45.1 / rate]");
    let gumbel_law = Signature::new("Gumbel", "Standard Gumbel floats, -ln(-ln u)")
        .samples(DType::FLOATS, "in [-3.82, 45.1]");
    vec![
        Rule::new(uniform_law, uniform),
        Rule::new(normal_law, normal),
        Rule::new(exponential_law, exponential),
        Rule::new(gumbel_law, gumbel),
    ]
}

/// low + u (high - low), clamped so that rounding cannot reach `high`.
fn uniform<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["low", "high"])?, op.dtype("dtype")?);
    let real = dtype.widened();
    let low = draw.real("low", Domain::Finite(dtype), real)?;
    let high = draw.real("high", Domain::Finite(dtype), real)?;
    let [first, last] = draw.interval(["low", "high"], LowerBound::Included, dtype)?;
    draw.finish(dtype, |source| {
        source.once("uniform", [low, high, first, last], |source, [low, high, first, last]| {
            // The width of a range such as [-3e38, 3e38) overflows, and half of it does not.
            let fits = (high - low).is_finite();
            let [low, high] = [low, high].map(|bound| fits.select(bound, bound * 0.5));
            let x = low + source.bits().uniform(real) * (high - low);
            fits.select(x, x * 2).max(first).min(last).cast(dtype)
        })
    })
}

/// mean + std z, with z from Wichura's normal quantile.
fn normal<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["mean", "std"])?, op.dtype("dtype")?);
    let real = dtype.widened();
    let mean = draw.real("mean", Domain::Finite(real), real)?;
    let std = draw.real("std", Domain::NotNegative, real)?;
    draw.finish(dtype, |source| {
        source.once("normal", [mean, std], |source, [mean, std]| {
            (mean + std * source.bits().point(real).normal()).cast(dtype)
        })
    })
}

/// -ln(1 - u) / rate
fn exponential<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["rate"])?, op.dtype("dtype")?);
    let real = dtype.widened();
    let rate = draw.real("rate", Domain::Positive, real)?;
    draw.finish(dtype, |source| {
        // XLA would turn a division into this product for an attribute, but not for an operand.
        source.once("exponential", [1.0 / rate], |source, [mean]| {
            (mean * source.bits().point(real).exponential()).cast(dtype)
        })
    })
}

/// -ln(-ln u)
fn gumbel<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let dtype = op.dtype("dtype")?;
    Draw::new(op, &[])?.finish(dtype, |source| {
        source.once("gumbel", [], |source, []| {
            source.bits().point(dtype.widened()).gumbel().cast(dtype)
        })
    })
}
