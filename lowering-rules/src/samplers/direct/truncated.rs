//! The quantile of a truncated normal law, by one formula for wide, narrow and far intervals.
//!
//! A deviate z >= 0 has the tail e^-(9r/8 + r²/2) / 2, which defines its *straightened* value r. That is
//! close to z, so short polynomials map each to the other. The formula works with steps from the mode
//! in z and in r, and never subtracts two tails. So a step keeps its precision however small it is.

use super::{estrin, fits, tails::Tail};
use crate::samplers::variates::Point;
use randhlo_hlo::Tensor;
use randhlo_targets::ops::{quotient, settled};

/// An `F32` holds no probability this far past the start of an interval.
pub const REACH: f64 = 13.0;
/// From here on a step is lost in rounding, and a square could overflow.
const FARTHEST: f64 = 1e15;
/// How fast the tail decays at r = 0. The fits are shortest for this one.
const FIRST_RATE: f64 = 9.0 / 8.0;
/// The scale and the polynomial of the [`Map`] from z to r, and of the one back.
const STRAIGHTEN: (f64, &[f64]) = (4.5, fits::STRAIGHTENED);
const UNSTRAIGHTEN: (f64, &[f64]) = (3.0, fits::UNSTRAIGHTENED);

/// The quantile at `point` of the normal law on [`a`, `b`], where `b` >= |`a`|.
pub fn quantile<'b>(point: Point<'b>, a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    // The interval has a side on each hand of its mode. The lower one is empty unless `a` is negative.
    let (has_lower, near) = (a.lt(0), a.abs().min(FARTHEST));
    let straightened = Map::at(near, STRAIGHTEN);
    let (width, r) = ((b - near).min(REACH), straightened.value());
    let length = width * straightened.mean_slope(near + width);
    let to_lower = has_lower.select(decay(r.full_like(0), r), 0);
    // These probabilities are shares of the tail at the mode.
    let [lower, upper] = [to_lower, decay(r, length) + to_lower].map(Tail::after);

    // The sample is where the tail of its side has fallen by the factor e^`gain`.
    let [below, above] = point.distances().map(|share| share * (lower.within + upper.within));
    let past_mode = below - lower.within;
    let is_lower = past_mode.lt(0);
    let beyond = is_lower.select(lower.beyond + below, upper.beyond + above);
    let gain = Tail { beyond, within: past_mode.abs() }.decay();

    // The step in r solves a quadratic equation, in the form that subtracts nothing.
    let from = has_lower.select(0, r);
    let first_rate = from + FIRST_RATE;
    let last_rate = settled((gain * 2 + first_rate * first_rate).sqrt());
    let step = quotient(gain * 2, first_rate + last_rate);
    let slope = Map::at(from, UNSTRAIGHTEN).mean_slope(last_rate - FIRST_RATE);
    let z = has_lower.select(0, a) + step * slope;
    is_lower.select(-z, z)
}

/// How much the logarithm of the tail falls over `length` from `r` on.
fn decay<'b>(r: Tensor<'b>, length: Tensor<'b>) -> Tensor<'b> {
    length * (r + FIRST_RATE + length * 0.5)
}

/// The function x + s P(s) around one `x`, where s = x / (x + `scale`) and P is a fitted polynomial.
struct Map<'b> {
    x: Tensor<'b>,
    s: Tensor<'b>,
    scale: f64,
    /// The partial sums of Horner's rule at `x`, from P's value back to its last coefficient. They are the
    /// coefficients of the divided difference of s P(s) from `x`.
    sums: Vec<Tensor<'b>>,
}

impl<'b> Map<'b> {
    fn at(x: Tensor<'b>, (scale, fit): (f64, &[f64])) -> Self {
        let (s, mut sums) = (quotient(x, x + scale), Vec::<Tensor>::new());
        for &term in fit.iter().rev() {
            sums.insert(0, sums.first().map_or(x.full_like(term), |&sum| sum * s + term));
        }
        Self { x, s, scale, sums }
    }

    fn value(&self) -> Tensor<'b> {
        self.x + self.s * self.sums[0]
    }

    /// What the function gains from `x` to `to`, over their distance.
    fn mean_slope(&self, to: Tensor<'b>) -> Tensor<'b> {
        let s = quotient(to, to + self.scale);
        let slope_of_s = (1.0 - self.s) * self.scale.recip() * (1.0 - s);
        1.0 + slope_of_s * estrin(s, &self.sums)
    }
}
