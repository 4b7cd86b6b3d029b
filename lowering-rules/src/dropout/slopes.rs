//! How a result varies with p, while the mask is held fixed.

use super::Rate;
use crate::{Call, Result};
use randhlo_hlo::Tensor;

/// From a result and p, both in the type to compute in.
pub(super) type Slope = for<'b> fn(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b>;

/// Nothing moves with p where that is 1, is rounded to a grid or is not used.
pub(super) fn of_rate<'b>(op: &Call<'b>, result: &str, slope: Slope) -> Result<Tensor<'b>> {
    let y = op.operand(result)?;
    let y = y.cast(y.dtype().widened());
    let [p] = op.parameters_like(y)?;
    let is_used = Rate::read(op, y.shape())?.is_some_and(|rate| rate.random_bits() == 32);
    let is_smooth = p.ne(1) & u8::from(is_used);
    // Unlike the rate's own p, this one has the derivative 1 at 0 too.
    let given = op.given("drop_prob")?.cast(y.dtype()).broadcast_to(y.shape());
    Ok(is_smooth.select(slope(y, is_smooth.select(given, 0)), 0))
}

/// y is proportional to 1 / (1 - p).
pub(super) fn rescaled<'b>(y: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    y / (1.0 - p)
}
