//! Rules by name, and the checks around each call of one.

mod agreement;
mod alias;
mod attribute;
mod call;
mod derivative;
mod domain;
mod frame;
pub(crate) mod names;
mod op;
mod plan;
mod rule;
mod signature;
mod value;

pub use alias::{Alias, Framework};
pub use attribute::{Attribute, AttributeKind};
pub use call::{Call, Parameter};
pub use derivative::{Derivative, Step};
pub use domain::Domain;
pub(crate) use domain::flushed;
pub use op::{Emit, Op};
pub use plan::{Input, Plan};
pub use rule::{IntoResult, Results, Rule};
pub use signature::{Port, Signature};
pub use value::Value;

use crate::{Error, Generator, Result, bits};
use randhlo_hlo::{Builder, Size, Tensor, TensorType, quoted};

/// Rules and generators by name. Start from [`Registry::standard`], and [register](Self::register) your own.
#[derive(Clone, Debug)]
pub struct Registry {
    rules: Vec<Rule>,
    generators: Vec<Generator>,
    generator_names: &'static [&'static str],
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            rules: vec![],
            generators: bits::GENERATORS.into(),
            generator_names: bits::GENERATOR_NAMES,
        }
    }
}

impl Registry {
    /// A registry with no rule, and with the standard generators.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule. It is an error if the name is taken or the signature contradicts itself.
    pub fn register(&mut self, mut rule: Rule) -> Result<()> {
        for signature in rule.with_slope().map(Rule::signature) {
            if self.contains(signature.name()) {
                return Err(taken(signature.name()));
            }
            signature.validate().map_err(|error| error.within(signature.name()))?;
        }
        rule.offer_batches();
        rule.offer_generators(self.generator_names);
        self.rules.push(rule);
        Ok(())
    }

    /// Adds a value of the attribute `algorithm`, to the rules that are here and to those that follow.
    /// It is an error if the name is taken. The list of names, a few bytes, is never freed.
    pub fn register_generator(&mut self, generator: Generator) -> Result<()> {
        if self.generator_names.contains(&generator.name) {
            return Err(taken(generator.name));
        }
        if Value::atom(generator.name) != Value::Word(generator.name.into()) {
            return Err(Error::input(format!("{} is no word", quoted(generator.name))));
        }
        self.generators.push(generator);
        self.generator_names = Vec::leak([self.generator_names, &[generator.name]].concat());
        self.rules.iter_mut().for_each(|rule| rule.offer_generators(self.generator_names));
        Ok(())
    }

    /// Whether a rule has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The signature of the op `name`, or an error that suggests the nearest names.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        self.rule(name).map(Rule::signature)
    }

    /// Every signature, in the order of registering. The ops of [slopes](Rule::slopes) are left out.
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
        self.rule(op.name())?
            .apply(self, op, builder, operands, |_| {})
            .map_err(|error| error.within(op.name()))
    }

    /// The name and the type of each result, or the error that lowering would give. No IR is built.
    pub fn result_types(
        &self,
        op: &Op,
        operands: &[TensorType],
    ) -> Result<Vec<(&'static str, TensorType)>> {
        randhlo_hlo::infer(operands, |builder, operands| {
            let results = self.apply(op, builder, operands)?;
            Ok(results.into_iter().map(|(name, tensor)| (name, tensor.ty().clone())).collect())
        })
    }

    /// How each size of each result follows from the operands, for a caller that has names for the
    /// dynamic ones.
    pub fn result_sizes(&self, op: &Op, operands: &[TensorType]) -> Result<Vec<Vec<Size>>> {
        let (rule, mut sizes) = (self.rule(op.name())?, vec![]);
        let traced = randhlo_hlo::infer(operands, |builder, operands| {
            let formulas = |result: &Tensor| {
                result.shape().iter().map(|&size| builder.formula(size)).collect()
            };
            rule.apply(self, op, builder, operands, |results| {
                sizes = results.iter().map(formulas).collect()
            })
            .map(drop)
        });
        traced.map(|()| sizes).map_err(|error| error.within(op.name()))
    }

    fn find(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().flat_map(Rule::with_slope).find(|rule| rule.signature().name() == name)
    }

    fn is_slope(&self, name: &str) -> bool {
        self.signatures().all(|signature| signature.name() != name)
    }

    fn rule(&self, name: &str) -> Result<&Rule> {
        self.find(name).ok_or_else(|| {
            let known: Vec<_> = self.signatures().map(Signature::name).collect();
            let hint = names::suggestion(name, &known);
            let hint = hint.unwrap_or_else(|| "`randhlo list` shows every op".into());
            Error::input(format!("unknown op {}; {hint}", quoted(name)))
        })
    }
}

fn taken(name: &str) -> Error {
    Error::input(format!("{} is already registered", quoted(name)))
}
