//! Which operand of a call is which.

use super::{Attribute, AttributeKind, Op, Role, Signature, Value};
use randhlo_hlo::{Dim, Error, Result, TensorType, alternatives, quoted};
use randhlo_targets::ops::Key;

impl Signature {
    /// The name and the role of each operand in a call of `op` that has `count` of them.
    pub fn bind(&self, op: &Op, count: usize) -> Result<Vec<(&'static str, Role)>> {
        let form = |parameters: &[&'static str]| -> Vec<_> {
            (self.operands().iter().map(|port| (port.name, port.role)))
                .chain(parameters.iter().map(|&name| (name, Role::Parameter)))
                .chain(self.open_shape(op).map(|_| ("sizes", Role::Sizes)))
                .chain(self.takes_origin(op).then_some(("origin", Role::Origin)))
                .chain(self.has_key().then_some(("key", Role::Key)))
                .collect()
        };
        let all = Vec::from_iter(self.parameters().map(|parameter| parameter.name));
        let marked = Vec::from_iter(all.iter().copied().filter(|name| op.marks_as_operand(name)));
        let mut forms = vec![form(&marked), form(if marked.is_empty() { &all } else { &marked })];
        forms.dedup();
        forms.iter().find(|form| form.len() == count).cloned().ok_or_else(|| {
            let names = |form: &Vec<(_, _)>| Vec::from_iter(form.iter().map(|it| it.0)).join(", ");
            let expected = Vec::from_iter(forms.iter().map(|form| format!("({})", names(form))));
            let plural = if count == 1 { "" } else { "s" };
            let expected = alternatives(&expected);
            Error::input(format!("it takes {expected}, got {count} operand{plural}"))
        })
    }

    /// Whether `operands` are a call of `op` with only the key left out.
    pub fn lacks_key(&self, op: &Op, operands: &[TensorType]) -> bool {
        let last = usize::from(self.open_shape(op).is_some()) + usize::from(self.takes_origin(op));
        let own = self.operands().len() + last;
        let parameters = Vec::from_iter(self.parameters());
        let marked = parameters.iter().filter(|it| op.marks_as_operand(it.name)).count();
        match (operands.get(own..).filter(|_| self.has_key()), &parameters[..]) {
            (Some(extra), _) if marked > 0 => extra.len() == marked,
            // Either the only parameter or the key may be left out, so here the type has to decide.
            (Some([last]), [only]) => {
                let element =
                    last.shape().get(Self::batch_dims(op).unwrap_or(0)..).unwrap_or_default();
                let is_key = Key::is_type(&TensorType::of(element, last.dtype()));
                element.is_empty() || op.get(only.name).is_none() && !is_key
            }
            (Some(extra), _) => extra.is_empty() || extra.len() == parameters.len(),
            (None, _) => false,
        }
    }

    /// The type of a key that a call on `operands` leaves out: `2x2xi32`, after the batch's axes.
    pub fn default_key(&self, op: &Op, operands: &[TensorType]) -> Result<TensorType> {
        let (key, count) = (Key::default_type(), Self::batch_dims(op)?);
        let has_batch = operands.len() > usize::from(self.open_shape(op).is_some());
        let first = operands.first().filter(|_| has_batch).map_or(&[][..], TensorType::shape);
        let missing =
            format!("with batch_dims={count} the key must be given, with the batch's axes");
        let batch = first.get(..count).ok_or(Error::input(missing))?;
        Ok(TensorType::of(&[batch, key.shape()].concat(), key.dtype()))
    }

    /// Adds the attributes that every op has.
    pub(super) fn with_common_attributes(self) -> Self {
        self.attribute(Self::batch_attribute()).attribute(Self::sharded_attribute())
    }

    fn sharded_attribute() -> Attribute {
        let help = "whether devices may split its tensors; false may be faster on one device";
        Attribute::new("sharded", AttributeKind::Flag, help).with_default(true)
    }

    /// A value that is no flag counts as the default here, and is refused when the call is bound.
    pub(super) fn is_sharded(op: &Op) -> bool {
        op.get("sharded").is_none_or(|it| Self::sharded_attribute().check(it) != Ok(false.into()))
    }

    fn batch_attribute() -> Attribute {
        let help = "how many leading axes of every operand and result are a batch to loop over";
        Attribute::new("batch_dims", AttributeKind::Integer, help).with_default(0)
    }

    pub(super) fn batch_dims(op: &Op) -> Result<usize> {
        let Some(given) = op.get("batch_dims") else { return Ok(0) };
        let count = Self::batch_attribute().check(given)?.as_integer();
        count.and_then(|count| usize::try_from(count).ok()).ok_or_else(|| {
            Error::input(format!("`batch_dims` must be a number of axes, got {}", quoted(given)))
        })
    }

    /// The attribute `shape`, if it has a `?`.
    pub(super) fn open_shape(&self, op: &Op) -> Option<Vec<Dim>> {
        let attribute =
            self.attribute_named("shape").filter(|it| it.kind == AttributeKind::Shape)?;
        let shape = attribute.check(op.get("shape")?).ok()?;
        let size = |size: &Value| {
            size.as_integer()
                .map_or(Dim::Unknown, |it| Dim::Static(it.try_into().unwrap_or(usize::MAX)))
        };
        Some(Vec::from_iter(shape.as_list()?.iter().map(size)))
            .filter(|sizes| sizes.contains(&Dim::Unknown))
    }
}
