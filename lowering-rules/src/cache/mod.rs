//! KV caches, dense and paged.
//!
//! StableHLO clamps an index that is out of range, so an unguarded write lands on other tokens and
//! an unguarded read returns them. Every rule here decides for itself what is in range, and masks by
//! selection, so that a NaN in an unused slot goes nowhere.

mod chunk;
mod dense;
mod paged;

use crate::{Attribute, AttributeKind, Call, Rule};
use randhlo_hlo::{DType, Dim, Result, Tensor};

/// The types of sizes, lengths and block ids.
const INDICES: &[DType] = &[DType::I32, DType::I64];

/// Positions and counts are `i32`.
const MAX_COUNT: usize = i32::MAX as usize;

pub(crate) fn rules() -> Vec<Rule> {
    [dense::rules(), paged::rules()].concat()
}

/// The parameter that gives the true length of a padded chunk of tokens.
fn count_parameter() -> Attribute {
    let help = "how many of the new tokens are real, the first ones: a scalar, or one per row";
    Attribute::new("count", AttributeKind::Integer, help).optional()
}

/// That parameter as an `I32` of the shape `rows`, if it is given. The chunk has `length` tokens.
fn real_tokens<'b>(op: &Call<'b>, rows: &[Dim], length: Dim) -> Result<Option<Tensor<'b>>> {
    let count = match op.operand("count") {
        Ok(count) => {
            op.require(count.dtype().is_integer(), "count", "hold integers")?;
            let expectation = "be a scalar, or have an element for each size or length";
            let count =
                if count.rank() == 0 { count } else { op.fitted("count", rows, expectation)? };
            count.saturated_to_i32()
        }
        Err(_) if op.has("count") => {
            let count = op.size("count")?;
            let fits = length.may_hold(count.into()) && count <= MAX_COUNT;
            op.require(fits, "count", "be at most the number of new tokens")?;
            op.builder().scalar(count, DType::I32)
        }
        Err(_) => return Ok(None),
    };
    Ok(Some(count.broadcast_to(rows)))
}
