//! Quantiles for parameters that are known only at run time.

use super::{estrin, fits};
use crate::samplers::{special::exprel, variates::Point};
use randhlo_hlo::Tensor;
use randhlo_targets::ops::{quotient, settled};

/// From this variance on, [`count_offset`] holds. It is part of the format.
pub const LEAST_VARIANCE: f64 = 6.0;

pub(super) fn polynomial<'b>(x: Tensor<'b>, coefficients: &[f64]) -> Tensor<'b> {
    estrin(x, &Vec::from_iter(coefficients.iter().map(|&it| x.builder().scalar(it, x.dtype()))))
}

/// The inner sums come first, so that they fold or leave the loop if `y` is a scalar.
fn surface<'b>(x: Tensor<'b>, y: Tensor<'b>, rows: &[&[f64]]) -> Tensor<'b> {
    estrin(x, &Vec::from_iter(rows.iter().map(|row| polynomial(y, row))))
}

/// -ln(4 p (1 - p))
fn depth(tail: Tensor) -> Tensor {
    -(tail * (4.0 - tail * 4)).ln()
}

/// The z that a standard normal exceeds with probability `tail`, from 2^-33 to 1/2. The variable is that
/// of Giles, "Approximating the erfinv function", 2011, with a shift that lets one polynomial serve.
pub fn normal(tail: Tensor) -> Tensor {
    (0.5 - tail) * polynomial(settled((depth(tail) + 3).sqrt()) - 2, fits::NORMAL)
}

/// Gamma's quantile, for `alpha` >= 1.
pub fn gamma<'b>(point: Point<'b>, alpha: Tensor<'b>) -> Tensor<'b> {
    // Past 1e30 the variate rounds to alpha, and an inverse of 0 would make its slope NaN.
    let inverse = quotient(alpha.full_like(1), alpha.min(1e30));
    let y = surface(point.normal() * settled(inverse.sqrt()), inverse, fits::GAMMA);
    // Near 1, the exponential would round away most of what a large alpha varies by.
    let near = alpha + alpha * y * exprel(y, 4);
    y.abs().lt(1.0 / 16.0).select(near, alpha * y.exp())
}

/// A count is the floor of its mean plus this, unless it [is 0](is_zero). `p` is the probability of
/// a Binomial's rarer outcome. Giles, "Algorithm 955: Approximation of the inverse Poisson cumulative
/// distribution function", 2016, has such a form.
pub fn count_offset<'b>(
    point: Point<'b>,
    variance: Tensor<'b>,
    p: Option<Tensor<'b>>,
) -> Tensor<'b> {
    let inverse = quotient(variance.full_like(1), variance);
    let t = point.normal() * settled(inverse.sqrt());
    let in_p = |p| Vec::from_iter(fits::BINOMIAL.iter().map(|rows| surface(inverse, p, rows)));
    variance * p.map_or_else(|| surface(t, inverse, fits::POISSON), |p| estrin(t, &in_p(p)))
}

/// Whether `point` lies below e^-`decay`, the probability of a count of 0, which is small.
pub fn is_zero<'b>(point: Point<'b>, decay: Tensor<'b>) -> Tensor<'b> {
    !point.is_upper & (depth(point.tail) + 2.0 * std::f64::consts::LN_2 - point.tail).gt(decay)
}
