//! How a rule's first float result varies with its operands. Each derivative is another op of the registry,
//! which has derivatives in turn, so declaring the first order gives the higher ones.

use super::{Attribute, AttributeKind, Call, Rule, Signature, Value};
use crate::results;
use randhlo_hlo::{DType, Result, Tensor};

/// A call of another op on a vector: a tangent or a gradient. Its other operands, its parameters, its
/// key and its attributes are those of the same names in the forward call, or among its results.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The op.
    pub op: &'static str,
    /// The operand that takes the vector.
    pub takes: &'static str,
    /// The place of the result that is wanted.
    pub gives: usize,
    pub(super) attribute: Option<(&'static str, Compute)>,
}

type Compute = fn(&Call) -> Result<Value>;

impl Step {
    /// The first result of `op`, with the vector as its operand `takes`.
    pub const fn new(op: &'static str, takes: &'static str) -> Self {
        Self { op, takes, gives: 0, attribute: None }
    }

    /// Takes another result than the first.
    #[must_use]
    pub const fn giving(self, gives: usize) -> Self {
        Self { gives, ..self }
    }

    /// Sets an attribute that the forward op lacks.
    #[must_use]
    pub const fn with(self, name: &'static str, value: Compute) -> Self {
        Self { attribute: Some((name, value)), ..self }
    }
}

/// How the first result varies with one operand.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Derivative {
    /// The result is constant between its jumps, as a count is.
    Zero,
    /// The op is linear in this operand, together with its other such operands. So it gives its own
    /// tangent, and this step gives the gradient.
    Linear(Step),
    /// This step, whose op is linear, gives the tangent. One that needs a result that the call has
    /// switched off, or the mask of a part, is passed over.
    Through(Step),
    /// Each element varies with its own element of the operand. This op gives that slope, from the
    /// first result and then the call's operands, with the call's attributes and `of=OPERAND`.
    Slope(&'static str),
}

/// The slope in the operand that `op.word("of")` names.
type Formula = for<'b> fn(&Call<'b>) -> Result<Tensor<'b>>;

impl Rule {
    /// Declares how the first result varies with `operand`. Of several, the first that applies is
    /// taken. For a [`Derivative::Slope`], call [`Self::slopes`].
    #[must_use]
    pub fn derivative(mut self, operand: &'static str, derivative: Derivative) -> Self {
        self.derivatives.push((operand, derivative));
        self
    }

    /// Declares that each element of the first result varies with its own element of `operands`, and
    /// adds the op `name` for that. `formula` gives the slope in the operand `op.word("of")`. It gets
    /// the forward call, with the first result as one more operand.
    #[must_use]
    pub fn slopes(
        mut self,
        name: &'static str,
        operands: &'static [&'static str],
        formula: Formula,
    ) -> Self {
        self.derivatives.extend(operands.iter().map(|&operand| (operand, Derivative::Slope(name))));
        let signature = slope_signature(self.signature(), name, operands);
        let has_key = signature.has_key();
        self.slope = Some(Box::new(Rule::new(signature, move |op| {
            let slope = differentiated(op, &op.integers("then")?, formula)?;
            Ok(if has_key { results![slope, op.operand("key")?] } else { results![slope] })
        })));
        self
    }
}

fn slope_signature(
    forward: &Signature,
    name: &'static str,
    of: &'static [&'static str],
) -> Signature {
    let first = forward.results().first().map_or("result", |port| port.name);
    let then = "differentiates the slope again, in the operands at these places";
    let help = "The slope of another op's result in one of its operands";
    let result = "the first result of the forward op";
    let dtypes = match forward.attribute_named("dtype").map(|attribute| attribute.kind) {
        Some(AttributeKind::DType(dtypes)) => dtypes,
        _ => DType::FLOATS,
    };
    let mut signature = Signature::new(name, help).operand(first, dtypes, result);
    signature.has_parts = forward.has_parts;
    for port in forward.operands() {
        signature = signature.operand(port.name, port.dtypes, port.help);
    }
    let own =
        |attribute: &&Attribute| !forward.has_key() || attribute.kind != AttributeKind::Generator;
    let signature = (forward.attributes().iter().filter(own).cloned())
        .fold(signature, Signature::attribute)
        .attribute(Attribute::new("of", AttributeKind::Choice(of), "the operand"))
        .attribute(
            Attribute::new("then", AttributeKind::Integers, then).with_default(Value::List(vec![])),
        )
        .result("slope", "each element's derivative, in f32 or f64");
    let signature = if forward.takes_any_size() { signature.any_size() } else { signature };
    if forward.has_key() { signature.draws() } else { signature }
}

/// `formula`, differentiated in the operands at `places`.
fn differentiated<'b>(op: &Call<'b>, places: &[i128], formula: Formula) -> Result<Tensor<'b>> {
    /// Each order multiplies the size of the IR.
    const MOST_ORDERS: usize = 8;
    op.limit("then", places.len(), "places", MOST_ORDERS)?;
    let Some((&last, earlier)) = places.split_last() else { return formula(op) };
    let operands = op.operand_list();
    let is_float = |&place: &usize| operands.get(place).is_some_and(|x| x.dtype().is_float());
    let place = usize::try_from(last).ok().filter(is_float);
    let place = place.ok_or_else(|| op.invalid("then", "hold places of float operands"))?;
    op.builder()
        .derivative(&operands, place, |inner| differentiated(&op.on(inner), earlier, formula))
}
