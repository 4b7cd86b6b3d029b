//! The two handles that code builds with, and the description of an op that they hand to MLIR.

use crate::{DType, Error, TensorType, scalar};
use num_traits::ToPrimitive;
use std::{fmt, ops::Range};

/// A value's number, in the order of making.
pub(crate) type ValueId = usize;

/// One op to append.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Op {
    /// The name without the dialect: `stablehlo`, or `func` for `call` and `func_return`.
    pub name: &'static str,
    pub operands: Vec<ValueId>,
    /// Names, and values in MLIR's syntax. None of it is a user's text.
    pub attributes: Vec<(&'static str, String)>,
    pub results: Vec<TensorType>,
    /// How many of the regions closed last it takes.
    pub regions: usize,
}

impl Op {
    pub fn new(name: &'static str, operands: &[Tensor]) -> Self {
        let operands = ids(operands);
        Self { name, operands, attributes: vec![], results: vec![], regions: 0 }
    }

    pub fn attribute(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    pub fn sizes(self, name: &'static str, sizes: &[usize]) -> Self {
        match sizes {
            [] => self.attribute(name, "array<i64>"),
            _ => self.attribute(name, format!("array<i64: {}>", comma_separated(sizes))),
        }
    }

    pub fn regions(self, regions: usize) -> Self {
        Self { regions, ..self }
    }
}

pub(crate) fn ids(tensors: &[Tensor]) -> Vec<ValueId> {
    tensors.iter().map(|tensor| tensor.id).collect()
}

pub(crate) fn types(tensors: &[Tensor]) -> Vec<TensorType> {
    tensors.iter().map(|tensor| tensor.ty.clone()).collect()
}

pub(crate) fn comma_separated(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Whether a region may use the values around it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Captures {
    Allowed,
    Forbidden,
}

/// What the handles need from MLIR. As a trait object it hides the context's lifetime, so that a
/// [`Tensor`] has only one.
pub(crate) trait Emit {
    fn keep(&self, ty: TensorType) -> &TensorType;
    fn fail(&self, error: Error);
    fn failure(&self) -> Option<Error>;
    fn append(&self, op: Op) -> Range<ValueId>;
    /// Starts a block, and returns its arguments.
    fn open(&self, arguments: &[TensorType], captures: Captures) -> Range<ValueId>;
    /// Ends the block as a region, for an op that follows.
    fn close_region(&self, results: Vec<ValueId>);
    /// Ends the block as a private function, and returns its symbol.
    fn close_function(&self, name: &str, results: Vec<ValueId>) -> String;
}

/// Appends ops to the function or region that is being built.
#[derive(Clone, Copy)]
pub struct Builder<'b>(pub(crate) &'b dyn Emit);

impl<'b> Builder<'b> {
    /// A scalar constant. A float type rounds `value`; an integer type must hold it exactly.
    pub fn scalar(self, value: impl ToPrimitive, dtype: DType) -> Tensor<'b> {
        let literal = self.literal(&value, dtype);
        self.dense(&literal, TensorType::new(&[], dtype))
    }

    /// A constant of rank 1.
    pub fn vector(self, values: &[impl ToPrimitive], dtype: DType) -> Tensor<'b> {
        let literals: Vec<_> = values.iter().map(|value| self.literal(value, dtype)).collect();
        let ty = TensorType::new(&[values.len()], dtype);
        self.dense(&format!("[{}]", literals.join(", ")), ty)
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

    fn literal(self, value: &impl ToPrimitive, dtype: DType) -> String {
        scalar::literal(value, dtype).unwrap_or_else(|detail| {
            self.require(false, "constant", || detail);
            String::new()
        })
    }

    fn dense(self, literal: &str, ty: TensorType) -> Tensor<'b> {
        let value = format!("dense<{literal}> : tensor<{ty}>");
        self.emit(Op::new("constant", &[]).attribute("value", value), ty)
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

    pub(crate) fn emit(self, op: Op, result: TensorType) -> Tensor<'b> {
        let ty = self.0.keep(result.clone());
        Tensor { builder: self, id: self.0.append(Op { results: vec![result], ..op }).start, ty }
    }

    pub(crate) fn emit_many(self, op: Op, results: Vec<TensorType>) -> Vec<Tensor<'b>> {
        let ids = self.0.append(Op { results: results.clone(), ..op });
        self.tensors(ids, results)
    }

    pub(crate) fn tensors(self, ids: Range<ValueId>, types: Vec<TensorType>) -> Vec<Tensor<'b>> {
        let tensor = |(id, ty)| Tensor { builder: self, id, ty: self.0.keep(ty) };
        ids.zip(types).map(tensor).collect()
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
