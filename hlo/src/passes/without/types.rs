//! Computes each type that a backend lacks in a [carrier](super::carried) that it has.

use super::{
    Features,
    carried::{Carried, mask},
    needs,
};
use crate::DType::{self, BF16, Bool, F16, F32, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::{
    Block, Builder, Function, Graph, Op, Result, Tensor, TensorType,
    builder::Replay,
    ir::{Node, Number, ValueId},
};

/// How a backend must read and write a graph's own tensors, if a conversion will not do.
pub struct Edges {
    /// Which types it is for, each of at most 16 bits.
    pub types: Vec<DType>,
    /// The bits of an argument, as `I32`.
    pub read: for<'b> fn(Tensor<'b>) -> Tensor<'b>,
    /// The result of this type that has the low bits of this `I32`.
    pub write: for<'b> fn(Tensor<'b>, DType) -> Tensor<'b>,
}

/// Removes the types that the backend `lacks`, except those that have no carrier, such as `F64`. The
/// graph's arguments and results keep their types, and are converted.
pub fn remove_types<'b>(
    graph: Graph<'b>,
    lacks: &Features,
    edges: Option<&Edges>,
) -> Result<Graph<'b>> {
    if lacks.is_empty() && edges.is_none() {
        return Ok(graph);
    }
    let builder = graph.builder;
    let pass = Pass { builder, lacks, replay: Replay::default() };
    let edges_for = |dtype| edges.filter(|edges| edges.types.contains(&dtype));
    let changes = |id| pass.is_carried(id) || edges_for(pass.dtype(id)).is_some();
    let inner = |node: &Node| node.results.clone().find(|&id| pass.is_carried(id));
    let mut own = graph.body.arguments.clone().chain(graph.body.results.iter().copied());
    if !own.any(changes) && graph.body.find_map(&inner).is_none() {
        return Ok(graph);
    }
    graph.rebuilt(|arguments| {
        let enter = |&x: &Tensor<'b>| match (edges_for(x.dtype()), pass.carrier(x.dtype())) {
            (Some(edges), carrier) => Carried::from_bits((edges.read)(x), x.dtype(), carrier),
            (_, I32) if x.dtype() == Bool => mask(x),
            (_, I32) if x.dtype().is_float8() => Carried { tensor: x, dtype: x.dtype() }.bits(),
            (_, carrier) if carrier.bits() == x.dtype().bits() => x.bitcast(carrier),
            (_, carrier) => x.cast(carrier),
        };
        let leave = |(tensor, &id): (Tensor<'b>, &ValueId)| match pass.dtype(id) {
            _ if graph.body.arguments.contains(&id) => arguments[id - graph.body.arguments.start],
            dtype if let Some(edges) = edges_for(dtype) => {
                match dtype.is_integer() || dtype == Bool {
                    // Clearing the spare bits could take a pass of its own.
                    true => (edges.write)(tensor.cast(I32), dtype),
                    false => (edges.write)(Carried { tensor, dtype }.bits(), dtype),
                }
            }
            dtype if dtype == tensor.dtype() => tensor,
            Bool => tensor.ne(0),
            dtype if dtype.is_float8() => Carried::from_bits(tensor, dtype, dtype),
            dtype => convert_at_edge(tensor, dtype),
        };
        let results = pass.block(&graph.body, &Vec::from_iter(arguments.iter().map(enter)));
        results.into_iter().zip(&graph.body.results).map(leave).collect()
    })
}

/// A constant is copied first, or this pass or a later one would fold it into the type that the backend lacks.
fn convert_at_edge(x: Tensor, dtype: DType) -> Tensor {
    let x = if x.known().is_some() { x.builder().emit(Op::Copy, &[x], x.ty().clone()) } else { x };
    if x.dtype().bits() == dtype.bits() { x.bitcast(dtype) } else { x.cast(dtype) }
}

struct Pass<'a, 'b> {
    builder: Builder<'b>,
    lacks: &'a Features,
    replay: Replay<Tensor<'b>>,
}

