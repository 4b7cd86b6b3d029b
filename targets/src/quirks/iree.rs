//! IREE 3.14. It runs dynamic sizes from one binary, but lacks many ops on them.

use super::{refinement::refinable, xla_cpu};
use crate::layout::counter::row_major;
use randhlo_hlo::{
    DType::{Bool, F64, I32, U64},
    Dim, Error, Graph, Op, Operation, Result, Tensor, TensorType,
    passes::{Features, copy_returned_arguments, interface_types, invalid_unless, select_branches},
};

/// For a dynamic batch of keys, IREE fails on a loop that waits for its elements, and never ends on a sort
/// of random bits. With any dynamic size, its runtime may crash in a loop inside a loop.
pub fn refuse_dynamic_loops(graph: &Graph) -> Result<()> {
    if graph.is_static() {
        return Ok(());
    }
    let is_dynamic_batch = |op: &Op, ty: &TensorType| matches!(op, &Op::Batch { rank } if ty.shape()[..rank].iter().any(|size| size.is_dynamic()));
    let waits_or_sorts = graph.repeats(|op| op.name() == "is_any")
        || graph.contains(|op| op.name() == "first_accepted")
        || graph.contains_typed(|op, ty| op.name() == "sort" && ty.dtype() == U64);
    let cause = if graph.contains_typed(is_dynamic_batch) && waits_or_sorts {
        "batch"
    } else if graph.repeats(|op| *op == Op::While) {
        "size"
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!(
        "IREE cannot run it with a dynamic {cause}, so the target portable refuses it; make the \
         {cause} static, or take the target generic for another backend"
    )))
}

/// The workarounds for wrong values keep IREE from fusing, with barriers and branches. Decomposing those
/// would bring the wrong values back. The rule's own barriers and branches are gone by now.
pub fn refuse_lacking_fences(graph: &Graph, lacks: &Features) -> Result<()> {
    let is_missed = |&name: &&str| lacks.has_op(name) && graph.contains(|op| op.name() == name);
    ["optimization_barrier", "case"].into_iter().find(is_missed).map_or(Ok(()), |name| {
        Err(Error::unsupported(format!(
            "its workaround for IREE needs `{name}`, which the backend lacks; IREE has that op, so \
             take the target generic"
        )))
    })
}

/// IREE computes `F64` as `F32` unless it is told otherwise. A caller sees that in the types of its own
/// tensors. If none of those is an `F64`, the graph tests the precision, and else gives invalid results.
pub fn guard_precision(mut graph: Graph) -> Result<Graph> {
    if !graph.contains_typed(|_, ty| ty.dtype() == F64)
        || interface_types(&mut graph).contains(&F64)
    {
        return Ok(graph);
    }
    invalid_unless(graph, |builder| {
        builder.barrier(&[builder.scalar(1.0 + f64::EPSILON, F64)])[0].gt(1)
    })
}

/// IREE's scheduler may fail on branches around loops within loops. Such a graph runs every branch, and
/// the loops that no element needs end at once.
pub fn flatten_around_nested_loops(graph: Graph) -> Result<Graph> {
    if graph.repeats(|op| *op == Op::While) { select_branches(graph) } else { Ok(graph) }
}

/// IREE copies a kernel that reads no tensor to each of its users. If one is before a loop and one after, its
/// scheduler may fail. So an iota or a padding of dynamic size reads a number that IREE cannot see.
pub fn anchor_fillings(graph: Graph) -> Result<Graph> {
    if !graph.contains(|op| *op == Op::While) {
        return Ok(graph);
    }
    let matches = |op: &Op| matches!(op, Op::Iota { .. } | Op::Pad { .. });
    graph.rewrite(matches, |node| match (&node.op, node.operands) {
        (&Op::Pad { axis, .. }, &[x, value]) if node.results[0].shape()[axis].is_dynamic() => {
            Operation { operands: &[x, stored(value)], ..node }.emit()
        }
        (Op::Iota { .. }, _) if !node.results[0].is_static() => {
            let zero = stored(node.builder.scalar(0, node.results[0].dtype()));
            vec![node.emit()[0] + zero]
        }
        _ => node.emit(),
    })
}

/// IREE packs the tensors that it computes together into one buffer. If a loop carries one that lies
/// after another of dynamic size, IREE may take its offset for a constant, and read other values. So
/// each such tensor enters each step from a branch that computes nothing else, and lies at offset 0.
pub fn isolate_loop_state(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| *op == Op::While;
    graph.rewrite(matches, |mut repeat| {
        if repeat.results.iter().all(|ty| ty.is_static()) {
            return repeat.emit();
        }
        let (builder, body) = (repeat.builder, repeat.regions.remove(1));
        let step = |state: &[_]| isolated(&builder.inline(&body, state));
        repeat.regions.push(builder.nested(repeat.operands, step));
        Operation { operands: &isolated(repeat.operands), ..repeat }.emit()
    })
}

/// Each tensor of dynamic size, in a buffer of its own.
pub fn isolated<'b>(state: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
    let isolate = |(&x, number): (&Tensor<'b>, i32)| {
        if x.ty().is_static() { x } else { in_own_kernel(x, number, |x| x) }
    };
    state.iter().zip(1..).map(isolate).collect()
}

