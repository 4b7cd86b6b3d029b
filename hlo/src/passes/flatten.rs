//! XLA's CPU backend vectorises only a kernel's innermost loop. With a logarithm or an exponential
//! in it, a short one stays scalar and takes ten times as long. So such a kernel gives its result
//! with the last axes merged, and the caller parts them.

use super::copy;
use crate::{
    Builder, Tensor,
    builder::types,
    trace::{Block, Function, Op},
};

/// The lanes of the widest vector.
const SHORT: usize = 16;
/// No more axes merge than make this many elements, since a merged axis cannot be sharded.
const LONG: usize = 256;

impl<'b> Builder<'b> {
    /// The results of `op`, a call of `callee`.
    pub(crate) fn emit_call(
        self,
        op: Op,
        arguments: &[Tensor<'b>],
        callee: Block,
    ) -> Vec<Tensor<'b>> {
        let results = self.0.types(callee.results.iter().copied());
        let is_kernel = matches!(op, Op::Call { may_inline: false, .. });
        if let [result] = &results[..]
            && is_kernel
            && result.is_static()
            && let Some(shape) = merged(self, result.shape())
            && is_transcendental(&callee)
        {
            let flat = self.region(&types(arguments), callee.captures, |inner| {
                vec![copy(self, &callee, inner)[0].reshape(&shape)]
            });
            let types = self.0.types(flat.results.iter().copied());
            return vec![
                self.emit_many(op, arguments, vec![flat], types)[0].reshape(result.shape()),
            ];
        }
        self.emit_many(op, arguments, vec![callee], results)
    }
}

/// `None` if the last axis is fine as it is, or the tensor is small.
fn merged(builder: Builder, shape: &[usize]) -> Option<Vec<usize>> {
    shape.last().filter(|&&last| last < SHORT && !last.is_power_of_two())?;
    let size_from = |axis: usize| builder.product(&shape[axis..]);
    let first = (0..shape.len()).rev().find(|&axis| size_from(axis) >= LONG)?;
    Some([&shape[..first], &[size_from(first)]].concat())
}

fn is_transcendental(block: &Block) -> bool {
    block.nodes.iter().any(|node| matches!(node.op, Op::Map(Function::Ln | Function::Exp)))
}
