//! XLA's CPU backend. A kernel is a loop with one result, which LLVM must be able to vectorise.

use super::{Backend, Reuse, Sharing, Vectorizer, Writes};
use crate::quirks::xla_cpu::{any_below, rows_without_nan, zero_unless};
use randhlo_hlo::passes::{CostlyBranches, DynamicSizes, WideIntegers};

impl Backend {
    /// XLA's CPU backend.
    pub const XLA_CPU: Self = Self {
        name: "xla-cpu",
        platforms: &["cpu"],
        is_xla: true,
        wide_integers: WideIntegers::Fast,
        dynamic_sizes: DynamicSizes::Refined,
        // It copies a chain of cheap ops into every consumer, even through a barrier.
        reuse: Reuse::ByCall,
        sharing: Sharing::Always,
        vectorizer: Vectorizer::InnermostLoop,
        writes: Writes::ScatterUnlessNarrowFloat,
        costly_branches: CostlyBranches::InTurns,
        zero_unless,
        any_below,
        rows_without_nan,
        ..Self::GENERIC
    };
}
