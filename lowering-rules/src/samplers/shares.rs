//! Beta and Dirichlet: gamma variates divided by their sum (Devroye, "Non-uniform random variate
//! generation", 1986).

use super::{
    direct::fitted::{self, Fitted, fittable},
    gamma::{DECAY_UNIT, Gamma},
    interval::Format,
    parameters::{Draw, number},
    pathwise::{self, Logged},
    rows::{
        NARROWEST_LOOP, across, count, greatest, per_element, per_row, scale_for_summing,
        sum_in_any_order,
    },
    variates::Variates,
};
use crate::Derivative::{Linear, Through};
use crate::Framework::{Aten, MegEngine};
use crate::{Call, Results, Role, Rule, Signature, Step, registry::flushed, results};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::ops::{SHORT_ROW, Source, quotient};

const INFINITY: f64 = f64::INFINITY;

pub(super) fn rules() -> Vec<Rule> {
    let beta_law = Signature::new("Beta", "Beta floats, with mean alpha / (alpha + beta)")
        .parameter(number("alpha", "the first shape").within(0.0..=INFINITY))
        .parameter(
            number("beta", "the second shape; not 0 or inf if `alpha` is that")
                .within(0.0..=INFINITY),
        )
        .samples(DType::FLOATS, "in [0, 1]; an end only by rounding, or if a shape is 0 or inf")
        .known_as([MegEngine.calls(&["BetaRNG"]).with("alpha", "alpha").with("beta", "beta")]);
    let alpha = "the concentrations [..., K]: at least 0, not all 0, and at most one inf in a row";
    let dirichlet_law = Signature::new("Dirichlet", "Dirichlet vectors along the last axis")
        .operand("alpha", DType::FLOATS, alpha)
        .with_method()
        .result_as(
            Role::Sample,
            "sample",
            "in [0, 1], like `alpha`; each row sums to 1, or is NaN if it is invalid",
        )
        .any_size()
        .draws()
        .known_as([Aten
            .calls(&["_sample_dirichlet"])
            .with("self", "alpha")
            .noting("then kept inside (0, 1). Its gradient comes from BetaSlope")]);
    let derivative = |name, help, takes, gives| {
        Signature::new(name, help)
            .operand(takes, DType::FLOATS, "a vector like `alpha`")
            .operand("alpha", DType::FLOATS, "the concentrations")
            .operand("sample", DType::FLOATS, "the sample that Dirichlet gave")
            .result(gives, "like `alpha`")
            .any_size()
    };
    let tangent = derivative("DirichletTangent", "The tangent of Dirichlet", "dalpha", "dsample");
    let backward =
        derivative("DirichletBackward", "The gradient of Dirichlet", "dsample", "dalpha");
    let to_tangent = Step::new("DirichletTangent", "dalpha");
    vec![
        Rule::sampler(beta_law, beta).slopes("BetaSlope", &["alpha", "beta"], beta_slope),
        Rule::sampler(dirichlet_law, dirichlet).derivative("alpha", Through(to_tangent)),
        Rule::new(tangent, dirichlet_tangent)
            .derivative("dalpha", Linear(Step::new("DirichletBackward", "dsample"))),
        Rule::new(backward, dirichlet_backward).derivative("dsample", Linear(to_tangent)),
    ]
}

