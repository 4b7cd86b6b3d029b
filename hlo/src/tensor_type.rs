use crate::{DType, Error, Result, quoted};
use smallvec::SmallVec;
use std::{fmt, num::IntErrorKind, str::FromStr};

/// A static shape and an element type.
///
/// It parses from `4x8xf32`, `tensor<4x8xf32>`, `f32[4,8]` or `float32[4, 8]`, and displays as the
/// first of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    shape: SmallVec<[usize; 4]>,
    dtype: DType,
}

impl TensorType {
    /// The highest rank that [`Self::checked`] accepts.
    pub const MAX_RANK: usize = 32;
    /// The most elements that [`Self::checked`] accepts. It leaves room for the byte offsets of
    /// wider and padded intermediate tensors, which XLA holds in an `i64`.
    pub const MAX_ELEMENTS: usize = 1 << 56;

    /// A type from a trusted shape. Pass a user's through [`Self::checked`] too.
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype }
    }

    /// Refuses a type past [`Self::MAX_RANK`] or [`Self::MAX_ELEMENTS`]. An axis of size 0 counts
    /// as 1 here, so that the product of any of the axes is safe to compute.
    pub fn checked(self) -> Result<Self> {
        if self.rank() > Self::MAX_RANK {
            return Err(Error::TooLarge(format!(
                "{} has rank {}; the limit is {}",
                quoted(&self),
                self.rank(),
                Self::MAX_RANK
            )));
        }
        let extent = self.shape.iter().fold(1usize, |all, &size| all.saturating_mul(size.max(1)));
        if extent > Self::MAX_ELEMENTS {
            return Err(too_many_elements(&self));
        }
        Ok(self)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().fold(1, |all, &size| all.saturating_mul(size))
    }

    /// The bytes that the elements take in memory.
    pub fn bytes(&self) -> usize {
        self.size().saturating_mul(self.dtype.bytes())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
        write!(f, "{}", self.dtype)
    }
}

impl FromStr for TensorType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (sizes, dtype) = split_type(text.trim());
        let shape: Vec<_> =
            sizes.iter().map(|size| parse_size(size.trim(), text)).collect::<Result<_>>()?;
        let dtype = dtype.trim().parse().map_err(|error| match error {
            Error::UnsupportedType(why) => {
                Error::UnsupportedType(format!("{}: {why}", quoted(text)))
            }
            _ => malformed(text, error),
        })?;
        Self::new(&shape, dtype).checked()
    }
}

/// Splits any of the spellings into the sizes and the element type.
fn split_type(text: &str) -> (Vec<&str>, &str) {
    if let Some((dtype, sizes)) = text.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
        let is_scalar = sizes.trim().is_empty();
        return (if is_scalar { vec![] } else { sizes.split(',').collect() }, dtype);
    }
    let bare = text.strip_prefix("tensor<").and_then(|rest| rest.strip_suffix('>'));
    let mut rest = bare.unwrap_or(text);
    let mut sizes = vec![];
    // Stop at the first letter: an element type such as `complex<f32>` has an x of its own.
    while let Some((size, tail)) = rest.split_once('x')
        && !size.starts_with(|first: char| first.is_alphabetic() || first == '!')
    {
        sizes.push(size);
        rest = tail;
    }
    (sizes, rest)
}

fn parse_size(size: &str, text: &str) -> Result<usize> {
    match size.parse::<usize>() {
        Ok(size) => Ok(size),
        Err(_) if matches!(size, "?" | "*") => Err(Error::UnsupportedType(format!(
            "{} has a dynamic shape; only static shapes are supported",
            quoted(text)
        ))),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_many_elements(text)),
        Err(_) => Err(malformed(text, format!("{} is not a size", quoted(size)))),
    }
}

fn too_many_elements(ty: impl fmt::Display) -> Error {
    let limit = TensorType::MAX_ELEMENTS.ilog2();
    Error::TooLarge(format!("{} has too many elements; the limit is 2^{limit}", quoted(ty)))
}

fn malformed(text: &str, reason: impl fmt::Display) -> Error {
    Error::InvalidType(format!("{} is not a type like 4x8xf32: {reason}", quoted(text)))
}
