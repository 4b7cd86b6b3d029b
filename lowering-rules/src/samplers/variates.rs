//! Standard variates, each the inverse of its distribution function at the fraction
//! (bits + 1/2) / 2^64. A float near 1 cannot hold that fraction, so the upper half of a
//! distribution works from its distance to 1. Both tails then reach 2^-65, and neither reaches 0.

use super::{
    direct::quantiles,
    interval::Format,
    special::{normal_quantile, series},
};
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::{Bits, halfway};

const WORD: f64 = 1.0 / (1u64 << 32) as f64;

/// A point of (0, 1), by the nearer end and the distance to it.
#[derive(Clone, Copy)]
pub(super) struct Point<'b> {
    pub is_upper: Tensor<'b>,
    /// In (0, 1/2].
    pub tail: Tensor<'b>,
    /// Whether it comes from one word, so that its tail is at least 2^-33.
    is_one_word: bool,
}

impl<'b> Point<'b> {
    /// The point from its distances to 0 and to 1.
    pub fn between(below: Tensor<'b>, above: Tensor<'b>) -> Self {
        Self { is_upper: above.lt(below), tail: below.min(above), is_one_word: false }
    }

    /// The distances to 0 and to 1.
    pub fn distances(self) -> [Tensor<'b>; 2] {
        let (near, far) = (self.tail, 1.0 - self.tail);
        [self.is_upper.select(far, near), self.is_upper.select(near, far)]
    }

    /// The same point, where a target may [end a kernel](halfway).
    pub fn halfway(self) -> Self {
        let [is_upper, tail] = halfway(self.is_upper, self.tail);
        Self { is_upper, tail, ..self }
    }

    pub fn normal(self) -> Tensor<'b> {
        let magnitude = if self.is_one_word {
            quantiles::normal(self.tail)
        } else {
            normal_quantile(self.tail)
        };
        self.is_upper.select(magnitude, -magnitude)
    }

    /// -ln(1 - u)
    pub fn exponential(self) -> Tensor<'b> {
        // A short series costs far less than a second logarithm, ln(1 + x).
        let [u, rest] = self.distances();
        u.lt(1.0 / 16.0).select(u * series(u, 6, |n| 1.0 / f64::from(n + 1)), -rest.ln())
    }

    /// -ln(-ln u)
    pub fn gumbel(self) -> Tensor<'b> {
        -Self { is_upper: !self.is_upper, ..self }.exponential().ln()
    }
}

/// Reads random bits as a number in (0, 1).
pub(super) trait Variates<'b> {
    /// With full precision near 0.
    fn uniform(self, real: DType) -> Tensor<'b>;
    /// With full precision near both ends.
    fn point(self, real: DType) -> Point<'b>;
}

impl<'b> Variates<'b> for Bits<'b> {
    fn uniform(self, real: DType) -> Tensor<'b> {
        fraction(self, real).min(1.0 - Format::of(real).epsilon / 2.0)
    }

    fn point(self, real: DType) -> Point<'b> {
        let is_upper = self.high.bitcast(DType::I32).lt(0);
        let tail = if self.is_one_word {
            // This equals the fraction below. More processors convert a signed word in one instruction.
            let word = self.high.bitcast(DType::I32);
            ((word ^ word >> 31).cast(real) + 0.5) * WORD
        } else {
            fraction(self.mirrored_where(is_upper), real)
        };
        Point { is_upper, tail, is_one_word: self.is_one_word }
    }
}

fn fraction(bits: Bits, real: DType) -> Tensor {
    (bits.high.cast(real) + (bits.low.cast(real) + 0.5) * WORD) * WORD
}
