//! Alpha dropout (Klambauer et al., "Self-Normalizing Neural Networks", NIPS 2017).
//!
//! A dropped element becomes s, the value at which SELU saturates. For x of mean 0 and variance 1
//! the result z has mean p·s and variance (1 - p)(1 + p·s²), so y = (z - p·s) / its deviation.
//!
//! No product here feeds a sum directly. XLA would fuse the two for an operand p, but not for a
//! constant one, and the results would differ in the last bit.

use super::Rate;
use crate::backend;
use randhlo_hlo::Tensor;

const SATURATION: f64 = -1.758_099_340_847_376_6;

pub(super) fn saturate<'b>(x: Tensor<'b>, keep: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b> {
    let p = rate.p().cast(x.dtype());
    // The `min` changes no value; it parts the product from the difference.
    let mean = (p * SATURATION).min(0);
    (keep.select(x, SATURATION) - mean.broadcast_to(x.shape())) * scale(x, rate)
}

pub(super) fn gradient<'b>(dy: Tensor<'b>, keep: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b> {
    backend::of(dy.builder()).zero_unless(keep, dy * scale(dy, rate))
}

/// The slope in p of what is proportional to [`scale`].
pub(super) fn rescaled<'b>(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    y * (1.0 / (1.0 - p) - 1.0 / (p + SATURATION.powi(-2))) * 0.5
}

/// The slope in p of what [`saturate`] gives.
pub(super) fn shifted<'b>(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    rescaled(y, p) - SATURATION / ((1.0 - p) * (1.0 + p * SATURATION.powi(2))).sqrt()
}

/// 1 / sqrt((1 - p)(1 + p·s²)), in the type of `x`.
fn scale<'b>(x: Tensor<'b>, rate: &Rate<'b>) -> Tensor<'b> {
    let p = rate.p().cast(x.dtype());
    let c = 1.0 / (SATURATION * SATURATION);
    (c / ((1.0 - p) * (p + c))).sqrt().broadcast_to(x.shape())
}
