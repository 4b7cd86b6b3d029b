use super::{Alias, Attribute, AttributeKind, Op, frame::SIZES, names::alternatives};
use crate::{Error, Key, Result, bits::GENERATOR_NAMES};
use randhlo_hlo::{DType, TensorType};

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
    /// Whether a result takes the buffer of the operand of the same name, if that is donated.
    pub is_in_place: bool,
}

impl Port {
    fn new(name: &'static str, dtypes: &'static [DType], help: &'static str) -> Self {
        Self { name, dtypes, help, is_in_place: false }
    }

    /// The element types in words.
    pub fn dtypes_in_words(&self) -> String {
        match self.dtypes {
            DType::MOVABLE => "any type".into(),
            DType::ALL => "any type but float8 and complex".into(),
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
/// `?`, the operand `sizes` comes just before the key, with a size for each axis.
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
}

impl Signature {
    /// An op with a name and one line of help.
    pub fn new(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            operands: vec![],
            attributes: vec![],
            results: vec![],
            aliases: vec![],
            has_key: false,
            takes_any_size: false,
        }
    }

    /// Adds an operand, whose element type must be one of `dtypes`.
    pub fn operand(
        mut self,
        name: &'static str,
        dtypes: &'static [DType],
        help: &'static str,
    ) -> Self {
        self.operands.push(Port::new(name, dtypes, help));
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
    pub fn result(mut self, name: &'static str, help: &'static str) -> Self {
        self.results.push(Port::new(name, DType::ALL, help));
        self
    }

    /// Adds a result that updates the operand of the same name, in place if that is donated.
    pub fn result_in_place(mut self, name: &'static str, help: &'static str) -> Self {
        self.results.push(Port { is_in_place: true, ..Port::new(name, DType::ALL, help) });
        self
    }

    /// Makes it a random op: adds the key as the last operand and result, and the attribute
    /// `algorithm`. Call it after adding the other results.
    pub fn draws(self) -> Self {
        let algorithm =
            Attribute::new("algorithm", AttributeKind::Choice(GENERATOR_NAMES), "the generator");
        let keyed = Self { has_key: true, ..self };
        keyed
            .attribute(algorithm.with_default(GENERATOR_NAMES[0]))
            .result("key", "the key for the next draw")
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

    /// Whether `operands` are a call of `op` with only the key left out.
    pub fn lacks_key(&self, op: &Op, operands: &[TensorType]) -> bool {
        let batch_dims = self.batch_dims(op).unwrap_or(0);
        let element = |ty: &TensorType| {
            TensorType::new(ty.shape().get(batch_dims..).unwrap_or_default(), ty.dtype())
        };
        let operands: Vec<_> = operands.iter().map(element).collect();
        let own = self.operands.len() + usize::from(self.open_shape(op).is_some());
        let extra = operands.get(own..).filter(|_| self.has_key);
        let parameters: Vec<_> = self.parameters().collect();
        let marked = parameters.iter().filter(|it| op.marks_as_operand(it.name)).count();
        match (extra, &parameters[..]) {
            (Some(extra), _) if marked > 0 => extra.len() == marked,
            (Some([]), _) => true,
            // One more operand is the parameter or the key. It is the key if it looks like one.
            (Some([last]), [_]) if last.rank() == 0 => true,
            (Some([last]), [only]) => op.get(only.name).is_none() && !Key::is_type(last),
            (Some(extra), _) => extra.len() == parameters.len(),
            (None, _) => false,
        }
    }

    /// The type of a key that a call on `operands` leaves out: `2x2xi32`, after the batch's axes.
    pub fn default_key(&self, op: &Op, operands: &[TensorType]) -> Result<TensorType> {
        let (key, count) = (Key::default_type(), self.batch_dims(op)?);
        let has_batch = operands.len() > usize::from(self.open_shape(op).is_some());
        let first = operands.first().filter(|_| has_batch).map_or(&[][..], TensorType::shape);
        let batch = first.get(..count).ok_or_else(|| {
            Error::input(format!(
                "with batch_dims={count} the key must be given, with the batch's axes"
            ))
        })?;
        Ok(TensorType::new(&[batch, key.shape()].concat(), key.dtype()))
    }

    /// The name of each operand in a call with `count` of them, and with no attribute that is the
    /// word `operand`.
    pub fn operand_names(&self, count: usize) -> Result<Vec<&'static str>> {
        self.operands_of(&Op::new(self.name), count)
    }

    /// The name of each operand in a call of `op` with `count` of them.
    pub fn operands_of(&self, op: &Op, count: usize) -> Result<Vec<&'static str>> {
        let form = |parameters: &[&'static str]| -> Vec<_> {
            let operands = self.operands.iter().map(|operand| operand.name);
            operands
                .chain(parameters.iter().copied())
                .chain(self.open_shape(op).map(|_| SIZES))
                .chain(self.has_key.then_some("key"))
                .collect()
        };
        let all: Vec<_> = self.parameters().map(|parameter| parameter.name).collect();
        let marked: Vec<_> = all.iter().copied().filter(|name| op.marks_as_operand(name)).collect();
        let mut forms = vec![form(&marked), form(if marked.is_empty() { &all } else { &marked })];
        forms.dedup();
        let expected: Vec<_> = forms.iter().map(|form| format!("({})", form.join(", "))).collect();
        forms.into_iter().find(|form| form.len() == count).ok_or_else(|| {
            let plural = if count == 1 { "" } else { "s" };
            Error::input(format!(
                "it takes {}, got {count} operand{plural}",
                alternatives(&expected)
            ))
        })
    }

    pub(super) fn offer_generators(&mut self, names: &'static [&'static str]) {
        let has_standard =
            |kind| matches!(kind, AttributeKind::Choice(own) if own.starts_with(GENERATOR_NAMES));
        let choice =
            self.attributes.iter_mut().find(|it| it.name == "algorithm" && has_standard(it.kind));
        choice.into_iter().for_each(|attribute| attribute.kind = AttributeKind::Choice(names));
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
        for attribute in &self.attributes {
            attribute
                .default
                .as_ref()
                .map(|value| attribute.check(value))
                .transpose()
                .map_err(Error::bug)?;
        }
        Ok(())
    }
}
