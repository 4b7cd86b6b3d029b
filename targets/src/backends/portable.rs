//! The generic backend, with the workarounds that IREE needs on its CPU and Vulkan backends.

use super::{Backend, Reuse};
use crate::quirks::{iree::zero_unless, iree_cpu::needs_map};

impl Backend {
    /// The backend that asks the least.
    pub const PORTABLE: Self = Self {
        name: "portable",
        platforms: &[],
        may_be_iree: true,
        reuse: Reuse::ByBarrier,
        interleaved_blocks: 4,
        needs_map: Some(needs_map),
        zero_unless,
        ..Self::GENERIC
    };
}
