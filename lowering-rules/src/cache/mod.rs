//! KV caches, dense and paged.
//!
//! StableHLO clamps an index that is out of range, so an unguarded write lands on other tokens and
//! an unguarded read returns them. Every rule here decides for itself what is in range, and masks by
//! selection, so that a NaN in an unused slot goes nowhere.

mod dense;
mod paged;

use crate::Rule;
use randhlo_hlo::{DType, Tensor};

/// Sizes, lengths and counts are `i32`.
const MAX_COUNT: usize = i32::MAX as usize;

pub(crate) fn rules() -> Vec<Rule> {
    [dense::rules(), paged::rules()].concat()
}

/// `x` in a type that XLA's CPU backend moves as it is. To move any part of a bf16 tensor, it widens
/// all of it to f32.
fn movable(x: Tensor) -> Tensor {
    if x.dtype() == DType::BF16 { x.bitcast(DType::U16) } else { x }
}

/// `cache` with `x` at `starts`. For bf16, XLA fuses the three ops into one pass that needs no copy,
/// and LLVM then skips the long runs that it leaves unchanged. No branch may come between them.
fn overwrite<'b>(cache: Tensor<'b>, x: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
    movable(cache).dynamic_update_slice(movable(x), starts).bitcast(cache.dtype())
}
