//! Permutation, Shuffle and its gradient.

use super::{integers::limits, parameters::dtype_attribute};
use crate::Derivative::{Linear, Through};
use crate::Framework::{Aten, MegEngine};
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, Step, results};
use randhlo_hlo::{DType, Result, Tensor, dims};
use randhlo_targets::ops::{Key, Source};

/// Up to this many items are sorted. A Feistel network needs a large domain to mix quickly. This
/// and [`MIXING_BITS`] are part of the format.
const MOST_SORTED: usize = 1 << 12;
/// The indices are computed as `I32`.
const MOST_ITEMS: usize = 1 << 31;
/// The joint law of any two cells' places in the grid is uniform to about this many bits.
const MIXING_BITS: u32 = 40;

pub(super) fn rules() -> Vec<Rule> {
    let axis =
        Attribute::new("axis", AttributeKind::Integer, "the axis to permute").with_default(0);
    let indices = Signature::new("Permutation", "The integers of [0, n) in random order")
        .attribute(Attribute::new("n", AttributeKind::Integer, "how many, at most 2^31"))
        .attribute(dtype_attribute(DType::INTEGERS))
        .result("indices", "[n]")
        .draws()
        .known_as([
            MegEngine.calls(&["PermutationRNG"]).noting("its size operand becomes `n`"),
            Aten.calls(&["randperm"]).with("n", "n"),
        ]);
    let forward = Signature::new("Shuffle", "Puts the slices along an axis in random order")
        .operand("x", DType::MOVABLE, "the input")
        .attribute(axis.clone())
        .result("y", "slice i is slice indices[i] of x")
        .result("indices", "i32; what Permutation gives for this key")
        .any_size()
        .draws()
        .known_as([MegEngine
            .calls(&["ShuffleRNG"])
            .fixing("axis", 0)
            .noting("the gradient is ShuffleBackward")]);
    let backward = Signature::new("ShuffleBackward", "The gradient of Shuffle, which undoes it")
        .operand("dy", DType::MOVABLE, "the gradient of y")
        .operand("indices", DType::INTEGERS, "the permutation that Shuffle gave")
        .attribute(axis.clone())
        .result("dx", "slice indices[i] is slice i of dy")
        .any_size();
    let again =
        Signature::new("Reorder", "Applies the permutation that Shuffle gave to another tensor")
            .operand("x", DType::MOVABLE, "the input")
            .operand("indices", DType::INTEGERS, "the permutation")
            .attribute(axis)
            .result("y", "slice i is slice indices[i] of x, or zeros if that is out of range")
            .any_size();
    let reordered = Step::new("Reorder", "x");
    vec![
        Rule::new(indices, permutation),
        Rule::new(forward, shuffle).derivative("x", Through(reordered)),
        Rule::new(backward, shuffle_backward).derivative("dy", Linear(reordered)),
        Rule::new(again, reorder).derivative("x", Linear(Step::new("ShuffleBackward", "dy"))),
    ]
}

fn permutation<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (n, dtype) = (op.size("n")?, op.dtype("dtype")?);
    let (indices, key) = random_order(op, "n", n)?;
    let room = limits(dtype).1 + 1;
    op.require(n as i128 <= room, "n", format_args!("be at most {room} for {dtype}"))?;
    Ok(results![indices.cast(dtype), key])
}

fn shuffle<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let x = op.operand("x")?;
    let axis = op.axis("axis", x)?;
    op.require_static("x", [axis])?;
    let (indices, key) = random_order(op, "x", x.static_size(axis))?;
    Ok(results![gathered(x, axis, indices), indices, key])
}

fn gathered<'b>(x: Tensor<'b>, axis: usize, indices: Tensor<'b>) -> Tensor<'b> {
    let back: Vec<_> = (1..=axis).chain([0]).chain(axis + 1..x.rank()).collect();
    if x.is_empty() { x } else { x.gather(&[axis], indices.unsqueeze(1)).transpose(&back) }
}

fn reorder<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (x, axis, indices) = with_indices(op, "x")?;
    let last = (x.static_size(axis).max(1) as i128 - 1).min(limits(indices.dtype()).1);
    let is_inside = (indices.ge(0) & indices.le(last)).broadcast_in_dim(x.shape(), &[axis]);
    Ok(results![is_inside.select(gathered(x, axis, indices), 0)])
}

fn shuffle_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (dy, axis, indices) = with_indices(op, "dy")?;
    if dy.is_empty() {
        return Ok(results![dy]);
    }
    let axis_first: Vec<_> = [axis].into_iter().chain(0..axis).chain(axis + 1..dy.rank()).collect();
    let slices = dy.transpose(&axis_first);
    Ok(results![dy.full_like(0).scatter(&[axis], indices.unsqueeze(1), slices, |_, new| new)])
}

