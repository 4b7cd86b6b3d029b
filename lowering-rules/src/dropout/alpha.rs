//! Alpha dropout (Klambauer et al., "Self-Normalizing Neural Networks", NIPS 2017).
//!
//! A dropped element becomes s, the value at which SELU saturates. For x of mean 0 and variance 1
//! the result z has mean p·s and variance (1 - p)(1 + p·s²), so y = (z - p·s) / its deviation.
//!
//! No product here feeds a sum directly. A compiler would fuse the two for an operand p, but not for
//! a constant one, and the results would differ in the last bit.

use super::{
    CHANNELS, RATE, backward, backward_signature, forward, forward_signature, in_aten, slope,
};
use crate::Derivative::{Linear, Through};
use crate::{Rule, Step};
use randhlo_hlo::Tensor;
use randhlo_targets::ops::zero_unless;

const SATURATION: f64 = -1.758_099_340_847_376_6;

pub(super) fn rules() -> Vec<Rule> {
    let help = "Dropout for SELU networks: keeps a mean of 0 and a variance of 1";
    let y = "x where kept and SELU's lower limit elsewhere, shifted and scaled; 0 at p = 1";
    let alpha = forward_signature("AlphaDropout", help, y).known_as([
        in_aten(&["alpha_dropout"]),
        in_aten(&["feature_alpha_dropout"]).noting(CHANNELS),
    ]);
    let from_mask = backward_signature("AlphaDropoutBackward", "The gradient of AlphaDropout");
    let help = "The gradient of AlphaDropout, from its key and not its mask";
    let from_key =
        forward_signature("AlphaDropoutRedrawn", help, "the gradient of x, given that of y as x");
    let masked = Step::new("AlphaDropoutBackward", "dy");
    let redrawn = Step::new("AlphaDropoutRedrawn", "x");
    let from_mask =
        Rule::new(from_mask, |op| backward(op, gradient)).derivative("dy", Linear(masked));
    let from_key = Rule::new(from_key, |op| forward(op, gradient)).derivative("x", Linear(redrawn));
    vec![
        Rule::new(alpha, |op| forward(op, saturate))
            .derivative("x", Through(masked))
            .derivative("x", Through(redrawn))
            .slopes("AlphaDropoutSlope", RATE, |op| slope(op, "y", saturate_slope)),
        from_mask.slopes("AlphaDropoutBackwardSlope", RATE, |op| slope(op, "dx", scale_slope)),
        from_key.slopes("AlphaDropoutRedrawnSlope", RATE, |op| slope(op, "y", scale_slope)),
    ]
}

fn saturate<'b>(x: Tensor<'b>, keep: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    // The `min` changes no value; it parts the product from the difference.
    let mean = (p * SATURATION).min(0);
    (keep.select(x, SATURATION) - mean.broadcast_to(x.shape())) * scale(p).broadcast_to(x.shape())
}

fn gradient<'b>(dy: Tensor<'b>, keep: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    zero_unless(keep, dy * scale(p).broadcast_to(dy.shape()))
}

/// 1 / sqrt((1 - p)(1 + p·s²))
fn scale(p: Tensor) -> Tensor {
    let c = 1.0 / (SATURATION * SATURATION);
    (c / ((1.0 - p) * (p + c))).sqrt()
}

/// The derivative in p of a y that is proportional to [`scale`].
fn scale_slope<'b>(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    y * (1.0 / (1.0 - p) - 1.0 / (p + SATURATION.powi(-2))) * 0.5
}

/// The derivative in p of what [`saturate`] gives.
fn saturate_slope<'b>(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    scale_slope(y, p) - SATURATION / ((1.0 - p) * (1.0 + p * SATURATION.powi(2))).sqrt()
}
