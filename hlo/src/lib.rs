//! A typed IR for StableHLO, with its builder and its passes.
//!
//! Stock MLIR has no StableHLO dialect and verifies none of its ops, so the builder infers and
//! checks every type itself. It also folds constants, merges repeated ops and drops dead ones.
//!
//! ```
//! let relu = randhlo_hlo::listing(&["4xf32".parse()?], |_, x| Ok(vec![x[0].max(0)]))?;
//! assert!(relu.contains("%3 = maximum %0, %2 : 4xf32"));
//! # Ok::<_, randhlo_hlo::Error>(())
//! ```
//!
//! An op returns a [`Tensor`] and not a `Result`, so that code reads like its formula. The builder
//! remembers the first ill-typed op, and returns it as the [`Error`] of the whole function.
//!
//! The feature `mlir` writes the IR out through melior. Nothing else here needs LLVM.

mod builder;
mod error;
mod ir;
#[cfg(feature = "mlir")]
mod mlir;
pub mod passes;
mod types;

pub use builder::{Builder, Graph, Operand, Operation, Tensor, infer, listing};
pub use error::{Error, ErrorKind, Result, alternatives, quoted};
pub use ir::{Abstract, Block, Function, Op, RngAlgorithm, Size};
#[cfg(feature = "mlir")]
pub use mlir::{ModuleBuilder, Visibility, context};
pub use types::{DType, Dim, NarrowFloat, Specials, TensorType, replaced, sizes_without, to_dims};
