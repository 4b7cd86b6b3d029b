//! Checks that a call's operands agree with each other, and stay within a rule's limits.

use super::Call;
use crate::{Error, ErrorKind, Result};
use randhlo_hlo::{Tensor, TensorType};
use std::fmt::Display;

impl<'b> Call<'b> {
    /// An operand with one axis for each of `axes`, and their sizes. Axes of one name must have one
    /// size in all the operands read this way, so `["B", "C"]` and then `["C"]` ties two together.
    pub fn shaped<const RANK: usize>(
        &self,
        name: &'static str,
        axes: [&'static str; RANK],
    ) -> Result<(Tensor<'b>, [usize; RANK])> {
        let operand = self.operand(name)?;
        let pattern = match RANK {
            0 => "be a scalar".into(),
            _ => format!("have the shape [{}]", axes.join(",")),
        };
        let sizes: [usize; RANK] =
            operand.shape().try_into().map_err(|_| self.invalid(name, &pattern))?;
        let (mut known, mut shape) = (self.named_axes.borrow_mut(), sizes);
        for (axis, size) in axes.into_iter().zip(&mut shape) {
            let (expected, origin) = *known.entry(axis).or_insert((*size, name));
            let may_agree = *size == expected || TensorType::is_dynamic(expected.max(*size));
            let expectation = format_args!("{pattern} with {axis} = {expected} as in `{origin}`");
            self.require(may_agree, name, expectation)?;
            *size = expected;
        }
        Ok((self.fitted(name, &shape, &pattern)?, shape))
    }

    /// The operand `name`, which must have `shape`. What depends on a dynamic size is checked at run
    /// time. `expectation` completes "must ...".
    pub fn fitted(
        &self,
        name: &str,
        shape: &[usize],
        expectation: impl Display,
    ) -> Result<Tensor<'b>> {
        self.operand(name)?.fitted(shape).ok_or_else(|| self.invalid(name, expectation))
    }

    /// Requires the operand `name` to have the element type of the operand `model`.
    pub fn require_dtype_of(&self, name: &str, model: &str) -> Result<()> {
        let dtype = self.operand(model)?.dtype();
        let agree = self.operand(name)?.dtype() == dtype;
        self.require(agree, name, format_args!("hold {dtype} as `{model}` does"))
    }

    /// An error of the kind [`Limit`](ErrorKind::Limit) if `name` has more than `limit` `things`.
    pub fn limit(&self, name: &str, count: usize, things: &str, limit: usize) -> Result<()> {
        if count <= limit || TensorType::is_dynamic(count) {
            return Ok(());
        }
        let message = format!("`{name}` has {count} {things}; the limit is {limit}");
        Err(Error::new(ErrorKind::Limit, message))
    }
}
