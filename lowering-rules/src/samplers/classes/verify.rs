//! VerifyDraft: the step of speculative decoding that accepts or replaces a draft's tokens (Leviathan
//! et al., "Fast inference from transformers via speculative decoding", 2023).
//!
//! With p the target's law and q the draft's, a token is accepted with probability min(1, p / q). The
//! first that is not is replaced by a draw from max(p - q, 0). Each token then follows p exactly.

use super::{
    NEVER, as_indices,
    choice::{Choice, choose, group_size},
    columns_of, index_dtype, matrix,
    ranking::Ranking,
    take,
};
use crate::{
    Call, Results, Role, Rule, Signature,
    registry::shape_text,
    results,
    samplers::{parameters::dtype_attribute, rows::across, variates::Variates},
};
use randhlo_hlo::{DType, Result, Tensor, dims};
use randhlo_targets::ops::Source;

pub(super) fn rules() -> Vec<Rule> {
    let help = "Accepts a draft's tokens, and adds one, so that all follow the target's law";
    let tokens = "[..., n + 1]: the accepted tokens, one more, then -1; all -1 in an invalid row";
    let law = Signature::new("VerifyDraft", help)
        .operand("draft_tokens", DType::INTEGERS, "[..., n]; a shorter draft is padded with -1")
        .operand(
            "draft_log_probs",
            DType::FLOATS,
            "[..., n, K]: the laws that they were drawn from",
        )
        .operand("target_log_probs", DType::FLOATS, "[..., n + 1, K]: the laws to follow")
        .attribute(dtype_attribute(DType::INTEGERS))
        .result_as(Role::Class, "tokens", tokens)
        .result_as(Role::Class, "count", "[...]: how many of `tokens` are not -1, as i32")
        .any_size()
        .draws();
    vec![Rule::new(law, verify_draft)]
}

fn verify_draft<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (builder, (given, batch)) = (op.builder(), matrix(op, "draft_tokens")?);
    let (rows, length) = (given.shape()[0], given.static_size(1));
    let every_target = matrix(op, "target_log_probs")?.0;
    let (dtype, classes) = (index_dtype(op, every_target)?, every_target.static_size(1));
    let real = op.precision("draft_log_probs", every_target.dtype().widened())?;
    let laws = |name, steps: usize| {
        let shape = [batch, &dims![steps, classes]].concat();
        let laws =
            op.fitted(name, &shape, format_args!("have the shape {}", shape_text(&shape)))?;
        Result::<_>::Ok(Laws::new(laws.reshape(&dims![rows, steps, classes]), real))
    };
    let (draft, target) = (laws("draft_log_probs", length)?, laws("target_log_probs", length + 1)?);
    let (source, key) = Source::reserve(op.key()?, &dims![rows, length.max(group_size(classes))]);

    // The invalid marker is -1, or all ones in an unsigned type.
    let is_token = (!given).ne(0);
    let [tokens, count] = match every_target.is_empty() {
        true => [
            builder.full(-1, &dims![rows, length + 1], DType::I32),
            builder.full(0, &[rows], DType::I32),
        ],
        false => verify(source, given.saturated_to_i32(), leading(is_token), draft, target),
    };
    let tokens = as_indices(tokens, dtype).reshape(&[batch, &dims![length + 1]].concat());
    Ok(results![tokens, count.reshape(batch), key])
}

/// The tokens and their count, for drafts that have `drafted` tokens each.
fn verify<'b>(
    source: Source<'b>,
    tokens: Tensor<'b>,
    drafted: Tensor<'b>,
    draft: Laws<'b>,
    target: Laws<'b>,
) -> [Tensor<'b>; 2] {
    let [for_tests, for_token] = source.split();
    let (mut accepted, mut is_valid) = (drafted, leading(target.offsets.is_finite()).gt(drafted));
    if !tokens.is_empty() {
        let ratio = (target.of_tokens(tokens) - draft.of_tokens(tokens)).exp();
        let u = for_tests
            .narrowed(tokens.shape())
            .once("unit", [], |source, []| source.bits().uniform(ratio.dtype()));
        accepted = leading(u.lt(ratio)).min(drafted);
        let is_class = tokens.ge(0) & tokens.lt(target.scores.static_size(2));
        is_valid = is_valid & leading(is_class & draft.offsets.is_finite()).ge(drafted);
    }

    let mut log_weights = target.of_step(accepted);
    if !tokens.is_empty() {
        // ln(p - q), which keeps its precision where the two are close.
        let lead = log_weights - draft.of_step(accepted);
        let residual = lead.gt(0).select(log_weights + (-(-lead).exp_m1()).ln(), NEVER);
        // Only rounding can reject a token and leave no residual. The two laws are then the same.
        let is_residual = accepted.lt(drafted) & residual.exp().sum(&[1]).gt(0);
        log_weights = across(is_residual, residual).select(residual, log_weights);
    }
    let last = choose(for_token, log_weights);

    let tokens = tokens.pad(1, 0, 1, -1);
    let count = is_valid.select(accepted + 1, 0);
    let tokens =
        columns_of(tokens).eq(across(accepted, tokens)).select(across(last, tokens), tokens);
    [columns_of(tokens).lt(across(count, tokens)).select(tokens, -1), count]
}

/// How many flags each row has before its first false one.
fn leading(flags: Tensor) -> Tensor {
    let length = flags.static_size(1);
    flags.select(length, columns_of(flags)).reduce(&[1], length, Tensor::min)
}

/// A law for each step of each row. They are normalised here, since rounding to 16 bits leaves their
/// probabilities a sum that is off by up to a percent.
#[derive(Clone, Copy)]
struct Laws<'b> {
    /// [rows, steps, classes]
    scores: Tensor<'b>,
    /// The logarithm of each law's sum. It is not finite if the law has a NaN, a +inf or no class.
    offsets: Tensor<'b>,
}

impl<'b> Laws<'b> {
    fn new(scores: Tensor<'b>, real: DType) -> Self {
        let (builder, (steps, classes)) = (scores.builder(), scores.shape().split_at(2));
        if scores.is_empty() {
            return Self { scores, offsets: builder.full(f64::NAN, steps, real) };
        }
        let choice = Choice::new(scores.reshape(&[builder.product(steps), classes[0]]));
        let peak = Ranking::new(choice.table, 1, None).peak();
        let total = choice.totals(|scores, _| scores - across(peak, scores)).sum(&[1]);
        Self { scores, offsets: (peak + total.ln()).cast(real).reshape(steps) }
    }

    /// The log-probability of a token at each of the first steps.
    fn of_tokens(self, tokens: Tensor<'b>) -> Tensor<'b> {
        let (builder, tokens) = (tokens.builder(), tokens.unsqueeze(2));
        let [row, step] = [0, 1].map(|axis| builder.iota(tokens.shape(), axis, DType::I32));
        let scores = self.scores.gather(&[0, 1, 2], builder.concatenate(&[row, step, tokens], 2));
        scores.cast(self.offsets.dtype()) - self.offsets.slice(1, 0..tokens.static_size(1))
    }

    /// The log-probabilities at one `step` of each row.
    fn of_step(self, step: Tensor<'b>) -> Tensor<'b> {
        let scores = take(self.scores, step).cast(self.offsets.dtype());
        scores - across(take(self.offsets, step), scores)
    }
}
