//! TruncatedNormal: rejection from one of two proposals, each of which nearly is the law.
//! Under a hash, the first one in `F32` is the law itself.

use super::{
    direct::truncated::{self, REACH},
    interval::{Format, LowerBound, Scale, distinct_ends, ends},
    parameters::{Draw, number},
    quadrature::integrate,
    special::{NORMAL_TAIL_ERROR, exprel, normal_tail, rough_normal_tail},
    variates::{Point, Variates},
};
use crate::{Call, Results, Rule, Signature, registry::flushed};
use randhlo_hlo::{DType, Result, Tensor};
use randhlo_targets::{
    Methods,
    ops::{Bits, Source, is_any, quotient, settled},
};

/// An interval that starts this far out, or is this narrow, takes the exponential proposal. Both are
/// part of the format.
const FAR: f64 = 3.0;
const NARROW: f64 = 0.5;
/// An attribute below this picks the direct method's faster formula, so it too decides the values.
const WELL_BELOW_ZERO: f64 = -0.5;

const ANY: std::ops::RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;

pub(super) fn rules() -> Vec<Rule> {
    let law = Signature::new("TruncatedNormal", "Standard normal floats within (lower, upper)")
        .parameter(number("lower", "the lower bound, excluded").within(ANY))
        .parameter(number("upper", "the upper bound, excluded").within(ANY))
        .samples(
            DType::FLOATS,
            "in (lower, upper), also after rounding; `lower` if the two are equal",
        );
    let rule = Rule::sampler(law, truncated_normal);
    vec![rule.slopes("TruncatedNormalSlope", &["lower", "upper"], slope)]
}

fn truncated_normal<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (mut draw, dtype, bounds) = Draw::of_floats(op)?;
    draw.require_interval(bounds, LowerBound::Excluded, dtype)?;
    let unflushed = op.each_parameter(|name| Ok(draw.given(name)?.cast(dtype.widened())))?;
    let interval @ Interval { a, b, .. } = Interval::new(bounds, dtype);
    let marked = |x: Tensor<'b>| x.cast(dtype).invalid_unless(draw.is_valid);
    draw.finish_marked(dtype, |source| {
        Ok(if op.is_direct() {
            marked(interval.restore(direct(source, &interval)))
        } else if source.methods() == Methods::Inversion && dtype != DType::F64 {
            marked(inverted_unless_steep(source, unflushed, dtype))
        } else if a.rank() == 0 {
            marked(interval.restore(by_rejection(source, a, b, draw.is_valid)))
        } else {
            // This one marks its invalid elements itself, so that the usual case takes no pass for it.
            each_by_rejection(source, unflushed, dtype).cast(dtype)
        })
    })
}

/// The bounds, mirrored if need be so that b >= |a|. A tiny interval is widened: its law stays uniform.
struct Interval<'b> {
    a: Tensor<'b>,
    b: Tensor<'b>,
    is_mirrored: Tensor<'b>,
    scale: Scale<'b>,
    ends: [Tensor<'b>; 2],
}