/// x / (x + y), with the larger of the two exponentials divided out.
fn beta<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype, [alpha, beta]) = Draw::of_floats(op)?;
    let has_limit = alpha.max(beta).gt(0) & alpha.min(beta).lt(INFINITY);
    draw.check(has_limit, "beta", "not be 0 or inf if `alpha` is the same")?;
    for (name, shape, other) in [("alpha", alpha, beta), ("beta", beta, alpha)] {
        // A shape that only rounding has made infinite does not outweigh another that is huge.
        let is_finite = draw.given(name)?.cast(op.precision(name, shape.dtype())?).is_finite();
        let has_overflowed = is_finite & shape.eq(INFINITY) & other.gt(1e30);
        draw.check(!has_overflowed, name, format_args!("be finite in {}", shape.dtype()))?;
    }
    let is_extreme = alpha.max(beta).eq(INFINITY);
    let [alpha, beta] = [alpha, beta].map(|shape| finite_shape(shape, is_extreme));
    if let (true, Some(a), Some(b)) = (op.is_direct(), fittable(alpha), fittable(beta)) {
        return draw.try_finish(dtype, |source| fitted_beta(source, a, b));
    }
    draw.finish(dtype, |source| {
        let [first, second] = source.split();
        let x = Gamma::draw(first, alpha, draw.is_valid);
        let y = Gamma::draw(second, beta, draw.is_valid);
        let lead = (y.decay - x.decay) * (1.0 / DECAY_UNIT);
        let y_base = y.base;
        // Halved, so that the sum of two huge variates is finite.
        let (x_decay, y_decay) = (lead.min(0).exp(), (-lead).min(0).exp());
        let (x, y) = (x.base * 0.5 * x_decay, y.base * 0.5 * y_decay);
        // The rest equals y. It is spelled otherwise so that y keeps one use, and is rounded with the sum.
        share(x, y_base * (y_decay * 0.5), |part| part / (x + y))
    })
}

fn fitted_beta(source: Source, a: f64, b: f64) -> Result<Tensor> {
    Ok(match fitted::beta(source.bits().point(DType::F32).normal(), a, b)? {
        Fitted::Value(x) => x.max(0).min(1),
        Fitted::Log(ratio) => {
            let odds = ratio.exp() * (a / b);
            let lesser = quotient(odds.min(1), odds + 1);
            odds.lt(1).select(lesser, 1.0 - lesser)
        }
    })
}

/// An infinite shape takes everything, as does a 1 among zeros.
fn finite_shape<'b>(shape: Tensor<'b>, is_any_infinite: Tensor<'b>) -> Tensor<'b> {
    is_any_infinite.select(shape.eq(INFINITY).cast(shape.dtype()), shape)
}

/// `part` over the total. Within a few steps of 1 that quotient is too coarse, since the total has rounded
/// most of the `rest` away.
fn share<'b>(
    part: Tensor<'b>,
    rest: Tensor<'b>,
    over_total: impl Fn(Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    let is_nearly_all = rest.lt(part * (128.0 * Format::of(part.dtype()).epsilon));
    is_nearly_all.select(1.0 - over_total(rest), over_total(part))
}

fn beta_slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let value = op.sample(beta)?;
    if op.is_direct() {
        // At an end the formula may multiply 0 by infinity.
        return Ok((value.eq(0) | value.eq(1)).select(0, op.direct_slope(beta)?));
    }
    let [a, b] = op.parameters_like(value)?;
    let (x, y) =
        (Logged { value, ln: value.ln() }, Logged { value: 1.0 - value, ln: (-value).ln_1p() });
    Ok(match op.word("of")? {
        "alpha" => y.value * log_slope([a, b], [x, y]),
        _ => -x.value * log_slope([b, a], [y, x]),
    })
}

/// -d ln y / da, for a variate x of Beta(a, b) and y = 1 - x. At either end it is 0.
fn log_slope<'b>(shapes: [Tensor<'b>; 2], [x, y]: [Logged<'b>; 2]) -> Tensor<'b> {
    x.value.min(y.value).eq(0).select(0, x.value * pathwise::beta(shapes, [x, y]))
}

/// Beta's formula, for K variates.
fn dirichlet<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let given = concentrations(op)?;
    let (source, key) = op.source(given.shape())?;
    if given.is_empty() {
        return Ok(results![given, key]);
    }
    let x = gamma_weights(source, given);
    // The order of a sum decides its last bit, so the exact method keeps the one that it was released with.
    let sum = |terms: &dyn Fn() -> Tensor<'b>| match op.is_direct() {
        true => per_row(x, || sum_in_any_order(terms())),
        false => terms().sum(&[x.rank() - 1]),
    };
    let total = sum(&|| x);
    // `share` needs a precise `rest` only for a class that has nearly all, so this sum leaves that one out.
    let rest = sum(&|| has_most(x, across(total, x)).select(0, x));
    let inverse = across(1.0 / total, x);
    Ok(results![share(x, across(rest, x), |part| part * inverse).cast(given.dtype()), key])
}

