//! The randomized leaky ReLU (Xu et al., "Empirical Evaluation of Rectified Activations in
//! Convolutional Network", 2015).

use crate::Derivative::{Linear, Through};
use crate::Framework::Aten;
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, Step, results};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::ops::Key;

/// The largest slope that every float type holds.
const STEEPEST: f64 = 65504.0;

pub(super) fn rules() -> Vec<Rule> {
    let bound = |name, help| Attribute::new(name, AttributeKind::Number, help);
    let training = "if false, every slope is the mean of the bounds and nothing is drawn";
    let noise =
        "`noise` is `slope`. Theirs is drawn at x = 0 and is 1 at NaN, so pass -1 and 1 there";
    let forward = Signature::new("RRelu", "A leaky ReLU that draws a slope for each element")
        .operand("x", DType::FLOATS, "the input")
        .attribute(bound("lower", "the least slope").with_default(1.0 / 8.0))
        .attribute(bound("upper", "the greatest slope").with_default(1.0 / 3.0))
        .attribute(Attribute::new("training", AttributeKind::Flag, training).with_default(true))
        .in_parts()
        .result("y", "x * slope")
        .result("slope", "1 where x ≥ 0, uniform in [lower, upper] elsewhere")
        .any_size()
        .draws()
        .known_as([Aten
            .calls(&["rrelu", "rrelu_with_noise"])
            .with("self", "x")
            .with_default("lower", "lower", 1.0 / 8.0)
            .with_default("upper", "upper", 1.0 / 3.0)
            .with_default("training", "training", false)
            .noting(noise)]);
    let backward = Signature::new("RReluBackward", "The gradient of RRelu")
        .operand("dy", DType::FLOATS, "the gradient of y")
        .operand("slope", DType::FLOATS, "the slope that RRelu gave")
        .result("dx", "the gradient of x")
        .any_size()
        .known_as([Aten
            .calls(&["rrelu_with_noise_backward"])
            .with("grad_output", "dy")
            .with("noise", "slope")
            .noting("in inference theirs takes the slope from x and the bounds")]);
    let sloped = Step::new("RReluBackward", "dy");
    vec![
        Rule::new(forward, rrelu).derivative("x", Through(sloped)),
        Rule::new(backward, rrelu_backward).derivative("dy", Linear(sloped)),
    ]
}

fn rrelu<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (x, key) = (op.operand("x")?, op.key()?);
    let (dtype, x) = (x.dtype(), x.cast(x.dtype().widened()));
    let (lower, upper) = (slope_bound(op, "lower")?, slope_bound(op, "upper")?);
    op.require(lower <= upper, "upper", format_args!("be at least `lower`, {lower}"))?;
    let (leak, key) = match op.flag("training")? {
        true => draw_slopes(key, x, lower, upper),
        false => (x.full_like(lower.midpoint(upper)), key),
    };
    let slope = x.ge(0).select(1, leak);
    Ok(results![(x * slope).cast(dtype), slope.cast(dtype), key])
}

fn rrelu_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let dy = op.operand("dy")?;
    let expectation = format_args!("be {} like dy", dy.ty());
    op.require(op.operand("slope")?.dtype() == dy.dtype(), "slope", expectation)?;
    Ok(results![dy * op.fitted("slope", dy.shape(), expectation)?])
}

fn slope_bound(op: &Call, name: &str) -> Result<f64> {
    let bound = op.number(name)?;
    op.require(bound.abs() <= STEEPEST, name, format_args!("lie in [-{STEEPEST}, {STEEPEST}]"))?;
    Ok(bound)
}

/// lower + u (upper - lower), where u is the top of a random word, as many bits as a float holds.
fn draw_slopes<'b>(key: Key<'b>, x: Tensor<'b>, lower: f64, upper: f64) -> (Tensor<'b>, Key<'b>) {
    let (word, digits) = match x.dtype() {
        DType::F64 => (DType::U64, f64::MANTISSA_DIGITS),
        _ => (DType::U32, f32::MANTISSA_DIGITS),
    };
    let (bits, key) = key.bits(x.shape(), word);
    let steps = (bits >> (word.bits() - digits)).cast(x.dtype());
    let step = (upper - lower) / 2f64.powi(digits as i32);
    // The sum comes first: after the product, some backends would fuse the two and round once.
    let first = if step > 0.0 { lower / step } else { 0.0 };
    (((first + steps) * step).max(lower).min(upper), key)
}
