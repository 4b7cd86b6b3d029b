//! Gamma, and Beta and Dirichlet as gamma variates divided by their sum (Devroye, "Non-uniform
//! random variate generation", 1986).

use super::{
    parameters::{Domain, Draw, number, or_invalid},
    rejection::Wanted,
    rows::{across, greatest, summable},
    source::Source,
    special::series,
};
use crate::{Call, Result, Results, Rule, Signature, backend::quotient, results};
use randhlo_hlo::{DType, Tensor};

pub(super) fn rules() -> Vec<Rule> {
    let gamma_law = Signature::new("Gamma", "Gamma floats, with mean alpha * scale")
        .parameter(number("alpha", "the shape, above 0"))
        .parameter(number("scale", "the scale, above 0").with_default(1))
        .samples(DType::FLOATS, "in [0, inf); 0 only by underflow");
    let beta_law = Signature::new("Beta", "Beta floats, with mean alpha / (alpha + beta)")
        .parameter(number("alpha", "the first shape, above 0"))
        .parameter(number("beta", "the second shape, above 0"))
        .samples(DType::FLOATS, "in [0, 1]; an end only by rounding");
    let dirichlet_law = Signature::new("Dirichlet", "Dirichlet vectors along the last axis")
        .operand("alpha", DType::FLOATS, "the concentrations [..., K], above 0")
        .result("sample", "in [0, 1], like `alpha`; each row sums to 1, or is NaN if it is invalid")
        .draws();
    vec![
        Rule::new(gamma_law, gamma),
        Rule::new(beta_law, beta),
        Rule::new(dirichlet_law, dirichlet),
    ]
}

fn gamma<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["alpha", "scale"])?, op.dtype("dtype")?);
    let alpha = draw.real("alpha", Domain::Positive, dtype.widened())?;
    let scale = draw.real("scale", Domain::Positive, dtype.widened())?;
    draw.finish(dtype, |source| {
        let x = Gamma::draw(source, alpha, draw.known("alpha"), draw.is_valid());
        // In two factors, so that a large scale makes up for an exponential that would underflow.
        let root = (x.decay * (-0.5 / DECAY_UNIT)).exp();
        (x.base * root) * (scale * root)
    })
}

/// x / (x + y), with the larger of the two exponentials divided out.
fn beta<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["alpha", "beta"])?, op.dtype("dtype")?);
    let alpha = draw.real("alpha", Domain::Positive, dtype.widened())?;
    let beta = draw.real("beta", Domain::Positive, dtype.widened())?;
    draw.finish(dtype, |source| {
        let [first, second] = source.split();
        let x = Gamma::draw(first, alpha, draw.known("alpha"), draw.is_valid());
        let y = Gamma::draw(second, beta, draw.known("beta"), draw.is_valid());
        let lead = (y.decay - x.decay) * (1.0 / DECAY_UNIT);
        // Halved, so that the sum of two huge variates is finite.
        let (x, y) = (x.base * 0.5 * lead.min(0).exp(), y.base * 0.5 * (-lead).min(0).exp());
        x / (x + y)
    })
}

/// Beta's formula, for K variates.
fn dirichlet<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let given = op.operand("alpha")?;
    op.require(given.rank() > 0, "alpha", "have an axis of classes")?;
    let (source, key) = Source::reserve(op.key()?, given.shape());
    if given.size() == 0 {
        return Ok(results![given, key]);
    }
    let alpha = given.cast(given.dtype().widened());
    let is_valid = Domain::Positive.contains(alpha);
    let x = Gamma::draw(source, alpha, None, is_valid);
    let lag = x.decay + across(greatest(-x.decay), alpha);
    // One NaN spreads over its row through the sum.
    let x = summable(or_invalid(is_valid, x.base * (lag * (-1.0 / DECAY_UNIT)).exp()));
    Ok(results![(x / across(x.sum(&[x.rank() - 1]), x)).cast(given.dtype()), key])
}

/// Keeps ln(u) / alpha finite down to the least alpha.
const DECAY_UNIT: f64 = 1.0 / 1024.0;

/// The standard gamma variate `base * exp(-decay / DECAY_UNIT)`. It stays in parts because for a
/// small alpha the product underflows, while the ratio of two such variates does not.
struct Gamma<'b> {
    base: Tensor<'b>,
    decay: Tensor<'b>,
}

impl<'b> Gamma<'b> {
    /// Below 1, Gamma(alpha) is Gamma(alpha + 1) u^(1 / alpha) (Stuart, 1962).
    fn draw(
        source: Source<'b>,
        alpha: Tensor<'b>,
        known: Option<f64>,
        is_valid: Tensor<'b>,
    ) -> Self {
        let [for_base, for_decay] = source.split();
        let is_small = alpha.lt(1);
        let base = marsaglia_tsang(for_base, is_small.select(alpha + 1, alpha), is_valid);
        if known.is_some_and(|alpha| alpha >= 1.0) {
            return Self { base, decay: alpha.full_like(0) };
        }
        let mean = is_small.select(DECAY_UNIT / alpha, 0);
        let decay = for_decay.once("exponential", [mean], |source, [mean]| {
            mean * source.bits().point(alpha.dtype()).exponential()
        });
        Self { base, decay }
    }
}

/// Marsaglia and Tsang, "A simple method for generating gamma variables", 2000, for alpha >= 1.
///
/// With d = alpha - 1/3, a normal z and t = z / sqrt(9d), it accepts d (1 + t)^3 if
/// ln u < z^2/2 + d (1 - (1 + t)^3 + 3 ln(1 + t)). That bound equals
/// 3d (ln(1 + t) - t + t^2/2 - t^3/3), whose terms cancel for a small t, so for every large alpha.
/// There it is the rest of the logarithm's series.
fn marsaglia_tsang<'b>(source: Source<'b>, alpha: Tensor<'b>, is_valid: Tensor<'b>) -> Tensor<'b> {
    let real = alpha.dtype();
    let d = alpha - 1.0 / 3.0;
    let t = source.first_accepted(real, Wanted::Valid(is_valid), [d], |[d], bits, judge| {
        let z = bits.point(real).normal();
        // XLA would make a division by the root an `rsqrt`, whose last bit varies by processor.
        let t = z * quotient(d.full_like(1.0 / 9.0), d).sqrt();
        let rest = series(-t, 5, |n| -1.0 / f64::from(3 * (n + 4))) * (z * t) * (z * t);
        let direct = ((t + 1).ln() - t * (1.0 - t * (0.5 - t * (1.0 / 3.0)))) * d * 3;
        (t, t.gt(-1) & judge.ln().lt(t.abs().lt(0.125).select(rest, direct)))
    });
    // 1 + t would round away most of a small t.
    let cube = (t + 1) * (t + 1) * (t + 1);
    t.abs().lt(0.125).select(d + d * (t * (3.0 + t * (3.0 + t))), d * cube)
}
