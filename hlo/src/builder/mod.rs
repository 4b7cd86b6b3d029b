//! Building IR. Each op infers its result's type. In a message, `(C1)` and `(I1)` are the numbers of
//! the op's constraints and inputs in the StableHLO specification.

mod control;
mod elementwise;
mod fold;
mod graph;
mod indexing;
mod recorder;
mod reduction;
mod shape;
mod sizes;

pub(crate) use graph::Replay;
pub use graph::{Graph, Operation, infer, listing};
pub(crate) use recorder::Recorder;
pub(crate) use sizes::Assumption;

use crate::{
    Block, DType, Dim, Error, Op, Result, TensorType,
    ir::{Captures, Number, ValueId},
};
use num_traits::ToPrimitive;
use smallvec::SmallVec;
use std::fmt;

fn ids(tensors: &[Tensor]) -> SmallVec<[ValueId; 3]> {
    tensors.iter().map(|tensor| tensor.id).collect()
}

pub(crate) fn types(tensors: &[Tensor]) -> Vec<TensorType> {
    tensors.iter().map(|tensor| tensor.ty.clone()).collect()
}

/// The type of a condition.
fn flag() -> TensorType {
    TensorType::new(&[], DType::Bool)
}

/// Whether `axes` are distinct axes of a tensor of this rank.
fn are_distinct_axes(axes: &[usize], rank: usize) -> bool {
    axes.iter().enumerate().all(|(index, axis)| *axis < rank && !axes[..index].contains(axis))
}

/// `tensors` must have been made from an array of the same length.
fn array<'b, const N: usize>(tensors: &[Tensor<'b>]) -> [Tensor<'b>; N] {
    std::array::from_fn(|index| tensors[index])
}

/// Appends ops to the function or region that is being built.
#[derive(Clone, Copy)]
pub struct Builder<'b>(pub(crate) &'b Recorder);

impl<'b> Builder<'b> {
    /// A scalar constant. A float type rounds `value`; an integer type must hold it exactly.
    pub fn scalar(self, value: impl ToPrimitive, dtype: DType) -> Tensor<'b> {
        self.constant(vec![self.number(&value, dtype)], TensorType::new(&[], dtype))
    }

    /// A constant of rank 1.
    pub fn vector(self, values: &[impl ToPrimitive], dtype: DType) -> Tensor<'b> {
        let numbers = values.iter().map(|value| self.number(value, dtype)).collect();
        self.constant(numbers, TensorType::new(&[values.len()], dtype))
    }

    /// A tensor with `value` in every element.
    pub fn full(
        self,
        value: impl ToPrimitive,
        shape: &[impl Into<Dim> + Copy],
        dtype: DType,
    ) -> Tensor<'b> {
        self.scalar(value, dtype).broadcast_to(shape)
    }

    /// Fails the whole build with `error`, unless it has failed already.
    pub fn fail(self, error: Error) {
        self.0.fail(error);
    }

    /// The error that the build will end with, if there is one so far.
    pub fn check(self) -> Result<()> {
        self.0.failure().map_or(Ok(()), Err)
    }

    fn number(self, value: &impl ToPrimitive, dtype: DType) -> Number {
        Number::new(value, dtype).unwrap_or_else(|detail| {
            self.require(false, "constant", || detail);
            Number::Int(0)
        })
    }

    pub(crate) fn constant(self, numbers: Vec<Number>, ty: TensorType) -> Tensor<'b> {
        self.emit(Op::Constant(numbers), &[], ty)
    }

    /// Records an error unless `holds`, and returns `holds`.
    pub(crate) fn require(self, holds: bool, op: &str, detail: impl FnOnce() -> String) -> bool {
        if !holds {
            self.0.fail(Error::bug(format!("stablehlo.{op}: {}", detail())));
        }
        holds
    }

    /// Adds an op with one result. Unlike the methods that are named after ops, it checks no type.
    pub fn emit(self, op: Op, operands: &[Tensor<'b>], result: TensorType) -> Tensor<'b> {
        self.0.require_visible(&ids(operands), op.name());
        let needs_sizes =
            matches!(op, Op::Iota { .. } | Op::Broadcast { .. } | Op::Reshape | Op::Slice { .. });
        if needs_sizes && result.shape().contains(&Dim::Unknown) {
            self.fail(sizes::outside_a_rule());
        }
        if let Some(folded) = self.folded(&op, operands, &result) {
            return folded;
        }
        match self.0.rewrite_of(&op) {
            Some(rewrite) => {
                let (regions, results) = (vec![], vec![result]);
                rewrite(Operation { builder: self, op, operands, regions, results })[0]
            }
            None => self.tensor(self.0.append((op, ids(operands), [result].into()), vec![]).start),
        }
    }

    /// The same for any op.
    pub fn emit_many(
        self,
        op: Op,
        operands: &[Tensor<'b>],
        regions: Vec<Block>,
        results: Vec<TensorType>,
    ) -> Vec<Tensor<'b>> {
        if let ([], [result]) = (&regions[..], &results[..]) {
            return vec![self.emit(op, operands, result.clone())];
        }
        self.0.require_visible(&ids(operands), op.name());
        if matches!(op, Op::Case { .. })
            && self.check().is_ok()
            && let Some(index) = operands[0].known()
        {
            return self.inline(&regions[index as usize], &[]);
        }
        let operation = Operation { builder: self, op, operands, regions, results };
        match self.0.rewrite_of(&operation.op) {
            Some(rewrite) => rewrite(operation),
            None => operation.emit(),
        }
    }

    /// Builds the body of a function or a region.
    pub(crate) fn region(
        self,
        arguments: &[TensorType],
        captures: Captures,
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Block {
        let arguments = self.0.open(arguments, captures).map(|id| self.tensor(id));
        self.0.close(ids(&body(&Vec::from_iter(arguments))).into_vec())
    }

    pub(crate) fn tensor(self, id: ValueId) -> Tensor<'b> {
        Tensor { builder: self, id, ty: self.0.keep(self.0.ty(id)) }
    }
}

/// An SSA value with its type and its builder.
///
/// Element types never promote, and only a scalar broadcasts by itself.
#[derive(Clone, Copy)]
#[must_use]
pub struct Tensor<'b> {
    builder: Builder<'b>,
    pub(crate) id: ValueId,
    ty: &'b TensorType,
}

