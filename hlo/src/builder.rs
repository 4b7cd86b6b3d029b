//! The two handles that code builds with.

use crate::{
    DType, Error, TensorType,
    scalar::Number,
    trace::{Block, Captures, Op, Recorder, ValueId},
};
use num_traits::ToPrimitive;
use std::{fmt, ops::Range};

pub(crate) fn ids(tensors: &[Tensor]) -> Vec<ValueId> {
    tensors.iter().map(|tensor| tensor.id).collect()
}

pub(crate) fn types(tensors: &[Tensor]) -> Vec<TensorType> {
    tensors.iter().map(|tensor| tensor.ty.clone()).collect()
}

pub(crate) fn comma_separated(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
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
    pub fn full(self, value: impl ToPrimitive, shape: &[usize], dtype: DType) -> Tensor<'b> {
        self.scalar(value, dtype).broadcast_to(shape)
    }

    /// Fails the whole build with `error`, unless it has failed already.
    pub fn fail(self, error: Error) {
        self.0.fail(error);
    }

    /// The error that the build will end with, if there is one so far.
    pub fn check(self) -> Result<(), Error> {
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
    pub(crate) fn require(
        self,
        holds: bool,
        op: &'static str,
        detail: impl FnOnce() -> String,
    ) -> bool {
        if !holds {
            self.0.fail(Error::IllTyped { op, detail: detail() });
        }
        holds
    }

    pub(crate) fn emit(self, op: Op, operands: &[Tensor<'b>], result: TensorType) -> Tensor<'b> {
        self.emit_many(op, operands, vec![], vec![result])[0]
    }

    pub(crate) fn emit_many(
        self,
        op: Op,
        operands: &[Tensor<'b>],
        regions: Vec<Block>,
        results: Vec<TensorType>,
    ) -> Vec<Tensor<'b>> {
        let operand_ids = ids(operands);
        self.0.require_visible(&operand_ids, op.name());
        if let ([only], Ok(())) = (&results[..], self.check())
            && let Some(folded) =
                self.fold(&op, operands, only).or_else(|| self.rewrite(&op, operands, only))
        {
            return vec![folded];
        }
        self.tensors(self.0.append((op, operand_ids.into(), results.into()), regions))
    }

    /// Builds the body of a function or a region.
    pub(crate) fn region(
        self,
        arguments: &[TensorType],
        captures: Captures,
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Block {
        let results = body(&self.tensors(self.0.open(arguments, captures)));
        self.0.close(ids(&results))
    }

    /// The same, valid and without dead ops, from a `body` that may fail.
    pub(crate) fn try_region<E: From<Error>>(
        self,
        arguments: &[TensorType],
        captures: Captures,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>, E>,
    ) -> Result<Block, E> {
        let mut outcome = Ok(());
        let block = self.region(arguments, captures, |arguments| {
            body(arguments).map_err(|error| outcome = Err(error)).unwrap_or_default()
        });
        outcome?;
        self.check()?;
        Ok(block.pruned())
    }

    fn tensors(self, ids: Range<ValueId>) -> Vec<Tensor<'b>> {
        ids.map(|id| Tensor { builder: self, id, ty: self.0.keep(self.0.ty(id)) }).collect()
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
    pub fn shape(self) -> &'b [usize] {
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

    /// The number of elements.
    pub fn size(self) -> usize {
        self.ty.size()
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

    pub(crate) fn with_shape(self, shape: &[usize]) -> TensorType {
        TensorType::new(shape, self.dtype())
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
