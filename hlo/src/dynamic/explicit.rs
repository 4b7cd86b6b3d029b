//! Turns symbols into ops: each op that needs its result's sizes gets them as an operand.

use super::Size;
use crate::{
    Builder,
    DType::{self, Bool, I32},
    Tensor, TensorType,
    ops::replaced,
    passes::Replay,
    trace::{Block, Captures, Node, Op, Sized},
};

pub(super) fn run<'b>(
    builder: Builder<'b>,
    block: &Block,
    operands: &[Tensor<'b>],
) -> Vec<Tensor<'b>> {
    let read = |formula: &Size| match *formula {
        Size::Axis { operand, axis } => Some(size_along(operands[operand], axis)),
        Size::Element { operand, index } => Some(operands[operand].at(0, index).saturated_to_i32()),
        _ => None,
    };
    let formulas = builder.symbols(|symbols| symbols.formulas.clone());
    let given =
        formulas.into_iter().filter_map(|formula| Some((read(&formula)?, formula))).collect();
    Pass { builder, replay: Replay::new(), given }.block(block, operands)
}

fn size_along(x: Tensor, axis: usize) -> Tensor {
    // IREE cannot take the size of an unsigned tensor.
    let x = if DType::UNSIGNED.contains(&x.dtype()) { x.cast(I32) } else { x };
    x.builder().emit(Op::SizeAlong { axis }, &[x], TensorType::new(&[], I32))
}

/// `x` with one more element along each dynamic axis. A gather from an empty axis is invalid once
/// XLA has refined it, and this form needs no `dynamic_pad`.
fn with_spare_elements(x: Tensor) -> Tensor {
    let zero = x.builder().scalar(0, x.dtype());
    let dynamic = (0..x.rank()).filter(|&axis| TensorType::is_dynamic(x.shape()[axis]));
    dynamic.fold(x, |x, axis| x.builder().emit(Op::Spare { axis }, &[x, zero], x.ty().clone()))
}

struct Pass<'b> {
    builder: Builder<'b>,
    replay: Replay<Tensor<'b>>,
    /// The sizes that all others follow from.
    given: Vec<(Tensor<'b>, Size)>,
}

impl<'b> Pass<'b> {
    fn block(&self, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.replay.run(block, arguments, |node, operands| match &node.op {
            Op::Call { may_inline: true, .. } => self.block(&node.regions[0], operands),
            Op::Call { .. } => self.call(node, operands),
            _ => {
                self.sized(node, operands).map_or_else(|| self.copy(node, operands), |it| vec![it])
            }
        })
    }

    fn copy(&self, node: &Node, operands: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        let region = |region: &Block| {
            let types = self.types(region.arguments.clone());
            self.builder.region(&types, region.captures, |inner| self.block(region, inner))
        };
        let regions = node.regions.iter().map(region).collect();
        self.builder.emit_many(node.op.clone(), operands, regions, self.types(node.results.clone()))
    }

    /// The callee gets the sizes as the shape of an empty tensor. Given them as numbers, refinement
    /// would make a new call, without the attribute that keeps it from being inlined.
    fn call(&self, node: &Node, operands: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        let (builder, callee) = (self.builder, &node.regions[0]);
        let sizes: Vec<_> =
            self.given.iter().map(|(_, formula)| builder.symbol(formula.clone())).collect();
        let shape = [&[0], &sizes[..]].concat();
        let carrier = self.emit(
            Sized::Broadcast { axes: vec![] },
            &[builder.scalar(0, Bool), self.vector(&shape)],
            &TensorType::new(&shape, Bool),
        );
        let operands = [operands, &[carrier]].concat();
        let body =
            builder.region(&crate::builder::types(&operands), Captures::Forbidden, |inner| {
                let (&carrier, arguments) = inner.split_last().expect("the carrier is there");
                let given = self
                    .given
                    .iter()
                    .zip(1..)
                    .map(|((_, formula), axis)| (size_along(carrier, axis), formula.clone()));
                Pass { builder, replay: Replay::new(), given: given.collect() }
                    .block(callee, arguments)
            });
        builder.emit_many(node.op.clone(), &operands, vec![body], self.types(node.results.clone()))
    }

