//! Element types, sizes and tensor types.

mod dtype;
mod format;
mod tensor_type;

pub use dtype::DType;
pub use format::{NarrowFloat, Specials};
pub use tensor_type::TensorType;

use std::fmt;

/// The size of an axis. It has no operators: arithmetic on sizes goes through the builder, which
/// knows the formula behind each symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// A size that is known now.
    Static(usize),
    /// A size that is known at run time. Axes with equal symbols have equal sizes.
    Symbol(usize),
    /// A `?` in a type from outside. The builder gives it a symbol before a rule sees it.
    Unknown,
}

impl Dim {
    /// The size, if it is static.
    pub fn known(self) -> Option<usize> {
        if let Self::Static(size) = self { Some(size) } else { None }
    }

    /// Whether the size is known only at run time.
    pub fn is_dynamic(self) -> bool {
        self.known().is_none()
    }

    /// Whether the size is static and less than `bound`.
    pub fn is_below(self, bound: usize) -> bool {
        self.known().is_some_and(|size| size < bound)
    }

    /// Whether the two could be equal at run time.
    pub fn may_equal(self, other: Self) -> bool {
        self.may_hold(other) && other.may_hold(self)
    }

    /// Whether this size could be at least `other` at run time.
    pub fn may_hold(self, other: Self) -> bool {
        self.known().zip(other.known()).is_none_or(|(own, other)| own >= other)
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Static(size)
    }
}

impl PartialEq<usize> for Dim {
    fn eq(&self, size: &usize) -> bool {
        self.known() == Some(*size)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.known().map_or("?".into(), |size| size.to_string()).fmt(f)
    }
}

/// A shape from any mix of numbers and [`Dim`]s, as in `dims![rows, 2]`.
#[macro_export]
macro_rules! dims {
    ($($size:expr),*) => { [$($crate::Dim::from($size)),*] };
}

/// A shape from numbers or from [`Dim`]s.
pub fn to_dims(shape: &[impl Into<Dim> + Copy]) -> Vec<Dim> {
    shape.iter().map(|&size| size.into()).collect()
}

/// The sizes of the axes that are not in `axes`.
pub fn sizes_without(shape: &[Dim], axes: &[usize]) -> Vec<Dim> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

/// `items`, with another one at `axis`.
pub fn replaced<T: Clone>(items: &[T], axis: usize, item: impl Into<T>) -> Vec<T> {
    let mut items = items.to_vec();
    items[axis] = item.into();
    items
}

pub(crate) fn comma_separated(items: &[impl ToString]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(", ")
}
