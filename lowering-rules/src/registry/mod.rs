//! Rules by name, and the checks around each call of one.

mod agreement;
mod alias;
mod attribute;
mod backend;
mod binding;
mod call;
mod derivative;
mod domain;
mod frame;
mod op;
mod part;
mod plan;
mod rule;
mod signature;
mod value;

pub use alias::{Alias, Framework};
pub use attribute::{Attribute, AttributeKind};
pub use call::Call;
pub use derivative::{Derivative, Step};
pub use domain::Domain;
pub(crate) use domain::flushed;
pub use op::Op;
pub use plan::{Input, Plan};
pub use rule::{IntoResult, Results, Rule};
pub use signature::{Port, Role, Signature};
pub use value::Value;

use randhlo_hlo::{
    Builder, Dim, Error, ErrorKind, Result, Size, Tensor, TensorType, alternatives, quoted,
};
use randhlo_targets::Generator;

/// Rules and generators by name. Start from [`Registry::standard`], and [register](Self::register) your own.
#[derive(Clone, Debug)]
pub struct Registry {
    rules: Vec<Rule>,
    generators: Vec<Generator>,
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl Registry {
    /// A registry with no rule, and with the standard generators.
    pub fn new() -> Self {
        Self { rules: vec![], generators: Generator::STANDARD.into() }
    }

    /// Adds a rule. It is an error if the name is taken or the signature contradicts itself.
    pub fn register(&mut self, mut rule: Rule) -> Result<()> {
        rule.add_common_attributes();
        for signature in rule.with_slope().map(Rule::signature) {
            if self.contains(signature.name()) {
                return Err(taken(signature.name()));
            }
            signature.validate().map_err(|error| in_rule(signature.name(), error))?;
        }
        self.rules.push(rule);
        Ok(())
    }

    /// Adds a value of the attribute `algorithm` to every rule that draws. It is an error if the name
    /// is taken.
    pub fn register_generator(&mut self, generator: Generator) -> Result<()> {
        let name = generator.name();
        if self.generators.iter().any(|other| other.name() == name) {
            return Err(taken(name));
        }
        if Value::atom(name) != name.into() {
            return Err(Error::input(format!("{} is no word", quoted(name))));
        }
        generator.check().map_err(|error| error.within(name))?;
        self.generators.push(generator);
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
        self.check_options(op)?;
        let results = self.rule(op.name())?.apply(&self.generators, op, builder, operands);
        results.map_err(|error| in_rule(op.name(), self.with_remedies(error, op, operands)))
    }

    /// The name and the type of each result, or the error that lowering would give. No MLIR is made.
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
        randhlo_hlo::infer(operands, |builder, operands| {
            let mut sizes = vec![];
            // The symbols have their formulas only until the passes run.
            op.lower(builder, operands, |operands| {
                for (_, result) in self.apply(&op.clone().keep([""; 0]), builder, operands)? {
                    sizes.push(result.shape().iter().map(|&size| builder.formula(size)).collect());
                }
                Ok(vec![])
            })?;
            Ok(sizes)
        })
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
            let hint = suggestion(name, &known);
            let hint = hint.unwrap_or_else(|| "`randhlo list` shows every op".into());
            Error::input(format!("unknown op {}; {hint}", quoted(name)))
        })
    }
}

fn taken(name: &str) -> Error {
    Error::input(format!("{} is already registered", quoted(name)))
}

/// Names the op in an error, and blames its rule if the input is not at fault.
fn in_rule(name: &str, error: Error) -> Error {
    if error.kind() == ErrorKind::Bug { error.within("bug in the rule") } else { error }
        .within(name)
}

/// "did you mean ...?", with up to three of `known` that resemble `name`.
fn suggestion(name: &str, known: &[&str]) -> Option<String> {
    // The comparison is quadratic, and nothing longer is a slip of the hand.
    let name = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    let mut near: Vec<_> = known.iter().filter(|candidate| likeness(candidate) > 0.8).collect();
    near.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    let near: Vec<_> = near.into_iter().take(3).map(quoted).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", alternatives(&near)))
}

/// A shape for a message, such as "[?, 4]".
pub(crate) fn shape_text(sizes: &[Dim]) -> String {
    format!("[{}]", Vec::from_iter(sizes.iter().map(Dim::to_string)).join(", "))
}
