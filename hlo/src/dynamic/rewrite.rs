//! Ops on dynamic sizes that a backend lacks, as gathers with computed indices.

use crate::{
    Builder,
    DType::{self, Bool, I32},
    Tensor, TensorType,
    ops::sizes_without,
    trace::Op,
};

impl<'b> Builder<'b> {
    /// The result of `op`, if it must be computed another way.
    pub(crate) fn rewrite(
        self,
        op: &Op,
        operands: &[Tensor<'b>],
        ty: &TensorType,
    ) -> Option<Tensor<'b>> {
        let shape = ty.shape();
        let needs_sizes =
            matches!(op, Op::Iota { .. } | Op::Broadcast { .. } | Op::Reshape | Op::Slice { .. });
        if needs_sizes && shape.contains(&TensorType::DYNAMIC) {
            self.fail(super::unnamed());
            return None;
        }
        let x = *operands.first()?;
        let is_symbol = |&size: &usize| TensorType::is_dynamic(size) && size != TensorType::DYNAMIC;
        if !operands.iter().map(|it| it.shape()).chain([shape]).flatten().any(is_symbol) {
            return None;
        }
        match op {
            // IREE makes a static reshape of a gather along the first axis alone.
            Op::Gather { axes } if axes[..] == [0] && !self.target().is_refined() => {
                let (indices, last) = (operands[1], operands[1].rank() - 1);
                let pairs = self.concatenate(&[indices.full_like(0), indices], last);
                Some(x.broadcast_to(&[&[1], x.shape()].concat()).gather(&[0, 1], pairs))
            }
            Op::Gather { axes } => gather_of_windows(x, axes, operands[1]),
            Op::Bitcast if x.rank() != ty.rank() => regroup(x, ty.dtype()),
            _ if self.target().is_refined() => None,
            // IREE cannot gather from a slice.
            Op::Slice { axis, range } => Some(read(x, shape, |own| {
                self.iota(shape, own, I32) + if own == *axis { range.start } else { 0 }
            })),
            &Op::Concatenate { axis } => Some(join(operands, axis, shape)),
            Op::Reshape => Some(reshape(x, shape)),
            Op::Broadcast { axes } => stretch(x, shape, axes),
            Op::DynamicSlice => {
                let starts = x.clamped(&operands[1..], shape);
                Some(read(x, shape, |axis| self.iota(shape, axis, I32) + starts[axis]))
            }
            Op::DynamicUpdateSlice => Some(update(x, operands[1], &operands[2..])),
            _ => None,
        }
    }
}

/// The tensor of `shape` whose elements are those of `x` at `place(axis)` along each of its axes.
fn read<'b>(x: Tensor<'b>, shape: &[usize], place: impl Fn(usize) -> Tensor<'b>) -> Tensor<'b> {
    match Vec::from_iter(0..x.rank()) {
        axes if axes.is_empty() => x.broadcast_to(shape),
        _ if x.size() == 0 || shape.contains(&0) => x.builder().full(0, shape, x.dtype()),
        axes => x.gather(
            &axes,
            x.builder().stack(&Vec::from_iter((0..x.rank()).map(place)), shape.len()),
        ),
    }
}

fn reshape<'b>(x: Tensor<'b>, shape: &[usize]) -> Tensor<'b> {
    let (builder, from) = (x.builder(), x.shape());
    let mut places = 0..shape.len();
    let kept = from.iter().map(|&size| places.find(|&axis| shape[axis] == size));
    if let Some(axes) = kept.collect::<Option<Vec<_>>>().filter(|_| x.size() > 0) {
        return x.broadcast_in_dim(shape, &axes);
    }
    // The axes that both shapes start with need no division.
    let same = from.iter().zip(shape).take_while(|(a, b)| a == b).count();
    let size = |sizes: &[usize]| builder.size(builder.product(sizes), I32);
    let term = |axis| builder.iota(shape, axis, I32) * size(&shape[axis + 1..]);
    let flat =
        (same..shape.len()).map(term).fold(builder.full(0, shape, I32), |sum, term| sum + term);
    read(x, shape, |axis| match from[axis] {
        _ if axis < same => builder.iota(shape, axis, I32),
        1 => flat.full_like(0),
        _ => flat / size(&from[axis + 1..]) % size(&from[axis..=axis]),
    })
}