impl<'b> Interval<'b> {
    fn new(bounds: [Tensor<'b>; 2], dtype: DType) -> Self {
        let Self { a, b, is_mirrored, .. } = Self::usual(bounds, dtype);
        let scale = Scale::if_tiny(bounds[0].abs() + bounds[1].abs());
        let ends = ends(bounds, LowerBound::Excluded, dtype);
        Self { a: scale.apply(a), b: scale.apply(b), is_mirrored, scale, ends }
    }

    /// The same in fewer ops, if the interval [is a usual one](is_usual).
    fn usual([lower, upper]: [Tensor<'b>; 2], dtype: DType) -> Self {
        let is_mirrored = upper.lt(-lower);
        let (a, b) = (is_mirrored.select(-upper, lower), is_mirrored.select(-lower, upper));
        let ends = distinct_ends([lower, upper], LowerBound::Excluded, dtype);
        Self { a, b, is_mirrored, scale: Scale::none(a), ends }
    }

    /// The ends alone would miss a NaN bound, since the next bit pattern may be an infinity.
    fn is_valid(&self) -> Tensor<'b> {
        self.ends[0].le(self.ends[1]) & self.a.le(self.b)
    }

    /// A number of [a, b], with the sign and the scale in which the bounds came.
    fn as_given(&self, x: Tensor<'b>) -> Tensor<'b> {
        self.is_mirrored.select(-x, x) * self.scale.inverse()
    }

    /// A sample from [a, b], between the bounds as they came.
    fn restore(&self, x: Tensor<'b>) -> Tensor<'b> {
        let (x, [first, last]) = (self.as_given(x), self.ends);
        // `max` and `min` take more ops, to pass on a NaN in either operand.
        let x = x.lt(first).select(first, x);
        x.gt(last).select(last, x)
    }
}

fn is_steep<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    a.ge(FAR) | (b - a).le(NARROW)
}

/// Whether an interval has no bound to flush, and would not be [steep](is_steep) once it is mirrored. In every type,
/// it then has values inside.
fn is_usual([lower, upper]: [Tensor; 2]) -> Tensor {
    let is_flat = lower.lt(FAR) & upper.gt(-FAR) & (upper - lower).gt(NARROW);
    is_flat & flushed(lower).eq(lower) & flushed(upper).eq(upper)
}

/// With one interval for all elements, only its own proposal runs.
fn by_rejection<'b>(
    source: Source<'b>,
    a: Tensor<'b>,
    b: Tensor<'b>,
    is_valid: Tensor<'b>,
) -> Tensor<'b> {
    let steep = || [source.copy().first_accepted(is_valid, [a, b], from_exponential)];
    let flat = || {
        [source.copy().first_accepted(is_valid, [a, b], |[a, b], [bits, _]| {
            from_normal(a, b, roughly_within(a, b, bits).halfway())
        })]
    };
    is_steep(a, b).branch(steep, flat)[0]
}

/// The same with an interval for each element, and NaN where that is invalid. Each try makes the interval from
/// the bounds as they came, which costs less than a pass for each of its parts.
fn each_by_rejection<'b>(source: Source<'b>, bounds: [Tensor<'b>; 2], dtype: DType) -> Tensor<'b> {
    /// A smaller draw would not repay the time to compile a second loop.
    const LEAST_FOR_TWO_LOOPS: usize = 1 << 15;
    let everywhere = source.builder().scalar(1, DType::Bool);
    let in_any_intervals = || {
        let x = source.copy().first_accepted(everywhere, bounds, move |bounds, bits| {
            let interval @ Interval { a, b, .. } = Interval::new(bounds.map(flushed), dtype);
            let steep = from_exponential([a, b], bits);
            let flat = from_normal(a, b, roughly_within(a, b, bits[0]));
            let [x, is_accepted] = [0, 1].map(|it| is_steep(a, b).select(steep[it], flat[it]));
            [interval.is_valid().select(interval.restore(x), 0), is_accepted | !interval.is_valid()]
        });
        [x.invalid_unless(Interval::new(bounds.map(flushed), dtype).is_valid())]
    };
    let in_usual_intervals = || {
        [source.copy().first_accepted(everywhere, bounds, move |bounds, [bits, _]| {
            let interval @ Interval { a, b, .. } = Interval::usual(bounds, dtype);
            let [x, is_accepted] = from_normal(a, b, roughly_within(a, b, bits).halfway());
            [interval.restore(x), is_accepted]
        })]
    };
    if source.builder().product(source.shape()).known().is_none_or(|it| it < LEAST_FOR_TWO_LOOPS) {
        return in_any_intervals()[0];
    }
    is_any(!is_usual(bounds)).branch(in_any_intervals, in_usual_intervals)[0]
}

/// The quantile at one word. An interval that is known to reach well past 0 on both sides has a mass of 0.38
/// or more. There the two tails can be subtracted, which is faster.
fn direct<'b>(source: Source<'b>, interval: &Interval<'b>) -> Tensor<'b> {
    let Interval { a, b, .. } = *interval;
    let mut point = source.bits().point(a.dtype());
    point.is_upper = point.is_upper ^ interval.is_mirrored;
    match a.known() {
        Some(..WELL_BELOW_ZERO) => {
            within(a.max(-REACH), b.min(REACH), point, normal_tail, 0.0).normal()
        }
        _ => truncated::quantile(point, a, b),
    }
}

/// The direct sample, without the two steps that have no slope: the flush of a bound near 0, and the
/// clamp to the type's values inside the bounds.
fn smooth_direct<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (draw, dtype, [lower, upper]) = Draw::of_floats(op)?;
    let off_zero = |bound: Tensor<'b>, name, step: f64| -> Result<Tensor<'b>> {
        Ok(bound.eq(0).select(draw.given(name)?.cast(bound.dtype()) + step, bound))
    };
    let bounds = [off_zero(lower, "lower", -1e-15)?, off_zero(upper, "upper", 1e-15)?];
    let interval = Interval::new(bounds, dtype);
    draw.finish(dtype, |source| interval.as_given(direct(source, &interval)))
}

