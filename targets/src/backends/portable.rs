//! The generic backend, with the workarounds that IREE needs on its CPU and Vulkan backends.

use super::{Backend, Reuse};
use crate::quirks::iree::zero_unless;

impl Backend {
    /// The backend that asks the least.
    pub const PORTABLE: Self = Self {
        name: "portable",
        platforms: &[],
        may_be_iree: true,
        reuse: Reuse::ByBarrier,
        interleaved_blocks: 4,
        zero_unless,
        ..Self::GENERIC
    };
}
