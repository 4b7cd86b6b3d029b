//! The ops. An op that needs a shape takes that of its result.
#![expect(missing_docs, reason = "the variants are named after StableHLO's ops")]

use super::Number;
use crate::Dim;
use std::{any::Any, hash, rc::Rc};

/// What a node computes. Most are StableHLO's ops, and passes remove the others:
///
/// - `Abstract` is expanded by a target.
/// - `Batch` runs its region for each index along that many leading axes.
/// - `Derivative` is the elementwise derivative of its region in one operand.
/// - `Size` is the value of a symbol, as `I32`.
///
/// The operands of a `Map` have one shape, except that the condition of a `Select` may be a scalar.
/// A `MapRegion` is `stablehlo.map`, which applies its region to each element.
/// The region of a `Call` is its callee, which a backend must not inline, and that of a `Composite` is
/// its decomposition. A `Copy` merges with no other op. Only a `Batch` reads whether a `Case` is costly.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Vec<Number>),
    Iota { axis: usize },
    Map(Function),
    MapRegion,
    Bitcast,
    Reshape,
    Broadcast { axes: Vec<usize> },
    Transpose { permutation: Vec<usize> },
    Slice { axis: usize, start: usize },
    Pad { axis: usize, before: usize },
    Concatenate { axis: usize },
    DynamicSlice,
    DynamicUpdateSlice,
    Gather { axes: Vec<usize> },
    Scatter { axes: Vec<usize> },
    UpdateSlices,
    Reduce { axes: Vec<usize> },
    Sort { axis: usize },
    RunningSum { axis: usize },
    Dot { batch: Vec<(usize, usize)>, contracting: Vec<(usize, usize)> },
    RngBitGenerator(RngAlgorithm),
    Barrier,
    Copy,
    SizeAlong { axis: usize },
    Sized(Sized),
    While,
    Case { is_costly: bool },
    Call { name: String },
    Composite { name: &'static str, attributes: String },
    Abstract(Abstract),
    Batch { rank: usize },
    Derivative { operand: usize },
    Size(Dim),
}

/// An op that takes its result's sizes as operands. A broadcast lists the operand's axes that are known
/// to keep their size. `Extend` needs no sizes: it adds a static number of elements to a dynamic axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sized {
    Iota { axis: usize },
    Broadcast { axes: Vec<usize>, unchanged: Vec<usize> },
    Reshape,
    Slice,
    Pad,
    Extend { axis: usize, after: usize },
}

/// The ciphers of `stablehlo.rng_bit_generator`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RngAlgorithm {
    ThreeFry,
    Philox,
}

/// An op that another crate defines. Only that crate reads the `definition`, when it expands the op.
#[derive(Clone, Debug)]
pub struct Abstract {
    pub name: &'static str,
    pub definition: Rc<dyn Any>,
}

impl PartialEq for Abstract {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.definition, &other.definition)
    }
}

impl Eq for Abstract {}

impl hash::Hash for Abstract {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Op {
    /// The name, which is that in the StableHLO specification if the op is there.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Constant(_) => "constant",
            Self::Iota { .. } => "iota",
            Self::Map(function) => function.name(),
            Self::Bitcast => "bitcast_convert",
            Self::Reshape => "reshape",
            Self::Broadcast { .. } => "broadcast_in_dim",
            Self::Transpose { .. } => "transpose",
            Self::Slice { .. } => "slice",
            Self::Pad { .. } | Self::Sized(Sized::Extend { .. }) => "pad",
            Self::Concatenate { .. } => "concatenate",
            Self::DynamicSlice => "dynamic_slice",
            Self::DynamicUpdateSlice => "dynamic_update_slice",
            Self::Gather { .. } => "gather",
            Self::Scatter { .. } | Self::UpdateSlices => "scatter",
            Self::Reduce { .. } => "reduce",
            Self::MapRegion => "map",
            Self::Sort { .. } => "sort",
            Self::RunningSum { .. } => "reduce_window",
            Self::Dot { .. } => "dot_general",
            Self::RngBitGenerator(_) => "rng_bit_generator",
            Self::Barrier => "optimization_barrier",
            Self::Copy => "convert",
            Self::Size(_) | Self::SizeAlong { .. } => "get_dimension_size",
            Self::Sized(Sized::Iota { .. }) => "dynamic_iota",
            Self::Sized(Sized::Broadcast { .. }) => "dynamic_broadcast_in_dim",
            Self::Sized(Sized::Reshape) => "dynamic_reshape",
            Self::Sized(Sized::Slice) => "real_dynamic_slice",
            Self::Sized(Sized::Pad) => "dynamic_pad",
            Self::While => "while",
            Self::Case { .. } => "case",
            Self::Call { .. } => "call",
            Self::Composite { .. } => "composite",
            Self::Abstract(op) => op.name,
            Self::Batch { .. } => "batch",
            Self::Derivative { .. } => "derivative",
        }
    }

    /// Whether each element of its result is an element of an operand, from a place that no value
    /// decides.
    pub fn only_moves(&self) -> bool {
        matches!(self, Self::Reshape | Self::Broadcast { .. } | Self::Transpose { .. })
            || matches!(self, Self::Slice { .. } | Self::Pad { .. } | Self::Concatenate { .. })
    }
}

/// How a comparison orders its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

macro_rules! functions {
    ($($variant:ident $name:literal)*) => {
        /// What an elementwise op computes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            Compare(Direction),
            $($variant),*
        }

        impl Function {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Compare(_) => "compare",
                    $(Self::$variant => $name),*
                }
            }
        }
    };
}

functions! {
    Convert "convert" Select "select" Min "minimum" Max "maximum"
    Neg "negate" Abs "abs" Sign "sign"
    Add "add" Sub "subtract" Mul "multiply" Div "divide" Rem "remainder" Pow "power"
    Floor "floor" Ceil "ceil" Round "round_nearest_even" IsFinite "is_finite"
    Exp "exponential" ExpM1 "exponential_minus_one" Ln "log" Ln1p "log_plus_one" Sqrt "sqrt"
    Sin "sine" Cos "cosine" Tanh "tanh"
    Not "not" And "and" Or "or" Xor "xor" LeadingZeros "count_leading_zeros" CountOnes "popcnt"
    Shl "shift_left" Shr "shift_right_logical" Sar "shift_right_arithmetic"
}
