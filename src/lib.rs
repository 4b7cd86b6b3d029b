//! Lowers random ops and dropout to StableHLO.
//!
//! ```
//! use randhlo::{Op, Registry};
//!
//! let op = Op::new("Dropout").attr("drop_prob", 0.25);
//! let lowered = randhlo::lower(&Registry::standard(), &op, &["4x8xf32".parse()?])?;
//! assert!(lowered.text().contains("func.func public @main"));
//! # Ok::<_, randhlo::Error>(())
//! ```
//!
//! | To | Use | Example |
//! |---|---|---|
//! | get one op as a module | [`lower`] | `examples/lower.rs` |
//! | replace the placeholders in a module | [`legalize()`], [`legalize_pass`] | `examples/legalize.rs` |
//! | lower into your own melior context | [`Embedding`] | `examples/embed.rs` |
//! | add an op | [`rules`] | `examples/custom_rule.rs` |
//! | add a generator | [`rules::Generator`] | `examples/custom_generator.rs` |
//! | add a target | [`targets`] | `examples/custom_target.rs` |
//! | ask for result types or derivatives | [`Registry`] | |
//! | run a module on a PJRT plugin | [`runtime`] | `examples/lower.rs` |
//! | draw the same bits on the host | [`host`] | |

// The command uses the library as any other program would.
#[cfg(feature = "cli")]
extern crate self as randhlo;

mod array;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod embedding;
mod function;
pub mod host;
pub mod kv_cache;
mod legalize;
mod lowered;
pub mod runtime;
mod signatures;

pub use array::{Array, Element};
pub use embedding::Embedding;
pub use legalize::{LegalizeOptions, Legalized, legalize, legalize_module, legalize_pass};
pub use lowered::{Lowered, lower, operands};
pub use randhlo_hlo::{DType, Dim, Error, ErrorKind, Result, TensorType};
pub use randhlo_rules::{Op, Registry, Value};
pub use randhlo_targets::{Emit, Target};
pub use signatures::{signature_json, signatures_json};

/// The melior release whose types appear in this crate's API.
pub use melior;

/// The typed StableHLO builder.
pub mod hlo {
    pub use crate::legalize::print;
    pub use randhlo_hlo::{
        Builder, DType, Dim, ModuleBuilder, Operand, Size, Tensor, TensorType, Visibility, context,
        listing, quoted,
    };
}

/// What you need to write a rule or a generator.
pub mod rules {
    pub use randhlo_rules::*;
    pub use randhlo_targets::{Generator, ops::Key};
}

/// What you need to describe a backend of your own.
pub mod targets {
    #[doc(hidden)]
    pub use randhlo_hlo::passes::Features;
    pub use randhlo_targets::{
        Backend, DynamicSizes, Formula, Reuse, Sharing, Vectorizer, WideIntegers, Writes,
    };
}
