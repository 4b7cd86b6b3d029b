//! What a caller asks for.

use super::Value;
use randhlo_targets::{Emit, Target};
use std::{collections::BTreeMap, fmt};

/// An op to lower: a rule's name, attributes, an [`Emit`] mode and a [`Target`].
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
    pub(super) emit: Emit,
    pub(super) target: Target,
}

impl Op {
    /// The op `name`, with no attribute, in the default mode and for the default target.
    pub fn new(name: impl Into<String>) -> Self {
        let (emit, target) = Default::default();
        Self { name: name.into(), attributes: BTreeMap::new(), emit, target }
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

    /// The backend that it is lowered for.
    pub fn chosen_target(&self) -> Target {
        self.target
    }

    /// The rule's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Another op with the same attributes, mode and target.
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
