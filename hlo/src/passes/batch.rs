//! Runs a block for each index of some leading axes, as plain vector code.

use super::turns::{CostlyBranches, in_turns};
use crate::DType::I32;
use crate::{
    Block, Builder, Dim, Error, Function, Graph, Op, Result, Tensor, TensorType,
    builder::{Replay, types},
    ir::{Captures, Node, ValueId},
};

/// A tensor, and whether it has the batch's axes. One without them serves the whole batch.
pub(super) type Value<'b> = (Tensor<'b>, bool);

/// Replaces each [`Op::Batch`] with its region, in which every value that varies has the batch's axes.
pub fn vectorize_batches(graph: Graph, costly_branches: CostlyBranches) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::Batch { .. });
    graph.rewrite(matches, move |whole| {
        let Op::Batch { rank } = whole.op else { return whole.emit() };
        let (builder, batch) = (whole.builder, &whole.operands[0].shape()[..rank]);
        let (replay, varies) = Default::default();
        let pass = Pass { builder, batch, costly_branches, replay, varies };
        pass.analyse(&whole.regions[0], &vec![true; whole.operands.len()]);
        let arguments = Vec::from_iter(whole.operands.iter().map(|&x| (x, true)));
        pass.all_lifted(&pass.block(&whole.regions[0], &arguments))
    })
}

struct Pass<'b, 'a> {
    builder: Builder<'b>,
    batch: &'a [Dim],
    costly_branches: CostlyBranches,
    replay: Replay<Value<'b>>,
    /// Whether each value differs within the batch.
    varies: Replay<bool>,
}

