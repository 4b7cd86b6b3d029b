//! Joins elementwise ops into `map`s, for a backend that would cut a long formula into many kernels.

use crate::{
    Block, Builder,
    DType::{Bool, F32},
    Graph, Op, Result, Tensor, TensorType,
    builder::Replay,
    ir::{Node, ValueId},
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Elementwise ops that could become one `map`.
#[non_exhaustive]
pub struct Formula {
    /// The number of its ops.
    pub length: usize,
    /// The number of scalars that it broadcasts. A `map` computes those itself.
    pub scalars: usize,
    /// What the `map` would take.
    pub operands: Vec<TensorType>,
    /// What it would give.
    pub result: TensorType,
}

/// Turns a formula on `F32` tensors into one `map`, if it `is_wanted`. Two formulas that share a value each compute
/// it, unless another kind of op needs it too.
///
/// A formula starts at its floats, so a cipher stays outside. As operands of a `map`, its many scalar keys
/// would each be stored at full size.
///
/// The result of each `map` then goes through `finish`, unless only reductions read it.
pub fn fuse_into_maps<'b>(
    graph: Graph<'b>,
    is_wanted: fn(&Formula) -> bool,
    finish: &dyn Fn(Tensor<'b>) -> Tensor<'b>,
) -> Result<Graph<'b>> {
    let pass = Pass { builder: graph.builder, is_wanted, finish, replay: Replay::default() };
    graph.rebuilt(|arguments| pass.block(&graph.body, arguments))
}

struct Pass<'a, 'b> {
    builder: Builder<'b>,
    is_wanted: fn(&Formula) -> bool,
    finish: &'a dyn Fn(Tensor<'b>) -> Tensor<'b>,
    replay: Replay<Tensor<'b>>,
}

/// Ops by their results, so in an order in which they can run.
type Nodes<'a> = BTreeMap<ValueId, &'a Node>;

impl<'b> Pass<'_, 'b> {
    fn block(&self, block: &Block, arguments: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        let (builder, [last, inner]) = (self.builder, self.formulas(block));
        // The inner ops are copied as well. Those that only maps needed are then dead.
        self.replay.run(block, arguments, |node, operands| {
            if let Some(map) = last.get(&node.results.start).and_then(|it| self.map(it, &inner)) {
                let ends_a_kernel = is_read_outside_reductions(block, node.results.start);
                return vec![if ends_a_kernel { (self.finish)(map) } else { map }];
            }
            let region = |region: &Block| {
                let types = builder.0.types(region.arguments.clone());
                builder.region(&types, region.captures, |inner| self.block(region, inner))
            };
            let (regions, results) = (node.regions.iter().map(region), node.results.clone());
            builder.emit_many(
                node.op.clone(),
                operands,
                regions.collect(),
                builder.0.types(results),
            )
        })
    }

    /// The ops that end a formula, since the block or another kind of op needs their result, and the
    /// inner ones. A flag ends none, so that it is never stored for a `map` to read.
    fn formulas<'a>(&self, block: &'a Block) -> [Nodes<'a>; 2] {
        let ty = |id| self.builder.0.ty(id);
        let (mut nodes, mut needed) = (Nodes::new(), BTreeSet::from_iter(block.results.clone()));
        let is_float = |id| ty(id).dtype() == F32 && self.builder.0.known(id).is_none();
        for node in &block.nodes {
            let follows_floats =
                node.operands.iter().any(|&id| is_float(id) || nodes.contains_key(&id));
            if follows_floats && self.is_fusible(node) {
                nodes.insert(node.results.start, node);
            } else {
                needed.extend(&node.operands);
                needed.extend(node.regions.iter().flat_map(Block::captured));
            }
        }
        let is_last = |&(id, node): &(ValueId, &Node)| {
            let is_cheap = ty(id).rank() == 0 || matches!(node.op, Op::Broadcast { .. });
            needed.contains(&id) && ty(id).dtype() != Bool && !is_cheap
        };
        nodes.into_iter().partition(is_last).into()
    }

    /// Whether `node` is elementwise, or broadcasts a scalar, and has no type of 64 bits.
    fn is_fusible(&self, node: &Node) -> bool {
        let ty = |id| self.builder.0.ty(id);
        let is_narrow = |&id: &ValueId| ty(id).dtype().bits() <= 32;
        let is_elementwise = match node.op {
            Op::Broadcast { .. } => ty(node.operands[0]).rank() == 0,
            Op::Bitcast => ty(node.operands[0]).rank() == ty(node.results.start).rank(),
            _ => matches!(node.op, Op::Map(_) | Op::Copy),
        };
        is_elementwise && node.operands.iter().chain([&node.results.start]).all(is_narrow)
    }

    /// The `map` for the formula that ends in `last`, if it is wanted.
    fn map(&self, last: &Node, inner: &Nodes) -> Option<Tensor<'b>> {
        let (builder, result) = (self.builder, last.results.start);
        let (mut nodes, mut inputs) = (Nodes::from([(result, last)]), BTreeSet::new());
        let mut waiting = last.operands.to_vec();
        while let Some(id) = waiting.pop() {
            match inner.get(&id) {
                Some(node) if nodes.insert(id, node).is_none() => waiting.extend(&node.operands),
                Some(_) => {}
                None => inputs.extend([id]),
            }
        }
        let (constants, inputs): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(|&id| builder.0.known(id).is_some());
        let formula = Formula {
            length: nodes.len(),
            scalars: nodes.values().filter(|node| matches!(node.op, Op::Broadcast { .. })).count(),
            operands: builder.0.types(inputs.iter().copied()),
            result: builder.0.ty(result),
        };
        if !(self.is_wanted)(&formula) {
            return None;
        }
        let operand = |&id| Some(self.replay.find(id)?.broadcast_to(formula.result.shape()));
        let operands: Vec<_> = inputs.iter().map(operand).collect::<Option<_>>()?;
        Some(builder.map(&operands, |scalars| {
            let scalar = |id| TensorType::new(&[], builder.0.ty(id).dtype());
            let constant = |id| builder.constant(Vec::from_iter(builder.0.known(id)), scalar(id));
            let mut values = FxHashMap::from_iter(inputs.into_iter().zip(scalars.iter().copied()));
            values.extend(constants.into_iter().map(|id| (id, constant(id))));
            for (id, node) in nodes {
                let operands = Vec::from_iter(node.operands.iter().map(|id| values[id]));
                let value = match node.op {
                    Op::Broadcast { .. } => operands[0],
                    _ => builder.emit(node.op.clone(), &operands, scalar(id)),
                };
                values.insert(id, value);
            }
            values[&result]
        }))
    }
}

fn is_read_outside_reductions(block: &Block, id: ValueId) -> bool {
    let reads = |node: &Node| {
        node.operands.contains(&id) && !matches!(node.op, Op::Reduce { .. })
            || node.regions.iter().flat_map(Block::captured).any(|it| it == id)
    };
    block.results.contains(&id) || block.nodes.iter().any(reads)
}
