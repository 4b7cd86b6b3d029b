//! From a logarithm to its probability and back, in `F32`, precise both near 0 and near 1.
//!
//! A backend would take `exp` and `expm1` for the one way, and `log` and `log1p` for the other. Here each
//! pair shares a polynomial and tests for no special value, which is much shorter.

use super::{fits, quantiles::polynomial};
use randhlo_hlo::{
    DType::{F32, I32},
    Tensor,
};
use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

const MANTISSA_BITS: u32 = 23;
const EXPONENT_BIAS: i32 = 127;

/// A probability and its complement, each to its own relative precision.
#[derive(Clone, Copy)]
pub struct Tail<'b> {
    pub beyond: Tensor<'b>,
    /// 1 - `beyond`
    pub within: Tensor<'b>,
}

impl<'b> Tail<'b> {
    /// The tail e^-`decay`, but at least e^-70, which is far from underflow. `decay` is not negative.
    pub fn after(decay: Tensor<'b>) -> Self {
        let halvings = decay.min(70) * LOG2_E;
        let whole = (halvings + 0.5).floor();
        // Beside 2^23, a whole number lies in a float's low bits. A conversion would test for overflow.
        let scale = power_of_two((f64::from(1 << MANTISSA_BITS) * 1.5 - whole).bitcast(I32));
        let rest = whole - halvings;
        let excess = scale * rest * polynomial(rest, fits::EXP2);
        Self { beyond: scale + excess, within: (1.0 - scale) - excess }
    }

    /// -ln `beyond`, which must be a normal number.
    pub fn decay(self) -> Tensor<'b> {
        // This many doublings bring `beyond` between √½ and √2.
        let root_two = i64::from((SQRT_2 as f32).to_bits());
        let whole = (root_two - self.beyond.bitcast(I32)) >> MANTISSA_BITS;
        let rest = whole.eq(0).select(self.within, 1.0 - self.beyond * power_of_two(whole));
        rest * polynomial(rest, fits::LOG) + whole.cast(F32) * LN_2
    }
}

/// 2 to the power of the low 9 bits of the `I32` `exponent`, which are signed.
fn power_of_two(exponent: Tensor) -> Tensor {
    ((exponent + EXPONENT_BIAS) << MANTISSA_BITS).bitcast(F32)
}
