//! Counts whose mean is past 4e9. There the law is normal but for a slight skew, which one term of
//! the Cornish-Fisher expansion supplies. The distribution function is then off by less than 1e-10.

use super::real;
use crate::samplers::{interval::Format, variates::Variates};
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::Source;

/// The exact methods take the branches 0 and 1.
const BRANCH: u64 = 2;

/// A Binomial count with this `mean` and a probability `p` of at most 1/2, or a Poisson count if `p`
/// is 0. It is a `U64` for a sample of an integer `dtype`, and else a float like `mean`.
pub(super) fn count<'b>(
    source: Source<'b>,
    mean: Tensor<'b>,
    p: Tensor<'b>,
    dtype: DType,
) -> Tensor<'b> {
    // The direct method takes the word that it has already drawn.
    let source = if source.is_one_word() { source } else { source.branch(BRANCH) };
    let z = source.once("normal", [], |source, []| source.bits().point(real(dtype)).normal());
    let z = z.cast(mean.dtype());
    let offset = z * (mean * (1.0 - p)).sqrt() + (z * z - 1) * (1.0 - p * 2) * (1.0 / 6.0);
    let Some(range) = dtype.range() else { return mean + offset };
    // The sum is taken in integers, since an `F64` cannot tell counts past 2^53 apart.
    let (whole, room) = (mean.floor(), (*range.end() as f64).next_down() - mean.floor());
    let step = (offset + (mean - whole)).round_ties_even().min(room);
    whole.cast(DType::U64) + step.cast(DType::I64).bitcast(DType::U64)
}

/// `count` as `dtype`. A float type may round it, but not past `trials`.
pub(super) fn at_most<'b>(count: Tensor<'b>, trials: Tensor<'b>, dtype: DType) -> Tensor<'b> {
    if !dtype.is_float() {
        return count.cast(dtype);
    }
    let dropped = (Format::of(dtype).epsilon / Format::of(trials.dtype()).epsilon) as i64;
    let bits = trials.bitcast(if trials.dtype() == DType::F64 { DType::I64 } else { DType::I32 });
    count.min((bits & -dropped).bitcast(trials.dtype())).cast(dtype)
}