/// `map` of `x`, in a branch of its own. IREE has no barrier for a dynamic size, but fuses nothing into or
/// out of a branch. Branches with different positive numbers are never joined.
pub fn in_own_kernel<'b>(
    x: Tensor<'b>,
    number: i32,
    map: impl Fn(Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    // The barrier hides the number, so IREE can drop neither a copy nor the branch.
    let hidden = x.builder().barrier(&[x.builder().scalar(number, I32)])[0];
    // This copy makes IREE compute the size before the branch. It crashes on a loop if it does that for
    // the steps and not for the start.
    let x = copy(x, hidden / number - 1);
    hidden.ne(0).branch(|| [map(copy(x, hidden - number))], || [map(copy(x, hidden ^ number))])[0]
}

/// `x`, by an op that IREE cannot drop unless it sees that the `I32` scalar `zero` is 0.
fn copy<'b>(x: Tensor<'b>, zero: Tensor<'b>) -> Tensor<'b> {
    match x.dtype().bits() {
        // On Vulkan a kernel may lose a scalar flag.
        32 => (x.bitcast(I32) ^ zero).bitcast(x.dtype()),
        _ => zero.eq(0).select(x, 0),
    }
}

/// IREE updates a function's argument in place, even if the function also returns it. A caller that updates our
/// result and returns our operand, or the reverse, would get the updated values twice if the two were one buffer.
/// So a result that might be an operand is copied, by an op that IREE can fuse with its neighbours.
pub fn copy_returned_operands(graph: Graph) -> Result<Graph> {
    copy_returned_arguments(graph, |x| match x.is_empty() {
        true => x,
        false => copy(x, stored(x.builder().scalar(0, I32))),
    })
}

/// Rewrites the ops on dynamic sizes that IREE lacks, mostly as gathers with computed indices.
pub fn index_dynamic_axes(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| {
        let indexes = matches!(op, Op::Gather { .. } | Op::DynamicSlice | Op::DynamicUpdateSlice);
        indexes || op.only_moves() || *op == Op::Bitcast
    };
    graph.rewrite(matches, |node| indexed(&node).map_or_else(|| node.emit(), |x| vec![x]))
}

/// IREE's scatter takes a matrix of indices into the first axis, fails to bring some others into that
/// form, and writes out of bounds. So this scatters rows, and has a spare one for every bad index.
pub fn scatter_rows(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::Scatter { .. });
    graph.rewrite(matches, |scatter| {
        let (Op::Scatter { axes }, &[x, indices, updates]) = (&scatter.op, scatter.operands) else {
            return scatter.emit();
        };
        let others = (0..x.rank()).filter(|axis| !axes.contains(axis));
        let (builder, order) = (x.builder(), Vec::from_iter(axes.iter().copied().chain(others)));
        let x = x.transpose(&order);
        let (indexed, window) = x.shape().split_at(axes.len());
        let rows = builder.product(indexed);
        if x.is_empty() || rows.known().is_some_and(|rows| rows >= i32::MAX as usize) {
            return scatter.emit();
        }
        let place = |axis| indices.saturated_to_i32().at(indices.rank() - 1, axis);
        let fits = |axis| place(axis).ge(0) & place(axis).lt(builder.size(indexed[axis], I32));
        let is_inside =
            (0..axes.len()).map(fits).fold(builder.scalar(1, Bool), |all, one| all & one);
        let row = is_inside.select(row_major(indexed, place), builder.size(rows, I32)).flatten();

        let table = x.reshape(&[&[rows], window].concat()).pad_to(0, builder.plus(rows, 1), 0);
        let operands = &[table, row.unsqueeze(1), updates.reshape(&[row.shape(), window].concat())];
        let (op, results) = (Op::Scatter { axes: vec![0] }, vec![table.ty().clone()]);
        let table = Operation { op, operands, results, ..scatter }.emit()[0];
        let back = (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis));
        vec![table.truncate(0, rows).reshape(x.shape()).transpose(&Vec::from_iter(back))]
    })
}

fn indexed<'b>(node: &Operation<'_, 'b>) -> Option<Tensor<'b>> {
    let (builder, operands, shape) = (node.builder, node.operands, node.results[0].shape());
    let x = operands[0];
    if node.results[0].is_static() && operands.iter().all(|it| it.ty().is_static()) {
        return None;
    }
    match &node.op {
        // IREE makes a static reshape of a gather along the first axis alone.
        Op::Gather { axes } if axes[..] == [0] => {
            let (indices, last) = (operands[1], operands[1].rank() - 1);
            let pairs = builder.concatenate(&[indices.full_like(0), indices], last);
            Some(x.broadcast_to(&[&[1.into()], x.shape()].concat()).gather(&[0, 1], pairs))
        }
        // It cannot gather from a slice.
        &Op::Slice { axis, start } => Some(read(x, shape, |own| {
            builder.iota(shape, own, I32) + if own == axis { start } else { 0 }
        })),
        &Op::Concatenate { axis } => Some(join(operands, axis, shape)),
        Op::Reshape => Some(reshape(x, shape)),
        Op::Broadcast { axes } => stretch(x, shape, axes),
        Op::DynamicSlice => {
            let starts = x.clamped_starts(&operands[1..], shape);
            Some(read(x, shape, |axis| builder.iota(shape, axis, I32) + starts[axis]))
        }
        Op::DynamicUpdateSlice => Some(update(x, operands[1], &operands[2..])),
        _ => refinable(node),
    }
}

