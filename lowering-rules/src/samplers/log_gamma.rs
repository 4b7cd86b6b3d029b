//! LogGamma: the logarithm of a gamma variate, which is exact where the variate itself underflows.

use super::{
    gamma::{DECAY_UNIT, Gamma},
    parameters::{Draw, number},
    pathwise::{self, Logged},
};
use crate::{Call, Results, Rule, Signature};
use randhlo_hlo::{DType, Result, Tensor};

pub(super) fn rules() -> Vec<Rule> {
    let law = Signature::new("LogGamma", "The logarithms of Gamma's floats, exact at a tiny alpha")
        .parameter(number("alpha", "the shape").within(0.0..))
        .samples(DType::FLOATS, "-inf only by overflow, or if alpha is 0");
    vec![Rule::sampler(law, log_gamma).slopes("LogGammaSlope", &["alpha"], slope)]
}

fn log_gamma<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (draw, dtype, [alpha]) = Draw::of_floats(op)?;
    draw.try_finish(dtype, |source| {
        let x = Gamma::of_its_own(source, alpha, draw.is_valid)?;
        // `abs` keeps a backend from fusing the decay's product into the difference, unrounded.
        let decay = if op.is_direct() { x.decay } else { x.decay.abs() };
        Ok(x.base.ln() - decay * (1.0 / DECAY_UNIT))
    })
}

fn slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    let ln = op.sample(log_gamma)?;
    let slope = if op.is_direct() {
        op.direct_slope(log_gamma)?
    } else {
        let [alpha] = op.parameters_like(ln)?;
        pathwise::gamma(alpha, Logged { value: ln.exp(), ln })
    };
    Ok(ln.eq(f64::NEG_INFINITY).select(f64::INFINITY, slope))
}
