//! One call of a rule: checked against the signature, then read by name.

use super::{Emit, Op, Signature, Value, names};
use crate::{Error, Generator, Key, Result};
use randhlo_hlo::{Builder, DType, Tensor, TensorType, quoted};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt::Display,
    sync::Arc,
};

/// A number that came as an attribute or as an operand.
#[derive(Clone, Copy, Debug)]
pub enum Parameter<'b> {
    /// Known now, so the rule can refuse a bad value.
    Attribute(f64),
    /// Known at run time, of any element type and shape.
    Operand(Tensor<'b>),
}

/// The operands and attributes that a rule is called with.
///
/// Their count, element types and kinds already agree with the [`Signature`]. Asking for a name or
/// a kind that the signature lacks is an error of the kind [`Bug`](crate::ErrorKind::Bug).
pub struct Call<'b> {
    builder: Builder<'b>,
    pub(super) signature: Arc<Signature>,
    emit: Emit,
    generator: Option<Generator>,
    operands: Vec<(&'static str, Tensor<'b>)>,
    /// The attribute `shape`, where that has dynamic sizes.
    shape: Option<Vec<usize>>,
    attributes: HashMap<&'static str, Value>,
    key_is_taken: Cell<bool>,
    /// The size of each axis that [`Self::shaped`] has met, and the operand that set it.
    pub(super) named_axes: RefCell<HashMap<&'static str, (usize, &'static str)>>,
}

/// One element of the batch.
pub(super) struct Inputs<'b> {
    pub builder: Builder<'b>,
    pub emit: Emit,
    pub operands: Vec<(&'static str, Tensor<'b>)>,
    pub shape: Option<Vec<usize>>,
}

impl<'b> Call<'b> {
    pub(super) fn bind(
        signature: Arc<Signature>,
        generators: &[Generator],
        op: &Op,
        inputs: Inputs<'b>,
    ) -> Result<Self> {
        refuse_unknown_attributes(&signature, op)?;
        let Inputs { builder, emit, operands, shape } = inputs;
        let mut call = Self {
            builder,
            signature: signature.clone(),
            generator: None,
            emit,
            operands,
            shape,
            attributes: HashMap::new(),
            key_is_taken: Cell::new(false),
            named_axes: RefCell::default(),
        };
        if let (Some(key), Some(example)) = (call.find("key"), signature.parameters().next())
            && key.dtype().is_float()
        {
            return Err(Error::input(format!(
                "{} is no key; to give only some parameters as operands, name them, as in `{}=operand`",
                quoted(key.ty()),
                example.name
            )));
        }
        for &(name, operand) in &call.operands {
            if !signature.takes_any_size() || (name == "key" && signature.has_key()) {
                call.require_static(name, 0..operand.rank())?;
            }
        }
        if call.shape.is_some() && !signature.takes_any_size() {
            return Err(Error::new(crate::ErrorKind::Unsupported, "`shape` must be static"));
        }
        for port in signature.operands() {
            let accepted = port.dtypes.contains(&call.operand(port.name)?.dtype());
            call.require(accepted, port.name, format_args!("hold {}", port.dtypes_in_words()))?;
        }
        for attribute in signature.attributes() {
            let name = attribute.name;
            if attribute.is_parameter && call.find(name).is_some() {
                call.require(
                    DType::ALL.contains(&call.operand(name)?.dtype()),
                    name,
                    "hold real numbers",
                )?;
                if op.get(name).is_some() && !op.marks_as_operand(name) {
                    return Err(Error::input(format!(
                        "`{name}` is given both as an attribute and as an operand"
                    )));
                }
            } else if let Some(value) = op.get(name).or(attribute.default.as_ref()) {
                call.attributes.insert(name, attribute.check(value)?);
            } else if attribute.is_required {
                let or_operand = if attribute.is_parameter { " or as an operand" } else { "" };
                let help = attribute.help;
                return Err(Error::input(format!(
                    "`{name}` ({help}) must be given as an attribute{or_operand}"
                )));
            }
        }
        let algorithm = call.word("algorithm").ok();
        call.generator = generators.iter().copied().find(|it| Some(it.name) == algorithm);
        Ok(call)
    }

