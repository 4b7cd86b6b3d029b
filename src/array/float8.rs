//! The float8 types. apfloat has only two of them, and each has few enough values to search.

use randhlo_hlo::{DType, NarrowFloat, Specials};
use rustc_apfloat::{Float, Round, Status, ieee::Double};

const SIGN: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct Float8(NarrowFloat);

impl Float8 {
    pub fn of(dtype: DType) -> Option<Self> {
        NarrowFloat::of(dtype).filter(|_| dtype.is_float8()).map(Self)
    }

    pub fn decode(self, bits: u8) -> f64 {
        let size = match bits & !SIGN {
            0 if bits == SIGN && self.0.specials == Specials::UnsignedZero => return f64::NAN,
            code if code < self.overflow() => self.magnitude(code),
            code if code == self.overflow() && self.0.specials == Specials::Ieee => f64::INFINITY,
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
        match self.0.specials {
            Specials::Ieee if number.is_nan() => sign | self.0.nan() as u8,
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

    fn overflow(self) -> u8 {
        self.0.overflow() as u8
    }

    /// What `code` would be if no code were special.
    fn magnitude(self, code: u8) -> f64 {
        let one = 1 << self.0.fraction_bits;
        let (exponent, fraction) = (i32::from(code / one), code % one);
        let significand = if exponent == 0 { fraction } else { one + fraction };
        f64::from(significand) / f64::from(one) * 2f64.powi(exponent.max(1) - self.0.bias)
    }
}
