//! How a gamma or a beta variate moves with its shape while its probability stays fixed (Figurnov,
//! Mohamed and Mnih, "Implicit reparameterization gradients", 2018).
//!
//! Both laws have a log-concave density q in u, which is ln x or ln(x / (1 - x)), and the shape a
//! enters as x^a. With the *excess* e(u) = ln x - E ln x, du/da is the integral of |e| q / q(u) from
//! u to the end on whose side e keeps its sign. No term of that cancels another, at any shape and
//! however far out u lies.

use super::{interval::Format, quadrature::integrate, special::digamma_gap};
use randhlo_hlo::Tensor;

/// A number in (0, 1) or a gamma variate, with its logarithm, which is there even if it underflows.
#[derive(Clone, Copy)]
pub(super) struct Logged<'b> {
    pub value: Tensor<'b>,
    pub ln: Tensor<'b>,
}

/// d ln x / d alpha, for a standard gamma variate x.
pub(super) fn gamma<'b>(alpha: Tensor<'b>, x: Logged<'b>) -> Tensor<'b> {
    let surplus = x.value - alpha;
    let law = Law {
        shape: alpha,
        least_shape: alpha,
        surplus,
        log_ratio: x.ln - alpha.ln(),
        gap: digamma_gap(alpha),
        knee: alpha.ln_1p() - x.ln,
        curvature: alpha + 1,
        right_rate: alpha.full_like(f64::INFINITY),
    };
    law.velocity(|s| {
        let rise = s.lt(1).select(x.value * s.exp_m1(), (x.ln + s).exp() - x.value);
        [alpha * s - rise, s]
    })
}

/// d ln(x / y) / da, for a variate x of Beta(a, b) and y = 1 - x.
pub(super) fn beta<'b>([a, b]: [Tensor<'b>; 2], [x, y]: [Logged<'b>; 2]) -> Tensor<'b> {
    let law = Law {
        shape: a,
        least_shape: a.min(b),
        surplus: b * x.value - a * y.value,
        log_ratio: x.ln + (b / a).ln_1p(),
        gap: digamma_gap(a) - digamma_gap(a + b),
        knee: (a.ln_1p() - b.ln_1p()) - (x.ln - y.ln),
        curvature: 1.0 / (1.0 / (a + 1) + 1.0 / (b + 1)),
        right_rate: b,
    };
    law.velocity(|s| {
        let (x_gain, y_gain) = (-log_mix(x, y, -s), -log_mix(y, x, s));
        [a * x_gain + b * y_gain, x_gain]
    })
}

/// ln(p + q e^s), where p + q = 1.
fn log_mix<'b>(p: Logged<'b>, q: Logged<'b>, s: Tensor<'b>) -> Tensor<'b> {
    let (change, moved) = (q.value * s.exp_m1(), q.ln + s);
    let is_near = change.abs().lt(0.5);
    is_near.select(0, p.ln.max(moved))
        + is_near.select(change, (-(p.ln - moved).abs()).exp()).ln_1p()
}

/// A law around one variate x, whose mean is m.
struct Law<'b> {
    shape: Tensor<'b>,
    least_shape: Tensor<'b>,
    /// shape (x / m - 1), which is how fast ln q falls at u.
    surplus: Tensor<'b>,
    /// ln(x / m), for an x far from m.
    log_ratio: Tensor<'b>,
    /// ln m - E ln x
    gap: Tensor<'b>,
    /// The way from u to where ln q bends. For a small shape it is straight for a long way before.
    knee: Tensor<'b>,
    /// About how sharply it bends there.
    curvature: Tensor<'b>,
    /// How fast ln q falls far to the right. To the left that is the shape.
    right_rate: Tensor<'b>,
}

impl<'b> Law<'b> {
    /// du/da. `moved(s)` is what ln q and ln x gain from u to u + s.
    fn velocity(self, moved: impl Fn(Tensor<'b>) -> [Tensor<'b>; 2]) -> Tensor<'b> {
        let (epsilon, ratio) = (Format::of(self.shape.dtype()).epsilon, self.surplus / self.shape);
        let log_ratio = ratio.abs().lt(0.5).select(ratio.ln_1p(), self.log_ratio);
        let excess = log_ratio + self.gap;
        let is_right = excess.ge(0);
        let outwards = |s: Tensor<'b>| is_right.select(s, -s);
        let integrand = |distance| {
            let [log_density, gain] = moved(outwards(distance));
            (excess + gain).abs() * log_density.exp()
        };
        let to_knee = outwards(self.knee).max(0);
        let far_width = 0.7 / is_right.select(self.right_rate, self.shape);
        let width = (1.0 / (self.surplus.abs() + self.curvature.sqrt())).max(far_width);
        let integral = integrate(excess, |bounded, endless| {
            bounded.term(to_knee, integrand) + endless.term(width, |past| integrand(to_knee + past))
        });
        // Rounding costs the integral epsilon sqrt(shape), while its limit is good to 1 / shape.
        let limit = ratio.eq(0).select(1, log_ratio / ratio) / self.shape;
        let slope = self.least_shape.gt(epsilon.powf(-2.0 / 3.0)).select(limit, integral);
        slope.invalid_unless(excess.eq(excess))
    }
}
