//! Ops that move elements by a pattern known when building. One that would change nothing is not
//! emitted.

use super::{are_distinct_axes, replaced, sizes_without};
use crate::{
    Builder, DType, Operand, Tensor, TensorType,
    builder::{comma_separated, types},
    trace::Op,
};
use std::ops::Range;

impl<'b> Builder<'b> {
    /// Each element's index along `axis`.
    pub fn iota(self, shape: &[usize], axis: usize, dtype: DType) -> Tensor<'b> {
        let ty = TensorType::new(shape, dtype);
        let is_valid = axis < shape.len() && dtype != DType::Bool;
        self.require(is_valid, "iota", || format!("cannot count along axis {axis} of {ty} (C1)"));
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
        let agree =
            axis < first.rank() && parts.iter().all(|part| outline(part) == outline(&first));
        let detail = || {
            format!("cannot join {} along axis {axis} (C1, C2, C4)", comma_separated(&types(parts)))
        };
        if !self.require(agree, "concatenate", detail) || parts.len() == 1 {
            return first;
        }
        let mut shape = first.shape().to_vec();
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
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
    pub fn reshape(self, shape: &[usize]) -> Self {
        if shape == self.shape() {
            return self;
        }
        let ty = self.with_shape(shape);
        let fits = ty.size() == self.size();
        self.builder()
            .require(fits, "reshape", || format!("{} and {ty} differ in size (C2)", self.ty()));
        self.builder().emit(Op::Reshape, &[self], ty)
    }

    /// The elements as a vector.
    pub fn flatten(self) -> Self {
        self.reshape(&[self.size()])
    }

    /// Inserts an axis of size 1.
    pub fn unsqueeze(self, axis: usize) -> Self {
        let mut shape = self.shape().to_vec();
        if self.builder().require(axis <= self.rank(), "reshape", || self.no_axis(axis)) {
            shape.insert(axis, 1);
        }
        self.reshape(&shape)
    }

    /// Repeats the elements to fill `shape`; axis `i` becomes axis `axes[i]`.
    pub fn broadcast_in_dim(self, shape: &[usize], axes: &[usize]) -> Self {
        let fits = axes.len() == self.rank()
            && are_distinct_axes(axes, shape.len())
            && axes.iter().zip(self.shape()).all(|(&axis, &size)| size == 1 || size == shape[axis]);
        self.builder().require(fits, "broadcast_in_dim", || {
            format!("{} does not fill {shape:?} along axes {axes:?} (C2 to C5)", self.ty())
        });
        if shape == self.shape() && axes.is_sorted() {
            return self;
        }
        self.builder().emit(Op::Broadcast { axes: axes.into() }, &[self], self.with_shape(shape))
    }

    /// Broadcasts as NumPy does, with the last axes aligned.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        let axes: Vec<_> = (shape.len().saturating_sub(self.rank())..shape.len()).collect();
        self.broadcast_in_dim(shape, &axes)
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
        let fits =
            axis < self.rank() && range.start <= range.end && range.end <= self.shape()[axis];
        let detail = || format!("{range:?} is outside axis {axis} of {} (C3)", self.ty());
        if !self.builder().require(fits, "slice", detail) || range.len() == self.shape()[axis] {
            return self;
        }
        let ty = self.with_shape(&replaced(self.shape(), axis, range.len()));
        self.builder().emit(Op::Slice { axis, range }, &[self], ty)
    }

    /// The elements at `index` along `axis`, without that axis.
    pub fn at(self, axis: usize, index: usize) -> Self {
        self.slice(axis, index..index + 1).reshape(&sizes_without(self.shape(), &[axis]))
    }

    /// Adds `before` and `after` copies of the scalar `value` along `axis`.
    pub fn pad(self, axis: usize, before: usize, after: usize, value: impl Operand<'b>) -> Self {
        let builder = self.builder();
        if !builder.require(axis < self.rank(), "pad", || self.no_axis(axis)) || before + after == 0
        {
            return self;
        }
        let value = value.into_tensor(builder, self.dtype());
        let fits = *value.ty() == self.with_shape(&[]);
        builder
            .require(fits, "pad", || format!("cannot pad {} with {} (C1)", self.ty(), value.ty()));
        let size = before + self.shape()[axis] + after;
        let ty = self.with_shape(&replaced(self.shape(), axis, size));
        builder.emit(Op::Pad { axis, before, after }, &[self, value], ty)
    }

    fn no_axis(self, axis: usize) -> String {
        format!("{} has no axis {axis}", self.ty())
    }
}