impl<'b> Tensor<'b> {
    /// The builder that made this value.
    pub fn builder(self) -> Builder<'b> {
        self.builder
    }

    /// The shape and the element type.
    pub fn ty(self) -> &'b TensorType {
        self.ty
    }

    /// The size of each axis.
    pub fn shape(self) -> &'b [Dim] {
        self.ty.shape()
    }

    /// The element type.
    pub fn dtype(self) -> DType {
        self.ty.dtype()
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.ty.rank()
    }

    /// Every axis, as in `x.sum(&x.axes())`.
    pub fn axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    /// The size along `axis`, as a number. If it is dynamic, the build fails.
    pub fn static_size(self, axis: usize) -> usize {
        self.shape().get(axis).and_then(|size| size.known()).unwrap_or_else(|| {
            self.builder.fail(Error::unsupported(format!("{} has no static axis {axis}", self.ty)));
            1
        })
    }

    /// Whether the static sizes leave it no element.
    pub fn is_empty(self) -> bool {
        self.ty.size() == 0
    }

    /// A tensor of this type with `value` in every element.
    pub fn full_like(self, value: impl ToPrimitive) -> Self {
        self.builder.full(value, self.shape(), self.dtype())
    }

    /// What every element is, if that follows from constants alone. An integer is rounded to `f64`.
    pub fn known(self) -> Option<f64> {
        self.number().map(Number::to_f64)
    }

    pub(crate) fn number(self) -> Option<Number> {
        self.builder.0.known(self.id)
    }

    /// The type with this element type and another shape.
    pub fn with_shape(self, shape: &[Dim]) -> TensorType {
        TensorType::of(shape, self.dtype())
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}: {}", self.id, self.ty)
    }
}

/// A [`Tensor`], or a Rust number that takes its element type from the other operand.
pub trait Operand<'b> {
    /// The element type, if the operand has one of its own.
    fn own_dtype(&self) -> Option<DType>;
    /// The tensor itself, or the number as a scalar of `dtype`.
    fn into_tensor(self, builder: Builder<'b>, dtype: DType) -> Tensor<'b>;
}

impl<'b> Operand<'b> for Tensor<'b> {
    fn own_dtype(&self) -> Option<DType> {
        Some(self.dtype())
    }

    fn into_tensor(self, _: Builder<'b>, _: DType) -> Tensor<'b> {
        self
    }
}

impl<'b, T: ToPrimitive> Operand<'b> for T {
    fn own_dtype(&self) -> Option<DType> {
        None
    }

    fn into_tensor(self, builder: Builder<'b>, dtype: DType) -> Tensor<'b> {
        builder.scalar(self, dtype)
    }
}
