//! One element of an array, to bytes and back.

use super::{float8::Float8, rounding::Format};
use crate::{DType, Error, Result, Value};
use half::{bf16, f16};
use num_traits::ToPrimitive;

/// A Rust type that an [`Array`](super::Array) can hold. `f16` and `bf16` are those of the `half`
/// crate.
pub trait Element: sealed::Bytes {
    /// The element type that it stands for.
    const DTYPE: DType;
}

mod sealed {
    pub trait Bytes: bytemuck::NoUninit {
        fn read(bytes: &[u8]) -> Self;
    }
}

macro_rules! numeric_elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $rust {
            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }
        })*

        /// `None` for a type that an array cannot hold.
        pub fn decode(bytes: &[u8], dtype: DType) -> Option<Value> {
            match dtype {
                $(DType::$dtype => {
                    let element: $rust = sealed::Bytes::read(bytes);
                    if dtype.is_float() { ToPrimitive::to_f64(&element).map(Value::Float) } else { element.to_i128().map(Value::Int) }
                })*
                DType::Bool => Some(Value::Int((bytes[0] != 0).into())),
                _ => match dtype.complex_part() {
                    Some(part) => {
                        let parts = bytes.chunks_exact(part.bytes()).map(|it| decode(it, part));
                        parts.collect::<Option<_>>().map(Value::List)
                    }
                    None => Some(Value::Float(Float8::of(dtype)?.decode(bytes[0]))),
                },
            }
        }
    };
}

numeric_elements!(
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64
);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

/// Refuses a type whose elements could not be read back.
pub fn check(dtype: DType) -> Result<()> {
    let message = || format!("arrays of {dtype} are not supported on the host");
    let zero = decode(&vec![0; dtype.bytes()], dtype);
    zero.map(drop).ok_or_else(|| Error::unsupported(message()))
}

/// Appends `number`, rounded if the type is a float. An integer type must hold it exactly.
pub fn encode(number: &impl ToPrimitive, dtype: DType, bytes: &mut Vec<u8>) -> Option<()> {
    const EXACT_IN_F64: u128 = 1 << f64::MANTISSA_DIGITS;
    if let Some(part) = dtype.complex_part() {
        return encode(number, part, bytes).and_then(|()| encode(&0, part, bytes));
    }
    let float = number.to_f64()?;
    if let Some(format) = Float8::of(dtype) {
        bytes.push(format.round(float));
        return Some(());
    }
    let integer = number.to_i128().filter(|_| float.fract() == 0.0);
    let bits = match (dtype, Format::of(dtype), integer) {
        // The processor rounds to these, and much sooner.
        (DType::F32, ..) => number.to_f32()?.to_bits().into(),
        (DType::F64, ..) => float.to_bits().into(),
        (_, Some(format), Some(integer)) if integer.unsigned_abs() > EXACT_IN_F64 => {
            (format.round_integer)(integer)
        }
        (_, Some(format), _) => (format.round)(float),
        (_, None, integer) => {
            let range = dtype.range()?;
            integer.filter(|integer| range.contains(integer))?.cast_unsigned()
        }
    };
    push_bits(bits, dtype, bytes);
    Some(())
}

/// Appends as many of the low bits as the type has, in this machine's byte order.
pub fn push_bits(bits: u128, dtype: DType, bytes: &mut Vec<u8>) {
    let start = if cfg!(target_endian = "big") { size_of::<u128>() - dtype.bytes() } else { 0 };
    bytes.extend(&bits.to_ne_bytes()[start..][..dtype.bytes()]);
}