/// `x`, in memory. IREE would otherwise compute it again in each element that it is broadcast to. It has
/// no barrier for a dynamic size.
pub fn stored(x: Tensor) -> Tensor {
    if x.ty().is_static() { x.builder().barrier(&[x])[0] } else { x }
}

/// IREE's CPU backend is LLVM too, and needs [the same remedy](xla_cpu::zero_unless). An `F64` cannot
/// have it, since IREE may give it the bits of an `F32`.
pub fn zero_unless<'b>(keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
    if x.dtype() == F64 { keep.select(x, 0) } else { xla_cpu::zero_unless(keep, x) }
}

/// The tensor of `shape` whose elements are those of `x` at `place(axis)` along each of its axes.
fn read<'b>(x: Tensor<'b>, shape: &[Dim], place: impl Fn(usize) -> Tensor<'b>) -> Tensor<'b> {
    let places = || Vec::from_iter((0..x.rank()).map(&place));
    match x.rank() {
        0 => x.broadcast_to(shape),
        _ if x.is_empty() || shape.contains(&0.into()) => x.builder().full(0, shape, x.dtype()),
        _ => x.gather(&x.axes(), x.builder().stack(&places(), shape.len())),
    }
}

/// IREE has no `dynamic_reshape`.
fn reshape<'b>(x: Tensor<'b>, shape: &[Dim]) -> Tensor<'b> {
    let (builder, from) = (x.builder(), x.shape());
    let mut places = 0..shape.len();
    let kept = from.iter().map(|&size| places.find(|&axis| shape[axis] == size));
    if let Some(axes) = kept.collect::<Option<Vec<_>>>().filter(|_| !x.is_empty()) {
        return x.broadcast_in_dim(shape, &axes);
    }
    // The axes that both shapes start with need no division.
    let same = from.iter().zip(shape).take_while(|(a, b)| a == b).count();
    let size = |sizes: &[Dim]| builder.size(builder.product(sizes), I32);
    let term = |axis| builder.iota(shape, axis, I32) * size(&shape[axis + 1..]);
    let flat =
        (same..shape.len()).map(term).fold(builder.full(0, shape, I32), |sum, term| sum + term);
    read(x, shape, |axis| match from[axis] {
        _ if axis < same => builder.iota(shape, axis, I32),
        Dim::Static(1) => flat.full_like(0),
        _ => flat / size(&from[axis + 1..]) % size(&from[axis..=axis]),
    })
}

/// A broadcast in which it is not known whether an axis is repeated. It reads nothing out of bounds,
/// even if the sizes disagree.
fn stretch<'b>(x: Tensor<'b>, shape: &[Dim], axes: &[usize]) -> Option<Tensor<'b>> {
    let builder = x.builder();
    let is_plain =
        axes.iter().zip(x.shape()).all(|(&axis, &size)| size == 1 || size == shape[axis]);
    let last = |axis| builder.size(x.shape()[axis], I32) - 1;
    (!is_plain).then(|| read(x, shape, |axis| builder.iota(shape, axes[axis], I32).min(last(axis))))
}

/// IREE cannot write a part whose elements are far apart into a dynamic result.
fn join<'b>(parts: &[Tensor<'b>], axis: usize, shape: &[Dim]) -> Tensor<'b> {
    let place = parts[0].builder().iota(shape, axis, I32);
    let widened = |part: Tensor<'b>, start: usize| match part.static_size(axis) {
        1 => part.broadcast_to(shape),
        size => part.pad(axis, start, place.static_size(axis) - start - size, 0),
    };
    let (mut joined, mut start) = (widened(parts[0], 0), parts[0].static_size(axis));
    for &part in &parts[1..] {
        joined = place.ge(start).select(widened(part, start), joined);
        start += part.static_size(axis);
    }
    joined
}

fn update<'b>(x: Tensor<'b>, block: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
    let (builder, starts) = (x.builder(), x.clamped_starts(starts, block.shape()));
    let place = |axis| builder.iota(x.shape(), axis, I32) - starts[axis];
    let is_inside =
        |axis| place(axis).ge(0) & place(axis).lt(builder.size(block.shape()[axis], I32));
    let cut = (0..x.rank()).filter(|&axis| block.shape()[axis] != x.shape()[axis]);
    // With a block of no elements there would be nothing to read.
    let padded = (0..x.rank()).fold(block, |block, axis| match block.shape()[axis].is_dynamic() {
        true => block.pad_to(axis, x.shape()[axis], 0),
        false => block,
    });
    let is_written = cut.map(is_inside).fold(builder.scalar(1, Bool), |all, one| all & one);
    is_written.select(read(padded, x.shape(), place), x)
}
