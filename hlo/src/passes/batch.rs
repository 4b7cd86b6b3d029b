//! Runs a block for each index of some leading axes, as plain vector code.

use super::{Replay, copy_node};
use crate::{
    Builder,
    DType::I32,
    Error, Tensor, TensorType,
    builder::types,
    trace::{Block, Captures, Function, Node, Op, ValueId},
};

/// A tensor, and whether it has the batch's axes. One that has not serves the whole batch.
type Value<'b> = (Tensor<'b>, bool);

pub(super) fn run<'b>(
    builder: Builder<'b>,
    batch: &[usize],
    block: &Block,
    arguments: &[Tensor<'b>],
) -> Vec<Tensor<'b>> {
    let pass = Pass { builder, batch, replay: Replay::new(), varies: Replay::new() };
    pass.analyse(block, &vec![true; arguments.len()]);
    let arguments: Vec<_> = arguments.iter().map(|&x| (x, true)).collect();
    pass.all_lifted(&pass.block(block, &arguments))
}

struct Pass<'b, 'a> {
    builder: Builder<'b>,
    batch: &'a [usize],
    replay: Replay<Value<'b>>,
    /// Whether each value differs within the batch.
    varies: Replay<bool>,
}

impl<'b> Pass<'b, '_> {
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
                (Op::Case, branches) => {
                    let by_index = vec![operands[0]; node.results.len()];
                    branches
                        .iter()
                        .fold(by_index, |all, branch| either(&all, &self.analyse(branch, &[])))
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
            let results = match node.op {
                Op::While => self.repeat(node, operands),
                Op::Case if operands[0].1 => self.select(node, operands[0].0),
                Op::Call { .. } => {
                    let plain: Vec<_> = operands.iter().map(|value| value.0).collect();
                    let callee = self.region(&node.regions[0], node);
                    self.builder.emit_call(node.op.clone(), &plain, callee)
                }
                Op::Case => {
                    let regions =
                        node.regions.iter().map(|region| self.region(region, node)).collect();
                    self.builder.emit_many(
                        Op::Case,
                        &[operands[0].0],
                        regions,
                        self.types(node.results.clone()),
                    )
                }
                _ if self.varies(node.results.start) => self.node(node, operands),
                _ => copy_node(
                    self.builder,
                    &Replay::new(),
                    node,
                    &Vec::from_iter(operands.iter().map(|it| it.0)),
                ),
            };
            results.into_iter().zip(node.results.clone().map(|id| self.varies(id))).collect()
        })
    }

    fn types(&self, ids: std::ops::Range<ValueId>) -> Vec<TensorType> {
        let ty = |id| {
            let (own, batch) =
                (self.builder.0.ty(id), if self.varies(id) { self.batch } else { &[] });
            TensorType::new(&[batch, own.shape()].concat(), own.dtype())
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
            vec![flags.any(&Vec::from_iter(0..flags.rank()))]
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

    /// Both branches run.
    fn select(&self, node: &Node, index: Tensor<'b>) -> Vec<Tensor<'b>> {
        let [first, second] = [0, 1].map(|it| self.all_lifted(&self.block(&node.regions[it], &[])));
        self.chosen(index.eq(0), &first, &second)
    }

    fn chosen(
        &self,
        flags: Tensor<'b>,
        on_true: &[Tensor<'b>],
        on_false: &[Tensor<'b>],
    ) -> Vec<Tensor<'b>> {
        on_true
            .iter()
            .zip(on_false)
            .map(|(&a, &b)| self.spread(flags, a.shape()).select(a, b))
            .collect()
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
            Vec::from_iter(
                self.all_lifted(&operands[..first])
                    .into_iter()
                    .chain(operands[first..].iter().map(|it| it.0)),
            )
        };
        let (op, operands) = match node.op.clone() {
            Op::Map(Function::Select) => {
                let flags =
                    if operands[0].0.rank() == 0 { operands[0].0 } else { self.spread(x, shape) };
                return vec![flags.select(self.lifted(operands[1]), self.lifted(operands[2]))];
            }
            Op::Broadcast { axes } => (Op::Broadcast { axes: after_batch(&axes) }, vec![x]),
            Op::Transpose { permutation } => {
                (Op::Transpose { permutation: after_batch(&permutation) }, vec![x])
            }
            Op::Slice { axis, range } => (Op::Slice { axis: axis + n, range }, vec![x]),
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
                (
                    Op::Dot { batch, contracting: pairs(contracting).collect() },
                    self.all_lifted(operands),
                )
            }
            _ if self.batch.contains(&0) => {
                return types.iter().map(|ty| builder.full(0, ty.shape(), ty.dtype())).collect();
            }
            Op::Gather { axes } if !operands[0].1 => {
                return vec![operands[0].0.gather(&axes, operands[1].0)];
            }
            Op::Gather { axes } => {
                return vec![
                    x.gather(&after_batch(&axes), self.own_rows(self.lifted(operands[1]))),
                ];
            }
            Op::Scatter { axes } => {
                let [indices, updates] = [1, 2].map(|place| self.lifted(operands[place]));
                (Op::Scatter { axes: after_batch(&axes) }, vec![x, self.own_rows(indices), updates])
            }
            Op::UpdateSlices => {
                let (starts, slices) =
                    (self.own_rows(self.lifted(operands[1])), self.lifted(operands[2]));
                let count = builder.product(&starts.shape()[..=n]);
                let slices =
                    slices.reshape(&[&[count], &vec![1; n][..], &slices.shape()[n + 1..]].concat());
                return vec![
                    x.update_slices(starts.reshape(&[count, starts.shape()[n + 1]]), slices),
                ];
            }
            Op::DynamicSlice => return vec![self.read_block(x, &operands[1..], shape)],
            Op::DynamicUpdateSlice => {
                return vec![self.write_block(x, self.lifted(operands[1]), &operands[2..])];
            }
            Op::Map(_) | Op::Bitcast | Op::Reshape | Op::Barrier => {
                (node.op.clone(), self.all_lifted(operands))
            }
            _ => {
                self.refuse(node);
                (node.op.clone(), self.all_lifted(operands))
            }
        };
        let region = |region: &Block| {
            let types = builder.0.types(region.arguments.clone());
            builder.region(&types, region.captures, |scalars| super::copy(builder, region, scalars))
        };
        builder.emit_many(op, &operands, node.regions.iter().map(region).collect(), types)
    }

    fn refuse(&self, node: &Node) {
        let message = format!("its `stablehlo.{}` cannot run on a batch", node.op.name());
        self.builder.fail(Error::UnsupportedType(message));
    }

    fn read_block(&self, x: Tensor<'b>, starts: &[Value<'b>], shape: &[usize]) -> Tensor<'b> {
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
    fn places(&self, x: Tensor<'b>, starts: &[Value<'b>], block: &[usize]) -> Option<Places<'b>> {
        let (builder, n) = (self.builder, self.batch.len());
        let is_cut = |axis: &usize| *axis < n || block[*axis] != x.shape()[*axis];
        let (axes, others): (Vec<_>, Vec<_>) = (0..x.rank()).partition(is_cut);
        if block.contains(&0) || !axes[n..].iter().any(|axis| starts[axis - n].1) {
            return None;
        }
        let shape: Vec<_> = axes.iter().map(|&axis| block[axis]).collect();
        let starts: Vec<_> =
            self.common(&[]).into_iter().chain(starts.iter().map(|it| it.0)).collect();
        let starts = x.clamped(&starts, block);
        let place = |(index, &axis): (usize, &usize)| {
            builder.iota(&shape, index, I32) + self.spread(starts[axis], &shape)
        };
        let indices =
            builder.stack(&Vec::from_iter(axes.iter().enumerate().map(place)), shape.len());
        Some(Places { order: [&axes[..], &others].concat(), axes, indices })
    }

    /// Index vectors that start with their own place in the batch.
    fn own_rows(&self, indices: Tensor<'b>) -> Tensor<'b> {
        let (indices, last) = (indices.at_least_32_bits(), indices.rank() - 1);
        let shape = [&indices.shape()[..last], &[1]].concat();
        let rows =
            (0..self.batch.len()).map(|axis| self.builder.iota(&shape, axis, indices.dtype()));
        self.builder.concatenate(&Vec::from_iter(rows.chain([indices])), last)
    }

    /// `x` repeated along new last axes.
    fn spread(&self, x: Tensor<'b>, shape: &[usize]) -> Tensor<'b> {
        x.broadcast_in_dim(shape, &Vec::from_iter(0..x.rank()))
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
