//! Turns symbols into ops: each op that needs its result's sizes gets them as an operand.

use crate::DType::{self, Bool, F32, I32};
use crate::{
    Block, Builder, Dim, Graph, Op, Result, Size, Tensor, TensorType,
    builder::{Assumption, Replay},
    ir::{Node, Sized, ValueId},
    replaced,
};

/// What a backend does with dynamic sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DynamicSizes {
    /// A refinement step makes them static before the backend sees the module.
    Refined,
    /// One binary runs every size. Such a backend gets no `dynamic_pad`, and a proof that no size
    /// is negative.
    Kept,
}

/// Makes every result [invalid](Tensor::invalid_unless) if, at run time, the sizes are not what the
/// ops assume.
pub fn guard_sizes(graph: Graph) -> Result<Graph> {
    // The products are taken in `F32`, so these lie a little below 2^32 and 2^31.
    const MOST_COUNTED: f64 = 4.2949e9;
    const LARGEST: f64 = 2.147e9;
    let builder = graph.builder;
    let size = |size: Dim| builder.size(size, I32);
    let product = |sizes: Vec<Dim>| {
        sizes.into_iter().fold(builder.scalar(1, F32), |all, size| all * builder.size(size, F32))
    };
    let holds = |assumption| match assumption {
        Assumption::Equal(a, b) => size(a).eq(size(b)),
        Assumption::Stretches(from, to) => size(from).eq(size(to)) | size(from).eq(1),
        Assumption::Countable(shape) => product(shape).le(MOST_COUNTED),
    };
    let fits_i32 = |formula| {
        let value = match formula {
            Size::Element { .. } => builder.size(builder.symbol(formula), F32),
            Size::Product(all) => product(all.into_iter().map(|it| builder.symbol(it)).collect()),
            _ => return None,
        };
        Some(value.ge(0) & value.le(LARGEST))
    };
    let (assumptions, formulas) =
        builder.symbols(|it| (it.assumptions.clone(), it.formulas.clone()));
    super::invalid_unless(graph, |builder| {
        let tests =
            assumptions.into_iter().map(holds).chain(formulas.into_iter().filter_map(fits_i32));
        tests.fold(builder.scalar(1, Bool), |all, one| all & one)
    })
}

/// Replaces every symbol with `?`, and computes the sizes that ops need from the arguments.
pub fn make_sizes_explicit(graph: Graph, sizes: DynamicSizes) -> Result<Graph> {
    let (builder, formulas) = (graph.builder, graph.builder.symbols(|it| it.formulas.clone()));
    builder.function(&plain_types(builder, graph.body.arguments.clone()), |_, arguments| {
        let read = |formula: Size| match formula {
            Size::Axis { operand, axis } => Some((size_along(arguments[operand], axis), formula)),
            Size::Element { operand, index } => {
                Some((arguments[operand].at(0, index).saturated_to_i32(), formula))
            }
            _ => None,
        };
        let given = formulas.iter().cloned().filter_map(read).collect();
        let mut pass = Pass { builder, sizes, replay: Replay::default(), given, on_device: vec![] };
        if sizes == DynamicSizes::Kept {
            pass.given = formulas.into_iter().map(|it| (pass.measured(&it), it)).collect();
        }
        if sizes == DynamicSizes::Kept && graph.contains(|op| *op == Op::While) {
            pass.on_device =
                pass.given.iter().map(|&(size, _)| builder.barrier(&[size])[0]).collect();
        }
        Ok(pass.block(&graph.body, arguments))
    })
}

fn plain_types(builder: Builder, ids: impl IntoIterator<Item = ValueId>) -> Vec<TensorType> {
    builder.0.types(ids).iter().map(TensorType::without_symbols).collect()
}

fn size_along(x: Tensor, axis: usize) -> Tensor {
    // IREE 3.14 cannot take the size of an unsigned tensor.
    let x = if DType::UNSIGNED.contains(&x.dtype()) { x.cast(I32) } else { x };
    x.builder().emit(Op::SizeAlong { axis }, &[x], TensorType::new(&[], I32))
}