impl<'b> Pass<'_, 'b> {
    fn carrier(&self, dtype: DType) -> DType {
        match dtype {
            _ if !self.lacks.has_type(dtype) => dtype,
            Bool | I8 | I16 | U8 | U16 | U32 => I32,
            U64 if !self.lacks.has_type(I64) => I64,
            F16 | BF16 => F32,
            _ if dtype.is_float8() => I32,
            _ => dtype,
        }
    }

    fn dtype(&self, id: ValueId) -> DType {
        self.builder.0.ty(id).dtype()
    }

    fn is_carried(&self, id: ValueId) -> bool {
        self.carrier(self.dtype(id)) != self.dtype(id)
    }

    fn types(&self, ids: std::ops::Range<ValueId>) -> Vec<TensorType> {
        let carrying = |ty: TensorType| ty.with_dtype(self.carrier(ty.dtype()));
        self.builder.0.types(ids).into_iter().map(carrying).collect()
    }

    fn block(&self, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.replay.run(block, arguments, |node, operands| {
            let carried = |(&tensor, &id)| Carried { tensor, dtype: self.dtype(id) };
            let operands = Vec::from_iter(operands.iter().zip(&node.operands).map(carried));
            let mut values = node.operands.iter().copied().chain(node.results.clone());
            let special = values.any(|id| self.is_carried(id)).then(|| self.node(node, &operands));
            special.flatten().map_or_else(|| self.in_carriers(node, &operands), |it| vec![it])
        })
    }

    /// The same op on the carriers.
    fn in_carriers(&self, node: &Node, operands: &[Carried<'b>]) -> Vec<Tensor<'b>> {
        let indices = match node.op {
            Op::Gather { .. } | Op::Scatter { .. } | Op::UpdateSlices => 1..2,
            Op::DynamicSlice => 1..operands.len(),
            Op::DynamicUpdateSlice => 2..operands.len(),
            _ => 0..0,
        };
        let operand = |(place, x): (usize, &Carried<'b>)| {
            if indices.contains(&place) { x.index() } else { x.tensor }
        };
        let operands = Vec::from_iter(operands.iter().enumerate().map(operand));
        let region = |(place, region): (usize, &Block)| {
            let is_condition = matches!((&node.op, place), (Op::While | Op::Sort { .. }, 0));
            self.builder.region(&self.types(region.arguments.clone()), region.captures, |inner| {
                let results = self.block(region, inner);
                if is_condition && results[0].dtype() != Bool {
                    vec![results[0].ne(0)]
                } else {
                    results
                }
            })
        };
        let regions = node.regions.iter().enumerate().map(region).collect();
        self.builder.emit_many(
            node.op.clone(),
            &operands,
            regions,
            self.types(node.results.clone()),
        )
    }

    /// `None` for an op that means the same on the carriers.
    fn node(&self, node: &Node, operands: &[Carried<'b>]) -> Option<Tensor<'b>> {
        let (builder, dtype) = (self.builder, self.dtype(node.results.start));
        let (ty, carrier) = (self.types(node.results.clone()).remove(0), self.carrier(dtype));
        let normalized = |tensor| Carried { tensor, dtype }.normalized();
        Some(match &node.op {
            Op::Constant(numbers) if dtype.is_float8() && numbers[..] == [Number::Float(0.0)] => {
                builder.full(0, ty.shape(), carrier)
            }
            Op::Constant(_) if dtype.is_float8() => {
                Carried { tensor: builder.copy_node(&Replay::default(), node, &[])[0], dtype }
                    .bits()
            }
            Op::Constant(numbers) => {
                let numbers = numbers.iter().map(|number| number.stored_as(carrier)).collect();
                normalized(builder.constant(numbers, ty))
            }
            Op::Iota { .. } | Op::Dot { .. } => normalized(self.in_carriers(node, operands)[0]),
            Op::Map(Function::Convert) => operands[0].convert(dtype, carrier),
            &Op::Map(function) => {
                let tensors = Vec::from_iter(operands.iter().map(|it| it.tensor));
                operands[0].map(function, &tensors, ty)
            }
            Op::Bitcast => self.bitcast(operands[0], dtype),
            _ => return None,
        })
    }

    fn bitcast(&self, x: Carried<'b>, dtype: DType) -> Tensor<'b> {
        let is_widened = |dtype: DType| self.carrier(dtype).bits() != dtype.bits();
        match [x.dtype, dtype].into_iter().find(|&it| is_widened(it)) {
            None => x.tensor.bitcast(self.carrier(dtype)),
            Some(widened) => {
                if x.dtype.bits() != dtype.bits() {
                    self.builder.fail(needs(widened.name()));
                }
                Carried::from_bits(x.bits(), dtype, self.carrier(dtype))
            }
        }
    }
}
