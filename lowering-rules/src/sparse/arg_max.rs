//! The best class among some candidates.

use super::MAX_COUNT;
use crate::{Call, Results, Role, Rule, Signature, registry::flushed, results};
use randhlo_hlo::{
    DType::{self, Bool, I32},
    Result, Tensor,
};

pub(super) fn rules() -> Vec<Rule> {
    let signature = |name, help| {
        Signature::new(name, help)
            .operand("scores", DType::NUMBERS, "[B,C]: the score of each class")
            .result_as(
                Role::Class,
                "index",
                "[B]: the first candidate with the top score; -1 if there is none",
            )
    };
    let valid = signature("ArgMaxValid", "The best of the valid classes");
    let valid = valid.operand("valid", &[Bool], "[B,C]: whether each class is a candidate");
    let zero_cost = signature("ArgMaxZeroCost", "The best of the classes that cost nothing");
    let zero_cost = zero_cost.operand("costs", DType::NUMBERS, "[B,C]: 0 for a candidate");
    vec![
        Rule::new(valid, |op| arg_max(op, "valid", |valid| valid)),
        Rule::new(zero_cost, |op| arg_max(op, "costs", |costs| flushed(costs).eq(0))),
    ]
}

/// A class that is no candidate is marked by its index, because any score could be a real one.
fn arg_max<'b>(
    op: &Call<'b>,
    filter: &'static str,
    is_candidate: fn(Tensor<'b>) -> Tensor<'b>,
) -> Result<Results<'b>> {
    let (scores, [_, classes]) = op.shaped("scores", ["B", "C"])?;
    let (filter, _) = op.shaped(filter, ["B", "C"])?;
    op.limit("scores", classes, "classes", MAX_COUNT)?;

    let builder = op.builder();
    let index = is_candidate(filter).select(builder.iota(scores.shape(), 1, I32), -1);
    let none = [builder.scalar(0, scores.dtype()), builder.scalar(-1, I32)];
    let [_, index] = builder.reduce([flushed(scores), index], none, &[1], |[a, i], [b, j]| {
        let is_better = outranks(a, b) | (!outranks(b, a) & i.lt(j));
        let wins = j.lt(0) | (i.ge(0) & is_better);
        [wins.select(a, b), wins.select(i, j)]
    });
    Ok(results![index])
}

/// `a > b`, with NaN above every number as in NumPy's argmax. A reduction needs a total order.
fn outranks<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    b.eq(b) & !a.le(b)
}
