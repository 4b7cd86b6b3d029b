//! The ops that the builder records. The shapes that an op needs are those of its results.

use crate::{RngAlgorithm, scalar::Number};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// A scalar or a vector.
    Constant(Vec<Number>),
    Iota {
        axis: usize,
    },
    /// Its operands have one shape, but the condition of a `Select` may be a scalar.
    Map(Function),
    Bitcast,
    Reshape,
    Broadcast {
        axes: Vec<usize>,
    },
    Transpose {
        permutation: Vec<usize>,
    },
    Slice {
        axis: usize,
        range: Range<usize>,
    },
    Pad {
        axis: usize,
        before: usize,
    },
    /// One more element at the end of a dynamic axis.
    Spare {
        axis: usize,
    },
    Concatenate {
        axis: usize,
    },
    DynamicSlice,
    DynamicUpdateSlice,
    Gather {
        axes: Vec<usize>,
    },
    Scatter {
        axes: Vec<usize>,
    },
    UpdateSlices,
    Reduce {
        axes: Vec<usize>,
    },
    Sort {
        axis: usize,
    },
    RunningSum {
        axis: usize,
    },
    Dot {
        batch: Vec<(usize, usize)>,
        contracting: Vec<(usize, usize)>,
    },
    RngBitGenerator(RngAlgorithm),
    Barrier,
    /// The value of a symbol, as `I32`.
    Size(usize),
    SizeAlong {
        axis: usize,
    },
    Sized(Sized),
    While,
    Case,
    /// Its region is the callee.
    Call {
        name: String,
        may_inline: bool,
    },
}

/// An op that takes sizes as operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sized {
    Iota { axis: usize },
    Broadcast { axes: Vec<usize> },
    Reshape,
    Slice,
    Pad,
}

impl Op {
    /// The name in the StableHLO specification.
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
            Self::Pad { .. } | Self::Spare { .. } => "pad",
            Self::Concatenate { .. } => "concatenate",
            Self::DynamicSlice => "dynamic_slice",
            Self::DynamicUpdateSlice => "dynamic_update_slice",
            Self::Gather { .. } => "gather",
            Self::Scatter { .. } | Self::UpdateSlices => "scatter",
            Self::Reduce { .. } => "reduce",
            Self::Sort { .. } => "sort",
            Self::RunningSum { .. } => "reduce_window",
            Self::Dot { .. } => "dot_general",
            Self::RngBitGenerator(_) => "rng_bit_generator",
            Self::Barrier => "optimization_barrier",
            Self::Size(_) | Self::SizeAlong { .. } => "get_dimension_size",
            Self::Sized(Sized::Iota { .. }) => "dynamic_iota",
            Self::Sized(Sized::Broadcast { .. }) => "dynamic_broadcast_in_dim",
            Self::Sized(Sized::Reshape) => "dynamic_reshape",
            Self::Sized(Sized::Slice) => "real_dynamic_slice",
            Self::Sized(Sized::Pad) => "dynamic_pad",
            Self::While => "while",
            Self::Case => "case",
            Self::Call { .. } => "call",
        }
    }

    /// Whether each element of its result is an element of an operand, from a place that no value
    /// decides.
    pub fn only_moves(&self) -> bool {
        matches!(
            self,
            Self::Reshape
                | Self::Broadcast { .. }
                | Self::Transpose { .. }
                | Self::Slice { .. }
                | Self::Pad { .. }
                | Self::Concatenate { .. }
        )
    }
}

/// How a comparison orders its operands. The names are StableHLO's, but for their case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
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
        pub(crate) enum Function {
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
    Not "not" And "and" Or "or" Xor "xor" LeadingZeros "count_leading_zeros"
    Shl "shift_left" Shr "shift_right_logical" Sar "shift_right_arithmetic"
}
