//! Rules by name, and the checks around each call of one.

mod agreement;
mod attribute;
mod call;
mod names;
mod op;
mod rule;
mod signature;
mod value;

pub use attribute::{Attribute, AttributeKind};
pub use call::{Call, Parameter};
pub use op::{Emit, Op};
pub use rule::{IntoResult, Results, Rule};
pub use signature::{Port, Signature};
pub use value::Value;

use crate::{Error, Result};
use randhlo_hlo::{Builder, Tensor, quoted};

/// Rules by name. Start from [`Registry::standard`], and [register](Self::register) your own.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    rules: Vec<Rule>,
}

impl Registry {
    /// A registry with no rule.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule. It is an error if the name is taken or the signature contradicts itself.
    pub fn register(&mut self, rule: Rule) -> Result<()> {
        let signature = rule.signature();
        if self.contains(signature.name()) {
            return Err(Error::input(format!(
                "{} is already registered",
                quoted(signature.name())
            )));
        }
        signature.validate().map_err(|error| error.within(signature.name()))?;
        self.rules.push(rule);
        Ok(())
    }

    /// Whether a rule has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.signatures().any(|signature| signature.name() == name)
    }

    /// The signature of the op `name`, or an error that suggests the nearest names.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        self.rule(name).map(Rule::signature)
    }

    /// Every signature, in the order of registering.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.rules.iter().map(Rule::signature)
    }

    /// Checks `op` and `operands` against the signature, runs the rule, and returns its results by
    /// name. This is how rules combine with other ops in a function that you build.
    pub fn apply<'b>(
        &self,
        op: &Op,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
    ) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        self.rule(op.name())?.apply(op, builder, operands).map_err(|error| error.within(op.name()))
    }

    fn rule(&self, name: &str) -> Result<&Rule> {
        self.rules.iter().find(|rule| rule.signature().name() == name).ok_or_else(|| {
            let known: Vec<_> = self.signatures().map(Signature::name).collect();
            let hint = names::suggestion(name, &known);
            let hint = hint.unwrap_or_else(|| "`randhlo list` shows every op".into());
            Error::input(format!("unknown op {}; {hint}", quoted(name)))
        })
    }
}
