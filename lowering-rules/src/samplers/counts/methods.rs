//! Two ways to draw a count, given its probabilities. Both return `U32`.

use crate::samplers::variates::Variates;
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::{Source, quotient, words};

/// What rejection gives if it runs out of tries. It lies far above the greatest mean.
pub(super) const NO_COUNT: u32 = u32::MAX;
/// The hats hold from this mean on. Like the two numbers below, it is part of the format.
pub(super) const LARGE_MEAN: f64 = 10.0;
/// Below [`LARGE_MEAN`], the counts past this one have a probability of 1e-18 in all.
const LAST_SMALL_COUNT: u32 = 48;
/// As published, the Poisson hat lies up to 0.6% below a probability (at a mean of 14.05).
const HAT_MARGIN: f64 = 1.01;

/// A real number in two parts, because `F32` cannot tell counts near 1e9 apart.
#[derive(Clone, Copy)]
pub(super) struct Count<'b> {
    /// `U32`.
    pub whole: Tensor<'b>,
    pub fraction: Tensor<'b>,
}

impl<'b> Count<'b> {
    /// A float that is at least 0 and below 2^32.
    pub fn of(x: Tensor<'b>, real: DType) -> Self {
        Self { whole: x.floor().cast(DType::U32), fraction: (x - x.floor()).cast(real) }
    }

    /// A `U32` times a `U64` in units of 2^-64, to within 2^-32.
    pub fn product(n: Tensor<'b>, fixed: Tensor<'b>, real: DType) -> Self {
        let n = n.cast(DType::U64);
        let [fraction, whole] = words::split(n * (fixed >> 32) + ((n * (fixed & u32::MAX)) >> 32));
        Self { whole, fraction: fraction.cast(real) * 0.5f64.powi(32) }
    }

    pub fn whole_value(self) -> Tensor<'b> {
        self.whole.cast(self.fraction.dtype())
    }

    pub fn value(self) -> Tensor<'b> {
        self.whole_value() + self.fraction
    }
}

/// The number of k >= 1 with u < P(count >= k), where `ratio(k)` is P(k) / P(k - 1).
pub(super) fn inversion<'b>(source: Source<'b>, ratio: impl Fn(f64) -> Tensor<'b>) -> Tensor<'b> {
    let tails = tails(LAST_SMALL_COUNT, ratio);
    let level = source.bits().uniform(tails[0].dtype()) * (tails[0] + 1);
    count_above(level, &tails)
}

/// P(count >= k) / P(0), for k from 1 to `last`. They are summed from the far end, so that even the
/// smallest has full precision.
pub(super) fn tails<'b>(last: u32, ratio: impl Fn(f64) -> Tensor<'b>) -> Vec<Tensor<'b>> {
    let mut tails = vec![ratio(1.0)];
    for k in 2..=last {
        tails.push(tails[tails.len() - 1] * ratio(k.into()));
    }
    for k in (1..tails.len()).rev() {
        tails[k - 1] = tails[k - 1] + tails[k];
    }
    tails
}

/// The proposal (2a / (1/2 - |u|) + b) u + shift, for u uniform on (-1/2, 1/2), as an offset from
/// the whole part of the mean. Its density, times `area`, lies above the probabilities.
pub(super) struct Hat<'b> {
    pub a: Tensor<'b>,
    pub b: Tensor<'b>,
    pub shift: Tensor<'b>,
    pub area: Tensor<'b>,
}

/// Hörmann's transformed rejection. There is no squeeze, since each lane of a vector would pay for
/// both tests.
///
/// From the `parameters`, `hat` gives the hat, and `mass` the probability of the count that lies a
/// whole offset from `whole_mean`.
pub(super) fn transformed_rejection<'b, const N: usize>(
    source: Source<'b>,
    is_wanted: Tensor<'b>,
    whole_mean: Tensor<'b>,
    parameters: [Tensor<'b>; N],
    hat: for<'c> fn([Tensor<'c>; N]) -> Hat<'c>,
    mass: impl for<'c> Fn([Tensor<'c>; N], Tensor<'c>) -> Tensor<'c> + 'static,
) -> Tensor<'b> {
    let real = parameters[0].dtype();
    let offset = source.first_accepted(is_wanted, parameters, move |parameters, [bits, judge]| {
        let (Hat { a, b, shift, area }, point) = (hat(parameters), bits.point(real));
        let inverse = quotient(a.full_like(1), point.tail);
        let distance = (a * inverse * 2 + b) * (0.5 - point.tail);
        let offset = (point.is_upper.select(distance, -distance) + shift).floor();
        let slope = a * inverse * inverse + b;
        [offset, (judge.uniform(real) * (area * HAT_MARGIN)).lt(mass(parameters, offset) * slope)]
    });
    offset.eq(offset).select(whole_mean + offset.cast(DType::I32).bitcast(DType::U32), NO_COUNT)
}

/// How many of the descending `bounds` lie above `level`, as `U32`. Each is a scalar, or like `level`.
pub(super) fn count_above<'b>(level: Tensor<'b>, bounds: &[Tensor<'b>]) -> Tensor<'b> {
    let zero = level.builder().scalar(0, DType::U32);
    let step = |count, (&bound, k): (_, u32)| level.lt(bound).select(k, count);
    bounds.iter().zip(1..).fold(zero, step).broadcast_to(level.shape())
}
