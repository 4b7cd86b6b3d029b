//! Categorical, with temperature, top-k and top-p.

use super::{
    interval::Format,
    parameters::{dtype_attribute, number},
    rows::{
        across, as_indices, choose, first_greatest, greatest, group_size, index_type, take, top,
    },
    source::Source,
};
use crate::{Attribute, AttributeKind, Call, Result, Results, Rule, Signature, backend, results};
use randhlo_hlo::{DType, Tensor};

/// Less than the likeliest class can weigh, so any smaller `top_p` means the same.
const LEAST_TOP_P: f64 = 1e-10;

pub(super) fn rules() -> Vec<Rule> {
    let top_k =
        "keeps this many of the likeliest classes, the lower first among equals; 0 keeps all";
    let top_p = "then keeps the fewest likeliest classes that have this probability, in (0, 1]";
    let law = Signature::new("Categorical", "Draws a class from softmax(logits / temperature)")
        .operand("logits", DType::FLOATS, "the log-weights [..., K]; -inf is never drawn")
        .attribute(number("temperature", "at least 0; 0 takes the first maximum").with_default(1))
        .attribute(Attribute::new("top_k", AttributeKind::Integer, top_k).with_default(0))
        .attribute(number("top_p", top_p).with_default(1))
        .attribute(dtype_attribute(DType::INTEGERS))
        .result("index", "[...], in [0, K); -1 for a row with a NaN or with no possible class")
        .draws();
    vec![Rule::new(law, categorical)]
}

fn categorical<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let logits = op.operand("logits")?;
    let no_classes = || op.invalid("logits", "have an axis of classes");
    let (&classes, batch) = logits.shape().split_last().ok_or_else(no_classes)?;
    let rows = batch.iter().product();
    let dtype = index_type(op, "logits", [rows, classes])?;
    let (temperature, top_p) = (op.number("temperature")?, op.number("top_p")?);
    op.require((0.0..=f64::MAX).contains(&temperature), "temperature", "be finite and at least 0")?;
    op.require(top_p > 0.0 && top_p <= 1.0, "top_p", "lie in (0, 1]")?;
    let kept = match op.size("top_k")? {
        _ if temperature == 0.0 => 1,
        0 => classes,
        top_k => top_k.min(classes),
    };

    let (source, key) = Source::reserve(op.key()?, &[rows, group_size(kept)]);
    if logits.size() == 0 {
        return Ok(results![as_indices(op.builder().full(-1, batch, DType::I32), dtype), key]);
    }
    let logits = logits.reshape(&[rows, classes]).cast(logits.dtype().widened());
    let peak = greatest(logits);
    let class = if kept == 1 {
        first_greatest(logits)
    } else if kept < classes {
        let [logits, classes] = top(logits, kept);
        take(classes, nucleus(source, logits, peak, temperature, top_p))
    } else {
        nucleus(source, logits, peak, temperature, top_p)
    };
    let is_valid = backend::of(op.builder()).rows_without_nan(logits) & peak.gt(f64::NEG_INFINITY);
    let class = is_valid.select(class, -1);
    Ok(results![as_indices(class, dtype).reshape(batch), key])
}

/// A class from each row's nucleus (Holtzman et al., "The curious case of neural text
/// degeneration", 2020). `peak` is the row's greatest logit.
///
/// A class is in the nucleus if the classes ahead of it weigh less than `top_p` of the total. If a
/// draw is not, the nucleus lies ahead of it, so the next draw is among those classes alone. Each
/// round halves their weight on average, and nothing is sorted.
fn nucleus<'b>(
    source: Source<'b>,
    logits: Tensor<'b>,
    peak: Tensor<'b>,
    temperature: f64,
    top_p: f64,
) -> Tensor<'b> {
    let Format { least, greatest: most, .. } = Format::of(logits.dtype());
    // Clamped, so that classes at +inf share the row.
    let log_weight = |logits: Tensor<'b>| {
        (logits.min(most) - across(peak.min(most), logits)) * temperature.recip().clamp(least, most)
    };
    // `choose` pads to whole groups, which XLA would do anew in each round, and slowly.
    let classes = logits.shape()[1];
    let padding =
        if top_p < 1.0 { classes.next_multiple_of(group_size(classes)) - classes } else { 0 };
    let logits = logits.pad(1, 0, padding, f64::NEG_INFINITY);
    let [class, total] = choose(source.branch(0), logits, |logits, _| log_weight(logits));
    if top_p == 1.0 {
        return class;
    }
    let builder = source.builder();
    let [_, class, _] = builder.while_loop(
        [builder.scalar(1, DType::U64), class, total.gt(0)],
        |[round, _, is_unchecked]| round.le(classes) & is_unchecked.any(&[0]),
        |[round, class, is_unchecked]| {
            let logit = take(logits, class);
            let [next, ahead] = choose(source.branch(round), logits, |logits, classes| {
                let (logit, class) = (across(logit, logits), across(class, logits));
                let is_ahead = logits.gt(logit) | logits.eq(logit) & classes.lt(class);
                is_ahead.select(log_weight(logits), f64::NEG_INFINITY)
            });
            let is_outside = is_unchecked & ahead.ge(total * top_p.max(LEAST_TOP_P));
            [round + 1, is_outside.select(next, class), is_outside]
        },
    );
    class
}
