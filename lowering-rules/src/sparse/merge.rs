//! Filling a minibatch, with one row for all the examples that share a signature.

use super::{MAX_COUNT, search::first_equal};
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, results};
use randhlo_hlo::{
    DType::{self, Bool, I32, U64},
    Result, dims,
};

pub(super) fn rules() -> Vec<Rule> {
    let merge = Signature::new("MinibatchMerge", "Fills a minibatch, merging equal examples")
        .operand("signatures", &[U64], "[N]: equal for equal examples; 0 never merges")
        .operand("costs", DType::NUMBERS, "[N,C]: the cost of each class")
        .operand("valid", &[Bool], "[N,C]: whether each class is allowed")
        .attribute(Attribute::new("batch_size", AttributeKind::Integer, "the number of rows"))
        .result("first", "the example that opened each row; -1 for an unused row")
        .result("costs", "each row's summed costs")
        .result("valid", "the `valid` of the example that opened each row")
        .result("count", "the number of rows in use")
        .result("consumed", "the number of examples taken; the next batch starts there");
    vec![Rule::new(merge, minibatch_merge)]
}

/// The loop over examples, without the loop. An example opens a row if it is the first with its
/// signature, and it is taken if the examples before it left a row unopened.
fn minibatch_merge<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (signatures, [examples]) = op.shaped("signatures", ["N"])?;
    let (costs, [_, classes]) = op.shaped("costs", ["N", "C"])?;
    let (valid, _) = op.shaped("valid", ["N", "C"])?;
    let rows = op.size("batch_size")?;
    op.require(rows > 0, "batch_size", "be at least 1")?;
    op.limit("batch_size", rows, "rows", MAX_COUNT)?;
    op.limit("signatures", examples, "examples", MAX_COUNT)?;

    let builder = op.builder();
    let example = builder.iota(&[examples], 0, I32);
    let opener = signatures.eq(0).select(example, first_equal(signatures));
    let opens = opener.eq(example).cast(I32);
    let opened_before = opens.cumsum(0) - opens;
    let is_taken = opened_before.lt(rows);
    // The examples that are not taken go to a spare row, which is then cut off.
    let row = is_taken.select(opened_before.take(opener), rows).unsqueeze(1);

    let first = builder.full(-1, &[rows + 1], I32).scatter(&[0], row, opener, |_, opener| opener);
    let wide = costs.dtype().widened();
    let sums = builder.full(0, &dims![rows + 1, classes], wide);
    let sums = sums.scatter(&[0], row, costs.cast(wide), |sum, cost| sum + cost);
    let [first, sums] = [first, sums].map(|x| x.slice(0, 0..rows));
    let is_used = first.ge(0);
    let valid = is_used.broadcast_in_dim(sums.shape(), &[0]) & valid.take(first);
    let [count, consumed] = [is_used, is_taken].map(|flags| flags.cast(I32).sum(&[0]));
    Ok(results![first, sums.cast(costs.dtype()), valid, count, consumed])
}
