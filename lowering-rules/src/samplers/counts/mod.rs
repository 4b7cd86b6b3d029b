//! Poisson and Binomial. A small mean is drawn by inversion, a large one by rejection, and a huge one
//! from the law's normal limit. With `mix32`, attributes give a table.

mod huge;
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
    Parameter, Result, Results, Rule, Signature, Value,
    backend::{self, quotient, settled},
};
use DType::{F32, F64, U32, U64};
use methods::{Count, Hat, LARGE_MEAN, NO_COUNT, inversion, transformed_rejection};
use randhlo_hlo::{DType, Tensor};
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
        Rule::new(poisson_law, poisson).derivative("lam", Zero),
        Rule::new(binomial_law, binomial).derivative("n", Zero).derivative("p", Zero),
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
        transformed_rejection(source, is_wanted, mean.whole, parameters, |[whole, fraction]| {
            let lam = whole + fraction;
            let b = settled(lam.sqrt() * 2.53) + 0.931;
            let area = 1.1328 / (b - 3.4) + 1.1239;
            let mass = move |offset: Tensor<'b>| {
                let k = whole + offset;
                // Only a `U32` result has a mean so high that a count could wrap around.
                let is_count = if dtype == U32 { k.ge(0) & k.lt(top(U32)) } else { k.ge(0) };
                is_count.select(poisson_mass(k, lam, offset - fraction), 0)
            };
            (Hat { a: settled(b * 0.02483) - 0.059, b, shift: fraction + 0.43, area }, mass)
        })
    };
    draw.finish(dtype, |source| {
        let for_huge = source.copy();
        let k = match table(op, &source, |[lam]| Table::of(lam.floor(), |k| lam / k)) {
            Some(table) => table.draw(source),
            None => either(&draw, source, mean, small, large),
        };
        let k = k.min(top(dtype).min(u32::MAX.into())).cast(dtype).invalid_unless(k.ne(NO_COUNT));
        replaced_where(is_huge, k, || {
            let lam = is_huge.select(given.float, 0);
            huge::count(for_huge, lam, lam.full_like(0), dtype).cast(dtype)
        })
    })
}

/// It counts the rarer outcome. The hat is BTRS's: Hörmann, "The generation of binomial random
/// variates", 1993.
fn binomial<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op)?, op.dtype("dtype")?);
    let given = Given::read(&mut draw, "n", top(dtype), dtype)?;
    draw.check(given.float.eq(given.float.floor()), "n", "be a whole number")?;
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
    let p = are_many.select(of_many.value() / n, rarer.cast(real));

    let small = |source: Source<'b>| {
        source.once("binomial", [n, p / (1.0 - p)], |source, [n, odds]| {
            inversion(source, |k| (n - (k - 1.0)).max(0) * odds * (1.0 / k))
        })
    };
    let large = |source, is_wanted| {
        let others = are_many.select(n - mean.whole_value(), (few.whole - mean.whole).cast(real));
        let parameters = [mean.whole_value(), mean.fraction, others];
        transformed_rejection(source, is_wanted, mean.whole, parameters, large_binomial)
    };
    draw.finish(dtype, |source| {
        let for_huge = source.copy();
        let of_rarer = |[n, p]: [f64; 2]| {
            let p = p.min(1.0 - p);
            Table::of(((n + 1.0) * p).floor(), |k| (n - k + 1.0) / k * (p / (1.0 - p)))
        };
        let k = match table(op, &source, of_rarer) {
            Some(table) => table.draw(source),
            None => either(&draw, source, mean, small, large),
        };
        let successes = chance.is_likely.select(few.whole - k, k);
        let successes = match dtype.is_float() {
            true => successes.min(rounded_down(few.whole, dtype)),
            false => successes,
        };
        let successes = replaced_where(are_many, successes.cast(dtype), || {
            let trials = given.exact(wide);
            let k = replaced_where(is_huge, k.cast(trials.dtype()), || {
                huge::count(for_huge, is_huge.select(many * rarer, 0), rarer, dtype)
            });
            huge::at_most(chance.is_likely.select(trials - k, k), trials, dtype)
        });
        successes.invalid_unless(k.ne(NO_COUNT))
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
    let zeros = is_large.builder().full(0, for_small.shape(), U32);
    let [k] = is_any(!is_large).branch(|| [small(for_small)], || [zeros]);
    let with_large = || [is_large.select(large(for_large, is_large & draw.is_valid), k)];
    is_any(is_large).branch(with_large, || [k])[0]
}

fn is_any(mask: Tensor) -> Tensor {
    backend::of(mask.builder()).any_below(!mask, 1)
}

/// `counts`, with what `others` gives where `mask` is true. If it is nowhere true, that does not run.
fn replaced_where<'b>(
    mask: Tensor<'b>,
    counts: Tensor<'b>,
    others: impl FnOnce() -> Tensor<'b>,
) -> Tensor<'b> {
    let is_needed = if mask.known() == Some(0.0) {
        mask.builder().scalar(0, DType::Bool)
    } else {
        is_any(mask)
    };
    is_needed.branch(|| [mask.select(others(), counts)], || [counts])[0]
}

