//! The registry of randhlo, and every lowering rule in it.
//!
//! A [`Rule`] says what an op means: a [`Signature`], which is plain data, a formula from a [`Call`]
//! to its results, and derivatives. It cannot see a target. Most users want the `randhlo` crate.

mod bits;
mod cache;
mod dropout;
mod registry;
mod rounding;
mod samplers;
mod sparse;

pub use registry::{
    Alias, Attribute, AttributeKind, Call, Derivative, Domain, Framework, Input, IntoResult, Op,
    Plan, Port, Registry, Results, Role, Rule, Signature, Step, Value,
};

impl Registry {
    /// Every rule that randhlo ships.
    pub fn standard() -> Self {
        let families = [
            dropout::rules(),
            bits::rules(),
            samplers::rules(),
            rounding::rules(),
            cache::rules(),
            sparse::rules(),
        ];
        let mut registry = Self::new();
        for rule in families.into_iter().flatten() {
            registry.register(rule).expect("the standard rules are well formed");
        }
        registry
    }
}

#[cfg(test)]
mod tests;
