//! The generic backend, with the workarounds that IREE needs on its CPU and Vulkan backends.

use super::Backend;

impl Backend {
    /// The backend that asks the least.
    pub const PORTABLE: Self =
        Self { name: "portable", platforms: &[], may_be_iree: true, ..Self::GENERIC };
}
