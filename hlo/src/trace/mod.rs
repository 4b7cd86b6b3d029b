//! The record of what code has built. [Passes](crate::passes) replay it in another form, and
//! [`mlir`](crate::mlir) writes it out.

mod fold;
mod op;
mod recorder;

pub(crate) use op::{Direction, Function, Op, Sized};
pub(crate) use recorder::Recorder;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::ops::Range;

/// A value's number, in the order of making.
pub(crate) type ValueId = usize;

/// One use of an op.
pub(crate) struct Node {
    pub op: Op,
    pub operands: SmallVec<[ValueId; 3]>,
    pub regions: Vec<Block>,
    pub results: Range<ValueId>,
}

/// Whether a block may use the values around it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Captures {
    Allowed,
    Forbidden,
}

/// The body of a function or a region.
pub(crate) struct Block {
    pub arguments: Range<ValueId>,
    pub captures: Captures,
    pub nodes: Vec<Node>,
    pub results: Vec<ValueId>,
}

impl Block {
    /// The block without the ops that no result depends on. Every op is pure.
    pub fn pruned(mut self) -> Self {
        self.prune(&mut FxHashSet::default());
        self
    }

    fn prune(&mut self, used: &mut FxHashSet<ValueId>) {
        used.extend(&self.results);
        self.nodes.reverse();
        self.nodes.retain_mut(|node| {
            let is_used = node.results.clone().any(|result| used.contains(&result));
            if is_used {
                used.extend(&node.operands);
                node.regions.iter_mut().for_each(|region| region.prune(used));
            }
            is_used
        });
        self.nodes.reverse();
    }
}
