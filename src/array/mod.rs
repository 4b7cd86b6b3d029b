//! A tensor's values in host memory.

mod element;
mod float8;
mod literal;
mod rounding;

pub use element::Element;

use crate::{DType, Error, Result, TensorType, Value};
use num_traits::ToPrimitive;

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
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    /// An array of `elements`.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(TensorType::new(shape, T::DTYPE), bytemuck::cast_slice(elements).to_vec())
    }

    /// An array of elements in this machine's byte order. A `Bool` is a byte, true unless 0.
    pub fn from_bytes(ty: TensorType, mut bytes: Vec<u8>) -> Result<Self> {
        let shape = ty.static_shape()?;
        element::check(ty.dtype())?;
        if bytes.len() != ty.bytes() {
            let given = bytes.len() as f64 / ty.dtype().bytes() as f64;
            return Err(Error::input(format!("{ty} has {} elements, got {given}", ty.size())));
        }
        if ty.dtype() == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        Ok(Self { ty, shape, bytes })
    }

    /// An array of any numbers. A float type rounds them; an integer type must hold them exactly.
    pub fn from_numbers(
        ty: TensorType,
        numbers: impl IntoIterator<Item = impl ToPrimitive>,
    ) -> Result<Self> {
        let dtype = ty.dtype();
        element::check(dtype)?;
        let mut bytes = vec![];
        for number in numbers {
            if element::encode(&number, dtype, &mut bytes).is_none() {
                let float = number.to_f64().unwrap_or(f64::NAN);
                let integer = number.to_i128().filter(|_| float.fract() == 0.0);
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

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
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

    /// The elements of any type, exactly: each a [`Value::Float`] or a [`Value::Int`]. A complex
    /// one is a [`Value::List`] of its two parts.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + Clone {
        (0..self.ty.size()).map(|index| self.get(index).expect("the index is in range"))
    }

    /// The elements of any type, rounded to `f64`. A complex one that is not real is NaN.
    pub fn numbers(&self) -> impl Iterator<Item = f64> + Clone {
        self.values().filter_map(|value| match value.as_list() {
            Some([real, Value::Float(0.0)]) => real.as_number(),
            Some(_) => Some(f64::NAN),
            None => value.as_number(),
        })
    }

    /// The element at a row-major index.
    pub fn get(&self, index: usize) -> Option<Value> {
        let dtype = self.ty.dtype();
        element::decode(self.bytes.chunks_exact(dtype.bytes()).nth(index)?, dtype)
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        const SHOWN: usize = 64;
        let literal = |value: Value| match value.as_list() {
            Some([real, imaginary]) => format!("{real}+{imaginary}j").replace("+-", "-"),
            _ => value.to_string(),
        };
        let values: Vec<_> = self.values().take(SHOWN).map(literal).collect();
        let rest = if self.ty.size() > SHOWN { ",..." } else { "" };
        write!(f, "{}={}{rest}", self.ty, values.join(","))
    }
}
