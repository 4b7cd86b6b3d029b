//! FilterLogits, which gives the law that Categorical draws from, and the derivatives of both.
//!
//! Among the classes that are kept, the law is a softmax. So with q its probabilities and T the
//! temperature, the tangent of ln q is (dx - Σ q dx) / T there, and 0 where a class is cut.

use super::{NEVER, columns_of, matrix, nucleus::Nucleus, pool::Rows, settings::Settings, take};
use crate::Derivative::{Linear, Through, Zero};
use crate::{
    Call, Results, Rule, Signature, Step,
    registry::{flushed, shape_text},
    results,
    samplers::rows::across,
};
use randhlo_hlo::{DType, Dim, Result, Tensor};

const TANGENT: Step = Step::new("FilterLogitsTangent", "dlogits");
pub(super) const LOG_PROB_TANGENT: Step = Step::new("LogProbTangent", "dlogits");

pub(super) fn rules() -> Vec<Rule> {
    let log_probs = "[..., K], in f32 or f64; -inf where a class is cut, and NaN in an invalid row";
    let law = Signature::new("FilterLogits", "The log-probabilities that Categorical draws from")
        .operand("logits", DType::FLOATS, "the log-weights [..., K]")
        .with_settings()
        .result("log_probs", log_probs)
        .any_size();
    let derivative = |name, help, [takes, gives]: [&'static str; 2], (found, dtypes)| {
        Signature::new(name, help)
            .operand(takes, DType::FLOATS, "the vector")
            .operand("logits", DType::FLOATS, "the log-weights")
            .operand(found, dtypes, "what the forward op gave")
            .with_settings()
            .result(gives, "the vector's image")
            .any_size()
    };
    let (all, one) = (("log_probs", DType::FLOATS), ("index", DType::INTEGERS));
    let tangent =
        derivative(TANGENT.op, "The tangent of FilterLogits", ["dlogits", "dlog_probs"], all);
    let help = "The gradient of FilterLogits";
    let backward = derivative("FilterLogitsBackward", help, ["dlog_probs", "dlogits"], all);
    let help = "The tangent of Categorical's `log_prob`";
    let one_tangent = derivative(LOG_PROB_TANGENT.op, help, ["dlogits", "dlog_prob"], one);
    let help = "The gradient of Categorical's `log_prob`";
    let one_backward = derivative("LogProbBackward", help, ["dlog_prob", "dlogits"], one);
    vec![
        Rule::new(law, filter_logits)
            .derivative("logits", Through(TANGENT))
            .derivative("top_p", Zero)
            .derivative("min_p", Zero),
        Rule::new(tangent, filter_tangent)
            .derivative("dlogits", Linear(Step::new("FilterLogitsBackward", "dlog_probs"))),
        Rule::new(backward, filter_backward).derivative("dlog_probs", Linear(TANGENT)),
        Rule::new(one_tangent, log_prob_tangent)
            .derivative("dlogits", Linear(Step::new("LogProbBackward", "dlog_prob"))),
        Rule::new(one_backward, log_prob_backward)
            .derivative("dlog_prob", Linear(LOG_PROB_TANGENT)),
    ]
}

fn filter_logits<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let law = Law::read(op)?;
    Ok(results![law.log_probs().reshape(law.shape)])
}

fn filter_tangent<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let law = Law::read(op)?;
    let dlog_probs = law.tangent(law.by_class(op, "log_probs")?, law.by_class(op, "dlogits")?);
    Ok(results![dlog_probs.reshape(law.shape)])
}

fn filter_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let law = Law::read(op)?;
    Ok(results![law.gradient(law.by_class(op, "log_probs")?, law.by_class(op, "dlog_probs")?)])
}

fn log_prob_tangent<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let law = Law::read(op)?;
    let (class, dlogits) =
        (law.by_row(op, "index")?.saturated_to_i32(), law.by_class(op, "dlogits")?);
    let dlog_probs = law.tangent(law.log_probs(), dlogits);
    let dlog_prob =
        if dlog_probs.is_empty() { dlog_probs.sum(&[1]) } else { take(dlog_probs, class) };
    Ok(results![dlog_prob.reshape(law.batch())])
}

fn log_prob_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let law = Law::read(op)?;
    let (class, log_probs) = (law.by_row(op, "index")?.saturated_to_i32(), law.log_probs());
    let dlog_prob = across(law.by_row(op, "dlog_prob")?.cast(log_probs.dtype()), log_probs);
    let is_drawn = columns_of(log_probs).eq(across(class, log_probs));
    Ok(results![law.gradient(log_probs, is_drawn.select(dlog_prob, 0))])
}

/// The logits as a matrix, and their settings.
struct Law<'b> {
    logits: Tensor<'b>,
    /// The shape that they came in.
    shape: &'b [Dim],
    settings: Settings<'b>,
}

impl<'b> Law<'b> {
    fn read(op: &Call<'b>) -> Result<Self> {
        let (logits, batch) = matrix(op, "logits")?;
        let settings = Settings::read(op, batch, logits)?;
        Ok(Self { logits, shape: op.operand("logits")?.shape(), settings })
    }

    fn log_probs(&self) -> Tensor<'b> {
        let logits = flushed(self.logits.cast(self.logits.dtype().widened()));
        if logits.is_empty() {
            return logits;
        }
        let rows = Rows::new(self.logits, self.settings);
        let invalid =
            Nucleus { last: rows.whole.table.end(), weight: rows.peak.full_like(f64::NAN) };
        let parts = |pool: &_, is_wanted| Nucleus::of(&rows, pool, is_wanted).parts();
        let Nucleus { last, weight } = rows.by_pool(invalid.parts(), parts).into();
        let is_kept = last.covers(logits, columns_of(logits));
        is_kept.select(rows.common_log_weight(logits), NEVER) - across(weight.ln(), logits)
    }

    fn tangent(&self, log_probs: Tensor<'b>, dlogits: Tensor<'b>) -> Tensor<'b> {
        let where_kept = |x: Tensor<'b>| log_probs.eq(NEVER).select(0, x);
        let mean = where_kept(log_probs.exp() * dlogits).sum(&[1]);
        where_kept(self.settings.cooled(dlogits - across(mean, dlogits)))
    }

    /// The gradient, in the type and the shape of the operand.
    fn gradient(&self, log_probs: Tensor<'b>, dlog_probs: Tensor<'b>) -> Tensor<'b> {
        let where_kept = |x: Tensor<'b>| log_probs.eq(NEVER).select(0, x);
        let sum = across(where_kept(dlog_probs).sum(&[1]), log_probs);
        let dlogits = where_kept(self.settings.cooled(dlog_probs - log_probs.exp() * sum));
        dlogits.cast(self.logits.dtype()).reshape(self.shape)
    }

    fn batch(&self) -> &'b [Dim] {
        &self.shape[..self.shape.len() - 1]
    }

    /// An operand that has a number for each class, as a matrix in the type to compute in.
    fn by_class(&self, op: &Call<'b>, name: &str) -> Result<Tensor<'b>> {
        let x =
            op.fitted(name, self.shape, format_args!("have the shape {}", shape_text(self.shape)))?;
        Ok(x.reshape(self.logits.shape()).cast(self.logits.dtype().widened()))
    }

    /// An operand that has a number for each row, as a vector.
    fn by_row(&self, op: &Call<'b>, name: &str) -> Result<Tensor<'b>> {
        let expectation = format!("have the shape {}", shape_text(self.batch()));
        Ok(op.fitted(name, self.batch(), expectation)?.reshape(&self.logits.shape()[..1]))
    }
}
