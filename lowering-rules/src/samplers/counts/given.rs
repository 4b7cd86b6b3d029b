//! The parameter that sets the size of a count, in whichever type it came.

use super::{methods::Count, real};
use crate::Value;
use crate::samplers::parameters::Draw;
use DType::{F64, U32, U64};
use randhlo_hlo::{DType, Result, Tensor};

/// `lam` or `n`, which is 0 where it is invalid.
pub(super) struct Given<'b> {
    /// With all the precision that a float can give it.
    pub float: Tensor<'b>,
    /// The same without rounding, if it came as an integer.
    integer: Option<Tensor<'b>>,
    /// No valid value is greater.
    limit: f64,
    /// The sample's type.
    dtype: DType,
}

impl<'b> Given<'b> {
    pub fn read(draw: &mut Draw<'_, 'b>, name: &str, limit: f64, dtype: DType) -> Result<Self> {
        let op = draw.op;
        let given = match op.value(name) {
            Ok(&Value::Int(whole)) if u64::try_from(whole).is_ok() => {
                op.builder().scalar(whole, U64)
            }
            _ => draw.given(name)?,
        };
        let float = draw.real(name, if given.dtype().bits() == 64 { F64 } else { real(dtype) })?;
        // A type's top may round up in a float, so an integer is tested as one.
        let (fits, limit) = match given.dtype().range() {
            Some(own) => {
                let most = dtype.range().map_or(i128::MAX, |range| *range.end());
                let most = (limit as i128).min(most).min(*own.end());
                (given.ge(0) & given.le(most), most as f64)
            }
            None => {
                let past = dtype.range().map_or(f64::INFINITY, |range| (range.end() + 1) as f64);
                let greatest = greatest_up_to(limit, float.dtype());
                (float.ge(0) & float.le(greatest) & float.lt(past), limit)
            }
        };
        if op.fails(fits, name) {
            let shown = if limit < 1e18 { format!("{limit}") } else { format!("{limit:.4e}") };
            return Err(op.over_limit(name, format_args!("be at most {shown} for {dtype}")));
        }
        draw.is_valid = draw.is_valid & fits;
        let integer = given.dtype().is_integer().then(|| fits.select(given, 0));
        Ok(Self { float: fits.select(float, 0), integer, limit, dtype })
    }

    /// Where it is greater than the whole number `bound`.
    pub fn is_past(&self, bound: f64) -> Tensor<'b> {
        match self.limit > bound {
            true => self.float.gt(greatest_up_to(bound, self.float.dtype())),
            false => self.float.builder().scalar(0, DType::Bool),
        }
    }

    /// It must fit a `U32` wherever it is not `left_out`. There the count is 0.
    pub fn count_unless(&self, left_out: Tensor<'b>) -> Count<'b> {
        let real = real(self.dtype);
        match self.integer {
            Some(whole) => Count {
                whole: left_out.select(0, whole).cast(U32),
                fraction: whole.builder().scalar(0, real),
            },
            None => Count::of(left_out.select(0, self.float), real),
        }
    }

    /// A whole number as `U64` for an integer sample, and as `wide` for a float one.
    pub fn exact(&self, wide: DType) -> Tensor<'b> {
        match self.dtype.is_float() {
            true => self.float.cast(wide),
            false => self.integer.unwrap_or(self.float).cast(U64),
        }
    }
}

/// The greatest value of `F32` or `F64` that does not exceed `x`.
fn greatest_up_to(x: f64, real: DType) -> f64 {
    match x as f32 {
        _ if real == F64 => x,
        rounded if f64::from(rounded) > x => rounded.next_down().into(),
        rounded => rounded.into(),
    }
}