    /// The same call, key included, with this `shape`, and with these attributes in the place of its own
    /// or of operands.
    pub(crate) fn with(
        &self,
        shape: &[usize],
        changes: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let mut call = Self { shape: Some(shape.into()), ..self.on(&self.operand_list()) };
        for (name, value) in changes {
            call.operands.retain(|(own, _)| *own != name);
            call.attributes.insert(name, value);
        }
        call
    }

    /// The same call on other tensors.
    pub(super) fn on(&self, operands: &[Tensor<'b>]) -> Self {
        Self {
            signature: self.signature.clone(),
            operands: self
                .operands
                .iter()
                .map(|&(name, _)| name)
                .zip(operands.iter().copied())
                .collect(),
            shape: self.shape.clone(),
            attributes: self.attributes.clone(),
            key_is_taken: Cell::new(false),
            named_axes: RefCell::default(),
            ..*self
        }
    }

    pub(super) fn operand_list(&self) -> Vec<Tensor<'b>> {
        self.operands.iter().map(|&(_, tensor)| tensor).collect()
    }

    pub(crate) fn parameter_names(&self) -> impl Iterator<Item = &'static str> {
        self.signature.parameters().map(|parameter| parameter.name)
    }

    fn find(&self, name: &str) -> Option<Tensor<'b>> {
        self.operands.iter().find(|(own, _)| *own == name).map(|&(_, tensor)| tensor)
    }

    /// The builder, for ops that have no operand.
    pub fn builder(&self) -> Builder<'b> {
        self.builder
    }

    /// Whether an optional attribute was given.
    pub fn has(&self, name: &str) -> bool {
        self.attributes.contains_key(name) || (name == "shape" && self.shape.is_some())
    }

    /// An operand.
    pub fn operand(&self, name: &str) -> Result<Tensor<'b>> {
        self.find(name).ok_or_else(|| Error::bug(format!("the signature has no operand `{name}`")))
    }

    /// The key of an op that [draws](Signature::draws). It can be taken once.
    pub fn key(&self) -> Result<Key<'b>> {
        if self.key_is_taken.replace(true) {
            return Err(Error::bug("it takes the key twice"));
        }
        let key = self.operand("key")?;
        Key::new(key, self.generator.ok_or_else(|| Error::bug("it does not draw"))?, self.emit)
    }

    /// A parameter, whichever way it came.
    pub fn parameter(&self, name: &str) -> Result<Parameter<'b>> {
        match self.find(name) {
            Some(tensor) => Ok(Parameter::Operand(tensor)),
            None => self.number(name).map(Parameter::Attribute),
        }
    }

    /// An attribute of any kind.
    pub fn value(&self, name: &str) -> Result<&Value> {
        self.read(name, Some)
    }

    /// A flag.
    pub fn flag(&self, name: &str) -> Result<bool> {
        self.read(name, |value| if let Value::Bool(flag) = value { Some(*flag) } else { None })
    }

    /// A number.
    pub fn number(&self, name: &str) -> Result<f64> {
        self.read(name, Value::as_number)
    }

    /// An integer.
    pub fn integer(&self, name: &str) -> Result<i128> {
        self.read(name, Value::as_integer)
    }

    /// An integer that counts elements, so is neither negative nor past the limit on them.
    pub fn size(&self, name: &str) -> Result<usize> {
        let size = self.integer(name)?;
        self.require(size >= 0, name, "not be negative")?;
        Ok(checked_shape(name, &[size])?[0])
    }

    /// A choice among words.
    pub fn word(&self, name: &str) -> Result<&str> {
        self.read(
            name,
            |value| if let Value::Word(word) = value { Some(word.as_str()) } else { None },
        )
    }

    /// An element type.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        Ok(self.word(name)?.parse()?)
    }

    /// A shape within the limits on rank and size.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        if let Some(shape) = self.shape.as_ref().filter(|_| name == "shape") {
            return Ok(shape.clone());
        }
        let sizes = self.value(name)?.as_list().map(|_| self.read(name, integers));
        let sizes = sizes.ok_or_else(|| Error::bug(format!("`{name}` is no shape")))?;
        checked_shape(name, &sizes.map_err(|_| self.invalid(name, "be static"))?)
    }

    /// An axis of `tensor`. A negative one counts from the end.
    pub fn axis(&self, name: &str, tensor: Tensor) -> Result<usize> {
        let axis = resolve_axis(self.integer(name)?, tensor.rank());
        axis.ok_or_else(|| self.invalid(name, format_args!("be an axis of {}", tensor.ty())))
    }

    /// Distinct axes of `tensor`, ascending. A negative one counts from the end.
    pub fn axes(&self, name: &str, tensor: Tensor) -> Result<Vec<usize>> {
        let invalid = || self.invalid(name, format_args!("be distinct axes of {}", tensor.ty()));
        let axes =
            self.read(name, integers)?.into_iter().map(|axis| resolve_axis(axis, tensor.rank()));
        let mut axes: Vec<_> = axes.collect::<Option<_>>().ok_or_else(invalid)?;
        axes.sort();
        if axes.is_sorted_by(|a, b| a < b) { Ok(axes) } else { Err(invalid()) }
    }

    pub(crate) fn integers(&self, name: &str) -> Result<Vec<i128>> {
        self.read(name, integers)
    }

    /// A list of lists of integers.
    pub fn integer_lists(&self, name: &str) -> Result<Vec<Vec<i128>>> {
        self.read(name, |lists| lists.as_list()?.iter().map(integers).collect())
    }

    /// [`Self::invalid`] unless `holds`.
    pub fn require(&self, holds: bool, name: &str, expectation: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(name, expectation)) }
    }

    /// "`name` must `expectation`, got ...", with the attribute's value or the operand's type.
    pub fn invalid(&self, name: &str, expectation: impl Display) -> Error {
        let operand = self.find(name).map(|operand| quoted(operand.ty()));
        let given = operand.or_else(|| self.attributes.get(name).map(quoted));
        Error::input(format!(
            "`{name}` must {expectation}, got {}",
            given.as_deref().unwrap_or("none")
        ))
    }

    /// [`Self::invalid`] for a value that makes sense, but is past a limit.
    pub(crate) fn over_limit(&self, name: &str, expectation: impl Display) -> Error {
        Error::new(crate::ErrorKind::Limit, self.invalid(name, expectation).to_string())
    }

    fn read<'s, T>(
        &'s self,
        name: &str,
        convert: impl FnOnce(&'s Value) -> Option<T>,
    ) -> Result<T> {
        let value = self.attributes.get(name).and_then(convert);
        value.ok_or_else(|| {
            Error::bug(format!("the call has no attribute `{name}` of the kind that it reads"))
        })
    }
}

