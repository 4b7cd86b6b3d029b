//! Ops that move elements by a pattern known when building. One that would change nothing is not
//! emitted.

use super::{Assumption, Builder, Operand, Tensor, are_distinct_axes, types};
use crate::{DType, Dim, Op, TensorType, replaced, sizes_without, to_dims, types::comma_separated};
use std::ops::Range;

impl<'b> Builder<'b> {
    /// Each element's index along `axis`.
    pub fn iota(self, shape: &[impl Into<Dim> + Copy], axis: usize, dtype: DType) -> Tensor<'b> {
        let ty = TensorType::of(shape, dtype);
        let is_valid = axis < shape.len() && DType::NUMBERS.contains(&dtype);
        self.require(is_valid, "iota", || format!("cannot count along axis {axis} of {ty} (C1)"));
        if let Some(Dim::Static(size @ 1..)) = ty.shape().get(axis) {
            self.require_countable(size - 1, dtype);
        }
        self.emit(Op::Iota { axis }, &[], ty)
    }

    /// Joins `parts` along `axis`.
    pub fn concatenate(self, parts: &[Tensor<'b>], axis: usize) -> Tensor<'b> {
        let Some(&first) = parts.first() else {
            self.require(false, "concatenate", || "it needs an operand (C3)".into());
            return self.scalar(0, DType::Bool);
        };
        let outline =
            |part: &Tensor| (part.dtype(), part.rank(), sizes_without(part.shape(), &[axis]));
        let agree = axis < first.rank()
            && parts
                .iter()
                .all(|part| outline(part) == outline(&first) && !part.shape()[axis].is_dynamic());
        let detail = || {
            format!("cannot join {} along axis {axis} (C1, C2, C4)", comma_separated(&types(parts)))
        };
        if !self.require(agree, "concatenate", detail) || parts.len() == 1 {
            return first;
        }
        let size: usize = parts.iter().map(|part| part.static_size(axis)).sum();
        let shape = replaced(first.shape(), axis, size);
        self.emit(Op::Concatenate { axis }, parts, first.with_shape(&shape))
    }

    /// Joins `parts` along a new `axis`.
    pub fn stack(self, parts: &[Tensor<'b>], axis: usize) -> Tensor<'b> {
        let parts: Vec<_> = parts.iter().map(|part| part.unsqueeze(axis)).collect();
        self.concatenate(&parts, axis)
    }
}

impl<'b> Tensor<'b> {
    /// The same elements, in row-major order, in another shape.
    pub fn reshape(self, shape: &[impl Into<Dim> + Copy]) -> Self {
        let shape = &to_dims(shape)[..];
        if shape == self.shape() {
            return self;
        }
        let ty = self.with_shape(shape);
        let fits = self.builder().product(shape) == self.builder().product(self.shape());
        self.builder()
            .require(fits, "reshape", || format!("{} and {ty} differ in size (C2)", self.ty()));
        self.builder().emit(Op::Reshape, &[self], ty)
    }

    /// The elements as a vector.
    pub fn flatten(self) -> Self {
        self.reshape(&[self.builder().product(self.shape())])
    }

    /// The only element as a scalar.
    pub fn into_scalar(self) -> Self {
        self.reshape(&[0; 0])
    }

    /// Inserts an axis of size 1.
    pub fn unsqueeze(self, axis: usize) -> Self {
        let mut shape = self.shape().to_vec();
        if self
            .builder()
            .require(axis <= self.rank(), "reshape", || format!("{} has no axis {axis}", self.ty()))
        {
            shape.insert(axis, 1.into());
        }
        self.reshape(&shape)
    }

    /// Repeats the elements to fill `shape`; axis `i` becomes axis `axes[i]`.
    pub fn broadcast_in_dim(self, shape: &[impl Into<Dim> + Copy], axes: &[usize]) -> Self {
        let shape = &to_dims(shape)[..];
        let fits = axes.len() == self.rank()
            && are_distinct_axes(axes, shape.len())
            && axes.iter().zip(self.shape()).all(|(&axis, &size)| may_stretch(size, shape[axis]));
        self.builder().require(fits, "broadcast_in_dim", || {
            let shape = comma_separated(shape);
            format!("{} does not fill [{shape}] along axes {axes:?} (C2 to C5)", self.ty())
        });
        if shape == self.shape() && axes.is_sorted() {
            return self;
        }
        for (&axis, &size) in axes.iter().zip(self.shape()).filter(|_| fits) {
            if size != 1 && size != shape[axis] {
                self.builder().assume(Assumption::Stretches(size, shape[axis]));
            }
        }
        self.builder().emit(Op::Broadcast { axes: axes.into() }, &[self], self.with_shape(shape))
    }

    /// Broadcasts as NumPy does, with the last axes aligned.
    pub fn broadcast_to(self, shape: &[impl Into<Dim> + Copy]) -> Self {
        let axes: Vec<_> = (shape.len().saturating_sub(self.rank())..shape.len()).collect();
        self.broadcast_in_dim(shape, &axes)
    }

    /// Broadcasts with the first axes aligned, as a value per row fills a matrix.
    pub fn spread_to(self, shape: &[Dim]) -> Self {
        self.broadcast_in_dim(shape, &self.axes())
    }

    /// Whether [`Self::broadcast_to`] can fill `shape`, as far as the static sizes tell.
    pub fn broadcasts_to(self, shape: &[Dim]) -> bool {
        let sizes = self.shape().iter().rev().zip(shape.iter().rev());
        self.rank() <= shape.len() && sizes.into_iter().all(|(&from, &to)| may_stretch(from, to))
    }

    /// The same tensor, which is to have `shape` at run time. `None` if it cannot.
    pub fn fitted(self, shape: &[Dim]) -> Option<Self> {
        self.ty().may_equal(&self.with_shape(shape)).then(|| {
            for (&own, &size) in self.shape().iter().zip(shape).filter(|(own, size)| own != size) {
                self.builder().assume(Assumption::Equal(own, size));
            }
            self.broadcast_to(shape)
        })
    }

    /// Reorders the axes; axis `i` of the result is axis `permutation[i]`.
    pub fn transpose(self, permutation: &[usize]) -> Self {
        let is_valid =
            permutation.len() == self.rank() && are_distinct_axes(permutation, self.rank());
        let detail = || format!("{permutation:?} does not permute the axes of {} (C2)", self.ty());
        if !self.builder().require(is_valid, "transpose", detail) || permutation.is_sorted() {
            return self;
        }
        let shape: Vec<_> = permutation.iter().map(|&axis| self.shape()[axis]).collect();
        let op = Op::Transpose { permutation: permutation.into() };
        self.builder().emit(op, &[self], self.with_shape(&shape))
    }

    /// The elements whose index along `axis` is in `range`.
    pub fn slice(self, axis: usize, range: Range<usize>) -> Self {
        let fits = range.start <= range.end && self.may_reach(axis, range.end.into());
        let detail = || format!("{range:?} is outside axis {axis} of {} (C3)", self.ty());
        if !self.builder().require(fits, "slice", detail) {
            return self;
        }
        self.sliced(axis, range.start, range.len().into())
    }

    /// The first `size` elements along `axis`. That size may be dynamic.
    pub fn truncate(self, axis: usize, size: Dim) -> Self {
        let detail = || format!("axis {axis} of {} has no {size} elements (C3)", self.ty());
        if !self.builder().require(self.may_reach(axis, size), "slice", detail) {
            return self;
        }
        self.sliced(axis, 0, size)
    }

    fn may_reach(self, axis: usize, end: Dim) -> bool {
        self.shape().get(axis).is_some_and(|size| size.may_hold(end))
    }

    fn sliced(self, axis: usize, start: usize, size: Dim) -> Self {
        if size == self.shape()[axis] {
            return self;
        }
        let ty = self.with_shape(&replaced(self.shape(), axis, size));
        self.builder().emit(Op::Slice { axis, start }, &[self], ty)
    }

    /// The elements at `index` along `axis`, without that axis.
    pub fn at(self, axis: usize, index: usize) -> Self {
        self.slice(axis, index..index + 1).reshape(&sizes_without(self.shape(), &[axis]))
    }

    /// Adds `before` and `after` copies of the scalar `value` along `axis`.
    pub fn pad(self, axis: usize, before: usize, after: usize, value: impl Operand<'b>) -> Self {
        let own = self.shape().get(axis).and_then(|size| size.known());
        let detail = || format!("{} has no static axis {axis}", self.ty());
        self.builder().require(own.is_some() || before + after == 0, "pad", detail);
        own.map_or(self, |own| self.padded(axis, before, (before + own + after).into(), value))
    }

    /// Fills `axis` up to `size`, which may be dynamic, with the scalar `value`.
    pub fn pad_to(self, axis: usize, size: Dim, value: impl Operand<'b>) -> Self {
        let fits = self.shape().get(axis).is_some_and(|&own| size.may_hold(own));
        let detail = || format!("cannot pad axis {axis} of {} to {size}", self.ty());
        if !self.builder().require(fits, "pad", detail) {
            return self;
        }
        self.padded(axis, 0, size, value)
    }

    fn padded(self, axis: usize, before: usize, size: Dim, value: impl Operand<'b>) -> Self {
        if size == self.shape()[axis] {
            return self;
        }
        let (builder, value) = (self.builder(), value.into_tensor(self.builder(), self.dtype()));
        let fits = *value.ty() == self.with_shape(&[]);
        builder
            .require(fits, "pad", || format!("cannot pad {} with {} (C1)", self.ty(), value.ty()));
        let ty = self.with_shape(&replaced(self.shape(), axis, size));
        builder.emit(Op::Pad { axis, before }, &[self, value], ty)
    }
}

fn may_stretch(from: Dim, to: Dim) -> bool {
    from == 1 || from.may_equal(to)
}