/// A gamma variate for each shape, scaled row by row so that their sum neither vanishes nor overflows.
/// An invalid row has a NaN.
fn gamma_weights<'b>(source: Source<'b>, given: Tensor<'b>) -> Tensor<'b> {
    let real = given.dtype().widened();
    let alpha = || flushed(given.cast(real));
    let (is_valid, is_infinite) = (|| alpha().ge(0), || alpha().eq(INFINITY));
    let variates = || Gamma::draw(source.copy(), is_infinite().select(1, alpha()), is_valid());
    // XLA ends a kernel at a division. After a selection it would run the generator again in each reduction.
    let marked = |x: Tensor<'b>| x / x.full_like(1).invalid_unless(is_valid());
    let base = per_element(given, SHORT_ROW, || marked(variates().base));
    // An infinite shape gets the least decay, so it outweighs every other.
    let decay = per_element(given, SHORT_ROW, || {
        marked(is_infinite().select(-Format::of(real).greatest, variates().decay))
    });
    let lead = per_row(given, || greatest(-decay).invalid_unless(count(is_infinite()).le(1)));
    let scale = per_row(given, || scale_for_summing(base));
    // With its rows merged, this kernel would need `lead` and `scale` stored for each element.
    per_element(given, NARROWEST_LOOP, || {
        // In a row of zeros, every lag is NaN.
        let lag = decay + across(lead, given);
        base * (lag * (-1.0 / DECAY_UNIT)).exp() * across(scale, given)
    })
}

fn concentrations<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let alpha = op.operand("alpha")?;
    op.require(alpha.rank() > 0, "alpha", "have an axis of classes")?;
    Ok(alpha)
}

/// The sum of each element's row.
fn total(x: Tensor) -> Tensor {
    across(x.sum(&[x.rank() - 1]), x)
}

/// The sum of the other elements of each one's row. It is precise even for the class that has
/// nearly all of `weights`.
fn others<'b>(x: Tensor<'b>, weights: Tensor<'b>) -> Tensor<'b> {
    let is_greatest = has_most(weights, total(weights));
    is_greatest.select(total(is_greatest.select(0, x)), total(x) - x)
}

/// Whether a class has over 3/4 of its row's `total`. At most one can, even after rounding.
fn has_most<'b>(x: Tensor<'b>, total: Tensor<'b>) -> Tensor<'b> {
    x.gt(total * 0.75)
}

/// A class gains as the beta variate that it is, and the others give way in proportion (Jankowiak and
/// Obermeyer, "Pathwise derivatives beyond the reparameterization trick", 2018).
fn dirichlet_tangent<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let [dalpha, x, rest, pull] = marginals(op, "dalpha")?;
    let dsample = dalpha * pull * rest - x * others(dalpha * pull, x);
    Ok(results![dsample.cast(op.operand("alpha")?.dtype())])
}

fn dirichlet_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let [dsample, x, rest, pull] = marginals(op, "dsample")?;
    let dalpha = pull * (dsample * rest - others(dsample * x, x));
    Ok(results![dalpha.cast(op.operand("alpha")?.dtype())])
}

/// The operand `vector`, the sample x, 1 - x, and each class's [`log_slope`].
fn marginals<'b>(op: &Call<'b>, vector: &str) -> Result<[Tensor<'b>; 4]> {
    let given = concentrations(op)?;
    let read = |name| {
        let expectation = format_args!("be {} like alpha", given.ty());
        op.require(op.operand(name)?.dtype() == given.dtype(), name, expectation)?;
        op.fitted(name, given.shape(), expectation).map(|x| x.cast(given.dtype().widened()))
    };
    let (alpha, x) = (flushed(read("alpha")?), flushed(read("sample")?));
    let rest = others(x, x);
    let logged = |value: Tensor<'b>, other: Tensor<'b>| Logged {
        value,
        ln: value.lt(0.5).select(value.ln(), (-other).ln_1p()),
    };
    let other_shapes = others(alpha, alpha).min(Format::of(x.dtype()).greatest);
    let pull = log_slope([alpha, other_shapes], [logged(x, rest), logged(rest, x)]);
    Ok([read(vector)?, x, rest, pull])
}
