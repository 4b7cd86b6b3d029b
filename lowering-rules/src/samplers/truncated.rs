//! TruncatedNormal: rejection from one of two proposals, each of which nearly is the law.

use super::{
    interval::LowerBound,
    parameters::{Domain, Draw, number, rounded},
    rejection::Wanted,
    special::{NORMAL_TAIL_ERROR, rough_normal_tail, series},
    variates::Point,
};
use crate::{
    Call, Result, Results, Rule, Signature,
    backend::{quotient, settled},
};
use randhlo_hlo::{DType, Tensor};

/// An interval that starts this far out, or is this narrow, takes the exponential proposal.
const FAR: f64 = 3.0;
const NARROW: f64 = 0.5;

pub(super) fn rules() -> Vec<Rule> {
    let law = Signature::new("TruncatedNormal", "Standard normal floats within (lower, upper)")
        .parameter(number("lower", "the lower bound, excluded; it may be -inf"))
        .parameter(number("upper", "the upper bound, excluded; above `lower`, and it may be inf"))
        .samples(DType::FLOATS, "in (lower, upper), also after rounding");
    vec![Rule::new(law, truncated_normal)]
}

fn truncated_normal<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype) = (Draw::new(op, &["lower", "upper"])?, op.dtype("dtype")?);
    let real = dtype.widened();
    let lower = draw.real("lower", Domain::NotNan, real)?;
    let upper = draw.real("upper", Domain::NotNan, real)?;
    let [first, last] = draw.interval(["lower", "upper"], LowerBound::Excluded, dtype)?;

    // Mirrored if need be, so that b >= |a|.
    let is_mirrored = upper.lt(-lower);
    let (a, b) = (lower.max(-upper), upper.max(-lower));
    let known_steep = draw.known("lower").zip(draw.known("upper")).map(|(lower, upper)| {
        let (lower, upper) = (rounded(lower, real), rounded(upper, real));
        lower.max(-upper) >= FAR || rounded(upper - lower, real) <= NARROW
    });
    draw.finish(dtype, |source| {
        let wanted = Wanted::Valid(draw.is_valid());
        let x = source.first_accepted(real, wanted, [a, b], |[a, b], bits, judge| {
            let point = bits.point(real);
            let (steep, flat) = (from_exponential(a, b, point, judge), from_normal(a, b, point));
            let is_steep = a.ge(FAR) | (b - a).le(NARROW);
            match known_steep {
                Some(true) => steep,
                Some(false) => flat,
                None => (is_steep.select(steep.0, flat.0), is_steep.select(steep.1, flat.1)),
            }
        });
        is_mirrored.select(-x, x).max(first).min(last)
    })
}

/// Inverts the normal on an interval slightly wider than [a, b], and rejects what falls outside.
/// The law is exact although the probabilities of the two ends are rough.
fn from_normal<'b>(a: Tensor<'b>, b: Tensor<'b>, point: Point<'b>) -> (Tensor<'b>, Tensor<'b>) {
    let (less, more) = (1.0 - NORMAL_TAIL_ERROR, 1.0 + NORMAL_TAIL_ERROR);
    let (past_a, above_b) = (rough_normal_tail(a.abs()), rough_normal_tail(b) * less);
    let below_a = a.lt(0).select(past_a * less, 1.0 - past_a * more);
    let mass = a.lt(0).select(1.0 - past_a * less, past_a * more) - above_b;
    let [below, above] = point.distances();
    let x = Point::between(below_a + below * mass, above_b + above * mass).normal();
    (x, x.ge(a) & x.le(b))
}

/// a + y, for y from an exponential cut off at b - a. The normal's density over the exponential's
/// is proportional to exp(-(a + y - rate)^2 / 2).
///
/// Robert, "Simulation of truncated normal variables", 1995.
fn from_exponential<'b>(
    a: Tensor<'b>,
    b: Tensor<'b>,
    point: Point<'b>,
    judge: Tensor<'b>,
) -> (Tensor<'b>, Tensor<'b>) {
    let rate = a.max(NARROW / 2.0);
    let length = rate * (b - a);
    let above_b = (-length).exp();
    let mass = length.lt(0.25).select(length * series(-length, 6, exprel_term), 1.0 - above_b);
    let [below, above] = point.distances();
    // XLA would turn a division into this product for an attribute, but not for an operand.
    let mean = quotient(rate.full_like(1), rate);
    let y = settled(mean * Point::between(below * mass, above_b + above * mass).exponential());
    let gap = y + (a - rate);
    (a + y, judge.lt((gap * gap * -0.5).exp()))
}

/// 1 / (n + 1)!, the coefficient of x^n in (e^x - 1) / x.
fn exprel_term(n: i32) -> f64 {
    (1..=n + 1).map(f64::from).product::<f64>().recip()
}
