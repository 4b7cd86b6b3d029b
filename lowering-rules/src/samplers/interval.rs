//! Keeps a sample inside its bounds when it is rounded to its type, and inside the type on its way.

use super::parameters::Draw;
use randhlo_hlo::{DType, Error, Result, Tensor};

/// The limits of a float type.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The gap above 1.
    pub epsilon: f64,
    /// The least positive value that is safe to use. A subnormal `F32` or `F64` counts as 0.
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

/// A power of two that brings a formula's parameters away from both ends of their type, so that no
/// step overflows or vanishes unless the result does. For ordinary ones it is 1. It changes no bit.
#[derive(Clone, Copy)]
pub(super) struct Scale<'b>(Tensor<'b>);

impl<'b> Scale<'b> {
    const ROOM: f64 = (1u64 << 48) as f64;

    pub fn for_magnitude(magnitude: Tensor<'b>) -> Self {
        let is_large = magnitude.gt(Format::of(magnitude.dtype()).greatest / Self::ROOM);
        Self(is_large.select(1.0 / Self::ROOM, Self::if_tiny(magnitude).0))
    }

    /// The same for a formula that cannot overflow.
    pub fn if_tiny(magnitude: Tensor<'b>) -> Self {
        let is_tiny = magnitude.lt(Format::of(magnitude.dtype()).least * Self::ROOM);
        Self(is_tiny.select(Self::ROOM, magnitude.full_like(1)))
    }

    /// The scale that changes nothing, for the type of `x`.
    pub fn none(x: Tensor<'b>) -> Self {
        Self(x.builder().scalar(1, x.dtype()))
    }

    pub fn factor(self) -> Tensor<'b> {
        self.0
    }

    pub fn inverse(self) -> Tensor<'b> {
        1.0 / self.0
    }

    pub fn apply(self, x: Tensor<'b>) -> Tensor<'b> {
        x * self.0
    }
}

/// Whether an interval holds its lower bound. None holds its upper bound.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LowerBound {
    Included,
    Excluded,
}

impl<'b> Draw<'_, 'b> {
    /// The op's two parameters are invalid unless they have a value of `dtype` between them.
    pub fn require_interval(
        &mut self,
        [low, high]: [Tensor<'b>; 2],
        lower_bound: LowerBound,
        dtype: DType,
    ) -> Result<()> {
        let [first, last] = ends([low, high], lower_bound, dtype);
        let names: Vec<_> = self.op.parameter_names().collect();
        if names.iter().all(|name| self.op.fails(first.le(last), name)) {
            let opening = if lower_bound == LowerBound::Excluded { '(' } else { '[' };
            return Err(Error::input(format!(
                "`{}` and `{}` must have a value of {dtype} between them, \
                 got the empty range `{opening}{}, {})`",
                names[0],
                names[1],
                self.op.value(names[0])?,
                self.op.value(names[1])?
            )));
        }
        self.is_valid = self.is_valid & first.le(last);
        Ok(())
    }
}

/// The first and the last value of `dtype` between two bounds, in the widened type. A sample clamped to
/// them stays inside when it is rounded. Between equal bounds, both are that bound.
pub(super) fn ends([low, high]: [Tensor; 2], lower_bound: LowerBound, dtype: DType) -> [Tensor; 2] {
    let is_point = low.eq(high) & low.abs().le(Format::of(dtype).greatest);
    distinct_ends([low, high], lower_bound, dtype).map(|end| is_point.select(low, end))
}

/// The same for bounds that are not equal.
pub(super) fn distinct_ends(
    [low, high]: [Tensor; 2],
    lower_bound: LowerBound,
    dtype: DType,
) -> [Tensor; 2] {
    [first_from(low, lower_bound == LowerBound::Excluded, dtype), -first_from(-high, true, dtype)]
}

/// The least value of `dtype` from `x` on, or past `x` if `is_open`. It rounds by arithmetic,
/// because a compiler may drop a conversion to a narrow type and back.
fn first_from(x: Tensor, is_open: bool, dtype: DType) -> Tensor {
    let (real, format) = (x.dtype(), Format::of(dtype));
    let least = Format::of(real).least;
    let next = x.abs().lt(least).select(least, successor(x));
    // Past +∞ this gives a NaN, which leaves the interval empty.
    let x = if is_open { next } else { x };
    if dtype == real {
        return x;
    }
    let x = x.max(-format.greatest);
    let power_of_two = (x.bitcast(DType::I32) & 0x7f80_0000).bitcast(real);
    let gap = (power_of_two * format.epsilon).max(format.least);
    x.is_finite().select((x / gap).ceil() * gap, x)
}

/// The next float above `x`, which is normal or -∞.
fn successor(x: Tensor) -> Tensor {
    if x.dtype() == DType::F32 {
        let bits = x.bitcast(DType::I32);
        return x.gt(0).select(bits + 1, bits - 1).bitcast(DType::F32);
    }
    // Some compilers demote `F64` to `F32`, and then reject a bitcast of it. Adding just over half a
    // step needs none (Rump et al., "Computing predecessor and successor in rounding to nearest", 2009).
    let (room, finite) = (2f64.powi(100), x.max(f64::MIN));
    let scale = x.abs().lt(room.recip()).select(room, x.full_like(1));
    let next =
        finite * scale + (finite * scale).abs() * (f64::EPSILON / 2.0 * (1.0 + f64::EPSILON));
    x.eq(f64::NEG_INFINITY).select(finite, next / scale)
}
