use crate::{DType, Error, Result, quoted};
use smallvec::SmallVec;
use std::{fmt, num::IntErrorKind, str::FromStr};

/// A shape and an element type.
///
/// It parses from `4x8xf32`, `tensor<4x8xf32>`, `f32[4,8]` or `float32[4, 8]`, and displays as the
/// first of these. A size of `?` is [dynamic](Self::DYNAMIC).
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

    /// A size that is known only at run time.
    pub const DYNAMIC: usize = usize::MAX;
    pub(crate) const FIRST_SYMBOL: usize = 1 << 63;

    /// Whether `size` is [`Self::DYNAMIC`], or a symbol that the builder has made of that.
    pub fn is_dynamic(size: usize) -> bool {
        size >= Self::FIRST_SYMBOL
    }

    /// Whether every size is known.
    pub fn is_static(&self) -> bool {
        !self.shape.iter().copied().any(Self::is_dynamic)
    }

    /// Whether the two could be one type at run time.
    pub fn may_equal(&self, other: &Self) -> bool {
        let agree = |(&a, &b): (&usize, &usize)| a == b || Self::is_dynamic(a.max(b));
        (self.dtype, self.rank()) == (other.dtype, other.rank())
            && self.shape.iter().zip(&other.shape).all(agree)
    }

    pub(crate) fn without_symbols(&self) -> Self {
        let plain = |&size| if Self::is_dynamic(size) { Self::DYNAMIC } else { size };
        Self { shape: self.shape.iter().map(plain).collect(), dtype: self.dtype }
    }

    /// A type from a trusted shape. Pass a user's through [`Self::checked`] too.
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype }
    }

    /// [`Self::bounded`], for a type that must be static.
    pub fn checked(self) -> Result<Self> {
        match self.is_static() {
            true => self.bounded(),
            false => Err(Error::TooLarge(format!(
                "{} must have static sizes, below 2^56",
                quoted(&self)
            ))),
        }
    }

    /// Refuses a type past [`Self::MAX_RANK`] or [`Self::MAX_ELEMENTS`]. An axis of size 0 counts
    /// as 1 here, so that the product of any of the static axes is safe to compute.
    pub fn bounded(self) -> Result<Self> {
        if self.rank() > Self::MAX_RANK {
            return Err(Error::TooLarge(format!(
                "{} has rank {}; the limit is {}",
                quoted(&self),
                self.rank(),
                Self::MAX_RANK
            )));
        }
        let extent = self
            .shape
            .iter()
            .filter(|&&size| !Self::is_dynamic(size))
            .fold(1usize, |all, &size| all.saturating_mul(size.max(1)));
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

    /// The number of elements. With a dynamic size it is 0 or past every limit.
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
        self.shape.iter().try_for_each(|&size| {
            if Self::is_dynamic(size) { write!(f, "?x") } else { write!(f, "{size}x") }
        })?;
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
        Self::new(&shape, dtype).bounded()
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
        Ok(size) if TensorType::is_dynamic(size) => Err(too_many_elements(text)),
        Ok(size) => Ok(size),
        Err(_) if size == "?" => Ok(TensorType::DYNAMIC),
        Err(_) if size == "*" => Err(Error::UnsupportedType(format!(
            "{} has no rank; only its sizes may be dynamic",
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
