//! What a backend is like, as data. Each backend's file lists where it differs from the generic one.

mod generic;
mod portable;
mod xla_cpu;
mod xla_gpu;

use crate::{
    layout::{Lanes, SHORT_ROW},
    ops::Combine,
};
use randhlo_hlo::{
    Builder, Dim, Tensor,
    passes::{CostlyBranches, DynamicSizes, Formula, WideIntegers},
};

/// Every choice that the passes make for one backend. Write `..Backend::GENERIC` after those that
/// you change, since a later release may add more.
pub struct Backend {
    /// The target's name.
    pub name: &'static str,
    /// The platforms that take it by default, as PJRT names them. Only the standard targets count.
    pub platforms: &'static [&'static str],
    /// Whether it is XLA: it has XLA's `rng_bit_generator` and a fast `reduce_window`, and reads XLA's
    /// attributes.
    pub is_xla: bool,
    /// The ops and the element types that it lacks, as `--without` names them.
    pub lacks: &'static [&'static str],
    /// Whether it may be IREE, whose faults the IR must then avoid at some cost.
    pub may_be_iree: bool,
    /// How it does with 64-bit integers.
    pub wide_integers: WideIntegers,
    /// What it does with dynamic sizes.
    pub dynamic_sizes: DynamicSizes,
    /// How it is made to compute something once.
    pub reuse: Reuse,
    /// When the elements that share a cipher's block compute it together.
    pub sharing: Sharing,
    /// How many blocks of a cipher of two words a large dropout computes side by side: 1, 2 or 4. More than 1
    /// helps a processor whose compiler does not unroll the loop.
    pub interleaved_blocks: usize,
    /// Which loops it vectorises.
    pub vectorizer: Vectorizer,
    /// How it updates a tensor in place.
    pub writes: Writes,
    /// How it runs a costly branch that only some elements of a batch take.
    pub costly_branches: CostlyBranches,
    /// The fewest elements for which a rejection loop saves more by teams than their steps cost.
    pub least_for_teams: usize,
    /// Which formulas must become one `map`, since it would cut them into several kernels.
    pub needs_map: Option<fn(&Formula) -> bool>,
    /// The float `x` where `keep`, and +0 elsewhere.
    pub zero_unless: for<'b> fn(keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b>,
    /// Whether any element of `x` is less than `bound`. `x` is a `Bool`, or an `F32` that holds whole
    /// numbers below 2^24.
    pub any_below: for<'b> fn(x: Tensor<'b>, bound: usize) -> Tensor<'b>,
    /// Whether each row of a float matrix is free of NaN.
    pub rows_without_nan: for<'b> fn(matrix: Tensor<'b>) -> Tensor<'b>,
}

/// How a backend is kept from copying a computation into each op that uses its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// It decides well by itself.
    Automatic,
    /// It needs an `optimization_barrier` after a small table that every element reads.
    ByBarrier,
    /// It needs a call that has XLA's no-inline attribute, which it compiles as one kernel.
    ByCall,
}

/// A cipher's block serves several elements. Either it is computed once and stored, or each element
/// computes it again inside the op that uses the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// The cipher is the limit, so no block is computed twice.
    Always,
    /// A block is computed once and stored, except with `mask=none` or a dynamic number of blocks.
    WhereStored,
    /// Memory is the limit, so only a byte of decisions per block is worth storing. A thread shares
    /// the blocks of its own neighbours along the last axis anyway.
    OnlyDecisions,
}

/// What a draw would store, if it computed each block once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    Words,
    /// A byte for all the decisions that a block makes.
    Decisions,
    /// Anything is too much, since the user has asked for no mask.
    Unwanted,
    /// Nothing may be stored, since the op promises one pass.
    Forbidden,
}

impl Sharing {
    pub(crate) fn shares(self, lanes: &Lanes, storage: Storage) -> bool {
        match self {
            _ if storage == Storage::Forbidden => false,
            Self::Always => true,
            Self::WhereStored => storage != Storage::Unwanted && !lanes.plane_size().is_dynamic(),
            Self::OnlyDecisions => storage == Storage::Decisions && lanes.run_length() != 1,
        }
    }
}

/// Which loops a backend vectorises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectorizer {
    /// The shape of a tensor does not matter.
    AnyLoop,
    /// Only a kernel's innermost loop is vectorised, so that loop must be long. Only with
    /// [`Reuse::ByCall`] do we know where a kernel ends, and merge its short axes.
    InnermostLoop,
}

impl Vectorizer {
    /// Whether a lane's elements lie in runs so short that a loop over the tensor would stay scalar.
    pub(crate) fn stalls_on(self, lanes: &Lanes) -> bool {
        self == Self::InnermostLoop && lanes.run_length().is_below(SHORT_ROW)
    }

    /// `planes` along a new lane axis. With a selection in place of a concatenation, LLVM unrolls the
    /// loop over the lanes and computes what they share, such as a cipher, once.
    pub(crate) fn stack<'b>(self, lanes: &Lanes<'b>, planes: &[Tensor<'b>]) -> Tensor<'b> {
        match planes {
            [only] => *only,
            _ if self.stalls_on(lanes) => lanes.selected(planes),
            _ => lanes.concatenated(planes),
        }
    }

    /// Each row of `x` combined column by column, if the rows are too short for a fast reduction.
    pub(crate) fn fold_columns(self, x: Tensor, combine: Combine) -> Option<Tensor> {
        let axis = x.rank() - 1;
        let width = x.shape()[axis].known().filter(|&width| width < SHORT_ROW);
        let columns = 0..width.filter(|_| self == Self::InnermostLoop)?;
        columns.map(|column| x.at(axis, column)).reduce(combine)
    }

    /// The shape in which to compute a function of the row-major index in `shape`.
    pub(crate) fn loop_shape(self, builder: Builder, shape: &[Dim]) -> Vec<Dim> {
        match self == Self::InnermostLoop && shape.last().is_some_and(|last| last.is_below(8)) {
            true => crate::layout::merged(builder, shape),
            false => shape.to_vec(),
        }
    }
}

/// How a backend writes many slices into a tensor without copying it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// A loop writes one slice at a time. This needs no scatter that skips or takes a window.
    InTurns,
    /// One scatter writes them all.
    Scatter,
    /// The same, except that bf16 and float8 tensors are written as integers, in turns.
    ScatterUnlessNarrowFloat,
}
