//! Runs a costly branch for the elements of a batch that take it, one after another.

use super::batch::Value;
use crate::DType::{BF16, I16, I32};
use crate::{Block, Tensor, builder::Replay};

/// How a batch runs a [costly branch](Tensor::branch_with_cost).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CostlyBranches {
    /// It runs on the whole batch at once, like any other branch.
    Together,
    /// The elements that take it run one after another, if the batch has one static axis.
    InTurns,
}

/// `others`, with what `branch` gives for each element that takes it. A loop runs the branch as it
/// was written, with no batch axes, on one such element in each turn. `around` has the values that it captures.
pub(super) fn in_turns<'b>(
    branch: &Block,
    around: &Replay<Value<'b>>,
    is_taken: Tensor<'b>,
    others: &[Tensor<'b>],
) -> Vec<Tensor<'b>> {
    let (builder, is_taken) = (is_taken.builder(), is_taken.cast(I32));
    let elements = builder.iota(is_taken.shape(), 0, I32);
    let [_, takers_first] = builder.sort([is_taken, elements], 0, |[a, _], [b, _]| a.gt(b));
    let read = |id| (id, reader(around.find(id).expect("it is made before the branch")));
    let captured = Vec::from_iter(branch.captured().into_iter().map(read));
    builder.repeat(is_taken.sum(&[0]), others, |turn, results| {
        let (element, copies) = (takers_first.take(turn), Replay::default());
        for (id, read) in captured {
            copies.define(id..id + 1, [read(element)]);
        }
        let write = |(all, own): (&Tensor<'b>, Tensor<'b>)| {
            let starts = [vec![element], vec![element.full_like(0); own.rank()]].concat();
            all.dynamic_update_slice(own.unsqueeze(0), &starts)
        };
        results.iter().zip(builder.copy_block(&copies, branch, &[])).map(write).collect()
    })
}

/// Reads any element's part of a value, inside a loop.
///
/// A backend may widen a whole `BF16` tensor to cut it, or to give its axes another layout for the loop.
/// So that enters the loop as a matrix, and is cut as bits, in a call that no compiler moves out.
fn reader<'b>((x, varies): Value<'b>) -> impl Fn(Tensor<'b>) -> Tensor<'b> {
    let builder = x.builder();
    let matrix = (varies && x.dtype() == BF16)
        .then(|| x.reshape(&[x.shape()[0], builder.product(&x.shape()[1..])]));
    move |element| match matrix {
        Some(matrix) => {
            let row = builder.once_capturing("randhlo_part", || matrix.bitcast(I16).take(element));
            row.reshape(&x.shape()[1..]).bitcast(BF16)
        }
        None if varies => x.take(element),
        None => x,
    }
}