impl<'b> Pass<'b, '_> {
    /// Finds which values vary. In a loop that takes a fixed point, since one state can infect another.
    fn analyse(&self, block: &Block, arguments: &[bool]) -> Vec<bool> {
        self.varies.run(block, arguments, |node, operands| {
            let either =
                |a: &[bool], b: &[bool]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a | b));
            match (&node.op, &node.regions[..]) {
                (Op::While, [condition, body]) => {
                    let mut state = operands.to_vec();
                    loop {
                        let stops_apart = vec![self.analyse(condition, &state)[0]; state.len()];
                        let next =
                            either(&either(&state, &stops_apart), &self.analyse(body, &state));
                        if std::mem::replace(&mut state, next) == state {
                            break state;
                        }
                    }
                }
                (Op::Case { .. }, branches) => {
                    let by_index = vec![operands[0]; node.results.len()];
                    branches.iter().fold(by_index, |all, it| either(&all, &self.analyse(it, &[])))
                }
                (Op::Call { .. }, [callee]) => self.analyse(callee, operands),
                _ => vec![operands.contains(&true); node.results.len()],
            }
        })
    }

    fn varies(&self, id: ValueId) -> bool {
        self.varies.find(id).expect("the block has been analysed")
    }

    fn block(&self, block: &Block, arguments: &[Value<'b>]) -> Vec<Value<'b>> {
        self.replay.run(block, arguments, |node, operands| {
            let plain = Vec::from_iter(operands.iter().map(|value| value.0));
            let results = match node.op {
                Op::While => self.repeat(node, operands),
                Op::Case { is_costly } if operands[0].1 => {
                    self.select(node, operands[0].0, is_costly)
                }
                Op::Case { .. } | Op::Call { .. } => {
                    let regions = node.regions.iter().map(|it| self.region(it, node)).collect();
                    let types = self.types(node.results.clone());
                    self.builder.emit_many(node.op.clone(), &plain, regions, types)
                }
                _ if self.varies(node.results.start) => self.node(node, operands),
                _ => self.builder.copy_node(&Replay::default(), node, &plain),
            };
            results.into_iter().zip(node.results.clone().map(|id| self.varies(id))).collect()
        })
    }

    fn types(&self, ids: std::ops::Range<ValueId>) -> Vec<TensorType> {
        let ty = |id| {
            let (own, batch) =
                (self.builder.0.ty(id), if self.varies(id) { self.batch } else { &[] });
            TensorType::of(&[batch, own.shape()].concat(), own.dtype())
        };
        ids.map(ty).collect()
    }

    /// The results of `region` on `arguments`.
    fn enter(&self, region: &Block, arguments: &[Tensor<'b>]) -> Vec<Value<'b>> {
        let flags = region.arguments.clone().map(|id| self.varies(id));
        self.block(region, &Vec::from_iter(arguments.iter().copied().zip(flags)))
    }

    /// `values`, with the batch's axes where the results of `node` have them.
    fn as_results(&self, values: &[Value<'b>], node: &Node) -> Vec<Tensor<'b>> {
        let convert = |(&value, id): (&Value<'b>, _)| {
            if self.varies(id) { self.lifted(value) } else { value.0 }
        };
        values.iter().zip(node.results.clone()).map(convert).collect()
    }

    fn region(&self, region: &Block, node: &Node) -> Block {
        self.builder.region(&self.types(region.arguments.clone()), region.captures, |arguments| {
            self.as_results(&self.enter(region, arguments), node)
        })
    }

    /// The loop goes on while any element of the batch does, and the others keep their state.
    fn repeat(&self, node: &Node, operands: &[Value<'b>]) -> Vec<Tensor<'b>> {
        let (builder, state) = (self.builder, self.as_results(operands, node));
        let goes_on = |state: &[Tensor<'b>]| self.enter(&node.regions[0], state)[0];
        let condition = builder.region(&types(&state), Captures::Allowed, |state| {
            let (flags, _) = goes_on(state);
            vec![flags.any(&flags.axes())]
        });
        let body = builder.region(&types(&state), Captures::Allowed, |state| {
            let next = self.as_results(&self.enter(&node.regions[1], state), node);
            match goes_on(state) {
                (flags, true) => self.chosen(flags, &next, state),
                _ => next,
            }
        });
        builder.emit_many(Op::While, &state, vec![condition, body], types(&state))
    }

    /// Elements of the batch may take different branches, so each runs if some element takes it.
    fn select(&self, node: &Node, index: Tensor<'b>, is_costly: bool) -> Vec<Tensor<'b>> {
        let (builder, types) = (self.builder, self.types(node.results.clone()));
        let run = |branch: &Block, is_taken: Tensor<'b>| {
            let results = || self.all_lifted(&self.block(branch, &[]));
            if branch.nodes.is_empty() {
                return results();
            }
            let zeros = |ty: &TensorType| builder.full(0, ty.shape(), ty.dtype());
            let skipped = builder.nested(&[], |_| types.iter().map(zeros).collect());
            let regions = vec![skipped, builder.nested(&[], |_| results())];
            let index = is_taken.any(&is_taken.axes()).cast(I32);
            builder.emit_many(Op::Case { is_costly: false }, &[index], regions, types.clone())
        };
        let is_first = index.eq(0);
        let first = run(&node.regions[0], is_first);
        let takes_turns = is_costly
            && self.costly_branches == CostlyBranches::InTurns
            && matches!(self.batch, [Dim::Static(2..)]);
        match takes_turns {
            true => in_turns(&node.regions[1], &self.replay, !is_first, &first),
            false => self.chosen(is_first, &first, &run(&node.regions[1], !is_first)),
        }
    }

    fn chosen(&self, flags: Tensor<'b>, yes: &[Tensor<'b>], no: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        yes.iter().zip(no).map(|(&a, &b)| flags.spread_to(a.shape()).select(a, b)).collect()
    }

    /// An op with no control flow.
    fn node(&self, node: &Node, operands: &[Value<'b>]) -> Vec<Tensor<'b>> {
        let (builder, n, types) =
            (self.builder, self.batch.len(), self.types(node.results.clone()));
        let (shape, x) = (types[0].shape(), self.lifted(operands[0]));
        let shifted = |axes: &[usize]| Vec::from_iter(axes.iter().map(|axis| axis + n));
        let after_batch = |axes: &[usize]| Vec::from_iter((0..n).chain(shifted(axes)));
        let scalars_from = |first: usize| {
            if operands[first..].iter().any(|value| value.1) {
                self.refuse(node);
            }
            let scalars = operands[first..].iter().map(|value| value.0);
            Vec::from_iter(self.all_lifted(&operands[..first]).into_iter().chain(scalars))
        };
        let (op, operands) = match node.op.clone() {
            Op::Map(Function::Select) => {
                let flags =
                    if operands[0].0.rank() == 0 { operands[0].0 } else { x.spread_to(shape) };
                return vec![flags.select(self.lifted(operands[1]), self.lifted(operands[2]))];
            }
            Op::Broadcast { axes } => (Op::Broadcast { axes: after_batch(&axes) }, vec![x]),
            Op::Transpose { permutation } => {
                (Op::Transpose { permutation: after_batch(&permutation) }, vec![x])
            }
            Op::Slice { axis, start } => (Op::Slice { axis: axis + n, start }, vec![x]),
            Op::Pad { axis, before } => (Op::Pad { axis: axis + n, before }, scalars_from(1)),
            Op::Concatenate { axis } => {
                (Op::Concatenate { axis: axis + n }, self.all_lifted(operands))
            }
            Op::Reduce { axes } => (Op::Reduce { axes: shifted(&axes) }, scalars_from(types.len())),
            Op::Sort { axis } => (Op::Sort { axis: axis + n }, self.all_lifted(operands)),
            Op::RunningSum { axis } => (Op::RunningSum { axis: axis + n }, scalars_from(1)),
            Op::Dot { batch, contracting } => {
                let pairs =
                    |pairs: Vec<(usize, usize)>| pairs.into_iter().map(|(a, b)| (a + n, b + n));
                let batch = (0..n).map(|axis| (axis, axis)).chain(pairs(batch)).collect();
                let contracting = pairs(contracting).collect();
                (Op::Dot { batch, contracting }, self.all_lifted(operands))
            }
            _ if self.batch.contains(&0.into()) => {
                return types.iter().map(|ty| builder.full(0, ty.shape(), ty.dtype())).collect();
            }
            Op::Gather { axes } if !operands[0].1 => {
                return vec![operands[0].0.gather(&axes, operands[1].0)];
            }
            Op::Gather { axes } => {
                let indices = self.own_rows(self.lifted(operands[1]));
                return vec![x.gather(&after_batch(&axes), indices)];
            }
            Op::Scatter { axes } => {
                let [indices, updates] = [1, 2].map(|place| self.lifted(operands[place]));
                (Op::Scatter { axes: after_batch(&axes) }, vec![x, self.own_rows(indices), updates])
            }
            Op::UpdateSlices => {
                let [starts, slices] = [1, 2].map(|place| self.lifted(operands[place]));
                let (starts, count) =
                    (self.own_rows(starts), builder.product(&starts.shape()[..=n]));
                let each = [&[count], &vec![1.into(); n][..], &slices.shape()[n + 1..]].concat();
                let starts = starts.reshape(&[count, starts.shape()[n + 1]]);
                return vec![x.update_slices(starts, slices.reshape(&each))];
            }
            Op::DynamicSlice => return vec![self.read_block(x, &operands[1..], shape)],
            Op::DynamicUpdateSlice => {
                return vec![self.write_block(x, self.lifted(operands[1]), &operands[2..])];
            }
            op @ (Op::Map(_) | Op::Bitcast | Op::Reshape | Op::Barrier) => {
                (op, self.all_lifted(operands))
            }
            op => {
                self.refuse(node);
                (op, self.all_lifted(operands))
            }
        };
        builder.emit_many(op, &operands, builder.copy_regions(&Replay::default(), node), types)
    }

    fn refuse(&self, node: &Node) {
        let message = format!("its `stablehlo.{}` cannot run on a batch", node.op.name());
        self.builder.fail(Error::unsupported(message));
    }

    fn read_block(&self, x: Tensor<'b>, starts: &[Value<'b>], shape: &[Dim]) -> Tensor<'b> {
        let Some(Places { axes, indices, order }) = self.places(x, starts, shape) else {
            return x.dynamic_slice(&self.common(starts), shape);
        };
        let back = (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis));
        x.gather(&axes, indices).transpose(&Vec::from_iter(back))
    }

    fn write_block(&self, x: Tensor<'b>, block: Tensor<'b>, starts: &[Value<'b>]) -> Tensor<'b> {
        match self.places(x, starts, block.shape()) {
            Some(Places { axes, indices, order }) => {
                x.scatter(&axes, indices, block.transpose(&order), |_, new| new)
            }
            None => x.dynamic_update_slice(block, &self.common(starts)),
        }
    }

    /// Starts that the whole batch shares, after zeros for its own axes.
    fn common(&self, starts: &[Value<'b>]) -> Vec<Tensor<'b>> {
        let zero = self.builder.scalar(0, starts.first().map_or(I32, |start| start.0.dtype()));
        let shared = |&(start, varies): &Value<'b>| if varies { zero } else { start };
        std::iter::repeat_n(zero, self.batch.len()).chain(starts.iter().map(shared)).collect()
    }

    /// `None` if the block lies at the same place in the whole batch.
    fn places(&self, x: Tensor<'b>, starts: &[Value<'b>], block: &[Dim]) -> Option<Places<'b>> {
        let (builder, n) = (self.builder, self.batch.len());
        let is_cut = |axis: &usize| *axis < n || block[*axis] != x.shape()[*axis];
        let (axes, others): (Vec<_>, Vec<_>) = (0..x.rank()).partition(is_cut);
        if block.contains(&0.into()) || !axes[n..].iter().any(|axis| starts[axis - n].1) {
            return None;
        }
        let shape: Vec<_> = axes.iter().map(|&axis| block[axis]).collect();
        let starts: Vec<_> =
            self.common(&[]).into_iter().chain(starts.iter().map(|it| it.0)).collect();
        let starts = x.clamped_starts(&starts, block);
        let place = |(index, &axis): (usize, &usize)| {
            builder.iota(&shape, index, I32) + starts[axis].spread_to(&shape)
        };
        let indices =
            builder.stack(&Vec::from_iter(axes.iter().enumerate().map(place)), shape.len());
        Some(Places { order: [&axes[..], &others].concat(), axes, indices })
    }

    /// Index vectors that start with their own place in the batch.
    fn own_rows(&self, indices: Tensor<'b>) -> Tensor<'b> {
        let (indices, last) = (indices.at_least_32_bits(), indices.rank() - 1);
        let shape = [&indices.shape()[..last], &[1.into()]].concat();
        let rows =
            (0..self.batch.len()).map(|axis| self.builder.iota(&shape, axis, indices.dtype()));
        self.builder.concatenate(&Vec::from_iter(rows.chain([indices])), last)
    }

    fn lifted(&self, (x, varies): Value<'b>) -> Tensor<'b> {
        if varies { x } else { x.broadcast_to(&[self.batch, x.shape()].concat()) }
    }

    fn all_lifted(&self, values: &[Value<'b>]) -> Vec<Tensor<'b>> {
        values.iter().map(|&value| self.lifted(value)).collect()
    }
}

/// The elements of a block, for a gather or a scatter.
struct Places<'b> {
    axes: Vec<usize>,
    indices: Tensor<'b>,
    /// The block's axes, in the order of what those ops read and write.
    order: Vec<usize>,
}
