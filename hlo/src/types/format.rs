//! How the floats of 16 bits or fewer are encoded.

use super::DType;

/// A sign bit, then a biased exponent, then a fraction. A value's *code* is its bits without the sign.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "these are the parts of any float")]
pub struct NarrowFloat {
    pub bits: u32,
    pub fraction_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

/// Which codes are no numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity, and the largest code is NaN.
    Finite,
    /// No infinity, and -0 is NaN.
    UnsignedZero,
}

impl NarrowFloat {
    /// The encoding of `dtype`, if that is such a float.
    pub fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, bias, specials) = match dtype {
            DType::F16 => (10, 15, Specials::Ieee),
            DType::BF16 => (7, 127, Specials::Ieee),
            DType::F8E3M4 => (4, 3, Specials::Ieee),
            DType::F8E4M3 => (3, 7, Specials::Ieee),
            DType::F8E4M3FN => (3, 7, Specials::Finite),
            DType::F8E4M3FNUZ => (3, 8, Specials::UnsignedZero),
            DType::F8E4M3B11FNUZ => (3, 11, Specials::UnsignedZero),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (2, 16, Specials::UnsignedZero),
            _ => return None,
        };
        Some(Self { bits: dtype.bits(), fraction_bits, bias, specials })
    }

    /// The sign bit.
    pub fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The code after that of the largest number: infinity if there is one, and else NaN.
    pub fn overflow(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.fraction_bits),
            Specials::Finite => self.sign() - 1,
            Specials::UnsignedZero => self.sign(),
        }
    }

    /// The code of a quiet NaN.
    pub fn nan(self) -> u32 {
        self.overflow() | u32::from(self.specials == Specials::Ieee) << (self.fraction_bits - 1)
    }
}
