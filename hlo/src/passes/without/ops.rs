//! Decomposes an op into others that give the same bits.

use super::Features;
use crate::DType::{Bool, I32};
use crate::Function::*;
use crate::{Builder, Dim, Graph, Op, Operation, Result, Tensor, replaced, sizes_without};

/// The results of an op, from other ops. It is `None` if this use of the op has no such form.
type Decomposition = for<'a, 'b> fn(&Operation<'a, 'b>) -> Option<Vec<Tensor<'b>>>;

/// A decomposition uses only the ops that come after it here, or that are not here at all.
const DECOMPOSITIONS: &[(&str, Decomposition)] = &[
    ("reduce_window", running_sum),
    ("sort", sort),
    ("scatter", scatter),
    ("gather", gather),
    ("case", case),
    ("while", unrolled),
    ("optimization_barrier", |barrier| Some(barrier.operands.into())),
    ("pad", pad),
    ("iota", iota),
    ("count_leading_zeros", elementwise),
    ("popcnt", elementwise),
    ("is_finite", elementwise),
    ("ceil", elementwise),
    ("remainder", elementwise),
    ("shift_right_logical", elementwise),
    ("xor", elementwise),
    ("not", elementwise),
    ("negate", elementwise),
];

/// The most steps of a loop, or rows of a table, that are written out one by one.
const MOST_UNROLLED: usize = 64;

/// Decomposes each op that the backend `lacks`, where it can.
pub fn remove_ops<'b>(graph: Graph<'b>, lacks: &Features) -> Result<Graph<'b>> {
    let mut wanted = DECOMPOSITIONS.iter().filter(|(name, _)| lacks.has_op(name));
    wanted.try_fold(graph, |graph, &(name, how)| decompose(graph, name, how))
}

/// Runs both sides of each branch, and selects their results.
pub fn select_branches(graph: Graph) -> Result<Graph> {
    decompose(graph, "case", case)
}

/// Turns each sort into a sorting network. IREE cannot schedule that loop on dynamic sizes, so there a
/// long sort counts the elements ahead of each instead.
pub fn sort_in_parallel(graph: Graph) -> Result<Graph> {
    decompose(graph, "sort", |op| {
        if op.results[0].is_static() { sort(op) } else { sort_by_counting(op) }
    })
}

/// Turns each running sum into log n shifted additions. A backend that takes its `reduce_window`
/// literally would make n² of them.
pub fn unroll_running_sums(graph: Graph) -> Result<Graph> {
    decompose(graph, "reduce_window", running_sum)
}

fn decompose<'b>(graph: Graph<'b>, name: &'static str, how: Decomposition) -> Result<Graph<'b>> {
    graph.rewrite(move |op| op.name() == name, move |op| how(&op).unwrap_or_else(|| op.emit()))
}

fn case<'b>(case: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let [on_true, on_false] = [1, 0].map(|it| case.builder.inline(&case.regions[it], &[]));
    let select = |(yes, no)| case.operands[0].ne(0).select(yes, no);
    Some(on_true.into_iter().zip(on_false).map(select).collect())
}

fn running_sum<'b>(sum: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let Op::RunningSum { axis } = sum.op else { return None };
    let (mut sums, length) = (sum.operands[0], sum.operands[0].static_size(axis));
    for distance in (0..=(length - 1).ilog2()).map(|step| 1 << step) {
        sums = sums + sums.slice(axis, 0..length - distance).pad(axis, distance, 0, 0);
    }
    Some(vec![sums])
}

