//! A law's quantiles on the host, from its density alone.
//!
//! This and the fit take only arithmetic that IEEE 754 defines to the last bit, and `libm`, which is
//! written in such arithmetic. So every machine finds the same coefficients.

use libm::{erfc, exp};
use std::f64::consts::{FRAC_1_SQRT_2, TAU};

/// Past this fall of its logarithm, a density holds nothing that a word could reach.
const DEEPEST: f64 = -45.0;
/// A gamma or a beta law bends only within this distance of its mode, and is straight beyond it.
const BENT: f64 = 64.0;

/// Gauss's rule of five points on [0, 1]: each node with its weight.
const GAUSS: [(f64, f64); 5] = [
    (0.046_910_077_030_668, 0.118_463_442_528_094_54),
    (0.230_765_344_947_158_45, 0.239_314_335_249_683_24),
    (0.5, 0.284_444_444_444_444_44),
    (0.769_234_655_052_841_5, 0.239_314_335_249_683_24),
    (0.953_089_922_969_332, 0.118_463_442_528_094_54),
];

/// A law whose density has a concave logarithm, which is greatest at 0, and is 0 there.
pub struct Law<F> {
    ln_density: F,
    /// From each end to the other: places, each with the mass between it and that end.
    sweeps: [Vec<(f64, f64)>; 2],
}

impl<F: Fn(f64) -> f64> Law<F> {
    pub fn new(ln_density: F) -> Self {
        let outwards = |sign: f64| {
            let (mut places, mut place, mut step) = (vec![], 0.0f64, 0.5f64);
            while ln_density(place) > DEEPEST {
                step = if place.abs() < BENT { (2.0 * step).min(0.5) } else { 2.0 * step };
                while ln_density(place) - ln_density(place + sign * step) > 1.0 {
                    step /= 2.0;
                }
                place += sign * step;
                places.push(place);
            }
            places
        };
        let mut places =
            Vec::from_iter(outwards(-1.0).into_iter().rev().chain([0.0]).chain(outwards(1.0)));
        let mut law = Self { ln_density, sweeps: Default::default() };
        for end in 0..2 {
            let mut sweep = vec![(places[0], 0.0)];
            for pair in places.windows(2) {
                sweep.push((pair[1], sweep[sweep.len() - 1].1 + law.mass(pair[0], pair[1])));
            }
            law.sweeps[end] = sweep;
            places.reverse();
        }
        law
    }

    fn mass(&self, from: f64, to: f64) -> f64 {
        let term = |&(node, weight): &(f64, f64)| {
            weight * exp((self.ln_density)(from + node * (to - from)))
        };
        (to - from).abs() * GAUSS.iter().map(term).sum::<f64>()
    }

    /// The quantile whose probability is that of a standard normal below `z`, and its slope in `z`.
    pub fn quantile(&self, z: f64) -> (f64, f64) {
        let sweep = &self.sweeps[usize::from(z > 0.0)];
        let total = sweep[sweep.len() - 1].1;
        let wanted = normal_tail(z) * total;
        let cell = sweep.partition_point(|&(_, mass)| mass <= wanted) - 1;
        let ((from, before), (to, after)) = (sweep[cell], sweep[cell + 1]);
        let mut place = from + (to - from) * (wanted - before) / (after - before);
        for _ in 0..4 {
            let excess = before + self.mass(from, place) - wanted;
            place -= (to - from).signum() * excess / exp((self.ln_density)(place));
        }
        (place, normal_density(z) * total / exp((self.ln_density)(place)))
    }
}

/// The lesser of the probabilities below and above `z`.
pub fn normal_tail(z: f64) -> f64 {
    erfc(z.abs() * FRAC_1_SQRT_2) / 2.0
}

pub fn normal_density(z: f64) -> f64 {
    exp(-z * z / 2.0) / TAU.sqrt()
}