/// With precise tails nothing has to be rejected, so the usual intervals take one pass. That pass
/// flushes the bounds too, which would otherwise take a pass each.
fn inverted_unless_steep<'b>(
    source: Source<'b>,
    bounds: [Tensor<'b>; 2],
    dtype: DType,
) -> Tensor<'b> {
    /// Marks what is left to draw. As a second result, a mask would take a pass of its own.
    const STEEP: f64 = f64::INFINITY;
    let [for_flat, for_steep] = source.split();
    let interval_of = |bounds: [Tensor<'b>; 2]| Interval::new(bounds.map(flushed), dtype);
    let flat = |source: Source<'b>, bounds| {
        let interval @ Interval { a, b, ends: [first, last], .. } = interval_of(bounds);
        let point = within(a, b, source.bits().point(a.dtype()), normal_tail, 0.0);
        let x = interval.restore(if a.rank() > 0 { point.halfway() } else { point }.normal());
        first.le(last).select(is_steep(a, b).select(STEEP, x), 0)
    };
    // The interval is made inside the branch, which spares the usual case its passes.
    let steep = |is_wanted| {
        let interval @ Interval { a, b, .. } = interval_of(bounds);
        interval.restore(for_steep.first_accepted(is_wanted, [a, b], from_exponential))
    };
    if bounds.iter().all(|bound| bound.rank() == 0) {
        let Interval { a, b, ends: [first, last], .. } = interval_of(bounds);
        let draw_flat = || [for_flat.once("truncated", bounds, flat)];
        return is_steep(a, b).branch(|| [steep(first.le(last))], draw_flat)[0];
    }
    let flat = for_flat.once("truncated", bounds, flat);
    let is_any_steep = flat.reduce(&flat.axes(), 0, Tensor::max).eq(STEEP);
    is_any_steep.branch(|| [flat.eq(STEEP).select(steep(flat.eq(STEEP)), flat)], || [flat])[0]
}

/// With u of the probability below z, dz/da = (1 - u) phi(a) / phi(z) and dz/db = u phi(b) / phi(z).
/// Each mass is taken relative to the density at its inner end, so nothing underflows in a far tail.
fn slope<'b>(op: &Call<'b>) -> Result<Tensor<'b>> {
    if op.is_direct() {
        return op.direct_slope(smooth_direct);
    }
    let sample = op.sample(truncated_normal)?;
    let [lower, upper] = op.parameters_like(sample)?;
    // Mirrored if need be, so that z >= 0.
    let is_mirrored = sample.lt(0);
    let (a, z, b) =
        (is_mirrored.select(-upper, lower), sample.abs(), is_mirrored.select(-lower, upper));
    let mode = a.max(0);
    let below = mass(mode, z) + mass(z.full_like(0), (-a).max(0));
    let above = mass(z, b);
    let total = below + above * density_ratio(mode, z);
    let (in_a, in_b) = (above * density_ratio(mode, a.abs()), below * density_ratio(z, b));
    let is_a = is_mirrored ^ u8::from(op.word("of")? == "lower");
    Ok(total.eq(0).select(0.5, is_a.select(in_a, in_b) / total))
}

