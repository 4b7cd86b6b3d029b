//! The continuous laws whose distribution function can be inverted (Devroye, "Non-uniform random
//! variate generation", 1986, section II.2). Each spends 64 bits per element.

use super::{
    interval::{Format, LowerBound, Scale, ends},
    parameters::{Draw, number},
    variates::Variates,
};
use crate::Framework::{Aten, MegEngine, Onnx};
use crate::{Call, Results, Rule, Signature};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::ops::settled;
use std::ops::Bound::{Excluded, Included};

pub(super) fn rules() -> Vec<Rule> {
    let uniform_law = Signature::new("Uniform", "Uniform floats in [low, high)")
        .parameter(number("low", "the lower bound, included").within(..).with_default(0))
        .parameter(number("high", "the upper bound, excluded").within(..).with_default(1))
        .samples(DType::FLOATS, "in [low, high), also after rounding; `low` if the two are equal")
        .known_as([
            MegEngine.calls(&["UniformRNG"]).noting("theirs lies in (0, 1], which is 1 minus ours"),
            Onnx.calls(&["RandomUniform", "RandomUniformLike"])
                .with_default("low", "low", 0)
                .with_default("high", "high", 1),
            Aten.calls(&["rand", "rand_like"]),
            Aten.calls(&["uniform_"]).with_default("from", "low", 0).with_default("to", "high", 1),
            Aten.calls(&["cauchy_"]).noting("then `median` + `sigma` tan(π (u - ½))"),
        ]);
    let normal_law = Signature::new("Normal", "Normal (Gaussian) floats")
        .parameter(number("mean", "the mean").within(..).with_default(0))
        .parameter(number("std", "the standard deviation").within(0.0..).with_default(1))
        .samples(DType::FLOATS, "within 9.2 standard deviations of the mean")
        .known_as([
            MegEngine
                .calls(&["GaussianRNG"])
                .with_default("mean", "mean", 0)
                .with_default("std", "std", 1),
            Onnx.calls(&["RandomNormal", "RandomNormalLike"])
                .with_default("mean", "mean", 0)
                .with_default("scale", "std", 1),
            Aten.calls(&["randn", "randn_like"]),
            Aten.calls(&["normal", "normal_"])
                .with_default("mean", "mean", 0)
                .with_default("std", "std", 1),
            Aten.calls(&["log_normal_"])
                .with_default("mean", "mean", 1)
                .with_default("std", "std", 2)
                .noting("then the exponential"),
        ]);
    let rate = number("rate", "the rate").within((Excluded(0.0), Included(f64::INFINITY)));
    let exponential_law = Signature::new("Exponential", "Exponential floats, with mean 1 / rate")
        .parameter(rate.with_default(1))
        .samples(DType::FLOATS, "in [0, 45.1 / rate]")
        .known_as([
            MegEngine.calls(&["ExponentialRNG"]).with("rate", "rate"),
            Aten.calls(&["exponential_"]).with_default("lambd", "rate", 1),
            Aten.calls(&["geometric_"]).noting("`rate` is -ln(1 - `p`); then the ceiling"),
        ]);
    let gumbel_law = Signature::new("Gumbel", "Standard Gumbel floats, -ln(-ln u)")
        .samples(DType::FLOATS, "in [-3.82, 45.1]");
    vec![
        Rule::sampler(uniform_law, uniform).slopes("UniformSlope", &["low", "high"], uniform_slope),
        Rule::sampler(normal_law, normal).slopes("NormalSlope", &["mean", "std"], normal_slope),
        Rule::sampler(exponential_law, exponential).slopes(
            "ExponentialSlope",
            &["rate"],
            rate_slope,
        ),
        Rule::sampler(gumbel_law, gumbel),
    ]
}

/// low + u (high - low), clamped so that rounding cannot reach `high`.
fn uniform<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype, [low, high]) = Draw::of_floats(op)?;
    for (name, bound) in [("low", low), ("high", high)] {
        let fits = bound.abs().le(Format::of(dtype).greatest);
        draw.check(fits, name, format_args!("be finite in {dtype}"))?;
    }
    draw.require_interval([low, high], LowerBound::Included, dtype)?;
    let [first, last] = ends([low, high], LowerBound::Included, dtype);
    let scale = Scale::for_magnitude(low.abs().max(high.abs()));
    let arguments = [scale.apply(low), scale.apply(high), scale.inverse(), first, last];
    let is_standard = [low.known(), high.known()] == [Some(0.0), Some(1.0)] && low.dtype() == dtype;
    draw.finish(dtype, |source| {
        source.once("uniform", arguments, |source, [low, high, inverse, first, last]| {
            let u = source.bits().uniform(low.dtype());
            if is_standard {
                return u;
            }
            ((low + u * (high - low)) * inverse).max(first).min(last).cast(dtype)
        })
    })
}

fn uniform_slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let u = op.sample_with(uniform, &[("low", 0), ("high", 1)])?;
    Ok(if op.word("of")? == "low" { 1.0 - u } else { u })
}

/// mean + std z, with z from Wichura's normal quantile.
fn normal<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (draw, dtype, [mean, std]) = Draw::of_floats(op)?;
    let scale = Scale::for_magnitude(mean.abs().max(std));
    let arguments = [scale.apply(mean), scale.apply(std), scale.inverse()];
    draw.finish(dtype, |source| {
        source.once("normal", arguments, |source, [mean, std, inverse]| {
            ((mean + std * source.bits().point(std.dtype()).normal()) * inverse).cast(dtype)
        })
    })
}

fn normal_slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let z = op.sample_with(normal, &[("mean", 0), ("std", 1)])?;
    Ok(if op.word("of")? == "mean" { z.full_like(1) } else { z })
}

/// -ln(1 - u) / rate
fn exponential<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (draw, dtype, [rate]) = Draw::of_floats(op)?;
    let scale = Scale::for_magnitude(rate);
    // A compiler would turn a division into this product for an attribute, but not for an operand.
    let arguments = [1.0 / scale.apply(rate), scale.factor()];
    draw.finish(dtype, |source| {
        source.once("exponential", arguments, |source, [mean, factor]| {
            (settled(mean * source.bits().point(mean.dtype()).exponential()) * factor).cast(dtype)
        })
    })
}

fn rate_slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let x = op.operand("sample")?;
    let x = x.cast(x.dtype().widened());
    let [rate] = op.parameters_like(x)?;
    Ok(-x / rate)
}

/// -ln(-ln u)
fn gumbel<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (draw, dtype, []) = Draw::of_floats(op)?;
    draw.finish(dtype, |source| {
        source.once("gumbel", [], |source, []| {
            source.bits().point(dtype.widened()).gumbel().cast(dtype)
        })
    })
}
