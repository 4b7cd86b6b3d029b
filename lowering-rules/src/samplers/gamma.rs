//! Gamma, and the gamma variates that other laws are made of.

use super::{
    direct::{
        fitted::{self, Fitted, fittable},
        quantiles,
    },
    interval::Format,
    parameters::{Draw, number},
    pathwise::{self, Logged},
    special::series,
    variates::Variates,
};
use crate::Framework::{Aten, MegEngine};
use crate::{Call, Results, Rule, Signature, registry::flushed};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::ops::{Source, quotient};

pub(super) fn rules() -> Vec<Rule> {
    let law = Signature::new("Gamma", "Gamma floats, with mean alpha * scale")
        .parameter(number("alpha", "the shape").within(0.0..))
        .parameter(number("scale", "the scale").within(0.0..).with_default(1))
        .samples(DType::FLOATS, "in [0, inf); 0 only by underflow, or if a parameter is 0")
        .known_as([
            MegEngine.calls(&["GammaRNG"]).with("shape", "alpha").with("scale", "scale"),
            Aten.calls(&["_standard_gamma"])
                .with("self", "alpha")
                .noting("then at least the least normal number. Its gradient is GammaSlope"),
        ]);
    vec![Rule::sampler(law, gamma).slopes("GammaSlope", &["alpha", "scale"], slope)]
}

fn gamma<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype, [alpha, scale]) = Draw::of_floats(op)?;
    // Subnormals are flushed to zero. That is harmless for `alpha`, whose sample would underflow
    // anyway. But a subnormal `scale` times a large `alpha` can be a normal number, so we reject it.
    let is_held = scale.gt(0) | is_exactly_zero(draw.given("scale")?);
    let least = Format::of(scale.dtype()).least;
    draw.check(is_held, "scale", format_args!("be 0 or at least {least:.1e}"))?;
    draw.try_finish(dtype, |source| {
        let x = Gamma::of_its_own(source, alpha, draw.is_valid)?;
        // The exponential comes in two factors, so that a large scale can keep it from underflowing.
        let root = (x.decay * (-0.5 / DECAY_UNIT)).exp();
        Ok((x.base * root) * (scale * root))
    })
}

/// It reads the bits, because a backend that flushes subnormals finds them equal to 0.
fn is_exactly_zero(x: Tensor) -> Tensor {
    let bits = match x.dtype() {
        DType::F64 => x.bitcast(DType::I64),
        DType::F32 => x.bitcast(DType::I32),
        DType::BF16 => x.bitcast(DType::I16),
        _ => return x.eq(0),
    };
    flushed(x).eq(0) & bits.le(0)
}

fn slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    if op.word("of")? == "scale" {
        return op.sample_with(gamma, &[("scale", 1)]);
    }
    let x = op.sample(gamma)?;
    let slope = if op.is_direct() {
        op.direct_slope(gamma)?
    } else {
        let [alpha, scale] = op.parameters_like(x)?;
        let of_log = pathwise::gamma(alpha, Logged { value: x / scale, ln: x.ln() - scale.ln() });
        // The logarithm's slope is about 1 / alpha, which underflows for the greatest shapes.
        (alpha.gt(1e35) & x.eq(x)).select(scale, x * of_log)
    };
    // For a sample of 0 or infinity the formula would give NaN, so we return the sample.
    Ok((x.eq(0) | x.eq(f64::INFINITY)).select(x, slope))
}

/// A decay is counted in this unit, which keeps ln(u) / alpha finite down to the least alpha.
pub(super) const DECAY_UNIT: f64 = 1.0 / 1024.0;

/// The standard gamma variate `base * exp(-decay / DECAY_UNIT)`. It stays in parts because for a
/// small alpha the product underflows, while the ratio of two such variates does not.
pub(super) struct Gamma<'b> {
    pub base: Tensor<'b>,
    /// Infinite for an alpha of 0, and negative only in a fitted quantile.
    pub decay: Tensor<'b>,
}

impl<'b> Gamma<'b> {
    /// A variate that is a sample by itself. The direct method then fits the quantile of a known shape.
    pub fn of_its_own(source: Source<'b>, alpha: Tensor<'b>, is_valid: Tensor<'b>) -> Result<Self> {
        let Some(shape) = fittable(alpha).filter(|_| source.is_one_word()) else {
            return Ok(Self::draw(source, alpha, is_valid));
        };
        Ok(match fitted::gamma(source.bits().point(alpha.dtype()).normal(), shape)? {
            Fitted::Value(base) => Self { base, decay: alpha.full_like(0) },
            Fitted::Log(ratio) => Self { base: alpha, decay: ratio * -DECAY_UNIT },
        })
    }

    /// Below 1, Gamma(alpha) is Gamma(alpha + 1) u^(1 / alpha) (Stuart, 1962).
    pub fn draw(source: Source<'b>, alpha: Tensor<'b>, is_valid: Tensor<'b>) -> Self {
        let (for_decay, is_small) = (source.branch(1), alpha.lt(1));
        let lifted = is_small.select(alpha + 1, alpha);
        let base = match source.is_one_word() {
            true => quantiles::gamma(source.bits().point(alpha.dtype()), lifted),
            false => marsaglia_tsang(source.branch(0), lifted, is_valid),
        };
        if is_small.known() == Some(0.0) {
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
/// For a small t we therefore sum the logarithm's series from its fourth term.
fn marsaglia_tsang<'b>(source: Source<'b>, alpha: Tensor<'b>, is_valid: Tensor<'b>) -> Tensor<'b> {
    let real = alpha.dtype();
    let d = alpha - 1.0 / 3.0;
    let t = source.first_accepted(is_valid, [d], move |[d], [bits, judge]| {
        let z = bits.point(real).normal();
        // A compiler would make a division by the root an `rsqrt`, whose last bit varies by processor.
        let t = z * quotient(d.full_like(1.0 / 9.0), d).sqrt();
        let rest = series(-t, 5, |n| -1.0 / f64::from(3 * (n + 4))) * (z * t) * (z * t);
        let direct = ((t + 1).ln() - t * (1.0 - t * (0.5 - t * (1.0 / 3.0)))) * d * 3;
        [t, t.gt(-1) & judge.uniform(real).ln().lt(t.abs().lt(0.125).select(rest, direct))]
    });
    // 1 + t would round away most of a small t.
    let cube = (t + 1) * (t + 1) * (t + 1);
    t.abs().lt(0.125).select(d + d * (t * (3.0 + t * (3.0 + t))), d * cube)
}