/// `lam` or `n`, which is 0 where it is invalid.
struct Given<'b> {
    /// With all the precision that a float can give it.
    float: Tensor<'b>,
    /// The same without rounding, if it came as an integer.
    integer: Option<Tensor<'b>>,
    /// No valid value is greater.
    limit: f64,
    /// The sample's type.
    dtype: DType,
}

impl<'b> Given<'b> {
    fn read(draw: &mut Draw<'_, 'b>, name: &str, limit: f64, dtype: DType) -> Result<Self> {
        let op = draw.op;
        let given = match op.value(name) {
            Ok(&Value::Int(whole)) if u64::try_from(whole).is_ok() => {
                op.builder().scalar(whole, U64)
            }
            _ => draw.given(name)?,
        };
        let float = draw.real(name, if given.dtype().bits() == 64 { F64 } else { real(dtype) })?;
        // A type's top may round up in a float, so an integer is tested as one.
        let (fits, limit) = match given.dtype().range() {
            Some(own) => {
                let most = dtype.range().map_or(i128::MAX, |range| *range.end());
                let most = (limit as i128).min(most).min(*own.end());
                (given.ge(0) & given.le(most), most as f64)
            }
            None => {
                let past = dtype.range().map_or(f64::INFINITY, |range| (range.end() + 1) as f64);
                (
                    float.ge(0) & float.le(greatest_up_to(limit, float.dtype())) & float.lt(past),
                    limit,
                )
            }
        };
        if op.fails(fits, name) {
            let shown = if limit < 1e18 { format!("{limit}") } else { format!("{limit:.4e}") };
            return Err(op.over_limit(name, format_args!("be at most {shown} for {dtype}")));
        }
        draw.is_valid = draw.is_valid & fits;
        let integer = given.dtype().is_integer().then(|| fits.select(given, 0));
        Ok(Self { float: fits.select(float, 0), integer, limit, dtype })
    }

    /// Where it is greater than the whole number `bound`.
    fn is_past(&self, bound: f64) -> Tensor<'b> {
        match self.limit > bound {
            true => self.float.gt(greatest_up_to(bound, self.float.dtype())),
            false => self.float.builder().scalar(0, DType::Bool),
        }
    }

    /// It must fit a `U32` wherever it is not `left_out`. There the count is 0.
    fn count_unless(&self, left_out: Tensor<'b>) -> Count<'b> {
        let real = real(self.dtype);
        match self.integer {
            Some(whole) => Count {
                whole: left_out.select(0, whole).cast(U32),
                fraction: whole.builder().scalar(0, real),
            },
            None => Count::of(left_out.select(0, self.float), real),
        }
    }

    /// A whole number as `U64` for an integer sample, and as `wide` for a float one.
    fn exact(&self, wide: DType) -> Tensor<'b> {
        match self.dtype.is_float() {
            true => self.float.cast(wide),
            false => self.integer.unwrap_or(self.float).cast(U64),
        }
    }
}

/// The greatest value of `F32` or `F64` that does not exceed `x`.
fn greatest_up_to(x: f64, real: DType) -> f64 {
    match x as f32 {
        _ if real == F64 => x,
        rounded if f64::from(rounded) > x => rounded.next_down().into(),
        rounded => rounded.into(),
    }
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
