//! Keeps a sample inside its bounds when it is rounded to its type.

use super::parameters::{Draw, rounded};
use crate::{Error, Parameter, Result};
use randhlo_hlo::{DType, Tensor};

/// The limits of a float type.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The gap above 1.
    pub epsilon: f64,
    /// The least positive value that is safe to use. XLA takes a subnormal `F32` or `F64` for 0.
    pub least: f64,
    pub greatest: f64,
}

impl Format {
    pub fn of(dtype: DType) -> Self {
        let least = f32::MIN_POSITIVE.into();
        let (epsilon, least, greatest) = match dtype {
            DType::F16 => (0.5f64.powi(10), 0.5f64.powi(24), 65504.0),
            DType::BF16 => (0.5f64.powi(7), least, f32::from_bits(0x7f7f_0000).into()),
            DType::F32 => (f32::EPSILON.into(), least, f32::MAX.into()),
            _ => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
        };
        Self { epsilon, least, greatest }
    }
}

/// Whether an interval holds its lower bound. None holds its upper bound.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LowerBound {
    Included,
    Excluded,
}

impl<'b> Draw<'_, 'b> {
    /// The first and the last value of `dtype` between two parameters, in the widened type. A
    /// sample clamped to them stays inside when it is rounded. An interval with none is invalid.
    pub fn interval(
        &mut self,
        [low, high]: [&str; 2],
        lower_bound: LowerBound,
        dtype: DType,
    ) -> Result<[Tensor<'b>; 2]> {
        let real = dtype.widened();
        let is_open = lower_bound == LowerBound::Excluded;
        if let (Parameter::Attribute(from), Parameter::Attribute(to)) =
            (self.op.parameter(low)?, self.op.parameter(high)?)
        {
            let first = known_first_from(rounded(from, real), is_open, dtype);
            let last = -known_first_from(-rounded(to, real), true, dtype);
            if first > last {
                let opening = if is_open { '(' } else { '[' };
                return Err(Error::input(format!(
                    "`{low}` and `{high}` must have a value of {dtype} between them, \
                     got the empty range `{opening}{}, {})`",
                    self.op.value(low)?,
                    self.op.value(high)?
                )));
            }
            return Ok([first, last].map(|end| self.op.builder().scalar(end, real)));
        }
        let first = first_from(self.operand(low)?.cast(real), is_open, dtype);
        let last = -first_from(-self.operand(high)?.cast(real), true, dtype);
        self.check(first.le(last));
        Ok([first, last])
    }
}

/// The least value of `dtype` from `x` on, or past `x` if `is_open`. It rounds by arithmetic,
/// because XLA may drop a conversion to a narrow type and back.
fn first_from(x: Tensor, is_open: bool, dtype: DType) -> Tensor {
    let (real, format) = (x.dtype(), Format::of(dtype));
    let bits = x.bitcast(if real == DType::F64 { DType::I64 } else { DType::I32 });
    let least = Format::of(real).least;
    let next = x.abs().lt(least).select(least, x.gt(0).select(bits + 1, bits - 1).bitcast(real));
    let x = if is_open { x.eq(f64::INFINITY).select(x, next) } else { x }.max(-format.greatest);
    if dtype == real {
        return x;
    }
    let power_of_two = (x.bitcast(DType::I32) & 0x7f80_0000).bitcast(real);
    let gap = (power_of_two * format.epsilon).max(format.least);
    (x / gap).ceil() * gap
}

/// [`first_from`] for an attribute.
fn known_first_from(x: f64, is_open: bool, dtype: DType) -> f64 {
    let (format, least) = (Format::of(dtype), Format::of(dtype.widened()).least);
    let next = if dtype == DType::F64 { x.next_up() } else { (x as f32).next_up().into() };
    let next = if x.abs() < least { least } else { next };
    let x = if is_open { next } else { x }.max(-format.greatest);
    if dtype == dtype.widened() || x.is_infinite() {
        return x;
    }
    let power_of_two = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
    let gap = (power_of_two * format.epsilon).max(format.least);
    (x / gap).ceil() * gap
}
