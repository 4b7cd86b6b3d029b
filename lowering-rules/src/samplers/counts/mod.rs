//! Poisson and Binomial. A small mean is drawn by inversion, a large one by rejection, and a huge one
//! from the law's normal limit. Under a hash, attributes give a table.

mod direct;
mod given;
mod huge;
mod methods;
mod table;

use super::{
    interval::Format,
    parameters::{Draw, number},
    special::{poisson_mass, stirling_error},
    variates::Variates,
};
use crate::Derivative::Zero;
use crate::Framework::{Aten, MegEngine};
use crate::{Call, Results, Rule, Signature};
use DType::{F32, F64, U32};
use given::Given;
use methods::{Count, Hat, LARGE_MEAN, NO_COUNT, inversion, transformed_rejection};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::{
    Methods,
    ops::{Source, is_any, quotient, settled},
};
use std::f64::consts::TAU;
use table::Table;

/// The exact methods count in `U32`, so a mean past this one is drawn by [`huge`].
const HUGE_MEAN: f64 = 4e9;
/// With more trials than this, a Binomial whose mean is not huge no longer depends on their number.
const MOST_TRIALS: f64 = 1e30;

pub(super) fn rules() -> Vec<Rule> {
    let poisson_law = Signature::new("Poisson", "Poisson counts, with mean lam")
        .parameter(number("lam", "the mean; lam + 8 sqrt(lam) must fit the type").within(0.0..))
        .samples(DType::NUMBERS, "a whole number, at least 0")
        .known_as([
            MegEngine.calls(&["PoissonRNG"]).with("lam", "lam"),
            Aten.calls(&["poisson"]).with("self", "lam"),
        ]);
    let binomial_law = Signature::new("Binomial", "The number of successes in n trials")
        .parameter(number("n", "the number of trials; it must fit the type").within(0.0..))
        .parameter(number("p", "the probability of a success").within(0.0..=1.0))
        .samples(DType::NUMBERS, "a whole number in [0, n]")
        .known_as([Aten.calls(&["binomial"]).with("count", "n").with("prob", "p")]);
    vec![
        Rule::sampler(poisson_law, poisson).derivative("lam", Zero),
        Rule::sampler(binomial_law, binomial).derivative("n", Zero).derivative("p", Zero),
    ]
}

/// The hat is PTRS's: Hörmann, "The transformed rejection method for generating Poisson random
/// variables", 1993.
fn poisson<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    let limit = match top(dtype) {
        // Eight standard deviations are less than a step of such a type.
        top @ 1e30.. => top,
        // This is the root of lam + 8 sqrt(lam) = top.
        top => ((top + 16.0).sqrt() - 4.0).powi(2).floor(),
    };
    let given = Given::read(&mut draw, "lam", limit, dtype)?;
    let is_huge = given.is_past(HUGE_MEAN) & u8::from(dtype != U32);
    let mean = given.count_unless(is_huge);
    let lam = mean.value();

    let small = |source: Source<'b>| {
        source.once("poisson", [lam], |source, [lam]| inversion(source, |k| lam * (1.0 / k)))
    };
    let large = |source, is_wanted| {
        let parameters = [mean.whole_value(), mean.fraction];
        transformed_rejection(
            source,
            is_wanted,
            mean.whole,
            parameters,
            poisson_hat,
            move |[whole, fraction], offset| {
                let k = whole + offset;
                // Only a `U32` result has a mean so high that a count could wrap around.
                let is_count = if dtype == U32 { k.ge(0) & k.lt(top(U32)) } else { k.ge(0) };
                is_count.select(poisson_mass(k, whole + fraction, offset - fraction), 0)
            },
        )
    };
    draw.finish(dtype, |source| {
        let for_huge = source.copy();
        let k = match for_table(op, &source).and_then(|[lam]| Table::of(lam.floor(), |k| lam / k)) {
            Some(table) => table.draw(source),
            None if op.is_direct() => direct::poisson(source.bits().point(lam.dtype()), mean),
            None => either(&draw, source, mean, small, large),
        };
        let k = k.min(top(dtype).min(u32::MAX.into())).cast(dtype).invalid_unless(k.ne(NO_COUNT));
        replaced_where(op, is_huge, k, || {
            let lam = is_huge.select(given.float, 0);
            huge::count(for_huge, lam, lam.full_like(0), dtype).cast(dtype)
        })
    })
}

fn poisson_hat([whole, fraction]: [Tensor; 2]) -> Hat {
    let b = settled((whole + fraction).sqrt() * 2.53) + 0.931;
    let area = 1.1328 / (b - 3.4) + 1.1239;
    Hat { a: settled(b * 0.02483) - 0.059, b, shift: fraction + 0.43, area }
}

