//! What an op takes and gives, as data.

use super::{Alias, Attribute, AttributeKind};
use randhlo_hlo::{DType, Error, Result, alternatives};
use randhlo_targets::Generator;

/// What an operand or a result is for. A front door acts on this, and not on its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Any other tensor.
    Data,
    /// An operand in place of an attribute.
    Parameter,
    /// The operand that holds the sizes of a `shape` that has a `?`.
    Sizes,
    /// The operand that says where a part starts in the `whole`.
    Origin,
    /// A generator's state.
    Key,
    /// A result that the parameters broadcast to.
    Sample,
    /// A result that holds a decision for each element of the first operand.
    Mask,
    /// A result that holds a class for each row of the first operand.
    Class,
    /// A result that takes the buffer of the operand of the same name, if that is donated.
    InPlace,
}

impl Role {
    /// Its name in the front doors of other languages, such as `in_place`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Parameter => "parameter",
            Self::Sizes => "sizes",
            Self::Origin => "origin",
            Self::Key => "key",
            Self::Sample => "sample",
            Self::Mask => "mask",
            Self::Class => "class",
            Self::InPlace => "in_place",
        }
    }
}

/// An operand or a result of a [`Signature`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: &'static str,
    /// The element types that an operand may have.
    pub dtypes: &'static [DType],
    /// One line on what it holds.
    pub help: &'static str,
    /// What it is for.
    pub role: Role,
}

impl Port {
    /// The element types in words.
    pub fn dtypes_in_words(&self) -> String {
        match self.dtypes {
            DType::MOVABLE => "any type".into(),
            DType::ARITHMETIC => "any type but float8 and complex".into(),
            DType::NUMBERS => "any integer or float type".into(),
            DType::INTEGERS => "any integer type".into(),
            dtypes => alternatives(dtypes),
        }
    }
}

/// What an op takes and gives, as data. It drives validation, the CLI's help and the op reference.
///
/// A call passes the operands, then the parameters whose attribute is the word `operand`, then the key
/// if there is one. Without that word, it may pass all the parameters or none. If `shape` has a
/// `?`, the operand `sizes` comes before the key, with a size for each axis. With the attribute `whole`, the
/// operand `origin` comes just before the key.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Signature {
    name: &'static str,
    help: &'static str,
    operands: Vec<Port>,
    attributes: Vec<Attribute>,
    results: Vec<Port>,
    aliases: Vec<Alias>,
    has_key: bool,
    takes_any_size: bool,
    pub(super) has_parts: bool,
}

impl Signature {
    /// An op with a name and one line of help.
    pub fn new(name: &'static str, help: &'static str) -> Self {
        let (operands, attributes, results, aliases, has_key, takes_any_size) = Default::default();
        let has_parts = false;
        Self {
            name,
            help,
            operands,
            attributes,
            results,
            aliases,
            has_key,
            takes_any_size,
            has_parts,
        }
    }

    /// Adds an operand, whose element type must be one of `dtypes`.
    pub fn operand(
        mut self,
        name: &'static str,
        dtypes: &'static [DType],
        help: &'static str,
    ) -> Self {
        self.operands.push(Port { name, dtypes, help, role: Role::Data });
        self
    }

    /// Adds an attribute.
    pub fn attribute(mut self, attribute: Attribute) -> Self {
        self.attributes.push(attribute);
        self
    }

    /// Adds a number that comes either as an attribute or as an operand.
    pub fn parameter(self, attribute: Attribute) -> Self {
        self.attribute(Attribute { is_parameter: true, ..attribute })
    }

    /// Adds a result.
    pub fn result(self, name: &'static str, help: &'static str) -> Self {
        self.result_as(Role::Data, name, help)
    }

    /// Adds a result that updates the operand of the same name, in place if that is donated.
    pub fn result_in_place(self, name: &'static str, help: &'static str) -> Self {
        self.result_as(Role::InPlace, name, help)
    }

    /// Adds a result with any role.
    pub fn result_as(mut self, role: Role, name: &'static str, help: &'static str) -> Self {
        self.results.push(Port { name, dtypes: DType::MOVABLE, help, role });
        self
    }

    /// Makes it a random op: adds the key as the last operand and result, and the attribute
    /// `algorithm`. Call it after adding the other results.
    pub fn draws(self) -> Self {
        let algorithm = Attribute::new("algorithm", AttributeKind::Generator, "the generator");
        let algorithm = algorithm.with_default(Generator::STANDARD[0].name());
        let keyed = Self { has_key: true, ..self }.attribute(algorithm);
        keyed.result_as(Role::Key, "key", "the key for the next draw")
    }

    /// Lets its operands and its `shape` have dynamic sizes. The rule must then leave arithmetic on
    /// sizes to the builder, and [refuse](super::Call::require_static) those that it needs to know.
    pub fn any_size(self) -> Self {
        Self { takes_any_size: true, ..self }
    }

    /// Records what other frameworks call it.
    pub fn known_as(mut self, aliases: impl IntoIterator<Item = Alias>) -> Self {
        self.aliases.extend(aliases);
        self
    }

    /// What other frameworks call it.
    pub fn aliases(&self) -> &[Alias] {
        &self.aliases
    }

    /// Whether it takes dynamic sizes, other than those of a batch, which every op takes.
    pub fn takes_any_size(&self) -> bool {
        self.takes_any_size
    }

    /// The op's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One line on what the op does.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// The operands before the parameters and the key.
    pub fn operands(&self) -> &[Port] {
        &self.operands
    }

    /// The attributes, parameters included.
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// The attributes that may come as operands, in their order.
    pub fn parameters(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| attribute.is_parameter)
    }

    /// The results, the key included. An attribute may switch one off.
    pub fn results(&self) -> &[Port] {
        &self.results
    }

    /// Whether the last operand and the last result are a key.
    pub fn has_key(&self) -> bool {
        self.has_key
    }

    pub(super) fn attribute_named(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let inputs = self.operands.iter().map(|operand| operand.name);
        let inputs = inputs.chain(self.parameters().map(|parameter| parameter.name));
        let inputs: Vec<_> = inputs.chain(self.has_key.then_some("key")).collect();
        let attributes: Vec<_> = self.attributes.iter().map(|attribute| attribute.name).collect();
        let outputs: Vec<_> = self.results.iter().map(|result| result.name).collect();
        for names in [&vec![self.name], &inputs, &attributes, &outputs] {
            for (index, name) in names.iter().enumerate() {
                let is_word =
                    name.chars().all(|next| next.is_ascii_alphanumeric() || "_.".contains(next));
                if name.is_empty() || !is_word || names[..index].contains(name) {
                    return Err(Error::bug(format!(
                        "the name {name:?} is repeated or is no identifier"
                    )));
                }
            }
        }
        let mut aliased = self.aliases.iter().flat_map(Alias::ours);
        if let Some(name) = aliased.find(|it| !inputs.contains(it) && !attributes.contains(it)) {
            return Err(Error::bug(format!("an alias names {name:?}, which the op does not take")));
        }
        if self.has_key && outputs.last() != Some(&"key") {
            return Err(Error::bug("`draws` must come after the other results"));
        }
        let check =
            |it: &Attribute| it.default.iter().try_for_each(|value| it.check(value).map(drop));
        self.attributes.iter().try_for_each(check).map_err(|error| Error::bug(error.to_string()))
    }
}
