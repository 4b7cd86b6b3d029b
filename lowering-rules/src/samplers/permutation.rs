//! Permutation and any items of it, Shuffle and its gradient.

use super::{feistel::Grid, integers::limits, parameters::dtype_attribute};
use crate::Derivative::{Linear, Through};
use crate::Framework::{Aten, MegEngine};
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, Step, results};
use randhlo_hlo::{DType, Result, Tensor, dims};
use randhlo_targets::ops::{Key, Source};

/// Up to this many items are sorted. A Feistel network needs a large domain to mix quickly. This is part of the format.
const MOST_SORTED: usize = 1 << 12;
/// The indices are computed as `I32`.
const MOST_ITEMS: usize = 1 << 31;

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
    let items = Signature::new("PermutationAt", "Any items of Permutation, in memory near √n")
        .operand("index", DType::INTEGERS, "places in [0, n)")
        .attribute(Attribute::new("n", AttributeKind::Integer, "how many, at most 2^31"))
        .attribute(dtype_attribute(DType::INTEGERS))
        .result("items", "what Permutation gives at `index` for this key; -1 for a place outside")
        .any_size()
        .draws();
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
        Rule::new(items, permutation_at),
        Rule::new(forward, shuffle).derivative("x", Through(reordered)),
        Rule::new(backward, shuffle_backward).derivative("dy", Linear(reordered)),
        Rule::new(again, reorder).derivative("x", Linear(Step::new("ShuffleBackward", "dy"))),
    ]
}

fn permutation<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (source, key) = reserve(op, "n", op.size("n")?)?;
    let dtype = item_dtype(op)?;
    Ok(results![random_order(source).cast(dtype), key])
}

fn permutation_at<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (n, index) = (op.size("n")?, op.operand("index")?);
    let ((source, key), dtype) = (reserve(op, "n", n)?, item_dtype(op)?);
    let last = (n as i128 - 1).min(limits(index.dtype()).1);
    let is_inside = index.ge(0) & index.le(last.max(0)) & u8::from(n > 0);
    let index = is_inside.select(index, 0).cast(DType::U32);
    let items = match n > MOST_SORTED {
        true => Grid::new(source).at(index),
        false => random_order(source).take(index),
    };
    Ok(results![items.cast(dtype).invalid_unless(is_inside), key])
}

/// The attribute `dtype`, which must hold the integers below `n`.
fn item_dtype(op: &Call) -> Result<DType> {
    let dtype = op.dtype("dtype")?;
    let room = limits(dtype).1 + 1;
    op.require(op.integer("n")? <= room, "n", format_args!("be at most {room} for {dtype}"))?;
    Ok(dtype)
}

fn shuffle<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let x = op.operand("x")?;
    let axis = op.axis("axis", x)?;
    op.require_static("x", [axis])?;
    let (source, key) = reserve(op, "x", x.static_size(axis))?;
    let indices = random_order(source);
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

/// The bits for a permutation of `n` items, and the next key. `name` is the input that gave `n`.
fn reserve<'b>(op: &Call<'b>, name: &str, n: usize) -> Result<(Source<'b>, Key<'b>)> {
    if n > MOST_ITEMS {
        return Err(op.over_limit(name, "give at most 2^31 items to permute"));
    }
    Ok(Source::reserve(op.key()?, &dims![n]))
}

/// A permutation of the source's elements, as `I32`.
fn random_order(source: Source) -> Tensor {
    let order = match source.shape()[0] {
        n if n.is_below(2) => source.builder().full(0, &[n], DType::I32),
        n if n.is_below(MOST_SORTED + 1) => by_sorting(source),
        _ => Grid::new(source).all(),
    };
    order.cast(DType::I32)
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