/// phi(to) / phi(from)
fn density_ratio<'b>(from: Tensor<'b>, to: Tensor<'b>) -> Tensor<'b> {
    ((from - to) * (from * 0.5 + to * 0.5)).exp()
}

/// The integral of phi / phi(from) over [from, to], where 0 <= from <= to.
fn mass<'b>(from: Tensor<'b>, to: Tensor<'b>) -> Tensor<'b> {
    let folds = 2.0 - Format::of(from.dtype()).epsilon.ln();
    let length = (to - from).min(folds / from.max(0.5)).min((2.0 * folds).sqrt());
    integrate(length, |node, _| node.term(length, |s| (-s * (from + s * 0.5)).exp()))
}

/// Inverts the normal at a `point` that lies [`roughly_within`] [a, b], and rejects what falls outside.
fn from_normal<'b>(a: Tensor<'b>, b: Tensor<'b>, point: Point<'b>) -> [Tensor<'b>; 2] {
    let x = point.normal();
    // Otherwise the median would be -0.
    [x.eq(0).select(0, x), x.ge(a) & x.le(b)]
}

/// The point of `bits` [`within`] an interval slightly wider than [a, b]. After rejection the law is exact,
/// although the probabilities of the two ends are rough.
fn roughly_within<'b>(a: Tensor<'b>, b: Tensor<'b>, bits: Bits<'b>) -> Point<'b> {
    within(a, b, bits.point(a.dtype()), rough_normal_tail, NORMAL_TAIL_ERROR)
}

/// Maps `point` into the probabilities that the normal law gives to [a, b]. If `tail` has a relative `error`,
/// the interval is widened by that.
fn within<'b>(
    a: Tensor<'b>,
    b: Tensor<'b>,
    point: Point<'b>,
    tail: fn(Tensor<'b>) -> Tensor<'b>,
    error: f64,
) -> Point<'b> {
    let (less, more) = (1.0 - error, 1.0 + error);
    let (past_a, above_b) = (tail(a.abs()), settled(tail(b) * less));
    let [least, most] = [less, more].map(|factor| settled(past_a * factor));
    let below_a = a.lt(0).select(least, 1.0 - most);
    let mass = a.lt(0).select(1.0 - least, most) - above_b;
    let [below, above] = point.distances();
    Point::between(below_a + below * mass, above_b + above * mass)
}

/// a + y, for y from an exponential cut off at b - a. The normal's density over the exponential's
/// is proportional to exp(-(a + y - rate)^2 / 2).
///
/// Robert, "Simulation of truncated normal variables", 1995.
fn from_exponential<'b>([a, b]: [Tensor<'b>; 2], [bits, judge]: [Bits<'b>; 2]) -> [Tensor<'b>; 2] {
    let rate = a.max(NARROW / 2.0);
    let length = rate * (b - a);
    let above_b = (-length).exp();
    let mass = length.lt(0.25).select(length * exprel(-length, 6), 1.0 - above_b);
    let [below, above] = bits.point(a.dtype()).distances();
    // A compiler would turn a division into this product for an attribute, but not for an operand.
    let mean = quotient(rate.full_like(1), rate);
    let y = settled(mean * Point::between(below * mass, above_b + above * mass).exponential());
    let gap = y + (a - rate);
    [a + y, judge.uniform(a.dtype()).lt((gap * gap * -0.5).exp())]
}