/// A broadcast in which it is not known whether an axis is repeated. It reads nothing out of bounds,
/// even if the sizes disagree.
fn stretch<'b>(x: Tensor<'b>, shape: &[usize], axes: &[usize]) -> Option<Tensor<'b>> {
    let builder = x.builder();
    let is_plain =
        axes.iter().zip(x.shape()).all(|(&axis, &size)| size == 1 || size == shape[axis]);
    let last = |axis| builder.size(x.shape()[axis], I32) - 1;
    (!is_plain).then(|| read(x, shape, |axis| builder.iota(shape, axes[axis], I32).min(last(axis))))
}

/// Refinement stops at a bitcast to another width.
fn regroup(x: Tensor, dtype: DType) -> Option<Tensor> {
    let unsigned =
        |like: DType| DType::UNSIGNED.iter().copied().find(|it| it.bits() == like.bits());
    let (x, to) = (x.bitcast(unsigned(x.dtype())?), unsigned(dtype)?);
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

/// IREE cannot write a part whose elements are far apart into a dynamic result.
fn join<'b>(parts: &[Tensor<'b>], axis: usize, shape: &[usize]) -> Tensor<'b> {
    let place = parts[0].builder().iota(shape, axis, I32);
    let widened = |part: Tensor<'b>, start: usize| match part.shape()[axis] {
        1 => part.broadcast_to(shape),
        size => part.pad(axis, start, shape[axis] - start - size, 0),
    };
    let (mut joined, mut start) = (widened(parts[0], 0), parts[0].shape()[axis]);
    for &part in &parts[1..] {
        joined = place.ge(start).select(widened(part, start), joined);
        start += part.shape()[axis];
    }
    joined
}

fn update<'b>(x: Tensor<'b>, block: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
    let (builder, starts) = (x.builder(), x.clamped(starts, block.shape()));
    let place = |axis| builder.iota(x.shape(), axis, I32) - starts[axis];
    let is_inside =
        |axis| place(axis).ge(0) & place(axis).lt(builder.size(block.shape()[axis], I32));
    let cut = (0..x.rank()).filter(|&axis| block.shape()[axis] != x.shape()[axis]);
    // With a block of no elements there would be nothing to read.
    let padded = (0..x.rank()).fold(block, |block, axis| {
        match TensorType::is_dynamic(block.shape()[axis]) {
            true => block.pad_to(axis, x.shape()[axis], 0),
            false => block,
        }
    });
    let is_written = cut.map(is_inside).fold(builder.scalar(1, Bool), |all, one| all & one);
    is_written.select(read(padded, x.shape(), place), x)
}

/// A gather's window must be static, so each dynamic axis of it is indexed too.
fn gather_of_windows<'b>(x: Tensor<'b>, axes: &[usize], indices: Tensor<'b>) -> Option<Tensor<'b>> {
    let (builder, batch) = (x.builder(), indices.rank() - 1);
    let window: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let (added, rest): (Vec<usize>, Vec<_>) =
        window.iter().partition(|&&axis| TensorType::is_dynamic(x.shape()[axis]));
    if added.is_empty() {
        return None;
    }
    let indices = indices.at_least_32_bits();
    let shape =
        [&indices.shape()[..batch], &sizes_without(x.shape(), &[axes, &rest].concat())].concat();
    let all: Vec<_> = (0..x.rank()).filter(|axis| !rest.contains(axis)).collect();
    let place = |axis: &usize| match axes.binary_search(axis) {
        Ok(index) => indices.at(batch, index).broadcast_in_dim(&shape, &Vec::from_iter(0..batch)),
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
