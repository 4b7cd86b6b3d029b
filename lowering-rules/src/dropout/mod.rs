//! The dropout family. Dropout and AlphaDropout differ only in what they do with an element once its fate is
//! known; [`rate`], [`decisions`] and [`mask`] serve both.

mod alpha;
mod decisions;
mod mask;
mod packed;
mod rate;
mod rrelu;
mod signatures;
mod slopes;

use crate::{
    Call,
    Derivative::{Linear, Through},
    Key, Result, Results, Rule, Step, backend, results,
};
use mask::Mask;
use randhlo_hlo::Tensor;
use rate::Rate;
use slopes::{of_rate, rescaled};

pub(crate) fn rules() -> Vec<Rule> {
    let [dropout, dropout_backward] = signatures::dropout();
    let [alpha, alpha_backward, alpha_redrawn] = signatures::alpha_dropout();
    const RATE: &[&str] = &["drop_prob"];
    let (masked, alpha_masked) =
        (Step::new("DropoutBackward", "dy"), Step::new("AlphaDropoutBackward", "dy"));
    let redrawn = Step::new("AlphaDropoutRedrawn", "x");
    let masked = vec![
        Rule::new(dropout, |op| forward(op, rescale))
            .derivative("x", Through(masked))
            .derivative("x", Linear(Step::new("Dropout", "x")))
            .slopes("DropoutSlope", RATE, |op| of_rate(op, "y", rescaled)),
        Rule::new(dropout_backward, |op| backward(op, rescale))
            .derivative("dy", Linear(masked))
            .slopes("DropoutBackwardSlope", RATE, |op| of_rate(op, "dx", rescaled)),
        Rule::new(alpha, |op| forward(op, alpha::saturate))
            .derivative("x", Through(alpha_masked))
            .derivative("x", Through(redrawn))
            .slopes("AlphaDropoutSlope", RATE, |op| of_rate(op, "y", alpha::shifted)),
        Rule::new(alpha_backward, |op| backward(op, alpha::gradient))
            .derivative("dy", Linear(alpha_masked))
            .slopes("AlphaDropoutBackwardSlope", RATE, |op| of_rate(op, "dx", alpha::rescaled)),
        Rule::new(alpha_redrawn, |op| forward(op, alpha::gradient))
            .derivative("x", Linear(redrawn))
            .slopes("AlphaDropoutRedrawnSlope", RATE, |op| of_rate(op, "y", alpha::rescaled)),
    ];
    [masked, rrelu::rules()].concat()
}

/// What an op makes of `x`, given which elements to keep, for a valid p below 1.
type Formula = for<'b> fn(x: Tensor<'b>, keep: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b>;

/// x / (1 - p) where an element survives, 0 elsewhere: by selection, so a dropped NaN is 0.
fn rescale<'b>(x: Tensor<'b>, keep: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b> {
    backend::of(x.builder()).zero_unless(keep, x * rate.scale(x))
}

fn forward<'b>(op: &Call<'b>, formula: Formula) -> Result<Results<'b>> {
    let (x, key) = (op.operand("x")?, op.key()?);
    let mask = &Mask::read(op, x)?;
    let Some(rate) = Rate::read(op, mask.shape())? else {
        return Ok(results![x, mask.all_kept(), key]);
    };
    let compute = |x, rate: &Rate<'b>, key: &Key<'b>| {
        let (keep, stored) = decisions::draw(key, mask, rate);
        (apply(formula, x, keep, rate), stored)
    };
    if mask.is_stored() || rate.certain_fate().is_some() || decisions::is_inline(&key, mask, &rate)
    {
        let (y, stored) = compute(x, &rate, &key);
        return Ok(results![y, stored, decisions::skip(key, mask, &rate)]);
    }
    // The gradient draws the same bits again. As one unit with x, the two draws are not merged,
    // and their result is not held in between.
    let y = key.once("dropout", &[&[x], &rate.captures()[..]].concat(), |key, inner| {
        compute(inner[0], &rate.within(key.builder(), &inner[1..]), &key).0
    });
    Ok(results![y, None, decisions::skip(key, mask, &rate)])
}

fn backward<'b>(op: &Call<'b>, formula: Formula) -> Result<Results<'b>> {
    let dy = op.operand("dy")?;
    let mask = Mask::read(op, dy)?;
    let keep = mask.load(op)?;
    let rate = Rate::read(op, mask.shape())?;
    Ok(results![rate.map_or(dy, |rate| apply(formula, dy, keep, &rate))])
}

/// A 16-bit float is computed in f32 and rounded once; a scale rounded to bf16 would bias y.
fn apply<'b>(formula: Formula, x: Tensor<'b>, keep: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b> {
    let y = formula(x.cast(x.dtype().widened()), keep.broadcast_to(x.shape()), rate);
    rate.settle_extremes(y).cast(x.dtype())
}