/// Batcher's bitonic network, in the form in which every exchange puts the lesser element first. A place
/// past the end then acts as the greatest element, so the length need not be a power of two.
fn sort<'b>(sort: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (builder, &Op::Sort { axis }) = (sort.builder, &sort.op) else { return None };
    let length = sort.results[0].shape()[axis].known().filter(|&length| length < 1 << 30)?;
    if length < 2 {
        return Some(sort.operands.into());
    }
    // In each step, a place's partner differs from it in these bits.
    let merge =
        |bits: u32| [(1 << bits) - 1].into_iter().chain((0..bits - 1).rev().map(|bit| 1 << bit));
    let flips: Vec<i32> = (1..=length.next_power_of_two().ilog2()).flat_map(merge).collect();
    let mut order = sort.operands[0].axes();
    order.swap(0, axis);
    let mut state = Vec::from_iter(sort.operands.iter().map(|x| x.transpose(&order)));
    let shape = state[0].shape();
    // Each element carries its first place, which breaks ties and so keeps the sort stable.
    state.push(builder.iota(shape, 0, I32));
    if sort.results[0].is_static() {
        // IREE 3.14 cannot schedule a loop that starts from the same `iota` twice.
        state = builder.barrier(&state);
    }

    let precedes = |a: &[Tensor<'b>], b: &[Tensor<'b>]| {
        let pairs = a.iter().zip(b).take(a.len() - 1).flat_map(|(&a, &b)| [a, b]);
        builder.inline_elementwise(&sort.regions[0], &Vec::from_iter(pairs))[0]
    };
    let sorted = builder.repeat(builder.scalar(flips.len(), I32), &state, |step, own| {
        let place = builder.iota(&[length], 0, I32);
        let partner = place ^ builder.vector(&flips, I32).take(step);
        let partner = partner.lt(length).select(partner, place);
        let other = Vec::from_iter(own.iter().map(|x| x.take(partner)));
        let came_first = other[own.len() - 1].lt(own[own.len() - 1]);
        let is_lesser = precedes(&other, own) | !precedes(own, &other) & came_first;
        let swaps = is_lesser.eq(place.lt(partner).spread_to(shape));
        own.iter().zip(other).map(|(&own, other)| swaps.select(other, own)).collect()
    });
    Some(sorted[..sort.operands.len()].iter().map(|x| x.transpose(&order)).collect())
}

/// Sorts by n² comparisons, none of which waits for another. A short sort stays as it is.
fn sort_by_counting<'b>(sort: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (builder, shape, &Op::Sort { axis }) = (sort.builder, sort.results[0].shape(), &sort.op)
    else {
        return None;
    };
    if shape[axis].is_below(128) {
        return None;
    }
    // Each element meets every other of its row along a new last axis.
    let (pairs, last, axes) =
        ([shape, &[shape[axis]]].concat(), shape.len(), sort.operands[0].axes());
    let along =
        |x: Tensor<'b>, side: usize| x.broadcast_in_dim(&pairs, &replaced(&axes, axis, side));
    let precedes = |sides: [usize; 2]| {
        let arguments = sort.operands.iter().flat_map(|&x| sides.map(|side| along(x, side)));
        builder.inline_elementwise(&sort.regions[0], &Vec::from_iter(arguments))[0]
    };
    let [own, other] = [axis, last].map(|side| builder.iota(&pairs, side, I32));
    let is_ahead = precedes([last, axis]) | !precedes([axis, last]) & other.lt(own);
    let sources =
        along(is_ahead.cast(I32).sum(&[last]), last).eq(own).select(other, 0).sum(&[last]);
    let place = |&it: &usize| if it == axis { sources } else { builder.iota(shape, it, I32) };
    let places = builder.stack(&Vec::from_iter(axes.iter().map(place)), last);
    Some(sort.operands.iter().map(|x| x.gather(&axes, places)).collect())
}

/// A loop whose condition follows from constants.
fn unrolled<'b>(repeat: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let mut state = repeat.operands.to_vec();
    for _ in 0..=MOST_UNROLLED {
        if repeat.builder.inline(&repeat.regions[0], &state)[0].known()? == 0.0 {
            return Some(state);
        }
        state = repeat.builder.inline(&repeat.regions[1], &state);
    }
    None
}

