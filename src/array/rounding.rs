//! Rounds a number to a float type once. By way of a wider type it would be rounded twice, and one
//! that is just past a tie would go the wrong way.

use crate::DType;
use rustc_apfloat::{
    Float, FloatConvert, Round, Status,
    ieee::{BFloat, Double, Half, Quad, Single},
};

/// A float type. Its values are given as their bits.
pub struct Format {
    /// `None` for a number too large for the type.
    pub parse: fn(&str) -> Option<u128>,
    /// A number too large for the type is infinite, or NaN if the type has no infinity.
    pub round: fn(f64) -> u128,
    pub round_integer: fn(i128) -> u128,
}

impl Format {
    pub fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::F16 => Self::new::<Half>(),
            DType::BF16 => Self::new::<BFloat>(),
            DType::F32 => Self::new::<Single>(),
            DType::F64 => Self::new::<Double>(),
            _ => return None,
        })
    }

    fn new<F: Float>() -> Self
    where
        Double: FloatConvert<F>,
    {
        Self {
            parse: |decimal| {
                let parsed = F::from_str_r(decimal, Round::NearestTiesToEven).ok()?;
                parsed.value.is_finite().then(|| parsed.value.to_bits())
            },
            round: |number| {
                let rounded: F =
                    Double::from_bits(number.to_bits().into()).convert(&mut false).value;
                rounded.to_bits()
            },
            round_integer: |integer| F::from_i128(integer).value.to_bits(),
        }
    }
}

/// The integer that a decimal such as `1e18` or `3.0` is exactly, if it is one.
pub fn exact_integer(decimal: &str) -> Option<i128> {
    let parsed = Quad::from_str_r(decimal, Round::TowardZero).ok()?;
    let integer = parsed.value.to_i128(128);
    (parsed.status | integer.status == Status::OK).then_some(integer.value)
}
