//! StableHLO's shape refinement, as jaxlib 0.10.2 has it. It makes dynamic sizes static for XLA. A
//! portable module may be refined too, so these apply to every target.

use randhlo_hlo::{
    DType, Graph, Op, Operation, Result, Tensor, passes::DynamicSizes, sizes_without,
};

/// Rewrites the ops on dynamic sizes that refinement cannot see through.
pub fn keep_refinable(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::Gather { .. } | Op::Bitcast);
    graph.rewrite(matches, |node| refinable(&node).map_or_else(|| node.emit(), |x| vec![x]))
}

pub(super) fn refinable<'b>(node: &Operation<'_, 'b>) -> Option<Tensor<'b>> {
    let (x, ty) = (node.operands[0], &node.results[0]);
    match &node.op {
        Op::Gather { axes } => gather_of_windows(x, axes, node.operands[1]),
        Op::Bitcast if x.rank() != ty.rank() && !ty.is_static() => regroup(x, ty.dtype()),
        _ => None,
    }
}

/// Once it is refined, an op that indexes an empty axis is invalid, even where it never runs. So each
/// dynamic axis is padded to one element. For a backend that keeps its sizes, only gathers are padded.
pub fn pad_empty_axes(graph: Graph, sizes: DynamicSizes) -> Result<Graph> {
    let matches: fn(&Op) -> bool = match sizes {
        DynamicSizes::Kept => |op| matches!(op, Op::Gather { .. }),
        DynamicSizes::Refined => |op| {
            matches!(op.name(), "gather" | "scatter" | "dynamic_slice" | "dynamic_update_slice")
        },
    };
    graph.rewrite(matches, |node| {
        let (x, is_read) =
            (node.operands[0], matches!(node.op, Op::Gather { .. } | Op::DynamicSlice));
        if node.op == Op::DynamicSlice && !node.results[0].is_static() {
            return node.emit();
        }
        let sizes = || x.shape().iter().copied().enumerate().filter(|(_, size)| size.is_dynamic());
        let padded =
            sizes().fold(x, |x, (axis, size)| x.pad_to(axis, node.builder.at_least_one(size), 0));
        let operands = &[&[padded], &node.operands[1..]].concat();
        if is_read {
            return Operation { operands, ..node }.emit();
        }
        let updated = Operation { operands, results: vec![padded.ty().clone()], ..node }.emit()[0];
        vec![sizes().fold(updated, |x, (axis, size)| x.truncate(axis, size))]
    })
}

/// Refinement stops at a bitcast to another width, so this shifts the parts instead.
fn regroup(x: Tensor, dtype: DType) -> Option<Tensor> {
    let (x, to) = (x.bitcast(x.dtype().unsigned()?), dtype.unsigned()?);
    let (narrow, wide) = (to.bits().min(x.dtype().bits()), to.bits().max(x.dtype().bits()));
    let shifts = (0..wide).step_by(narrow as usize);
    let words = if to.bits() == wide {
        let placed = |(index, shift)| x.at(x.rank() - 1, index).cast(to) << shift;
        shifts.enumerate().map(placed).reduce(|word, part| word | part)?
    } else {
        let part = |shift: u32| ((x >> shift) & ((1u64 << narrow) - 1)).cast(to);
        x.builder().stack(&Vec::from_iter(shifts.map(part)), x.rank())
    };
    Some(words.bitcast(dtype))
}

/// A gather's window must be static, so each dynamic axis of it is indexed too.
fn gather_of_windows<'b>(x: Tensor<'b>, axes: &[usize], indices: Tensor<'b>) -> Option<Tensor<'b>> {
    let (builder, batch) = (x.builder(), indices.rank() - 1);
    let window: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let (added, rest): (Vec<usize>, Vec<_>) =
        window.iter().partition(|&&axis| x.shape()[axis].is_dynamic());
    if added.is_empty() {
        return None;
    }
    let indices = indices.at_least_32_bits();
    let shape =
        [&indices.shape()[..batch], &sizes_without(x.shape(), &[axes, &rest].concat())].concat();
    let all: Vec<_> = (0..x.rank()).filter(|axis| !rest.contains(axis)).collect();
    let place = |axis: &usize| match axes.binary_search(axis) {
        Ok(index) => indices.at(batch, index).spread_to(&shape),
        Err(_) => {
            builder.iota(&shape, batch + added.partition_point(|it| it < axis), indices.dtype())
        }
    };
    let gathered =
        x.gather(&all, builder.stack(&Vec::from_iter(all.iter().map(place)), shape.len()));
    let order = [added, rest].concat();
    let back =
        window.iter().filter_map(|axis| Some(batch + order.iter().position(|it| it == axis)?));
    Some(gathered.transpose(&Vec::from_iter((0..batch).chain(back))))
}
