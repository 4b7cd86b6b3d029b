//! XLA's GPU backends. They fuse by a model of cost, so they are told little about what to store.

use super::{Backend, Reuse, Sharing, Writes};
use crate::quirks::xla_gpu::needs_map;
use randhlo_hlo::passes::{DynamicSizes, WideIntegers};

impl Backend {
    /// XLA's CUDA and ROCm backends.
    pub const XLA_GPU: Self = Self {
        name: "xla-gpu",
        platforms: &["cuda", "rocm", "gpu"],
        is_xla: true,
        wide_integers: WideIntegers::Slow,
        dynamic_sizes: DynamicSizes::Refined,
        // Inside a no-inline call, each op would be a kernel of its own.
        reuse: Reuse::ByBarrier,
        sharing: Sharing::OnlyDecisions,
        writes: Writes::Scatter,
        // Each step of a loop waits for the host, which takes as long as millions of tries.
        least_for_teams: 1 << 23,
        needs_map: Some(needs_map),
        ..Self::GENERIC
    };
}
