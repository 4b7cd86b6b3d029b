//! The float8 types. apfloat has only two of them, and each has few enough values to search.

use crate::DType;
use rustc_apfloat::{Float, Round, Status, ieee::Double};

const SIGN: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct Float8 {
    fraction_bits: u32,
    bias: i32,
    specials: Specials,
}

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity, and the largest magnitude is NaN.
    Finite,
    /// No infinity, and -0 is NaN.
    UnsignedZero,
}

impl Float8 {
    pub fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, bias, specials) = match dtype {
            DType::F8E3M4 => (4, 3, Specials::Ieee),
            DType::F8E4M3 => (3, 7, Specials::Ieee),
            DType::F8E4M3FN => (3, 7, Specials::Finite),
            DType::F8E4M3FNUZ => (3, 8, Specials::UnsignedZero),
            DType::F8E4M3B11FNUZ => (3, 11, Specials::UnsignedZero),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (2, 16, Specials::UnsignedZero),
            _ => return None,
        };
        Some(Self { fraction_bits, bias, specials })
    }

    pub fn decode(self, bits: u8) -> f64 {
        let size = match bits & !SIGN {
            0 if bits == SIGN && self.specials == Specials::UnsignedZero => return f64::NAN,
            code if code < self.overflow() => self.magnitude(code),
            code if code == self.overflow() && self.specials == Specials::Ieee => f64::INFINITY,
            _ => return f64::NAN,
        };
        if bits & SIGN == 0 { size } else { -size }
    }

    /// To the nearest, ties to even. A number too large is infinite, or NaN if the type has no infinity.
    pub fn round(self, number: f64) -> u8 {
        let is_nearest = |&code: &u8| {
            let tie = self.magnitude(code).midpoint(self.magnitude(code + 1));
            number.abs() < tie || number.abs() == tie && code % 2 == 0
        };
        let code = (0..self.overflow()).find(is_nearest).unwrap_or(self.overflow());
        let sign = if number.is_sign_negative() { SIGN } else { 0 };
        match self.specials {
            Specials::Ieee if number.is_nan() => sign | code | 1 << (self.fraction_bits - 1),
            Specials::UnsignedZero if code == 0 => 0,
            _ => sign | code,
        }
    }

    /// Rounds a decimal once. `None` for one too large for the type.
    pub fn parse(self, decimal: &str) -> Option<u8> {
        let cut = Double::from_str_r(decimal, Round::TowardZero).ok()?;
        // The last bit stands for the digits that were cut off, so that no tie appears from nowhere.
        let odd = cut.value.to_bits() as u64 | u64::from(cut.status != Status::OK);
        Some(self.round(f64::from_bits(odd))).filter(|&bits| self.decode(bits).is_finite())
    }

    /// The code after that of the largest number.
    fn overflow(self) -> u8 {
        match self.specials {
            Specials::Ieee => SIGN - (1 << self.fraction_bits),
            Specials::Finite => SIGN - 1,
            Specials::UnsignedZero => SIGN,
        }
    }

    /// What `code` would be if no code were special.
    fn magnitude(self, code: u8) -> f64 {
        let one = 1 << self.fraction_bits;
        let (exponent, fraction) = (i32::from(code / one), code % one);
        let significand = if exponent == 0 { fraction } else { one + fraction };
        f64::from(significand) / f64::from(one) * 2f64.powi(exponent.max(1) - self.bias)
    }
}
