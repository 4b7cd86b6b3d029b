//! A typed StableHLO builder on [melior].
//!
//! Stock MLIR has no StableHLO dialect and verifies none of its ops, so this crate infers and
//! checks every type itself. It also folds constants, merges repeated ops and drops dead ones.
//!
//! ```
//! use randhlo_hlo::{Error, ModuleBuilder, Visibility};
//! use melior::ir::{Location, Module};
//!
//! let context = randhlo_hlo::context();
//! let location = Location::unknown(&context);
//! let module = Module::new(location);
//! ModuleBuilder::new(&context, &module).function(
//!     "main",
//!     Visibility::Public,
//!     &["4xf32".parse()?],
//!     location,
//!     |_, x| Ok::<_, Error>(vec![x[0].gt(0).select(x[0] * 2, 0)]),
//! )?;
//! assert!(randhlo_hlo::print(&module).contains("stablehlo.select"));
//! # Ok::<_, Error>(())
//! ```
//!
//! Ops return a [`Tensor`] and not a `Result`, so that code reads like its formula. The first
//! ill-typed op is remembered, and returned as the [`Error`] of the whole function.

mod builder;
mod dtype;
mod dynamic;
mod error;
mod mlir;
mod ops;
mod passes;
mod scalar;
mod target;
mod tensor_type;
mod trace;

pub use builder::{Builder, Operand, Tensor};
pub use dtype::DType;
pub use dynamic::Size;
pub use error::{Error, Result, quoted};
pub use mlir::{ModuleBuilder, Visibility, context, print};
pub use ops::{Inlining, RngAlgorithm};
pub use passes::infer;
pub use target::Target;
pub use tensor_type::TensorType;
