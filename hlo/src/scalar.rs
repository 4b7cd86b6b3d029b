//! Rust numbers as MLIR literals.

use crate::DType;
use num_traits::ToPrimitive;

/// Spells `value` as an element of `dtype`. A float type rounds it; an integer type must hold it
/// exactly.
pub(crate) fn literal(value: &impl ToPrimitive, dtype: DType) -> Result<String, String> {
    let float = value.to_f64().ok_or("the constant is not a real number")?;
    let Some(range) = dtype.range() else {
        return Ok(float_literal(float, dtype));
    };
    match value.to_i128() {
        Some(integer) if float.fract() == 0.0 && range.contains(&integer) => Ok(match dtype {
            DType::Bool => (integer == 1).to_string(),
            _ => integer.to_string(),
        }),
        _ => Err(format!("{float} is not a value of {dtype}")),
    }
}

fn float_literal(value: f64, dtype: DType) -> String {
    if value.is_finite() {
        return format!("{value:.16e}");
    }
    // MLIR spells infinities and NaN only as bit patterns.
    let (infinity, quiet): (u64, u64) = match dtype {
        DType::F16 => (0x7c00, 1 << 9),
        DType::BF16 => (0x7f80, 1 << 6),
        DType::F32 => (0x7f80_0000, 1 << 22),
        _ => (0x7ff0_0000_0000_0000, 1 << 51),
    };
    let bits = match value {
        f64::INFINITY => infinity,
        f64::NEG_INFINITY => infinity | 1 << (dtype.bits() - 1),
        _ => infinity | quiet,
    };
    format!("{bits:#x}")
}
