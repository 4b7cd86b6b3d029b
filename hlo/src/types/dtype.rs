use crate::{Error, ErrorKind, Result, quoted};
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// A tensor's element type.
///
/// The float8 types, and the complex `C64` and `C128`, can be moved, selected and made as constants.
/// Arithmetic on them is ill-typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are Rust's and XLA's own type names")]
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
    F8E3M4,
    F8E4M3,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E4M3B11FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    C64,
    C128,
}

use DType::*;

impl DType {
    /// Every element type that can be computed with.
    pub const ARITHMETIC: &[Self] =
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    /// Every element type: [`Self::ARITHMETIC`], then the float8 and the complex ones.
    #[rustfmt::skip]
    pub const MOVABLE: &[Self] = &[
        Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
        F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, C64, C128,
    ];
    /// [`Self::ARITHMETIC`] without `Bool`.
    pub const NUMBERS: &[Self] = &[I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    /// The signed and unsigned integer types.
    pub const INTEGERS: &[Self] = &[I8, I16, I32, I64, U8, U16, U32, U64];
    /// The unsigned integer types.
    pub const UNSIGNED: &[Self] = &[U8, U16, U32, U64];
    /// The floating-point types that can be computed with.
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
            F8E3M4 => &["f8E3M4", "float8_e3m4", "f8e3m4"],
            F8E4M3 => &["f8E4M3", "float8_e4m3", "f8e4m3"],
            F8E4M3FN => &["f8E4M3FN", "float8_e4m3fn", "f8e4m3fn"],
            F8E4M3FNUZ => &["f8E4M3FNUZ", "float8_e4m3fnuz", "f8e4m3fnuz"],
            F8E4M3B11FNUZ => &["f8E4M3B11FNUZ", "float8_e4m3b11fnuz", "f8e4m3b11fnuz"],
            F8E5M2 => &["f8E5M2", "float8_e5m2", "f8e5m2"],
            F8E5M2FNUZ => &["f8E5M2FNUZ", "float8_e5m2fnuz", "f8e5m2fnuz"],
            C64 => &["complex<f32>", "complex64", "c64"],
            C128 => &["complex<f64>", "complex128", "c128"],
        }
    }

    /// The width of a value in bits.
    pub fn bits(self) -> u32 {
        match self {
            Bool => 1,
            I8 | U8 => 8,
            F8E3M4 | F8E4M3 | F8E4M3FN | F8E4M3FNUZ | F8E4M3B11FNUZ | F8E5M2 | F8E5M2FNUZ => 8,
            I16 | U16 | F16 | BF16 => 16,
            I32 | U32 | F32 => 32,
            I64 | U64 | F64 | C64 => 64,
            C128 => 128,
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

    /// Whether this is a float8 type.
    pub fn is_float8(self) -> bool {
        self.bits() == 8 && !self.is_integer()
    }

    /// The type of the real and the imaginary part, if this is a complex type.
    pub fn complex_part(self) -> Option<Self> {
        match self {
            C64 => Some(F32),
            C128 => Some(F64),
            _ => None,
        }
    }

    /// Whether this is one of [`Self::INTEGERS`].
    pub fn is_integer(self) -> bool {
        Self::INTEGERS.contains(&self)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The values of an integer type or of `Bool`; `None` for any other.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        let count = (self == Bool || self.is_integer()).then(|| 1i128 << self.bits())?;
        Some(if self.is_signed() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 })
    }

    /// The unsigned integer type of the same width, if there is one. A complex type has none.
    pub fn unsigned(self) -> Option<Self> {
        let same = Self::UNSIGNED.iter().copied().find(|other| other.bits() == self.bits());
        same.filter(|_| self.complex_part().is_none())
    }

    /// The type to compute in: `F32` for the 16-bit floats, otherwise the type itself.
    pub fn widened(self) -> Self {
        if matches!(self, F16 | BF16) { F32 } else { self }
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
        let found = Self::MOVABLE.iter().find(|dtype| dtype.spellings().contains(&text));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::MOVABLE.iter().map(|dtype| dtype.name()).collect();
            let (shown, expected) = (quoted(text), format!("expected one of {}", names.join(", ")));
            if exists_elsewhere(text) {
                let message = format!("the element type {shown} is not supported ({expected})");
                return Error::unsupported(message);
            }
            Error::input(format!("unknown element type {shown} ({expected})"))
        })
    }
}

/// Whether MLIR, HLO or NumPy has an element type of this name.
fn exists_elsewhere(name: &str) -> bool {
    const OTHERS: &str = "index tf32 f80 f128 f4E2M1FN f6E2M3FN f6E3M2FN f8E8M0FNU float128 \
        float4_e2m1fn float6_e2m3fn float6_e3m2fn float8_e8m0fnu complex32 complex256";
    let (kind, width) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let part = name.strip_prefix("complex<").and_then(|rest| rest.strip_suffix('>'));
    let is_real = |part: &str| {
        !part.contains('<') && !part.parse::<DType>().is_err_and(|it| it.kind() == ErrorKind::Input)
    };
    matches!(kind, "i" | "si" | "ui" | "s" | "u" | "int" | "uint") && !width.is_empty()
        || OTHERS.split(' ').any(|other| other.eq_ignore_ascii_case(name))
        || part.is_some_and(is_real)
        || name.starts_with("!quant.")
}
