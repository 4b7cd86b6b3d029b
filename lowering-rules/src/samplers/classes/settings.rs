//! The settings of a draw: temperature, top-k, top-p and min-p, each for all rows or for each row.

use super::NEVER;
use crate::{
    Attribute, AttributeKind, Call, Signature,
    registry::shape_text,
    samplers::{interval::Format, parameters::number, rows::across},
};
use randhlo_hlo::{DType, Dim, Result, Tensor};

/// The likeliest class has more probability than this, so any smaller `top_p` keeps only that class.
const LEAST_TOP_P: f64 = 1e-10;
/// A sum of probabilities reaches `top_p` if it is short by no more than this many epsilons of it. Else the
/// order of the additions would decide whether 0.5 and 0.3 reach 0.8, and that order varies with the batch.
const TOP_P_SLACK: f64 = 4.0;

impl Signature {
    /// Adds the four settings as parameters.
    pub(super) fn with_settings(self) -> Self {
        let temperature = number("temperature", "divides the logits; 0 takes the first maximum");
        let top_k = "keeps this many of the likeliest classes, lower first among equals; 0 or less keeps all";
        let top_p =
            "then keeps the fewest likeliest classes that have this probability, one at least";
        let min_p =
            "then keeps the classes that are at least this likely, relative to the likeliest";
        self.parameter(temperature.within(0.0..=f64::INFINITY).with_default(1))
            .parameter(
                Attribute::new("top_k", AttributeKind::Integer, top_k).within(..).with_default(0),
            )
            .parameter(number("top_p", top_p).within(0.0..=1.0).with_default(1))
            .parameter(number("min_p", min_p).within(0.0..=1.0).with_default(0))
    }
}

/// Each tensor is a scalar, or has an element for each row.
#[derive(Clone, Copy)]
pub(super) struct Settings<'b> {
    temperature: Tensor<'b>,
    /// Their product is 1 / temperature. The first scales the logits, and the other two their
    /// difference, so that nothing overflows.
    factors: [Tensor<'b>; 3],
    /// From 1 to the number of classes.
    pub top_k: Tensor<'b>,
    /// The same, but 1 at a temperature of 0.
    pub kept: Tensor<'b>,
    pub has_top_p: Tensor<'b>,
    top_p: Tensor<'b>,
    pub min_p: Tensor<'b>,
    pub is_valid: Tensor<'b>,
    pub is_sharded: bool,
}

impl<'b> Settings<'b> {
    /// The settings for the matrix `logits`, whose rows come from the axes `batch`.
    pub fn read(op: &Call<'b>, batch: &[Dim], logits: Tensor<'b>) -> Result<Self> {
        let (real, classes) = (logits.dtype().widened(), logits.static_size(1));
        let per_row = |x: Tensor<'b>| match x.rank() {
            0 => x,
            _ => x.broadcast_to(batch).reshape(&logits.shape()[..1]),
        };
        let mut is_valid = op.builder().scalar(1, DType::Bool);
        let mut read = |name| {
            let (value, holds) = op.real(name, op.precision(name, real)?)?;
            let expectation = format!("broadcast to the rows, {}", shape_text(batch));
            op.require(value.broadcasts_to(batch), name, expectation)?;
            is_valid = is_valid & per_row(holds);
            Result::<_>::Ok(per_row(value))
        };
        let (temperature, count) = (read("temperature")?, read("top_k")?);
        let (top_p, min_p) = (read("top_p")?, read("min_p")?);

        let given = op.given("top_k")?;
        op.require(op.has("top_k") || given.dtype().is_integer(), "top_k", "hold integers")?;
        let is_cut = count.gt(0) & count.le(classes);
        let top_k = is_cut.select(per_row(given).cast(DType::I32), classes).min(classes);

        let (step, Format { least, greatest: most, epsilon, .. }) =
            (2f64.powi(64), Format::of(real));
        let one = temperature.full_like(1);
        let before = temperature.gt(step).select(1.0 / step, one);
        let between = temperature.lt(1.0 / step).select(step, one);
        let after = (1.0 / (temperature * (before * between))).max(least).min(most);
        Ok(Self {
            temperature: temperature.cast(real),
            factors: [before, between, after].map(|factor| factor.cast(real)),
            top_k,
            kept: temperature.eq(0).select(top_k.min(1), top_k),
            has_top_p: top_p.lt(1),
            top_p: top_p.max(LEAST_TOP_P).cast(real) * (1.0 - TOP_P_SLACK * epsilon),
            min_p: min_p.cast(real),
            is_valid,
            is_sharded: op.flag("sharded")?,
        })
    }

    /// `x` / temperature. A temperature of 0 counts as the least above it.
    pub fn cooled(&self, x: Tensor<'b>) -> Tensor<'b> {
        let [before, between, after] = self.factors;
        x.eq(0).select(0, scaled(scaled(x, before * between), after))
    }

    /// (logit - peak) / temperature. Classes at +inf all get 0, so they are equally likely.
    pub fn log_weight(&self, logits: Tensor<'b>, peak: Tensor<'b>) -> Tensor<'b> {
        let [before, between, after] = self.factors;
        let lag = scaled(logits, before) - across(scaled(peak, before), logits);
        // The selection also keeps a compiler from merging the last two factors, which may overflow.
        let lag = scaled(lag, between);
        scaled(lag.lt(0).select(lag, 0), after)
    }

    /// The inverse, for one log-weight in each row. It only guides a search, so it may overflow.
    pub fn logit(&self, log_weight: Tensor<'b>, peak: Tensor<'b>) -> Tensor<'b> {
        peak + log_weight * self.temperature
    }

    /// The weight that `top_p` asks for, of a pool that weighs `total`. A row with no
    /// `top_p` asks for an infinite weight.
    pub fn quota(&self, total: Tensor<'b>) -> Tensor<'b> {
        self.has_top_p.select(total * self.top_p, f64::INFINITY)
    }

    /// Whether `min_p` cuts the classes that have these log-weights.
    pub fn is_rare(&self, log_weights: Tensor<'b>) -> Tensor<'b> {
        match self.min_p.known() {
            Some(0.0) => log_weights.builder().scalar(0, DType::Bool),
            _ => {
                log_weights.lt(across(self.min_p.gt(0).select(self.min_p.ln(), NEVER), log_weights))
            }
        }
    }
}

fn scaled<'b>(x: Tensor<'b>, factor: Tensor<'b>) -> Tensor<'b> {
    if factor.known() == Some(1.0) { x } else { x * across(factor, x) }
}
