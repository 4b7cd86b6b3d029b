//! How a backend runs what a rule means.
//!
//! A rule is written with plain tensor ops and with the abstract [`ops`] here: "these bits", "keep
//! with this rate", "the first accepted candidate". It cannot see a target. [`Target::lower`] then
//! expands those ops by the choices that a [`Backend`] lists. No choice may change a value.

mod backends;
mod generators;
mod layout;
pub mod ops;
mod pipeline;
mod quirks;

pub use backends::{Backend, Reuse, Sharing, Vectorizer, Writes};
pub use generators::{Generator, Methods};
pub use pipeline::{Emit, Request, Target};
pub use randhlo_hlo::passes::{DynamicSizes, Formula, WideIntegers};
