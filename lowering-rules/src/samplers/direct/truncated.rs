//! The quantile of a truncated normal law, by one formula for wide, narrow and far intervals.
//!
//! A deviate z >= 0 has the tail e^-(r + r²/2) / 2, which defines its *straightened* value r. That is
//! close to z, so short polynomials map each to the other. The formula works with steps from a bound
//! in z and in r, and never subtracts two tails. So a step keeps its precision however small it is.

use super::{fits, quantiles::exprel};
use crate::samplers::variates::Point;
use randhlo_hlo::Tensor;
use randhlo_targets::ops::{quotient, settled};

/// An `F32` holds no probability this far past the start of an interval.
pub const REACH: f64 = 13.0;
/// From here on a step is lost in rounding, and a square could overflow.
const FARTHEST: f64 = 1e15;

/// The quantile at `point` of the normal law on [`a`, `b`], where `b` >= |`a`|.
pub fn quantile<'b>(point: Point<'b>, a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    // The interval has a side on each hand of its mode. The lower one is empty unless `a` is negative.
    let mode = a.max(0);
    let straightened = Map::at(mode.min(FARTHEST), fits::STRAIGHTENED);
    let [lower, upper] = [mode - a, b - mode].map(|width| Side::new(&straightened, width));
    let [below, above] = point.distances().map(|share| share * (lower.mass + upper.mass));
    let is_lower = below.lt(lower.mass);
    let side = lower.or_else(is_lower, upper);
    let to_mode = is_lower.select(lower.mass - below, below - lower.mass);
    let to_bound = is_lower.select(below, above);

    // The step starts at the side's bound if that is near, which keeps the tail there precise.
    let is_near_bound = to_bound.lt(to_mode.min(side.beyond));
    let tail = side.beyond + to_bound;
    let share = is_near_bound.select(quotient(to_bound, tail), to_mode);
    let log_ratio = Point::between(share, is_near_bound.select(1, tail)).exponential();
    let gain = is_near_bound.select(-log_ratio, log_ratio);
    let r = straightened.value() + is_near_bound.select(side.length, 0);
    let step = Map::at(r, fits::UNSTRAIGHTENED).rise(step_for(gain, r));
    let z = is_near_bound.select(is_lower.select(-a, b), mode) + step;
    is_lower.select(-z, z)
}

/// The step from `r` over which r + r²/2 grows by `gain`.
fn step_for<'b>(gain: Tensor<'b>, r: Tensor<'b>) -> Tensor<'b> {
    let slope = r + 1;
    gain * quotient(r.full_like(2), slope + settled((slope * slope + gain * 2).sqrt()))
}

/// The part of an interval from its mode to one bound. Its probabilities are shares of the tail at the mode.
#[derive(Clone, Copy)]
struct Side<'b> {
    /// How far r rises from the mode to the bound.
    length: Tensor<'b>,
    mass: Tensor<'b>,
    /// The probability past the bound, 1 - `mass`.
    beyond: Tensor<'b>,
}

impl<'b> Side<'b> {
    fn new(straightened: &Map<'b>, width: Tensor<'b>) -> Self {
        let length = straightened.rise(width.min(REACH));
        let decay = length * (straightened.value() + 1 + length * 0.5);
        let beyond = settled((-decay).exp());
        let short = decay.min(0.25);
        Self {
            length,
            mass: decay.lt(0.25).select(short * exprel(-short, 6), 1.0 - beyond),
            beyond,
        }
    }

    fn or_else(self, is_taken: Tensor<'b>, other: Self) -> Self {
        Self {
            length: is_taken.select(self.length, other.length),
            mass: is_taken.select(self.mass, other.mass),
            beyond: is_taken.select(self.beyond, other.beyond),
        }
    }
}

/// The function x + P(4 / (x + 4) - 1/2) around one `x`, for a fitted polynomial P.
struct Map<'b> {
    x: Tensor<'b>,
    /// The partial sums of Horner's rule at `x`. The last is P's value. The others are the coefficients
    /// of P's divided difference from `x`, the highest first.
    sums: Vec<Tensor<'b>>,
}

impl<'b> Map<'b> {
    fn at(x: Tensor<'b>, fit: &[f64]) -> Self {
        let (variable, mut sums) = (Self::fraction(x) - 0.5, Vec::<Tensor>::new());
        for &term in fit.iter().rev() {
            sums.push(sums.last().map_or(x.full_like(term), |&sum| sum * variable + term));
        }
        Self { x, sums }
    }

    fn fraction(x: Tensor) -> Tensor {
        quotient(x.full_like(4), x + 4)
    }

    fn value(&self) -> Tensor<'b> {
        self.x + self.sums[self.sums.len() - 1]
    }

    /// What the function gains from `x` to `x` + `step`.
    fn rise(&self, step: Tensor<'b>) -> Tensor<'b> {
        let [from, to] = [self.x, self.x + step].map(Self::fraction);
        let highest_first = self.sums[1..self.sums.len() - 1].iter();
        let difference = highest_first.fold(self.sums[0], |sum, &term| sum * (to - 0.5) + term);
        step * (1.0 - from * 0.25 * to * difference)
    }
}