fn refuse_unknown_attributes(signature: &Signature, op: &Op) -> Result<()> {
    let known: Vec<_> = signature.attributes().iter().map(|attribute| attribute.name).collect();
    let Some(unknown) = op.attributes.keys().find(|name| !known.contains(&name.as_str())) else {
        return Ok(());
    };
    let hint = names::suggestion(unknown, &known).unwrap_or_else(|| match known.is_empty() {
        true => "it has none".into(),
        false => format!("expected {}", names::alternatives(&known)),
    });
    Err(Error::input(format!("unknown attribute {}; {hint}", quoted(unknown))))
}

fn integers(list: &Value) -> Option<Vec<i128>> {
    list.as_list()?.iter().map(Value::as_integer).collect()
}

fn resolve_axis(axis: i128, rank: usize) -> Option<usize> {
    let axis = if axis < 0 { axis + rank as i128 } else { axis };
    usize::try_from(axis).ok().filter(|&axis| axis < rank)
}

fn checked_shape(name: &str, sizes: &[i128]) -> Result<Vec<usize>> {
    let shape: Vec<_> = sizes.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    if TensorType::new(&shape, DType::Bool).checked().is_ok() {
        return Ok(shape);
    }
    let (rank, elements) = (TensorType::MAX_RANK, TensorType::MAX_ELEMENTS.ilog2());
    let problem = match shape.len() > rank {
        true => format!("has rank {}; the limit is {rank}", shape.len()),
        false => format!("has too many elements; the limit is 2^{elements}"),
    };
    Err(Error::new(
        crate::ErrorKind::Limit,
        format!("`{name}` = {} {problem}", quoted(Value::from(sizes))),
    ))
}
