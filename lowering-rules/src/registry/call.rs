//! One call of a rule, which reads its operands and attributes by name.

use super::{Signature, Value};
use randhlo_hlo::{Builder, DType, Dim, Error, Result, Tensor, TensorType, quoted, to_dims};
use randhlo_targets::{Generator, ops::Key};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt::Display,
    sync::Arc,
};

/// The operands and attributes that a rule is called with.
///
/// Their count, element types and kinds already agree with the [`Signature`]. Asking for a name or
/// a kind that the signature lacks is a bug in the rule.
pub struct Call<'b> {
    builder: Builder<'b>,
    pub(super) signature: Arc<Signature>,
    pub(super) operands: Vec<(&'static str, Tensor<'b>)>,
    /// The attribute `shape`, where that has dynamic sizes.
    pub(super) shape: Option<Vec<Dim>>,
    pub(super) attributes: HashMap<&'static str, Value>,
    pub(super) generator: Option<Generator>,
    key_is_taken: Cell<bool>,
    /// The size of each axis that [`Self::shaped`] has met, and the operand that set it.
    pub(super) named_axes: RefCell<HashMap<&'static str, (Dim, &'static str)>>,
}

impl<'b> Call<'b> {
    /// A call that has no attribute yet.
    pub(super) fn new(
        builder: Builder<'b>,
        signature: Arc<Signature>,
        operands: Vec<(&'static str, Tensor<'b>)>,
        shape: Option<Vec<Dim>>,
    ) -> Self {
        let (attributes, generator, key_is_taken, named_axes) = Default::default();
        Self {
            builder,
            signature,
            operands,
            shape,
            attributes,
            generator,
            key_is_taken,
            named_axes,
        }
    }

    /// The same call, key included, on other tensors.
    pub(super) fn on(&self, operands: &[Tensor<'b>]) -> Self {
        let operands = self.operands.iter().map(|it| it.0).zip(operands.iter().copied()).collect();
        let call = Self::new(self.builder, self.signature.clone(), operands, self.shape.clone());
        Self { attributes: self.attributes.clone(), generator: self.generator, ..call }
    }

    /// The same call with this `shape`, and with these attributes in place of its own or of operands.
    pub(crate) fn with(
        &self,
        shape: &[Dim],
        changes: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let mut call = Self { shape: Some(shape.into()), ..self.on(&self.operand_list()) };
        for (name, value) in changes {
            call.operands.retain(|(own, _)| *own != name);
            call.attributes.insert(name, value);
        }
        call
    }

    /// What `body` gives for this call, computed in one kernel. Attributes stay constants inside it.
    pub(crate) fn once(
        &self,
        name: &str,
        body: impl FnOnce(&Self) -> Result<Tensor<'b>>,
    ) -> Result<Tensor<'b>> {
        let results = self.builder.once(name, &self.operand_list(), |inner| {
            vec![
                body(&self.on(inner)).map_err(|error| self.builder.fail(error)).unwrap_or(inner[0]),
            ]
        });
        self.builder.check().map(|()| results[0])
    }

    /// The derivative of each element of `body` in its own element of the operand `name`.
    pub(crate) fn differentiated(
        &self,
        name: &str,
        body: impl FnOnce(&Self) -> Result<Tensor<'b>>,
    ) -> Result<Tensor<'b>> {
        let place = self.operands.iter().position(|(own, x)| *own == name && x.dtype().is_float());
        let place = place.ok_or_else(|| self.invalid(name, "be an operand of a float type"))?;
        self.builder.derivative(&self.operand_list(), place, |inner| body(&self.on(inner)))
    }

    pub(super) fn operand_list(&self) -> Vec<Tensor<'b>> {
        self.operands.iter().map(|&(_, tensor)| tensor).collect()
    }

    pub(crate) fn parameter_names(&self) -> impl Iterator<Item = &'static str> {
        self.signature.parameters().map(|parameter| parameter.name)
    }

    pub(super) fn find(&self, name: &str) -> Option<Tensor<'b>> {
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
        let generator = self.generator.ok_or(Error::bug("it does not draw"))?;
        let key = Key::new(self.operand("key")?, generator)?;
        Ok(match self.part()? {
            Some((whole, origin)) => key.for_part(&whole, origin),
            None => key,
        })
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
        self.read(name, Value::as_word)
    }

    /// An element type.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        self.word(name)?.parse()
    }

    /// A shape within the limits on rank and size.
    pub fn shape(&self, name: &str) -> Result<Vec<Dim>> {
        if let Some(shape) = self.shape.as_ref().filter(|_| name == "shape") {
            return Ok(shape.clone());
        }
        let sizes = self.value(name)?.as_list().map(|_| self.read(name, integers));
        let sizes = sizes.ok_or_else(|| Error::bug(format!("`{name}` is no shape")))?;
        Ok(to_dims(&checked_shape(name, &sizes.map_err(|_| self.invalid(name, "be static"))?)?))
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
        let given = given.as_deref().unwrap_or("none");
        Error::input(format!("`{name}` must {expectation}, got {given}"))
    }

    /// [`Self::invalid`] for a value that makes sense, but is past a limit.
    pub(crate) fn over_limit(&self, name: &str, expectation: impl Display) -> Error {
        Error::limit(self.invalid(name, expectation).to_string())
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

fn integers(list: &Value) -> Option<Vec<i128>> {
    list.as_list()?.iter().map(Value::as_integer).collect()
}

fn resolve_axis(axis: i128, rank: usize) -> Option<usize> {
    let axis = if axis < 0 { axis + rank as i128 } else { axis };
    usize::try_from(axis).ok().filter(|&axis| axis < rank)
}

fn checked_shape(name: &str, sizes: &[i128]) -> Result<Vec<usize>> {
    let shape = Vec::from_iter(sizes.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)));
    TensorType::new(&shape, DType::Bool).static_shape().map_err(|_| {
        let (rank, elements) = (TensorType::MAX_RANK, TensorType::MAX_ELEMENTS.ilog2());
        let problem = match shape.len() > rank {
            true => format!("has rank {}; the limit is {rank}", shape.len()),
            false => format!("has too many elements; the limit is 2^{elements}"),
        };
        Error::limit(format!("`{name}` = {} {problem}", quoted(Value::from(sizes))))
    })
}
