//! What a caller asks for.

use super::Value;
use randhlo_hlo::{Builder, Result, Tensor};
use randhlo_targets::{Emit, Request, Target};
use std::{collections::BTreeMap, fmt};

/// An op to lower: a rule's name, its attributes, and how to lower it.
///
/// ```
/// # use {randhlo_rules::Op, randhlo_targets::Emit};
/// let op = Op::new("Dropout").attr("drop_prob", 0.1).attr("algorithm", "philox").emit(Emit::Native);
/// assert_eq!(op.to_string(), "Dropout algorithm=philox drop_prob=0.1");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Op {
    name: String,
    pub(super) attributes: BTreeMap<String, Value>,
    emit: Emit,
    target: Target,
    pub(super) without: Vec<String>,
    pub(super) keep: Vec<String>,
}

impl Op {
    /// The op `name`, with no attribute, in the default mode and for the default target.
    pub fn new(name: impl Into<String>) -> Self {
        let (attributes, emit, target, without, keep) = Default::default();
        Self { name: name.into(), attributes, emit, target, without, keep }
    }

    /// Sets an attribute. It is checked when the op is lowered.
    pub fn attr(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }

    /// Sets the mode.
    pub fn emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }

    /// Sets the backend to lower for.
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Names what the backend lacks: StableHLO's ops without their dialect, element types, or
    /// `unsigned`. The IR then has none of it, and the same values.
    pub fn without(self, features: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { without: features.into_iter().map(Into::into).collect(), ..self }
    }

    /// Names the ops for which the backend has its own kernel, or `all`. Such an op stays a
    /// `stablehlo.composite`. `rng_bit_generator` says that the backend has that op.
    pub fn keep(self, ops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keep: ops.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether it stays a composite.
    pub fn is_kept(&self) -> bool {
        self.keep.iter().any(|name| *name == self.name || name == "all")
    }

    /// Whether it asks for `stablehlo.rng_bit_generator` from a backend that lacks it.
    pub fn ignores_emit(&self) -> bool {
        self.emit == Emit::Native && self.target.emits_native(&self.request()) == Ok(false)
    }

    /// Records `body`, and adds the form of it that suits this op's backend.
    pub fn lower<'b>(
        &self,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        self.target.lower(self.request(), builder, operands, body)
    }

    fn request(&self) -> Request {
        let has_generator = self.keep.iter().any(|name| name == "rng_bit_generator");
        let is_on_one_device = !super::Signature::is_sharded(self);
        Request { emit: self.emit, without: self.without.clone(), has_generator, is_on_one_device }
    }

    /// The backend that it is lowered for.
    pub fn chosen_target(&self) -> Target {
        self.target
    }

    /// The rule's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Another op with the same attributes, which is lowered in the same way.
    pub(super) fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// Whether the attribute `name` is the word `operand`.
    pub(super) fn marks_as_operand(&self, name: &str) -> bool {
        self.get(name).and_then(Value::as_word) == Some("operand")
    }

    /// Its attributes, by name in alphabetical order.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.attributes.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// An attribute, if it was set.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.attributes.get(name)
    }
}

/// The name and the attributes.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.attributes.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