    /// `None` for an op that needs no sizes.
    fn sized(&self, node: &Node, operands: &[Tensor<'b>]) -> Option<Tensor<'b>> {
        let (builder, ty) = (self.builder, self.builder.0.ty(node.results.start));
        let from = node.operands.first().map_or_else(|| ty.clone(), |&id| builder.0.ty(id));
        let (shape, zeros) = (ty.shape(), vec![0; ty.rank()]);
        let slice = |x: Tensor<'b>, starts: Tensor<'b>| {
            let [limits, strides] = [starts + self.vector(shape), starts.full_like(1)];
            self.emit(Sized::Slice, &[x, starts, limits, strides], &ty)
        };
        Some(match node.op {
            Op::Size(size) => self.value(&builder.formula(size)),
            _ if ty.is_static() && from.is_static() => return None,
            Op::Iota { axis } => self.emit(Sized::Iota { axis }, &[self.vector(shape)], &ty),
            Op::Broadcast { ref axes } => self.emit(
                Sized::Broadcast { axes: axes.clone() },
                &[operands[0], self.vector(shape)],
                &ty,
            ),
            Op::Reshape => self.emit(Sized::Reshape, &[operands[0], self.vector(shape)], &ty),
            Op::Slice { axis, ref range } => {
                slice(operands[0], self.vector(&replaced(&zeros, axis, range.start)))
            }
            Op::DynamicSlice if !ty.is_static() => {
                let room = self.vector(from.shape()) - self.vector(shape);
                let start = |(axis, start): (usize, &Tensor<'b>)| {
                    start.saturated_to_i32().max(0).min(room.at(0, axis))
                };
                slice(
                    operands[0],
                    builder.stack(&Vec::from_iter(operands[1..].iter().enumerate().map(start)), 0),
                )
            }
            Op::Pad { axis, .. }
                if !TensorType::is_dynamic(from.shape()[axis].max(shape[axis])) =>
            {
                return None;
            }
            // IREE has no `dynamic_pad`. Only the end of a dynamic axis is ever padded.
            Op::Pad { axis, .. } if !builder.target().is_refined() => {
                let mut sizes = Vec::from_iter(self.sizes(shape));
                sizes[axis] = (sizes[axis] - size_along(operands[0], axis)).max(0);
                let filler = self.emit(
                    Sized::Broadcast { axes: vec![] },
                    &[operands[1], builder.stack(&sizes, 0)],
                    &TensorType::new(&replaced(shape, axis, TensorType::DYNAMIC), ty.dtype()),
                );
                builder.emit(Op::Concatenate { axis }, &[operands[0], filler], ty.without_symbols())
            }
            Op::Pad { axis, before, .. } => {
                let low = self.vector(&replaced(&zeros, axis, before));
                let high = self.vector(shape) - self.vector(from.shape()) - low;
                self.emit(Sized::Pad, &[operands[0], operands[1], low, high, low.full_like(0)], &ty)
            }
            // Once refined, these would be invalid on an empty axis, even where they never run.
            Op::Gather { .. } | Op::DynamicSlice if builder.target().is_refined() => self
                .copy(node, &[&[self.not_empty(operands[0], &from)], &operands[1..]].concat())[0],
            Op::Gather { ref axes } if !from.is_static() => {
                let indices = self.clamped(operands[1], node, axes);
                self.copy(node, &[with_spare_elements(operands[0]), indices])[0]
            }
            Op::DynamicUpdateSlice | Op::UpdateSlices | Op::Scatter { .. }
                if builder.target().is_refined() =>
            {
                let updated = self
                    .copy(node, &[&[self.not_empty(operands[0], &from)], &operands[1..]].concat());
                slice(updated[0], self.vector(&zeros))
            }
            _ => return None,
        })
    }

    /// `x`, with each dynamic size padded to at least 1.
    fn not_empty(&self, x: Tensor<'b>, ty: &TensorType) -> Tensor<'b> {
        if ty.is_static() {
            return x;
        }
        let missing = |(value, &size): (Tensor<'b>, &usize)| match TensorType::is_dynamic(size) {
            true => value.max(1) - value,
            false => value.full_like(0),
        };
        let missing = Vec::from_iter(self.sizes(ty.shape()).zip(ty.shape()).map(missing));
        let (high, zero) = (self.builder.stack(&missing, 0), self.builder.scalar(0, ty.dtype()));
        self.emit(Sized::Pad, &[x, zero, high.full_like(0), high, high.full_like(0)], ty)
    }

    /// The indices of the gather `node`, kept from reading a [spare element](with_spare_elements).
    fn clamped(&self, indices: Tensor<'b>, node: &Node, axes: &[usize]) -> Tensor<'b> {
        let [table, own] = [0, 1].map(|place| self.builder.0.ty(node.operands[place]));
        let sizes = self.vector(&Vec::from_iter(axes.iter().map(|&axis| table.shape()[axis])));
        let last = (sizes - 1)
            .max(0)
            .min(indices.dtype().range().map_or(0, |it| *it.end()).min(i32::MAX.into()));
        let spread = Sized::Broadcast { axes: vec![own.rank() - 1] };
        indices.min(self.emit(spread, &[last.cast(own.dtype()), self.vector(own.shape())], &own))
    }

    fn emit(&self, op: Sized, operands: &[Tensor<'b>], ty: &TensorType) -> Tensor<'b> {
        self.builder.emit(Op::Sized(op), operands, ty.without_symbols())
    }

    fn types(&self, ids: std::ops::Range<usize>) -> Vec<TensorType> {
        self.builder.0.types(ids).iter().map(TensorType::without_symbols).collect()
    }

    fn sizes(&self, shape: &[usize]) -> impl Iterator<Item = Tensor<'b>> {
        shape.iter().map(|&size| match self.value(&self.builder.formula(size)) {
            // If it might be negative, IREE misplaces a loop's state, and silently reads other values.
            value if self.builder.keeps_sizes_dynamic() => value.max(0),
            value => value,
        })
    }

    fn vector(&self, shape: &[usize]) -> Tensor<'b> {
        match shape.iter().all(|&size| i32::try_from(size).is_ok()) {
            true => self.builder.vector(shape, I32),
            false => self.builder.stack(&Vec::from_iter(self.sizes(shape)), 0),
        }
    }

    fn value(&self, formula: &Size) -> Tensor<'b> {
        let both = |pair: &[Size; 2]| pair.each_ref().map(|size| self.value(size));
        match formula {
            &Size::Fixed(size) => self.builder.size(size, I32),
            Size::Product(factors) => {
                factors.iter().fold(self.builder.scalar(1, I32), |all, it| all * self.value(it))
            }
            Size::DivCeil(size, divisor) => (self.value(size) + (divisor - 1)) / *divisor,
            Size::Min(pair) => both(pair)[0].min(both(pair)[1]),
            Size::Broadcast(pair) => both(pair)[0].eq(1).select(both(pair)[1], both(pair)[0]),
            given => self.given.iter().find(|(_, own)| own == given).expect("it has a symbol").0,
        }
    }
}
