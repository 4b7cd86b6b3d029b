//! The generic backend, with the workarounds that IREE needs on its CPU and Vulkan backends.

use super::{Backend, NarrowTypes};

impl Backend {
    /// The backend that asks the least.
    pub const PORTABLE: Self = Self {
        name: "portable",
        platforms: &[],
        narrow_types: NarrowTypes::Emulated,
        ..Self::GENERIC
    };
}
