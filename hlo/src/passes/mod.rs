//! The passes that every target shares. Each takes a [`Graph`] and gives one with the same values,
//! up to rounding and for sizes that agree.

mod aliases;
mod batch;
mod differentiate;
mod explicit_sizes;
mod fuse;
mod narrow;
mod turns;
mod without;

pub use aliases::copy_returned_arguments;
pub use batch::vectorize_batches;
pub use differentiate::differentiate;
pub use explicit_sizes::{DynamicSizes, guard_sizes, make_sizes_explicit};
pub use fuse::{Formula, fuse_into_maps};
pub use narrow::{WideIntegers, interface_types, split_wide_integers};
pub use turns::CostlyBranches;
pub use without::{
    Edges, Features, refuse_lacking, remove_ops, remove_types, select_branches, sort_in_parallel,
    unroll_running_sums,
};

use crate::{Builder, Graph, Op, Result, Tensor, TensorType};

/// Puts the body of each call in its place. It gets its own copy of each operand that `is_copied`, and so shares
/// no value that follows from that one with the ops around it. Compilers drop such a copy.
pub fn inline_calls(graph: Graph, is_copied: fn(&TensorType) -> bool) -> Result<Graph> {
    let is_call = |op: &Op| matches!(op, Op::Call { .. });
    graph.rewrite(is_call, move |call| {
        let own = |&x| match is_copied(Tensor::ty(x)) {
            true => call.builder.emit(Op::Copy, &[x], x.ty().clone()),
            false => x,
        };
        call.builder.inline(&call.regions[0], &Vec::from_iter(call.operands.iter().map(own)))
    })
}

/// Makes every result [invalid](Tensor::invalid_unless) unless the scalar that `test` builds is true.
pub fn invalid_unless<'b>(
    graph: Graph<'b>,
    test: impl FnOnce(Builder<'b>) -> Tensor<'b>,
) -> Result<Graph<'b>> {
    graph.rebuilt(|arguments| {
        let (results, holds) = (graph.builder.inline(&graph.body, arguments), test(graph.builder));
        results.into_iter().map(|result| result.invalid_unless(holds)).collect()
    })
}

#[cfg(test)]
mod tests;
