use super::{DType, Dim};
use crate::{Error, ErrorKind, Result, quoted};
use std::{fmt, num::IntErrorKind, str::FromStr, sync::Arc};

/// A shape and an element type.
///
/// It parses from `4x8xf32`, `tensor<4x8xf32>`, `f32[4,8]` or `float32[4, 8]`, and displays as the
/// first of these. A size of `?` is [dynamic](Dim::Unknown).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    shape: Arc<[Dim]>,
    dtype: DType,
}

impl TensorType {
    /// The most axes that a tensor may have.
    pub const MAX_RANK: usize = 32;
    /// The most elements that a tensor may have. It leaves room for the byte offsets of wider and
    /// padded intermediate tensors, which backends hold in an `i64`.
    pub const MAX_ELEMENTS: usize = 1 << 56;

    /// A type with static sizes.
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self::of(shape, dtype)
    }

    /// A type whose sizes may be dynamic.
    pub fn of(shape: &[impl Into<Dim> + Copy], dtype: DType) -> Self {
        match shape {
            // Many ops are scalars, and the default needs no allocation.
            [] => Self { shape: Arc::default(), dtype },
            _ => Self { shape: shape.iter().map(|&size| size.into()).collect(), dtype },
        }
    }

    /// The same shape with another element type.
    pub(crate) fn with_dtype(&self, dtype: DType) -> Self {
        Self { shape: self.shape.clone(), dtype }
    }

    /// Whether every size is known.
    pub fn is_static(&self) -> bool {
        !self.shape.iter().any(|size| size.is_dynamic())
    }

    /// Whether the two could be one type at run time.
    pub fn may_equal(&self, other: &Self) -> bool {
        (self.dtype, self.rank()) == (other.dtype, other.rank())
            && self.shape.iter().zip(other.shape()).all(|(a, &b)| a.may_equal(b))
    }

    pub(crate) fn without_symbols(&self) -> Self {
        let plain = |&size: &Dim| if size.is_dynamic() { Dim::Unknown } else { size };
        Self { shape: self.shape.iter().map(plain).collect(), dtype: self.dtype }
    }

    /// Refuses a type past [`Self::MAX_RANK`] or [`Self::MAX_ELEMENTS`]. An axis of size 0 counts
    /// as 1 here, so that the product of any of the static axes is safe to compute.
    pub fn check_limits(&self) -> Result<()> {
        let (rank, most) = (self.rank(), Self::MAX_RANK);
        if rank > most {
            let message = format!("{} has rank {rank}; the limit is {most}", quoted(self));
            return Err(Error::limit(message));
        }
        let sizes = self.shape.iter().filter_map(|size| size.known());
        let extent = sizes.fold(1usize, |all, size| all.saturating_mul(size.max(1)));
        if extent > Self::MAX_ELEMENTS { Err(too_many_elements(self)) } else { Ok(()) }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The same as numbers. It is an error if one is dynamic, or if the type is past the limits.
    pub fn static_shape(&self) -> Result<Vec<usize>> {
        self.check_limits()?;
        let sizes: Option<_> = self.shape.iter().map(|size| size.known()).collect();
        sizes.ok_or_else(|| Error::limit(format!("{} must have static sizes", quoted(self))))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, or the most that a type with a dynamic size could have.
    pub fn size(&self) -> usize {
        let sizes = self.shape.iter().map(|size| size.known().unwrap_or(usize::MAX));
        sizes.fold(1, usize::saturating_mul)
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
        let dtype = dtype.trim().parse().map_err(|error: Error| match error.kind() {
            ErrorKind::Unsupported => error.within(quoted(text)),
            _ => malformed(text, error),
        })?;
        let ty = Self::of(&shape, dtype);
        ty.check_limits().map(|()| ty)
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

fn parse_size(size: &str, text: &str) -> Result<Dim> {
    match size.parse::<usize>() {
        Ok(size) => Ok(Dim::Static(size)),
        Err(_) if size == "?" => Ok(Dim::Unknown),
        Err(_) if size == "*" => Err(Error::unsupported(format!(
            "{} has no rank; only its sizes may be dynamic",
            quoted(text)
        ))),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_many_elements(text)),
        Err(_) => Err(malformed(text, format!("{} is not a size", quoted(size)))),
    }
}

fn too_many_elements(ty: impl fmt::Display) -> Error {
    let limit = TensorType::MAX_ELEMENTS.ilog2();
    Error::limit(format!("{} has too many elements; the limit is 2^{limit}", quoted(ty)))
}

fn malformed(text: &str, reason: impl fmt::Display) -> Error {
    Error::input(format!("{} is not a type like 4x8xf32: {reason}", quoted(text)))
}
