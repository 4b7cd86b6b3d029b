//! A tensor's values in host memory.

use crate::{DType, Error, Result, TensorType, Value};
use half::{bf16, f16};
use num_traits::{NumCast, ToPrimitive};

/// A Rust type that an [`Array`] can hold. `f16` and `bf16` are those of the `half` crate.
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

        /// `Bool` is stored as a `u8`.
        fn encode(value: impl ToPrimitive, dtype: DType, bytes: &mut Vec<u8>) -> Option<()> {
            match dtype {
                $(DType::$dtype => bytes.extend(<$rust as NumCast>::from(value)?.to_ne_bytes()),)*
                _ => bytes.push(value.to_u8()?),
            }
            Some(())
        }

        fn decode(bytes: &[u8], dtype: DType) -> Option<Value> {
            match dtype {
                $(DType::$dtype => {
                    let element: $rust = sealed::Bytes::read(bytes);
                    if dtype.is_float() { ToPrimitive::to_f64(&element).map(Value::Float) } else { element.to_i128().map(Value::Int) }
                })*
                _ => Some(Value::Int((bytes[0] != 0).into())),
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

/// A tensor in host memory, in row-major order. Two arrays are equal if their bits are.
///
/// ```
/// # use randhlo::Array;
/// let x = Array::new(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(x, "2x2xf32=1,2,3,4".parse()?);
/// assert_eq!(x.to_vec::<f32>()?[3], 4.0);
/// # Ok::<_, randhlo::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Array {
    ty: TensorType,
    bytes: Vec<u8>,
}

impl Array {
    /// An array of `elements`.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(TensorType::new(shape, T::DTYPE), bytemuck::cast_slice(elements).to_vec())
    }

    /// An array of elements in this machine's byte order. A `Bool` is a byte, true unless 0.
    pub fn from_bytes(ty: TensorType, mut bytes: Vec<u8>) -> Result<Self> {
        let ty = ty.checked()?;
        if bytes.len() != ty.bytes() {
            let given = bytes.len() as f64 / ty.dtype().bytes() as f64;
            return Err(Error::input(format!("{ty} has {} elements, got {given}", ty.size())));
        }
        if ty.dtype() == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        Ok(Self { ty, bytes })
    }

    /// An array of any numbers. A float type rounds them; an integer type must hold them exactly.
    pub fn from_numbers(
        ty: TensorType,
        numbers: impl IntoIterator<Item = impl ToPrimitive>,
    ) -> Result<Self> {
        let dtype = ty.dtype();
        let mut bytes = vec![];
        for number in numbers {
            let (float, integer) = (number.to_f64().unwrap_or(f64::NAN), number.to_i128());
            let integer = integer.filter(|_| float.fract() == 0.0);
            let fits =
                dtype.range().is_none_or(|range| integer.is_some_and(|it| range.contains(&it)));
            if !fits || encode(number, dtype, &mut bytes).is_none() {
                let shown = integer.map_or(Value::Float(float), Value::Int);
                return Err(Error::input(format!("`{shown}` is not a value of {dtype}")));
            }
        }
        Self::from_bytes(ty, bytes)
    }

    /// The `2x2xi32` key of `--seed`: the cipher's key is `seed`, and the counter is 0.
    pub fn key(seed: u64) -> Self {
        Self::new(&[2, 2], &[seed as i32, (seed >> 32) as i32, 0, 0]).expect("a key has four words")
    }

    /// The shape and the element type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements, if `T` is their type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.ty.dtype() {
            return Err(Error::input(format!("cannot read {} as {}", self.ty, T::DTYPE)));
        }
        Ok(self.bytes.chunks_exact(size_of::<T>()).map(T::read).collect())
    }

    /// The elements of any type, exactly: each a [`Value::Float`] or a [`Value::Int`].
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + Clone {
        (0..self.ty.size()).map(|index| self.get(index).expect("the index is in range"))
    }

    /// The elements of any type, rounded to `f64`.
    pub fn numbers(&self) -> impl Iterator<Item = f64> + Clone {
        self.values().filter_map(|value| value.as_number())
    }

    /// The element at a row-major index.
    pub fn get(&self, index: usize) -> Option<Value> {
        let dtype = self.ty.dtype();
        decode(self.bytes.chunks_exact(dtype.bytes()).nth(index)?, dtype)
    }
}

/// Reads `TYPE=VALUES`: every element, or one for them all.
impl std::str::FromStr for Array {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let within = |error: Error| error.within(crate::hlo::quoted(text));
        let (ty, values) =
            text.split_once('=').ok_or_else(|| within(Error::input("expected TYPE=VALUES")))?;
        let ty: TensorType = ty.parse()?;
        let mut bytes = vec![];
        if !values.trim().is_empty() {
            append_literal(&values.parse()?, ty.dtype(), &mut bytes).map_err(within)?;
        }
        if bytes.len() == ty.dtype().bytes() {
            let element = std::mem::take(&mut bytes);
            let too_large = |_| Error::new(crate::ErrorKind::Limit, "it does not fit in memory");
            bytes.try_reserve_exact(ty.bytes()).map_err(too_large).map_err(within)?;
            bytes.extend(element.iter().cycle().take(ty.bytes()));
        }
        Self::from_bytes(ty, bytes).map_err(within)
    }
}

fn append_literal(value: &Value, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
    let scalar = TensorType::new(&[], dtype);
    let element = match *value {
        Value::List(ref items) => {
            return items.iter().try_for_each(|item| append_literal(item, dtype, bytes));
        }
        Value::Bool(flag) => Array::from_numbers(scalar, [flag as u8]),
        Value::Int(integer) => Array::from_numbers(scalar, [integer]),
        Value::Float(float) => Array::from_numbers(scalar, [float]),
        _ => Err(Error::input(format!("{} is not a number", crate::hlo::quoted(value)))),
    };
    bytes.extend(element?.bytes);
    Ok(())
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        const SHOWN: usize = 64;
        let values: Vec<_> = self.values().take(SHOWN).map(|value| value.to_string()).collect();
        let rest = if self.ty.size() > SHOWN { ",..." } else { "" };
        write!(f, "{}={}{rest}", self.ty, values.join(","))
    }
}