/// The operand `name`, its axis, and an index for each of its slices.
fn with_indices<'b>(op: &Call<'b>, name: &str) -> Result<(Tensor<'b>, usize, Tensor<'b>)> {
    let x = op.operand(name)?;
    let axis = op.axis("axis", x)?;
    op.require_static(name, [axis])?;
    let n = x.shape()[axis];
    let indices = op.fitted("indices", &[n], format_args!("have the shape [{n}]"))?;
    // A backend checks the bounds in the type of the indices, so that type must hold the size.
    Ok((x, axis, indices.at_least_32_bits()))
}

/// A permutation of `n` items as `I32`. `name` is the input that gave `n`.
fn random_order<'b>(op: &Call<'b>, name: &str, n: usize) -> Result<(Tensor<'b>, Key<'b>)> {
    if n > MOST_ITEMS {
        return Err(op.over_limit(name, "give at most 2^31 items to permute"));
    }
    let (source, key) = Source::reserve(op.key()?, &dims![n]);
    let order = match n {
        0 | 1 => op.builder().full(0, &[n], DType::I32),
        2..=MOST_SORTED => by_sorting(source),
        _ => by_enciphering(source, n),
    };
    Ok((order.cast(DType::I32), key))
}

/// Sorts 52 random bits per item, so a given pair ties once in 2^52. Each index rides in the low
/// bits of its sort key, because sorting one array is much faster than two.
fn by_sorting(source: Source) -> Tensor {
    let (builder, index_bits) = (source.builder(), MOST_SORTED as u64 - 1);
    let index = builder.iota(source.shape(), 0, DType::U64);
    let keys = source.bits().joined() & !index_bits | index;
    let [sorted] = builder.sort([keys], 0, |[a], [b]| a.lt(b));
    sorted & index_bits
}

/// Enciphers each index, in linear time and with no sort keys to collide (Black and Rogaway,
/// "Ciphers with arbitrary finite domains", 2002).
///
/// The items fill a near-square grid. In turn, each column and then each row is rotated by a random
/// amount: a Feistel network whose round functions are tables of random numbers. Two items keep
/// their distance only while every rotation moves them alike, which for each pair of rounds has a
/// probability of 1 / side. That sets the number of rounds.
fn by_enciphering(source: Source, n: usize) -> Tensor {
    let builder = source.builder();
    let column_bits = n.ilog2().div_ceil(2);
    let (columns, rows) = (1usize << column_bits, n.div_ceil(1 << column_bits));
    let rounds = (MIXING_BITS + n.next_power_of_two().ilog2()).div_ceil(rows.min(columns).ilog2());
    let source = source.narrowed(&dims![rounds as usize, rows.max(columns)]);
    let turns = source.once("turns", [], |source, []| {
        // A column's turn goes in the high half of a word, and a row's in the low half.
        let bits = source.bits().joined();
        let down = ((bits >> 16) * rows) >> 48;
        (down << 16 | bits & (columns - 1)).cast(DType::U32)
    });
    let [_, order] = builder.while_loop(
        [builder.scalar(0, DType::U32), builder.iota(&[rows * columns], 0, DType::U32)],
        |[round, _]| round.lt(rounds),
        |[round, cell]| {
            let (turns, column) = (turns.take(round), cell & (columns - 1));
            let lower = (cell >> column_bits) + (turns.take(column) >> 16);
            // Unless `lower` is past the last row, the difference wraps to a greater number.
            let row = lower.min(lower - rows);
            [round + 1, row << column_bits | (column + turns.take(row)) & (columns - 1)]
        },
    );
    without_spares(order, n)
}

/// Cuts the items from `n` on out of the cycles of a permutation, which keeps it uniform.
fn without_spares<'b>(order: Tensor<'b>, n: usize) -> Tensor<'b> {
    let (builder, all) = (order.builder(), order.static_size(0));
    if all == n {
        return order;
    }
    let follow =
        |at: Tensor<'b>, spares: Tensor<'b>| at.lt(n).select(at, spares.take(at.max(n) - n));
    // Each step doubles the length of the runs of spares that are skipped.
    let [_, spares] = builder.while_loop(
        [builder.scalar(1, DType::U32), order.slice(0, n..all)],
        |[skipped, _]| skipped.lt(all - n),
        |[skipped, spares]| [skipped * 2, follow(spares, spares)],
    );
    follow(order.slice(0, 0..n), spares)
}
