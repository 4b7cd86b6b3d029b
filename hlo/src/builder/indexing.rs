//! Ops that move elements by indices known only at run time.

use super::{Tensor, are_distinct_axes, types};
use crate::{DType, Dim, Op, ir::Captures, sizes_without, to_dims, types::comma_separated};

impl<'b> Tensor<'b> {
    /// The block of shape `sizes` at `starts`, one integer scalar per axis. A start that would
    /// overrun is clamped.
    pub fn dynamic_slice(self, starts: &[Self], sizes: &[impl Into<Dim> + Copy]) -> Self {
        let sizes = &to_dims(sizes);
        self.require_block("dynamic_slice", starts, sizes);
        self.builder().emit(Op::DynamicSlice, &[&[self], starts].concat(), self.with_shape(sizes))
    }

    /// `self` with `update` written at `starts`. A start that would overrun is clamped, so the
    /// write then lands on earlier elements.
    pub fn dynamic_update_slice(self, update: Self, starts: &[Self]) -> Self {
        let name = "dynamic_update_slice";
        self.require_block(name, starts, update.shape());
        let agree = update.dtype() == self.dtype();
        self.builder().require(agree, name, || {
            format!("cannot write {} into {} (C2)", update.ty(), self.ty())
        });
        let operands = [&[self, update], starts].concat();
        self.builder().emit(Op::DynamicUpdateSlice, &operands, self.ty().clone())
    }

    /// Reads one slice per index vector. The last axis of `indices` holds a position along each of
    /// the ascending `axes`. The result has the other axes of `indices`, then the other axes of
    /// `self`. A position out of bounds is clamped.
    pub fn gather(self, axes: &[usize], indices: Self) -> Self {
        let shape = self.selection("gather", axes, indices);
        let fits = axes.iter().all(|&axis| self.shape().get(axis) != Some(&Dim::Static(0)));
        self.builder().require(fits, "gather", || format!("{} has nothing to read", self.ty()));
        let op = Op::Gather { axes: axes.into() };
        self.builder().emit(op, &[self, indices], self.with_shape(&shape))
    }

    /// The rows that `indices` name: the result has the axes of `indices`, then all but the first of
    /// `self`. An index out of bounds is clamped, and a tensor with no row gives zeros.
    pub fn take(self, indices: Self) -> Self {
        match self.shape() {
            [Dim::Static(0), row @ ..] => {
                self.builder().full(0, &[indices.shape(), row].concat(), self.dtype())
            }
            _ => self.gather(&[0], indices.unsqueeze(indices.rank())),
        }
    }

    /// The reverse of [`Self::gather`]: replaces each element that `indices` select with
    /// `combine(old, update)`, in no fixed order. A position out of bounds is skipped.
    pub fn scatter(
        self,
        axes: &[usize],
        indices: Self,
        updates: Self,
        combine: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        let builder = self.builder();
        let shape = self.selection("scatter", axes, indices);
        let expected = self.with_shape(&shape);
        let fits = *updates.ty() == expected;
        builder.require(fits, "scatter", || {
            format!("the updates must be {expected}, got {}", updates.ty())
        });
        let scalar = self.with_shape(&[]);
        let arguments = [scalar.clone(), scalar.clone()];
        let combined =
            builder.region(&arguments, Captures::Forbidden, |pair| vec![combine(pair[0], pair[1])]);
        builder.require_results("scatter", "the update", &combined, &[scalar]);
        let (op, operands) = (Op::Scatter { axes: axes.into() }, [self, indices, updates]);
        builder.emit_many(op, &operands, vec![combined], vec![self.ty().clone()])[0]
    }

    /// `self` with each `updates[i]` written as a block at `starts[i]`, in no fixed order. `starts`
    /// is `[n, k]`, for the first `k` axes; the others start at 0. A block out of bounds is skipped,
    /// but a backend may write the inner part of one that is partly so.
    ///
    /// A backend can run this in place, whereas it may transpose all of `self` for a
    /// [`Self::scatter`] whose axes do not come first.
    pub fn update_slices(self, starts: Self, updates: Self) -> Self {
        let (builder, rank) = (self.builder(), self.rank());
        let fits = match (starts.shape(), updates.shape()) {
            (&[count, Dim::Static(axes)], [blocks, block @ ..]) => {
                (count, block.len(), updates.dtype()) == (*blocks, rank, self.dtype())
                    && may_hold(self.shape(), block)
                    && axes <= rank
                    && starts.dtype().is_integer()
            }
            _ => false,
        };
        let detail =
            || format!("cannot write {} at {} into {}", updates.ty(), starts.ty(), self.ty());
        if !builder.require(fits, "scatter", detail) {
            return self;
        }
        let scalars = [self.with_shape(&[]), self.with_shape(&[])];
        let newer = builder.region(&scalars, Captures::Forbidden, |pair| vec![pair[1]]);
        let operands = [self, starts, updates];
        builder.emit_many(Op::UpdateSlices, &operands, vec![newer], vec![self.ty().clone()])[0]
    }

    /// `starts` as `I32`, moved so that a block of `sizes` lies inside.
    pub fn clamped_starts(self, starts: &[Self], sizes: &[Dim]) -> Vec<Self> {
        let size = |size: Dim| self.builder().size(size, DType::I32);
        let clamp = |(axis, start): (usize, &Self)| match self.shape()[axis] == sizes[axis] {
            true => size(0.into()),
            false => {
                start.saturated_to_i32().max(0).min(size(self.shape()[axis]) - size(sizes[axis]))
            }
        };
        starts.iter().enumerate().map(clamp).collect()
    }

    /// An index as `I32`. One that is too large stays so, and a negative one stays negative.
    pub fn saturated_to_i32(self) -> Self {
        match self.dtype() {
            DType::I64 => self.max(-1).min(i32::MAX),
            DType::U32 | DType::U64 => self.min(i32::MAX),
            _ => self,
        }
        .cast(DType::I32)
    }

    /// An index in a type that can also count the elements of an axis.
    pub fn at_least_32_bits(self) -> Self {
        if self.dtype().bits() < 32 { self.cast(DType::I32) } else { self }
    }

    /// The shape of what `indices` select.
    fn selection(self, op: &'static str, axes: &[usize], indices: Self) -> Vec<Dim> {
        let (&width, batch) = indices.shape().split_last().unwrap_or((&Dim::Unknown, &[]));
        let is_valid = indices.dtype().is_integer()
            && width == axes.len()
            && axes.is_sorted()
            && are_distinct_axes(axes, self.rank());
        self.builder().require(is_valid, op, || {
            format!("{} does not index axes {axes:?} of {}", indices.ty(), self.ty())
        });
        [batch, &sizes_without(self.shape(), axes)].concat()
    }

    fn require_block(self, op: &'static str, starts: &[Self], sizes: &[Dim]) {
        let is_start = |start: &Self| {
            start.rank() == 0 && start.dtype().is_integer() && start.ty() == starts[0].ty()
        };
        let are_starts = starts.len() == self.rank() && starts.iter().all(is_start);
        self.builder().require(are_starts, op, || {
            let given = comma_separated(&types(starts));
            format!("{} needs an integer scalar of one type per axis, got ({given})", self.ty())
        });
        let fits = sizes.len() == self.rank() && may_hold(self.shape(), sizes);
        self.builder().require(fits, op, || {
            format!("a block of [{}] does not fit in {}", comma_separated(sizes), self.ty())
        });
    }
}

fn may_hold(whole: &[Dim], block: &[Dim]) -> bool {
    block.iter().zip(whole).all(|(&size, whole)| whole.may_hold(size))
}
