//! Checks that a call's operands agree with each other, and stay within a rule's limits.

use super::{Call, shape_text};
use randhlo_hlo::{Dim, Error, Result, Tensor};
use std::fmt::Display;

impl<'b> Call<'b> {
    /// An operand with one axis for each of `axes`, and their sizes. Axes of one name must have one
    /// size in all the operands read this way, so `["B", "C"]` and then `["C"]` ties two together.
    pub fn shaped<const RANK: usize>(
        &self,
        name: &'static str,
        axes: [&'static str; RANK],
    ) -> Result<(Tensor<'b>, [Dim; RANK])> {
        let operand = self.operand(name)?;
        let pattern = match RANK {
            0 => "be a scalar".into(),
            _ => format!("have the shape [{}]", axes.join(",")),
        };
        let sizes: [Dim; RANK] =
            operand.shape().try_into().map_err(|_| self.invalid(name, &pattern))?;
        let (mut known, mut shape) = (self.named_axes.borrow_mut(), sizes);
        for (axis, size) in axes.into_iter().zip(&mut shape) {
            let (expected, origin) = *known.entry(axis).or_insert((*size, name));
            let expectation = format_args!("{pattern} with {axis} = {expected} as in `{origin}`");
            self.require(size.may_equal(expected), name, expectation)?;
            *size = expected;
        }
        Ok((self.fitted(name, &shape, &pattern)?, shape))
    }

    /// The operand `name`, which must have `shape`. What depends on a dynamic size is checked at run
    /// time. `expectation` completes "must ...".
    pub fn fitted(
        &self,
        name: &str,
        shape: &[Dim],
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

    /// The shape that `shape` and the operands `names` broadcast to. A name that is no operand is
    /// passed over.
    pub fn broadcast(
        &self,
        mut shape: Vec<Dim>,
        names: impl IntoIterator<Item = &'static str>,
    ) -> Result<Vec<Dim>> {
        for (name, operand) in names.into_iter().filter_map(|name| Some((name, self.find(name)?))) {
            let mismatch =
                || self.invalid(name, format_args!("broadcast against {}", shape_text(&shape)));
            shape =
                self.builder().broadcast_shapes(&shape, operand.shape()).ok_or_else(mismatch)?;
        }
        Ok(shape)
    }

    /// Requires the operand `name` to have static sizes along `axes`.
    pub fn require_static(&self, name: &str, axes: impl IntoIterator<Item = usize>) -> Result<()> {
        let shape = self.operand(name)?.shape();
        let dynamic =
            axes.into_iter().find(|&axis| shape.get(axis).is_some_and(|it| it.is_dynamic()));
        dynamic.map_or(Ok(()), |axis| {
            let error = self.invalid(name, format_args!("have a static size along axis {axis}"));
            Err(Error::unsupported(error.to_string()))
        })
    }

    /// An error if `name` has a static `count` of `things` that is past `limit`.
    pub fn limit(
        &self,
        name: &str,
        count: impl Into<Dim>,
        things: &str,
        limit: usize,
    ) -> Result<()> {
        match count.into().known().filter(|&count| count > limit) {
            Some(count) => {
                Err(Error::limit(format!("`{name}` has {count} {things}; the limit is {limit}")))
            }
            None => Ok(()),
        }
    }
}
