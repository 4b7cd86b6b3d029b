//! The values that a parameter may take, and the one path that checks them. The builder folds what
//! is known, so the same test gives an attribute's error and an operand's mask.

use super::Call;
use randhlo_hlo::{DType, Error, Result, Tensor};
use std::{
    fmt::{self, Display},
    ops::{Bound, RangeBounds},
};

/// How far outside [0, 1] rounding may carry an operand, such as a sum of many `F32` probabilities.
/// A narrower type gets two of its own steps.
const PROBABILITY_SLACK: f64 = 1e-4;

/// An interval of the real line. An end that is left out is infinite and excluded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Domain {
    low: End,
    high: End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct End {
    at: f64,
    is_included: bool,
}

impl Domain {
    pub(crate) fn new(range: impl RangeBounds<f64>) -> Self {
        let end = |bound, infinity| match bound {
            Bound::Included(&at) => End { at, is_included: true },
            Bound::Excluded(&at) => End { at, is_included: false },
            Bound::Unbounded => End { at: infinity, is_included: false },
        };
        Self {
            low: end(range.start_bound(), f64::NEG_INFINITY),
            high: end(range.end_bound(), f64::INFINITY),
        }
    }

    pub(crate) fn contains(self, x: Tensor) -> Tensor {
        let above = if self.low.is_included { x.ge(self.low.at) } else { x.gt(self.low.at) };
        above & if self.high.is_included { x.le(self.high.at) } else { x.lt(self.high.at) }
    }
}

impl Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let opening = if self.low.is_included { '[' } else { '(' };
        let closing = if self.high.is_included { ']' } else { ')' };
        write!(f, "{opening}{}, {}{closing}", self.low.at, self.high.at)
    }
}

impl<'b> Call<'b> {
    /// A parameter rounded to `F32` or `F64`, and where that lies in its
    /// [domain](super::Attribute::within). An attribute that does not is an error.
    ///
    /// A subnormal number becomes 0. A probability that rounding has carried just
    /// past 0 or 1 at run time comes back as that edge.
    pub fn real(&self, name: &str, real: DType) -> Result<(Tensor<'b>, Tensor<'b>)> {
        let domain = self.signature.attribute_named(name).and_then(|it| it.domain);
        let domain = domain.ok_or_else(|| Error::bug(format!("`{name}` has no domain")))?;
        let given = self.given(name)?;
        let mut value = flushed(given.cast(real));
        if domain == Domain::new(0.0..=1.0) && !self.has(name) {
            let slack = PROBABILITY_SLACK.max(match given.dtype() {
                DType::F16 => 0.5f64.powi(9),
                DType::BF16 => 0.5f64.powi(6),
                _ => 0.0,
            });
            value = (value.ge(-slack) & value.le(1.0 + slack)).select(value.max(0).min(1), value);
        }
        let is_valid = domain.contains(value);
        let is_rounded_out = domain.contains(given.cast(DType::F64)).known() == Some(1.0);
        let rounding =
            if is_rounded_out { format!(" once it is rounded to {real}") } else { "".into() };
        self.check(is_valid, name, format_args!("lie in {domain}{rounding}"))?;
        Ok((value, is_valid))
    }

    /// A parameter as it came: an attribute is an `F64` constant.
    pub(crate) fn given(&self, name: &str) -> Result<Tensor<'b>> {
        let Some(operand) = self.find(name) else {
            return Ok(self.builder().scalar(self.number(name)?, DType::F64));
        };
        self.require(operand.dtype() != DType::Bool, name, "hold numbers").map(|()| operand)
    }

    /// All the parameters, each in the type and the shape of `like`. A slope's formula takes them so.
    pub(crate) fn parameters_like<const N: usize>(
        &self,
        like: Tensor<'b>,
    ) -> Result<[Tensor<'b>; N]> {
        self.each_parameter(|name| {
            let (value, _) = self.real(name, like.dtype())?;
            let expectation = format_args!("broadcast to {}", like.ty());
            self.require(value.broadcasts_to(like.shape()), name, expectation)?;
            Ok(value.broadcast_to(like.shape()))
        })
    }

    /// What `read` gives for each parameter's name.
    pub(crate) fn each_parameter<T, const N: usize>(
        &self,
        read: impl FnMut(&'static str) -> Result<T>,
    ) -> Result<[T; N]> {
        let values = self.parameter_names().map(read).collect::<Result<Vec<_>>>()?;
        values.try_into().map_err(|_| Error::bug("it has another number of parameters"))
    }

    /// The type that holds all of a parameter's precision, and that of `real`.
    pub(crate) fn precision(&self, name: &str, real: DType) -> Result<DType> {
        Ok(if self.given(name)?.dtype() == DType::F64 { DType::F64 } else { real })
    }

    /// [`Self::require`] for a test in the IR, which only an attribute can fail now.
    pub(crate) fn check(
        &self,
        holds: Tensor<'b>,
        name: &str,
        expectation: impl Display,
    ) -> Result<()> {
        self.require(!self.fails(holds, name), name, expectation)
    }

    pub(crate) fn fails(&self, holds: Tensor<'b>, name: &str) -> bool {
        self.has(name) && holds.known() == Some(0.0)
    }
}

/// `x`, with +0 for -0 and for a subnormal number. Some backends flush subnormals and others do not,
/// so a rule flushes every number that decides a result. An `F16` is never subnormal once widened.
pub(crate) fn flushed(x: Tensor) -> Tensor {
    match x.dtype() {
        DType::F64 => x.abs().lt(f64::MIN_POSITIVE).select(0, x),
        DType::F32 | DType::BF16 => x.abs().lt(f32::MIN_POSITIVE).select(0, x),
        _ => x,
    }
}
