//! Poisson and Binomial. A small mean is drawn by inversion, and a large one by rejection. With
//! `mix32`, attributes give a table.

mod methods;
mod table;

use super::{
    interval::Format,
    parameters::{Draw, number},
    source::Source,
    special::{poisson_mass, stirling_error},
};
use crate::{
    Call,
    Derivative::Zero,
    Framework::{Aten, MegEngine},
    Parameter, Result, Results, Rule, Signature,
    backend::{self, quotient, settled},
};
use DType::{F32, F64, U32};
use methods::{Count, Hat, LARGE_MEAN, NO_COUNT, inversion, transformed_rejection};
use randhlo_hlo::{DType, Tensor};
use std::f64::consts::TAU;
use table::Table;

/// The greatest `lam` and `n`. Counts are computed as `U32`.
const LIMIT: f64 = 4e9;

pub(super) fn rules() -> Vec<Rule> {
    let poisson_law = Signature::new("Poisson", "Poisson counts, with mean lam")
        .parameter(
            number("lam", "the mean, at most 4e9; lam + 8 sqrt(lam) must fit the type")
                .within(0.0..),
        )
        .samples(DType::NUMBERS, "a whole number, at least 0")
        .known_as([
            MegEngine.calls(&["PoissonRNG"]).with("lam", "lam"),
            Aten.calls(&["poisson"]).with("self", "lam"),
        ]);
    let binomial_law = Signature::new("Binomial", "The number of successes in n trials")
        .parameter(
            number("n", "the number of trials, at most 4e9; it must fit the type").within(0.0..),
        )
        .parameter(number("p", "the probability of a success").within(0.0..=1.0))
        .samples(DType::NUMBERS, "a whole number in [0, n]")
        .known_as([Aten.calls(&["binomial"]).with("count", "n").with("prob", "p")]);
    vec![
        Rule::new(poisson_law, poisson).derivative("lam", Zero),
        Rule::new(binomial_law, binomial).derivative("n", Zero).derivative("p", Zero),
    ]
}

/// The hat is PTRS's: Hörmann, "The transformed rejection method for generating Poisson random
/// variables", 1993.
fn poisson<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    // The root of lam + 8 sqrt(lam) = top.
    let limit = ((top(dtype) + 16.0).sqrt() - 4.0).powi(2).floor();
    let mean = count(&mut draw, "lam", limit, dtype)?;
    let lam = mean.value();

    let small = |source: Source<'b>| {
        source.once("poisson", [lam], |source, [lam]| inversion(source, |k| lam * (1.0 / k)))
    };
    let large = |source, is_wanted| {
        let parameters = [mean.whole_value(), mean.fraction];
        transformed_rejection(source, is_wanted, mean.whole, parameters, |[whole, fraction]| {
            let lam = whole + fraction;
            let b = settled(lam.sqrt() * 2.53) + 0.931;
            let area = 1.1328 / (b - 3.4) + 1.1239;
            let mass = move |offset: Tensor<'b>| {
                let k = whole + offset;
                k.ge(0).select(poisson_mass(k, lam, offset - fraction), 0)
            };
            (Hat { a: settled(b * 0.02483) - 0.059, b, shift: fraction + 0.43, area }, mass)
        })
    };
    draw.finish(dtype, |source| {
        let k = match table(op, &source, |[lam]| Table::of(lam.floor(), |k| lam / k)) {
            Some(table) => table.draw(source),
            None => either(&draw, source, mean, small, large),
        };
        k.min(top(dtype).min(u32::MAX.into())).cast(dtype).invalid_unless(k.ne(NO_COUNT))
    })
}

/// It counts the rarer outcome. The hat is BTRS's: Hörmann, "The generation of binomial random
/// variates", 1993.
fn binomial<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    let trials = count(&mut draw, "n", top(dtype), dtype)?;
    draw.check(trials.fraction.eq(0), "n", "be a whole number")?;
    let chance = draw.probability("p", real(dtype))?;
    let (n, p) = (trials.whole_value(), chance.rarer);
    let mean = Count::product(trials.whole, chance.rarer_fixed, real(dtype));

    let small = |source: Source<'b>| {
        source.once("binomial", [n, p / (1.0 - p)], |source, [n, odds]| {
            inversion(source, |k| (n - (k - 1.0)).max(0) * odds * (1.0 / k))
        })
    };
    let large = |source, is_wanted| {
        let others = (trials.whole - mean.whole).cast(real(dtype));
        let parameters = [mean.whole_value(), mean.fraction, others];
        transformed_rejection(source, is_wanted, mean.whole, parameters, large_binomial)
    };
    draw.finish(dtype, |source| {
        let of_rarer = |[n, p]: [f64; 2]| {
            let p = p.min(1.0 - p);
            Table::of(((n + 1.0) * p).floor(), |k| (n - k + 1.0) / k * (p / (1.0 - p)))
        };
        let k = match table(op, &source, of_rarer) {
            Some(table) => table.draw(source),
            None => either(&draw, source, mean, small, large),
        };
        let is_found = k.ne(NO_COUNT);
        let k = chance.is_likely.select(trials.whole - k, k);
        let k = if dtype.is_float() { k.min(rounded_down(trials.whole, dtype)) } else { k };
        k.cast(dtype).invalid_unless(is_found)
    })
}