fn pad<'b>(pad: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (&Op::Pad { axis, before }, &[x, value]) = (&pad.op, pad.operands) else { return None };
    let after = pad.results[0].shape()[axis].known()? - x.shape()[axis].known()? - before;
    let filling =
        |size: usize| (size > 0).then(|| value.broadcast_to(&replaced(x.shape(), axis, size)));
    let parts = Vec::from_iter([filling(before), Some(x), filling(after)].into_iter().flatten());
    Some(vec![pad.builder.concatenate(&parts, axis)])
}

/// The sum of a row's number and a column's, so that the constants hold only 2 √n elements.
fn iota<'b>(iota: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (&Op::Iota { axis }, ty) = (&iota.op, &iota.results[0]) else { return None };
    let size = ty.shape()[axis].known().filter(|&size| size < 1 << 30)?;
    let grid = [size.isqrt() + 1; 2];
    let steps = |step: usize, axis: usize| {
        let numbers = Vec::from_iter((0..grid[0]).map(|index| index * step));
        iota.builder.vector(&numbers, I32).broadcast_in_dim(&grid, &[axis])
    };
    let counted = (steps(grid[1], 0) + steps(1, 1)).flatten().slice(0, 0..size);
    Some(vec![counted.cast(ty.dtype()).broadcast_in_dim(ty.shape(), &[axis])])
}

/// A short table is selected from, and a long one is read in a loop.
fn gather<'b>(gather: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (Op::Gather { axes }, &[table, indices]) = (&gather.op, gather.operands) else {
        return None;
    };
    let (builder, shape) = (gather.builder, gather.results[0].shape());
    if let [axis] = axes[..]
        && table.shape()[axis].is_below(MOST_UNROLLED + 1)
    {
        let index = indices.saturated_to_i32().at(indices.rank() - 1, 0).spread_to(shape);
        let row = |row| table.at(axis, row).broadcast_to(shape);
        let later = |earlier, next| index.ge(next).select(row(next), earlier);
        return Some(vec![(1..table.static_size(axis)).fold(row(0), later)]);
    }
    let window = axes.iter().fold(table.shape().to_vec(), |all, &axis| replaced(&all, axis, 1));
    let each = [&[1.into()], &sizes_without(table.shape(), axes)[..]].concat();
    let empty = builder.full(0, &replaced(&each, 0, count(indices)), table.dtype());
    let read = each_index(empty, indices, |read, turn, index| {
        let slice = table.dynamic_slice(&starts(builder, table.rank(), axes, index), &window);
        read.dynamic_update_slice(slice.reshape(&each), &starts(builder, each.len(), &[0], &[turn]))
    });
    Some(vec![read.reshape(shape)])
}

/// A loop combines one update at a time, and puts back what it finds if the index is out of bounds.
fn scatter<'b>(scatter: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (builder, &[x, indices, updates]) = (scatter.builder, scatter.operands) else {
        return None;
    };
    let (axes, window) = match &scatter.op {
        Op::Scatter { axes } => {
            (axes.clone(), axes.iter().fold(x.shape().to_vec(), |all, &it| replaced(&all, it, 1)))
        }
        _ => (Vec::from_iter(0..indices.static_size(1)), updates.shape()[1..].to_vec()),
    };
    if x.is_empty() {
        return Some(vec![x]);
    }
    let updates = updates.reshape(&[&[count(indices)], &window[..]].concat());
    Some(vec![each_index(x, indices, |x, turn, index| {
        let (size, at) = (|it: Dim| builder.size(it, I32), starts(builder, x.rank(), &axes, index));
        let fits = |&axis: &usize| {
            at[axis].ge(0) & at[axis].le(size(x.shape()[axis]) - size(window[axis]))
        };
        let is_inside = axes.iter().map(fits).fold(builder.scalar(1, Bool), |all, one| all & one);
        let own = starts(builder, updates.rank(), &[0], &[turn]);
        let new = updates.dynamic_slice(&own, &replaced(updates.shape(), 0, 1)).reshape(&window);
        let old = x.dynamic_slice(&at, &window);
        let combined = builder.inline_elementwise(&scatter.regions[0], &[old, new])[0];
        x.dynamic_update_slice(is_inside.select(combined, old), &at)
    })])
}

