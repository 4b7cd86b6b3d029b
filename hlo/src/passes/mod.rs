//! The passes that every target shares. Each takes a [`Graph`] and gives one with the same values,
//! up to rounding and for sizes that agree.

mod batch;
mod differentiate;
mod explicit_sizes;
mod narrow;
mod without;

pub use batch::vectorize_batches;
pub use differentiate::differentiate;
pub use explicit_sizes::{DynamicSizes, guard_sizes, make_sizes_explicit};
pub use narrow::{WideIntegers, has_wide_interface, split_wide_integers};
pub use without::{
    Edges, Features, refuse_lacking, remove_ops, remove_types, select_branches, unroll_running_sums,
};

use crate::{Graph, Op, Result};

/// Puts the body of each call in its place.
pub fn inline_calls(graph: Graph) -> Result<Graph> {
    let is_call = |op: &Op| matches!(op, Op::Call { .. });
    graph.rewrite(is_call, |call| call.builder.inline(&call.regions[0], call.operands))
}

#[cfg(test)]
mod tests;
