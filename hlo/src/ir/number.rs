//! The elements of constants.

use crate::DType;
use num_traits::ToPrimitive;
use std::fmt;
use std::hash::{Hash, Hasher};

/// Two numbers are equal if their bits are.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// Also a `Bool`, as 0 or 1.
    Int(i128),
    Float(f64),
}

impl Number {
    /// `value` as an element of `dtype`. A float type rounds it; an integer type must hold it
    /// exactly.
    pub fn new(value: &impl ToPrimitive, dtype: DType) -> Result<Self, String> {
        let float = value.to_f64().ok_or("the constant is not a real number")?;
        if !float.is_finite() && dtype.is_float8() && non_finite_bits(float, dtype).is_none() {
            return Err(format!("{float} is not a value of {dtype}"));
        }
        let Some(range) = dtype.range() else { return Ok(Self::Float(float).stored_as(dtype)) };
        match value.to_i128() {
            Some(integer) if float.fract() == 0.0 && range.contains(&integer) => {
                Ok(Self::Int(integer))
            }
            _ => Err(format!("{float} is not a value of {dtype}")),
        }
    }

    /// Wrapped around an integer type, or rounded to `F32`. MLIR rounds the narrower floats.
    pub fn stored_as(self, dtype: DType) -> Self {
        match (self, dtype.range()) {
            (Self::Int(x), Some(range)) => Self::Int(
                (x.wrapping_sub(*range.start()) & ((1 << dtype.bits()) - 1)) + range.start(),
            ),
            (Self::Float(x), _) if matches!(dtype, DType::F32 | DType::C64) => {
                Self::Float((x as f32).into())
            }
            _ => self,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(x) => x as f64,
            Self::Float(x) => x,
        }
    }

    /// In MLIR's syntax.
    pub fn literal(self, dtype: DType) -> String {
        match self {
            Self::Int(x) if dtype == DType::Bool => (x == 1).to_string(),
            Self::Int(x) => x.to_string(),
            Self::Float(x) => match dtype.complex_part() {
                Some(part) => format!("({}, 0.0)", float_literal(x, part)),
                None => float_literal(x, dtype),
            },
        }
    }

    fn bits(self) -> i128 {
        match self {
            Self::Int(x) => x,
            Self::Float(x) => x.to_bits().into(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(x) => write!(f, "{x}"),
            Self::Float(x) => write!(f, "{x:?}"),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

fn float_literal(value: f64, dtype: DType) -> String {
    if value.is_finite() {
        return format!("{value:.16e}");
    }
    // MLIR spells infinities and NaN only as bit patterns.
    format!("{:#x}", non_finite_bits(value, dtype).expect("`Number::new` has checked it"))
}

/// `None` for an infinity in a type that has none.
fn non_finite_bits(value: f64, dtype: DType) -> Option<u64> {
    use DType::*;
    let (infinity, quiet): (u64, u64) = match dtype {
        F8E4M3FN => return value.is_nan().then_some(0x7f),
        F8E4M3FNUZ | F8E4M3B11FNUZ | F8E5M2FNUZ => return value.is_nan().then_some(0x80),
        F8E3M4 => (0x70, 1 << 3),
        F8E4M3 => (0x78, 1 << 2),
        F8E5M2 => (0x7c, 1 << 1),
        F16 => (0x7c00, 1 << 9),
        BF16 => (0x7f80, 1 << 6),
        F32 => (0x7f80_0000, 1 << 22),
        _ => (0x7ff0_0000_0000_0000, 1 << 51),
    };
    Some(match value {
        f64::INFINITY => infinity,
        f64::NEG_INFINITY => infinity | 1 << (dtype.bits() - 1),
        _ => infinity | quiet,
    })
}
