//! KV caches, dense and paged.
//!
//! StableHLO clamps an index that is out of range, so an unguarded write lands on other tokens and
//! an unguarded read returns them. Every rule here decides for itself what is in range, and masks by
//! selection, so that a NaN in an unused slot goes nowhere.

mod dense;
mod paged;

use crate::Rule;
use randhlo_hlo::DType;

/// The types of sizes, lengths and block ids.
const INDICES: &[DType] = &[DType::I32, DType::I64];

/// Positions and counts are `i32`.
const MAX_COUNT: usize = i32::MAX as usize;

pub(crate) fn rules() -> Vec<Rule> {
    [dense::rules(), paged::rules()].concat()
}