struct Pass<'b> {
    builder: Builder<'b>,
    sizes: DynamicSizes,
    replay: Replay<Tensor<'b>>,
    /// The sizes that all others follow from.
    given: Vec<(Tensor<'b>, Size)>,
    /// Each symbol's value behind a barrier, for the ops that compute with it. IREE 3.14 cannot compile a
    /// loop that takes two sizes straight from the host.
    on_device: Vec<Tensor<'b>>,
}

impl<'b> Pass<'b> {
    fn block(&self, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.replay.run(block, arguments, |node, operands| {
            if let Some(sized) = self.sized(node, operands) {
                return vec![sized];
            }
            let (builder, mut operands) = (self.builder, operands.to_vec());
            let region = |region: &Block| {
                let types = plain_types(builder, region.arguments.clone());
                builder.region(&types, region.captures, |inner| self.block(region, inner))
            };
            let regions = match node.op {
                Op::Call { .. } => vec![self.callee(&node.regions[0], &mut operands)],
                _ => node.regions.iter().map(region).collect(),
            };
            let results = plain_types(builder, node.results.clone());
            builder.emit_many(node.op.clone(), &operands, regions, results)
        })
    }

    /// A size, as that of a tensor that nothing reads. IREE 3.14 then computes it once and keeps it on
    /// the host. Otherwise a loop would fetch it from the device in each step, which IREE cannot schedule.
    fn measured(&self, formula: &Size) -> Tensor<'b> {
        if matches!(formula, Size::Axis { .. }) {
            return self.value(formula);
        }
        let size = self.value(formula).max(0).unsqueeze(0);
        size_along(self.fill(self.builder.scalar(0, I32), size, &[Dim::Unknown]), 0)
    }

    /// A callee gets the sizes as the shape of one more operand, an empty tensor. Given them as
    /// numbers, refinement would make a new call, which lacks the no-inline attribute.
    fn callee(&self, callee: &Block, operands: &mut Vec<Tensor<'b>>) -> Block {
        let builder = self.builder;
        let sizes = self.given.iter().map(|(_, formula)| builder.symbol(formula.clone()));
        let shape = Vec::from_iter([Dim::Static(0)].into_iter().chain(sizes));
        operands.push(self.fill(builder.scalar(0, Bool), self.vector(&shape), &shape));
        builder.isolated(operands, |inner| {
            let (&carrier, arguments) = inner.split_last().expect("the carrier is there");
            let given = self.given.iter().zip(1..);
            let given =
                given.map(|((_, formula), axis)| (size_along(carrier, axis), formula.clone()));
            Pass { replay: Replay::default(), given: given.collect(), on_device: vec![], ..*self }
                .block(callee, arguments)
        })
    }

    /// `None` for an op that needs no sizes.
    fn sized(&self, node: &Node, operands: &[Tensor<'b>]) -> Option<Tensor<'b>> {
        let (builder, ty) = (self.builder, self.builder.0.ty(node.results.start));
        let from = node.operands.first().map_or_else(|| ty.clone(), |&id| builder.0.ty(id));
        let shape = ty.shape();
        let emit = |op, operands: &[_]| builder.emit(Op::Sized(op), operands, ty.without_symbols());
        let only_along =
            |axis, size: usize| self.vector(&replaced(&vec![0.into(); ty.rank()], axis, size));
        let slice = |starts: Tensor<'b>| {
            let limits = starts + self.vector(shape);
            emit(Sized::Slice, &[operands[0], starts, limits, starts.full_like(1)])
        };
        Some(match node.op {
            Op::Size(Dim::Symbol(symbol)) if let Some(&size) = self.on_device.get(symbol) => size,
            Op::Size(size) => self.value(&builder.formula(size)),
            _ if ty.is_static() && from.is_static() => return None,
            Op::Iota { axis } => emit(Sized::Iota { axis }, &[self.vector(shape)]),
            Op::Broadcast { ref axes } => {
                let is_unchanged = |&axis: &usize| from.shape()[axis] == shape[axes[axis]];
                let unchanged = (0..axes.len()).filter(is_unchanged).collect();
                emit(
                    Sized::Broadcast { axes: axes.clone(), unchanged },
                    &[operands[0], self.vector(shape)],
                )
            }
            Op::Reshape => emit(Sized::Reshape, &[operands[0], self.vector(shape)]),
            Op::Slice { axis, start } => slice(only_along(axis, start)),
            Op::DynamicSlice if !ty.is_static() => {
                let room = self.vector(from.shape()) - self.vector(shape);
                let start = |axis: usize| {
                    operands[axis + 1].saturated_to_i32().max(0).min(room.at(0, axis))
                };
                slice(builder.stack(&Vec::from_iter((0..ty.rank()).map(start)), 0))
            }
            Op::Pad { axis, .. }
                if !from.shape()[axis].is_dynamic() && !shape[axis].is_dynamic() =>
            {
                return None;
            }
            // IREE copies a narrow type right only in a `pad`, and not in a concatenation.
            Op::Pad { axis, .. }
                if self.sizes == DynamicSizes::Kept
                    && ty.dtype().bits() < 32
                    && let Size::Plus(own, after) = builder.formula(shape[axis])
                    && *own == builder.formula(from.shape()[axis]) =>
            {
                emit(Sized::Extend { axis, after }, operands)
            }
            // Only the end of a dynamic axis is ever padded, so a concatenation can do it.
            Op::Pad { axis, .. } if self.sizes == DynamicSizes::Kept => {
                let mut sizes = self.scalars(shape);
                sizes[axis] = (sizes[axis] - size_along(operands[0], axis)).max(0);
                let open = replaced(shape, axis, Dim::Unknown);
                let filler = self.fill(operands[1], builder.stack(&sizes, 0), &open);
                builder.emit(Op::Concatenate { axis }, &[operands[0], filler], ty.without_symbols())
            }
            Op::Pad { axis, before } => {
                let low = only_along(axis, before);
                let high = self.vector(shape) - self.vector(from.shape()) - low;
                emit(Sized::Pad, &[operands[0], operands[1], low, high, low.full_like(0)])
            }
            _ => return None,
        })
    }

    /// A tensor of `shape`, whose `sizes` are a vector, with the scalar `value` in every element.
    fn fill(&self, value: Tensor<'b>, sizes: Tensor<'b>, shape: &[Dim]) -> Tensor<'b> {
        let op = Op::Sized(Sized::Broadcast { axes: vec![], unchanged: vec![] });
        self.builder.emit(op, &[value, sizes], value.with_shape(shape).without_symbols())
    }

    fn scalars(&self, shape: &[Dim]) -> Vec<Tensor<'b>> {
        shape.iter().map(|&size| self.value(&self.builder.formula(size))).collect()
    }

    fn vector(&self, shape: &[Dim]) -> Tensor<'b> {
        let small = |size: &Dim| i32::try_from(size.known()?).ok();
        match shape.iter().map(small).collect::<Option<Vec<_>>>() {
            Some(sizes) => self.builder.vector(&sizes, I32),
            None => self.builder.stack(&self.scalars(shape), 0),
        }
    }

    fn value(&self, formula: &Size) -> Tensor<'b> {
        if let Some(&(value, _)) = self.given.iter().find(|(_, own)| own == formula) {
            return value;
        }
        let both = |pair: &[Size; 2]| pair.each_ref().map(|size| self.value(size));
        match formula {
            &Size::Fixed(size) => self.builder.size(size, I32),
            Size::Product(factors) => {
                factors.iter().fold(self.builder.scalar(1, I32), |all, it| all * self.value(it))
            }
            Size::DivCeil(size, divisor) => (self.value(size) + (divisor - 1)) / *divisor,
            Size::Plus(size, more) => self.value(size) + *more,
            Size::Min(pair) => both(pair)[0].min(both(pair)[1]),
            Size::AtLeastOne(size) => self.value(size).max(1),
            Size::Broadcast(pair) => both(pair)[0].eq(1).select(both(pair)[1], both(pair)[0]),
            Size::Axis { .. } | Size::Element { .. } => unreachable!("these sizes are given"),
        }
    }
}
