//! The passes that every target shares. Each takes a [`Graph`] and gives one with the same values,
//! up to rounding and for sizes that agree.

mod batch;
mod differentiate;
mod explicit_sizes;
mod narrow;

pub use batch::vectorize_batches;
pub use differentiate::differentiate;
pub use explicit_sizes::{DynamicSizes, guard_sizes, make_sizes_explicit};
pub use narrow::{WideIntegers, split_wide_integers};

use crate::{Graph, Op, Result};

/// Puts the body of each call in its place.
pub fn inline_calls(graph: Graph) -> Result<Graph> {
    let is_call = |op: &Op| matches!(op, Op::Call { .. });
    graph.rewrite(is_call, |call| call.builder.inline(&call.regions[0], call.operands))
}

/// Turns each running sum into log n shifted additions. A backend that takes its `reduce_window`
/// literally would make n² of them.
pub fn unroll_running_sums(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::RunningSum { .. });
    graph.rewrite(matches, |sum| {
        let Op::RunningSum { axis } = sum.op else { return sum.emit() };
        let (mut sums, length) = (sum.operands[0], sum.operands[0].static_size(axis));
        for distance in (0..=(length - 1).ilog2()).map(|step| 1 << step) {
            sums = sums + sums.slice(axis, 0..length - distance).pad(axis, distance, 0, 0);
        }
        vec![sums]
    })
}

#[cfg(test)]
mod tests;
