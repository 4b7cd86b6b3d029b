use crate::{Error, Result, quoted};
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// A tensor's element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are Rust's own type names")]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use DType::*;

impl DType {
    /// Every element type.
    pub const ALL: &[Self] = &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    /// Every element type but `Bool`.
    pub const NUMBERS: &[Self] = &[I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    /// The signed and unsigned integer types.
    pub const INTEGERS: &[Self] = &[I8, I16, I32, I64, U8, U16, U32, U64];
    /// The unsigned integer types.
    pub const UNSIGNED: &[Self] = &[U8, U16, U32, U64];
    /// The floating-point types.
    pub const FLOATS: &[Self] = &[F16, BF16, F32, F64];

    /// The name in MLIR, such as `ui32`.
    pub fn name(self) -> &'static str {
        self.spellings()[0]
    }

    /// MLIR's name, then NumPy's and HLO's.
    fn spellings(self) -> &'static [&'static str] {
        match self {
            Bool => &["i1", "bool", "pred"],
            I8 => &["i8", "int8", "s8", "si8"],
            I16 => &["i16", "int16", "s16", "si16"],
            I32 => &["i32", "int32", "s32", "si32"],
            I64 => &["i64", "int64", "s64", "si64"],
            U8 => &["ui8", "uint8", "u8"],
            U16 => &["ui16", "uint16", "u16"],
            U32 => &["ui32", "uint32", "u32"],
            U64 => &["ui64", "uint64", "u64"],
            F16 => &["f16", "float16"],
            BF16 => &["bf16", "bfloat16"],
            F32 => &["f32", "float32"],
            F64 => &["f64", "float64"],
        }
    }

    /// The width of a value in bits.
    pub fn bits(self) -> u32 {
        match self {
            Bool => 1,
            I8 | U8 => 8,
            I16 | U16 | F16 | BF16 => 16,
            I32 | U32 | F32 => 32,
            I64 | U64 | F64 => 64,
        }
    }

    /// The bytes that a value takes in memory. A `Bool` takes one.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether this is one of [`Self::FLOATS`].
    pub fn is_float(self) -> bool {
        Self::FLOATS.contains(&self)
    }

    /// Whether this is one of [`Self::INTEGERS`].
    pub fn is_integer(self) -> bool {
        Self::INTEGERS.contains(&self)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The values of an integer type or of `Bool`; `None` for a float type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1i128 << self.bits();
        match self {
            _ if self.is_float() => None,
            _ if self.is_signed() => Some(-count / 2..=count / 2 - 1),
            _ => Some(0..=count - 1),
        }
    }

    /// The type to compute in: `F32` for the 16-bit floats, otherwise the type itself.
    pub fn widened(self) -> Self {
        match self {
            F16 | BF16 => F32,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|dtype| dtype.spellings().contains(&text));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            Error::InvalidType(format!(
                "unknown element type {} (expected one of {})",
                quoted(text),
                names.join(", ")
            ))
        })
    }
}
