//! A count as its law's quantile at one word: from sums of its probabilities if the variance is small,
//! and else from a fitted surface. Each element computes both, unless its parameters are known.

use super::methods::{Count, count_above, tails};
use crate::samplers::{
    direct::quantiles::{self, LEAST_VARIANCE},
    variates::Point,
};
use randhlo_hlo::{
    DType::{I32, U32},
    Tensor,
};

/// With a small variance, no word gives a count past this one.
const LAST_COUNT: u32 = 27;
/// No word has a tail below this.
const LEAST_TAIL: f64 = 0.5 / (1u64 << 32) as f64;

pub(super) fn poisson<'b>(point: Point<'b>, mean: Count<'b>) -> Tensor<'b> {
    let lam = mean.value();
    let summed = by_sums(point, 0, |k| lam * (1.0 / k));
    let offset = quantiles::count_offset(point, lam, None);
    lam.lt(LEAST_VARIANCE).select(summed, near(mean, offset, quantiles::is_zero(point, lam)))
}

/// `p` is at most 1/2.
pub(super) fn binomial<'b>(
    point: Point<'b>,
    mean: Count<'b>,
    n: Tensor<'b>,
    p: Tensor<'b>,
) -> Tensor<'b> {
    let (variance, odds) = (mean.value() * (1.0 - p), p / (1.0 - p));
    let summed = by_sums(point, 4, |k| (n - (k - 1.0)).max(0) * odds * (1.0 / k));
    let offset = quantiles::count_offset(point, variance, Some(p)).min(n - mean.value() + 0.5);
    let is_zero = quantiles::is_zero(point, -n * (-p).ln_1p());
    variance.lt(LEAST_VARIANCE).select(summed, near(mean, offset, is_zero))
}

fn near<'b>(mean: Count<'b>, offset: Tensor<'b>, is_zero: Tensor<'b>) -> Tensor<'b> {
    let step = (offset + mean.fraction).floor().max(1.0 - mean.whole_value());
    is_zero.select(0, mean.whole + step.cast(I32).bitcast(U32))
}

/// `ratio(k)` is P(k) / P(k - 1). The first `rare` counts may be too unlikely to tell apart by what
/// lies above them, so they are also found by what lies below.
fn by_sums<'b>(point: Point<'b>, rare: u32, ratio: impl Fn(f64) -> Tensor<'b>) -> Tensor<'b> {
    let mut tails = tails(LAST_COUNT, &ratio);
    let total = tails[0] + 1;
    if let Some(total) = total.known() {
        tails.truncate(tails.partition_point(|it| it.known() > Some(total * LEAST_TAIL)).max(1));
    }
    let [below, above] = point.distances().map(|distance| distance * total);
    let (mut term, mut sum, mut low) =
        (total.full_like(1), total.full_like(1), total.builder().scalar(0, U32));
    for k in 1..=rare {
        low = below.ge(sum).select(k, low);
        term = term * ratio(k.into());
        sum = sum + term;
    }
    (!point.is_upper & low.lt(rare)).select(low, count_above(above, &tails))
}
