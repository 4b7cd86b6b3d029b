//! Multinomial: several classes per row, by weight.

use super::{
    as_indices,
    choice::{choose, group_size, perturbed},
    columns_of, index_dtype, matrix,
    ranking::{List, Ranking, SPAN},
    table::Table,
    take,
};
use crate::Framework::{Aten, MegEngine, Onnx};
use crate::samplers::{
    parameters::dtype_attribute,
    rows::{across, greatest, summable},
    variates::Variates,
};
use crate::{
    Attribute, AttributeKind, Call, Domain, Results, Rule, Signature, registry::flushed, results,
};
use randhlo_hlo::{DType, Result, Tensor, TensorType, dims};
use randhlo_targets::ops::{Source, quotient};

pub(super) fn rules() -> Vec<Rule> {
    let count = Attribute::new("num_samples", AttributeKind::Integer, "the draws per row");
    let replacement =
        Attribute::new("replacement", AttributeKind::Flag, "whether a class may repeat");
    let law = Signature::new("Multinomial", "Draws classes in proportion to their weights")
        .operand("weights", DType::FLOATS, "[B, K], finite and at least 0; 0 is never drawn")
        .attribute(count.with_default(1))
        .attribute(replacement.with_default(false))
        .attribute(dtype_attribute(DType::INTEGERS))
        .result(
            "indices",
            "[B, num_samples], in [0, K); -1 in an invalid row or with no class left",
        )
        .any_size()
        .draws()
        .known_as([
            MegEngine
                .calls(&["MultinomialRNG"])
                .with("probs", "weights")
                .with_default("num_samples", "num_samples", 1)
                .with_default("replacement", "replacement", false),
            Onnx.calls(&["Multinomial"])
                .with("input", "weights")
                .with("sample_size", "num_samples")
                .fixing("replacement", true)
                .noting("for more than one sample, on the softmax of `input`"),
            Aten.calls(&["multinomial"])
                .with("self", "weights")
                .with("num_samples", "num_samples")
                .with_default("replacement", "replacement", false)
                .noting("a vector gains a leading axis. An invalid row gives -1, not an error"),
        ]);
    vec![Rule::new(law, multinomial)]
}

fn multinomial<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let weights = op.operand("weights")?;
    let &[rows, _] = weights.shape() else {
        return Err(op.invalid("weights", "be a matrix [B, K]"));
    };
    let dtype = index_dtype(op, matrix(op, "weights")?.0)?;
    let classes = weights.static_size(1);
    let (count, replacement) = (op.size("num_samples")?, op.flag("replacement")?);
    let expectation = format_args!("be at most the {classes} classes, without replacement");
    op.require(replacement || count <= classes.max(1), "num_samples", expectation)?;
    let shape = dims![rows, count];
    TensorType::of(&shape, dtype).check_limits()?;

    let noise = match count {
        0 => 0,
        1 => group_size(classes),
        _ if replacement => count,
        _ => classes,
    };
    let (source, key) = Source::reserve(op.key()?, &dims![rows, noise]);
    if weights.is_empty() || count == 0 {
        return Ok(results![as_indices(op.builder().full(-1, &shape, DType::I32), dtype), key]);
    }
    let weights = flushed(weights.cast(weights.dtype().widened()));
    let peak = greatest(weights);
    let is_valid = Domain::new(0.0..).contains(weights).all(&[1]) & peak.gt(0);
    let log_weights = weights.ln() - across(peak.ln(), weights);
    let drawn = match count {
        1 => choose(source, log_weights).unsqueeze(1),
        _ if replacement => with_replacement(source, summable(weights)),
        _ => without_replacement(source, log_weights, count),
    };
    Ok(results![as_indices(across(is_valid, drawn).select(drawn, -1), dtype), key])
}

/// Each draw descends a binary tree of sums (Wong and Easton, "An efficient method for weighted
/// sampling without replacement", 1980), with new bits at each level. They decide for the lighter
/// child, so a small weight keeps its precision and a zero is never reached.
fn with_replacement<'b>(source: Source<'b>, weights: Tensor<'b>) -> Tensor<'b> {
    let builder = source.builder();
    let (rows, classes) = (weights.shape()[0], weights.static_size(1));
    let leaves = classes.next_power_of_two().max(2);
    let parents = |level: &Tensor<'b>| {
        let width = level.static_size(1) / 2;
        (width > 1).then(|| level.reshape(&dims![rows, width, 2]).sum(&[2]))
    };
    let mut levels: Vec<_> =
        std::iter::successors(Some(weights.pad(1, 0, leaves - classes, 0)), parents).collect();
    levels.reverse();
    // The root is node 0, and the children of node i are at 2i and 2i + 1 here. Their own numbers
    // are greater by one.
    let children = builder.concatenate(&levels, 1).reshape(&dims![rows, leaves - 1, 2]);
    let (left, right) = (children.at(2, 0), children.at(2, 1));
    // The lighter child's share, with a sign for its side, so that a step reads one number.
    let share = quotient(left.min(right), left + right);
    let shares = right.lt(left).select(-share, share);
    let [_, node] = builder.while_loop(
        [builder.scalar(0, DType::U64), builder.full(0, source.shape(), DType::I32)],
        |[level, _]| level.lt(levels.len()),
        |[level, node]| {
            let share = take(shares, node);
            let u = source
                .branch(level)
                .once("unit", [], |source, []| source.bits().uniform(weights.dtype()));
            let signed = if share.dtype() == DType::F64 { DType::I64 } else { DType::I32 };
            let goes_right = u.lt(share.abs()).eq(share.bitcast(signed).lt(0));
            [level + 1, node * 2 + 1 + goes_right.cast(DType::I32)]
        },
    );
    node - (leaves - 1)
}

/// The classes with the greatest perturbed log-weights, in order (Efraimidis and Spirakis,
/// "Weighted random sampling with a reservoir", 2006).
///
/// Among millions of classes some scores are equal, and a top-k would favour the lower class. So it
/// only makes a generous shortlist, which is sorted with random bits to break the ties.
fn without_replacement<'b>(
    source: Source<'b>,
    log_weights: Tensor<'b>,
    count: usize,
) -> Tensor<'b> {
    let [for_scores, for_ties] = source.split();
    let scores = perturbed(for_scores, log_weights);
    let List { scores, classes } = match 2 * count + 16 {
        shortlist if shortlist < scores.static_size(1) => {
            Ranking::new(Table::new(scores, SPAN), shortlist, None).top(shortlist)
        }
        _ => List { scores, classes: columns_of(scores) },
    };
    let ties = for_ties.narrowed(scores.shape()).once("word", [], |source, []| source.bits().high);
    let classes = scores.gt(f64::NEG_INFINITY).select(classes, -1);
    let [_, _, classes] =
        scores
            .builder()
            .sort([scores, ties, classes], 1, |[a, i, _], [b, j, _]| a.gt(b) | a.eq(b) & i.lt(j));
    classes.slice(1, 0..count)
}
