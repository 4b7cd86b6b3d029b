//! The registry of randhlo, and every lowering rule in it.
//!
//! A [`Rule`] is a [`Signature`], which is plain data, and a function from a [`Call`] to its
//! results. Most users want the `randhlo` crate, which re-exports this one.

mod backend;
mod bits;
mod cache;
mod dropout;
mod error;
mod registry;
mod samplers;
mod sparse;

pub use bits::{Generator, Key};
pub use error::{Error, ErrorKind, Result};
pub use registry::{
    Alias, Attribute, AttributeKind, Call, Derivative, Domain, Emit, Framework, Input, IntoResult,
    Op, Parameter, Plan, Port, Registry, Results, Rule, Signature, Step, Value,
};

impl Registry {
    /// Every rule that randhlo ships.
    pub fn standard() -> Self {
        let families =
            [dropout::rules(), bits::rules(), samplers::rules(), cache::rules(), sparse::rules()];
        let mut registry = Self::new();
        for rule in families.into_iter().flatten() {
            registry.register(rule).expect("the standard rules are well formed");
        }
        registry
    }
}