/// For a mean of `whole + fraction`, and `whole + others` trials.
fn large_binomial<'b>(
    [whole, fraction, others]: [Tensor<'b>; 3],
) -> (Hat<'b>, impl FnOnce(Tensor<'b>) -> Tensor<'b>) {
    let (mean, n) = (whole + fraction, whole + others);
    let p = quotient(mean, n);
    let b = settled((mean * (1.0 - p)).sqrt() * 2.53) + 1.15;
    let area = (5.1 / b + 2.83) * (1.0 / TAU.sqrt());
    // A binomial is one of two Poisson variates, given that their sum is n.
    let given_sum = (n * TAU).sqrt() * stirling_error(n).exp();
    let mass = move |offset: Tensor<'b>| {
        let (k, rest, excess) = (whole + offset, others - offset, offset - fraction);
        let joint = poisson_mass(k, mean, excess) * poisson_mass(rest, others - fraction, -excess);
        (k.ge(0) & rest.ge(0)).select(joint * given_sum, 0)
    };
    let a = settled(b * 0.0248) + settled(p * 0.01) - 0.0873;
    (Hat { a, b, shift: fraction + 0.5, area }, mass)
}

/// What `build` makes of the parameters, if the generator takes a table and they are all attributes.
fn table<const N: usize>(
    op: &Call,
    source: &Source,
    build: impl FnOnce([f64; N]) -> Option<Table>,
) -> Option<Table> {
    let attribute = |name| match op.parameter(name) {
        Ok(Parameter::Attribute(value)) if source.is_hashed() => Some(value),
        _ => None,
    };
    build(op.parameter_names().map(attribute).collect::<Option<Vec<_>>>()?.try_into().ok()?)
}

/// The count from the method that suits each element's mean. A branch skips a method that none needs.
fn either<'b>(
    draw: &Draw<'_, 'b>,
    source: Source<'b>,
    mean: Count<'b>,
    small: impl FnOnce(Source<'b>) -> Tensor<'b>,
    large: impl FnOnce(Source<'b>, Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    let [for_small, for_large] = source.split();
    let is_large = mean.whole.ge(LARGE_MEAN);
    let is_any = |mask: Tensor<'b>| backend::of(mask.builder()).any_below(!mask, 1);
    let zeros = is_large.builder().full(0, for_small.shape(), U32);
    let [k] = is_any(!is_large).branch(|| [small(for_small)], || [zeros]);
    let with_large = || [is_large.select(large(for_large, is_large & draw.is_valid), k)];
    is_any(is_large).branch(with_large, || [k])[0]
}

/// A parameter from 0 to the lesser of `limit` and [`LIMIT`].
fn count<'b>(draw: &mut Draw<'_, 'b>, name: &str, limit: f64, dtype: DType) -> Result<Count<'b>> {
    let (op, real, limit) = (draw.op, real(dtype), limit.min(LIMIT));
    let (given, float) = (draw.given(name)?, draw.real(name, op.precision(name, real)?)?);
    let is_near = float.ge(0) & float.le(limit);
    let (whole, fraction) = match given.dtype().is_float() {
        true => (float.floor(), (float - float.floor()).cast(real)),
        false => (given, op.builder().scalar(0, real)),
    };
    // The limit may round in a float type, so it is tested again on the integer.
    let whole = is_near.select(whole, 0).cast(U32);
    let fits = is_near & whole.le(limit);
    if op.fails(fits, name) {
        return Err(op.over_limit(name, format_args!("be at most {limit} for {dtype}")));
    }
    draw.is_valid = draw.is_valid & fits;
    Ok(Count { whole, fraction })
}

/// The greatest value of a float type up to a `U32`, so that no count is rounded past `n`.
fn rounded_down(n: Tensor, dtype: DType) -> Tensor {
    let digits = 1.0 - Format::of(dtype).epsilon.log2();
    let dropped = (32 - n.leading_zeros()).max(digits) - digits;
    n >> dropped << dropped
}

/// The type that probabilities are computed in, for a sample of `dtype`.
fn real(dtype: DType) -> DType {
    if dtype.bits() == 64 { F64 } else { F32 }
}

fn top(dtype: DType) -> f64 {
    dtype.range().map_or(Format::of(dtype).greatest.min(1e18), |range| *range.end() as f64)
}