/// How many index vectors there are.
fn count(indices: Tensor) -> Dim {
    indices.builder().product(&indices.shape()[..indices.rank() - 1])
}

/// A loop over the index vectors. `step` gets the state, the turn, and the vector as `I32` scalars.
fn each_index<'b>(
    state: Tensor<'b>,
    indices: Tensor<'b>,
    step: impl FnOnce(Tensor<'b>, Tensor<'b>, &[Tensor<'b>]) -> Tensor<'b>,
) -> Tensor<'b> {
    let (builder, turns) = (state.builder(), count(indices));
    if turns == 0 {
        return state;
    }
    let width = indices.static_size(indices.rank() - 1);
    let indices = indices.saturated_to_i32().reshape(&[turns, width.into()]);
    builder.repeat(builder.size(turns, I32), &[state], |turn, state| {
        let row = indices.dynamic_slice(&starts(builder, 2, &[0], &[turn]), &[1, width]).flatten();
        vec![step(state[0], turn, &Vec::from_iter((0..width).map(|place| row.at(0, place))))]
    })[0]
}

/// A start for each of `rank` axes: `index` along `axes`, and 0 along the others.
fn starts<'b>(
    builder: Builder<'b>,
    rank: usize,
    axes: &[usize],
    index: &[Tensor<'b>],
) -> Vec<Tensor<'b>> {
    let start = |axis| axes.binary_search(&axis).map_or(builder.scalar(0, I32), |it| index[it]);
    (0..rank).map(start).collect()
}

fn elementwise<'b>(map: &Operation<'_, 'b>) -> Option<Vec<Tensor<'b>>> {
    let (&Op::Map(function), x) = (&map.op, map.operands[0]) else { return None };
    let (other, dtype) = (*map.operands.last()?, x.dtype());
    Some(vec![match function {
        // Once every bit below the highest one is set, the zeros that remain are the leading ones.
        LeadingZeros => {
            let distances = (0..dtype.bits().ilog2()).map(|step| 1 << step);
            count_ones(!distances.fold(x, |x, distance| x | x >> distance))
        }
        CountOnes => count_ones(x),
        IsFinite => x.abs().lt(f64::INFINITY),
        Ceil => -(-x).floor(),
        Rem if dtype.is_integer() => x - x / other * other,
        Shr => shift_right_by_sign(x, other),
        Xor if dtype == Bool => x.ne(other),
        Xor => (x | other) - (x & other),
        Not if dtype == Bool => x.eq(0),
        Not => x.full_like(0) - x - 1,
        Neg if dtype.is_integer() => 0 - x,
        Neg => x * -1,
        _ => return None,
    }])
}

/// Adds neighbouring fields of 1, 2, 4 and more bits. Each mask also clears the copies of a sign.
fn count_ones(x: Tensor) -> Tensor {
    let ones = u64::MAX >> (64 - x.dtype().bits());
    (0..x.dtype().bits().ilog2()).map(|step| 1u32 << step).fold(x, |x, width| {
        let fields = ones / ((1 << width) + 1);
        (x & fields) + (x >> width & fields)
    })
}

/// A logical shift from an arithmetic one, for a distance below the width.
fn shift_right_by_sign<'b>(x: Tensor<'b>, distance: Tensor<'b>) -> Tensor<'b> {
    let width = x.dtype().bits();
    let shifted = x.builder().emit(Op::Map(Sar), &[x, distance], x.ty().clone());
    let copies = !x.full_like(0) << (i64::from(width) - 1 - distance) << 1;
    let is_within = distance.lt(width) & distance.ge(0);
    is_within.select(shifted & !copies, 0)
}