/// It counts the rarer outcome. The hat is BTRS's: Hörmann, "The generation of binomial random
/// variates", 1993.
fn binomial<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    let given = Given::read(&mut draw, "n", top(dtype), dtype)?;
    // LLVM turns `n == floor(n)` into a call of `truncf`, which a runtime without libm cannot link.
    draw.check(!(given.float - given.float.floor()).gt(0), "n", "be a whole number")?;
    let (real, chance) = (real(dtype), draw.probability("p", real(dtype))?);

    // A `U32` cannot hold this many trials, so their mean is a product of floats.
    let are_many = given.is_past(u32::MAX.into());
    let wide = if chance.rarer.dtype() == F64 { F64 } else { given.float.dtype() };
    let (many, rarer) = (given.float.cast(wide), chance.rarer.cast(wide));
    let is_huge = are_many & (many * rarer).gt(HUGE_MEAN);
    let of_many = Count::of(is_huge.select(0, many * rarer), real);
    let few = given.count_unless(are_many);
    let of_few = Count::product(few.whole, chance.rarer_fixed, real);
    let mean = Count {
        whole: are_many.select(of_many.whole, of_few.whole),
        fraction: are_many.select(of_many.fraction, of_few.fraction),
    };
    let n = are_many.select(many.min(MOST_TRIALS).cast(real), few.whole_value());
    let p = are_many.select(of_many.value() / n, chance.rarer.cast(real));

    let small = |source: Source<'b>| {
        source.once("binomial", [n, p / (1.0 - p)], |source, [n, odds]| {
            inversion(source, |k| (n - (k - 1.0)).max(0) * odds * (1.0 / k))
        })
    };
    let large = |source, is_wanted| {
        let others = are_many.select(n - mean.whole_value(), (few.whole - mean.whole).cast(real));
        let parameters = [mean.whole_value(), mean.fraction, others];
        let whole = mean.whole;
        transformed_rejection(source, is_wanted, whole, parameters, binomial_hat, binomial_mass)
    };
    draw.finish(dtype, |source| {
        let for_huge = source.copy();
        let of_rarer = |[n, p]: [f64; 2]| {
            let p = p.min(1.0 - p);
            Table::of(((n + 1.0) * p).floor(), |k| (n - k + 1.0) / k * (p / (1.0 - p)))
        };
        let k = match for_table(op, &source).and_then(of_rarer) {
            Some(table) => table.draw(source),
            None if op.is_direct() => direct::binomial(
                source.bits().mirrored_where(chance.is_likely).point(real),
                mean,
                n,
                p,
            ),
            None => either(&draw, source, mean, small, large),
        };
        let successes = chance.is_likely.select(few.whole - k, k);
        let successes = match dtype.is_float() {
            true => successes.min(rounded_down(few.whole, dtype)),
            false => successes,
        };
        let successes = replaced_where(op, are_many, successes.cast(dtype), || {
            let trials = given.exact(wide);
            let k = replaced_where(op, is_huge, k.cast(trials.dtype()), || {
                huge::count(for_huge, is_huge.select(many * rarer, 0), rarer, dtype)
            });
            huge::at_most(chance.is_likely.select(trials - k, k), trials, dtype)
        });
        successes.invalid_unless(k.ne(NO_COUNT))
    })
}

/// For a mean of `whole + fraction`, and `whole + others` trials.
fn binomial_hat([whole, fraction, others]: [Tensor; 3]) -> Hat {
    let (mean, n) = (whole + fraction, whole + others);
    let p = quotient(mean, n);
    let b = settled((mean * (1.0 - p)).sqrt() * 2.53) + 1.15;
    let a = settled(b * 0.0248) + settled(p * 0.01) - 0.0873;
    Hat { a, b, shift: fraction + 0.5, area: (5.1 / b + 2.83) * (1.0 / TAU.sqrt()) }
}

/// A binomial is one of two Poisson variates, given that their sum is n.
fn binomial_mass<'b>([whole, fraction, others]: [Tensor<'b>; 3], offset: Tensor<'b>) -> Tensor<'b> {
    let (mean, n) = (whole + fraction, whole + others);
    let given_sum = (n * TAU).sqrt() * stirling_error(n).exp();
    let (k, rest, excess) = (whole + offset, others - offset, offset - fraction);
    let joint = poisson_mass(k, mean, excess) * poisson_mass(rest, others - fraction, -excess);
    (k.ge(0) & rest.ge(0)).select(joint * given_sum, 0)
}

/// The parameters, if they are all attributes and the generator's methods include a table.
fn for_table<const N: usize>(op: &Call, source: &Source) -> Option<[f64; N]> {
    let has_tables = source.methods() == Methods::Inversion && !op.is_direct();
    op.each_parameter(|name| op.number(name)).ok().filter(|_| has_tables)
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
    let zeros = is_large.builder().full(0, for_small.shape(), U32);
    let [k] = is_any(!is_large).branch(|| [small(for_small)], || [zeros]);
    let with_large = || [is_large.select(large(for_large, is_large & draw.is_valid), k)];
    is_any(is_large).branch(with_large, || [k])[0]
}

/// `counts`, with what `others` gives where `mask` is true. If it is nowhere true, the exact method skips that.
fn replaced_where<'b>(
    op: &Call,
    mask: Tensor<'b>,
    counts: Tensor<'b>,
    others: impl FnOnce() -> Tensor<'b>,
) -> Tensor<'b> {
    if op.is_direct() && mask.known().is_none() {
        return mask.select(others(), counts);
    }
    is_any(mask).branch(|| [mask.select(others(), counts)], || [counts])[0]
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
    dtype.range().map_or(Format::of(dtype).greatest, |range| *range.end() as f64)
}
