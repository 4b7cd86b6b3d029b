//! The IR: blocks of ops on numbered values, in SSA form. Every op is pure.

mod number;
mod op;
mod print;

pub(crate) use number::Number;
pub use op::{Abstract, Direction, Function, Op, RngAlgorithm, Sized};
pub(crate) use print::print;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::{collections::BTreeSet, ops::Range};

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
pub struct Block {
    pub(crate) arguments: Range<ValueId>,
    pub(crate) captures: Captures,
    pub(crate) nodes: Vec<Node>,
    pub(crate) results: Vec<ValueId>,
}

impl Block {
    /// Whether the block, or a region in it, has an op that `matches`.
    pub fn contains(&self, matches: &dyn Fn(&Op) -> bool) -> bool {
        self.find_map(&|node| matches(&node.op).then_some(())).is_some()
    }

    /// The first thing that `find` gives for a node of the block, or of a region in it.
    pub(crate) fn find_map<T>(&self, find: &dyn Fn(&Node) -> Option<T>) -> Option<T> {
        let inside = |node: &Node| node.regions.iter().find_map(|region| region.find_map(find));
        self.nodes.iter().find_map(|node| find(node).or_else(|| inside(node)))
    }

    /// The values from around the block that it uses, in the order of their making.
    pub(crate) fn captured(&self) -> BTreeSet<ValueId> {
        let regions = self.nodes.iter().flat_map(|node| &node.regions).flat_map(Self::captured);
        let own = self.nodes.iter().flat_map(|node| &node.operands).chain(&self.results);
        own.copied().chain(regions).filter(|&id| id < self.arguments.start).collect()
    }

    /// Puts `new` in place of each use of the values `old`.
    pub(crate) fn rename(&mut self, old: &Range<ValueId>, new: &[ValueId]) {
        let operands = self.nodes.iter_mut().flat_map(|node| &mut node.operands);
        for id in operands.chain(&mut self.results).filter(|id| old.contains(id)) {
            *id = new[*id - old.start];
        }
        let regions = self.nodes.iter_mut().flat_map(|node| &mut node.regions);
        regions.for_each(|region| region.rename(old, new));
    }

    /// Drops the ops that no result depends on, and adds the values that the others use to `used`.
    pub(crate) fn prune(&mut self, used: &mut FxHashSet<ValueId>) {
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

/// The formula behind a size, in terms of an op's operands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Size {
    /// A static size.
    Fixed(usize),
    /// The size of an operand along an axis.
    Axis { operand: usize, axis: usize },
    /// An element of an operand that holds sizes.
    Element { operand: usize, index: usize },
    /// The product of these, none of which is a product.
    Product(Vec<Size>),
    /// A quotient, rounded up.
    DivCeil(Box<Size>, usize),
    /// A size and a number, added.
    Plus(Box<Size>, usize),
    /// The smaller of two.
    Min(Box<[Size; 2]>),
    /// The size, or 1 in place of 0.
    AtLeastOne(Box<Size>),
    /// What two sizes broadcast to: the second if the first is 1, and else the first.
    Broadcast(Box<[Size; 2]>),
}
