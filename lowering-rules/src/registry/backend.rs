//! What the registry does for a backend that lacks features, or that keeps ops for its own kernels.

use super::{AttributeKind, Call, Op, Registry, Signature, Value};
use randhlo_hlo::{Error, ErrorKind, Result, Tensor, alternatives, passes::Features, quoted};

/// What `keep` takes besides the names of ops.
const OTHER_KEPT: [&str; 2] = ["all", "rng_bit_generator"];

impl Registry {
    /// Refuses an unknown name in the `without` or the `keep` of `op`, and the two if they conflict.
    pub fn check_options(&self, op: &Op) -> Result<()> {
        let lacks = Features::parse(&op.without)?;
        for name in &op.keep {
            if !OTHER_KEPT.contains(&name.as_str()) && !self.contains(name) {
                let known = Vec::from_iter(self.signatures().map(Signature::name));
                let known = alternatives(&[&OTHER_KEPT[..], &known].concat());
                return Err(Error::input(format!(
                    "unknown op {} to keep; expected {known}",
                    quoted(name)
                )));
            }
            let form = if name == OTHER_KEPT[1] { name } else { "composite" };
            if lacks.has_op(form) {
                return Err(Error::input(format!(
                    "a backend without `{form}` cannot keep {}",
                    quoted(name)
                )));
            }
        }
        Ok(())
    }

    /// If the backend lacks what `op` needs, this adds the attributes with which it would not. It finds
    /// them by trying each value of each choice.
    pub(super) fn with_remedies(&self, error: Error, op: &Op, operands: &[Tensor]) -> Error {
        let may_lack = !op.without.is_empty() || !op.chosen_target().is_xla();
        let is_lacking = may_lack && error.kind() == ErrorKind::Unsupported;
        let Some(rule) = self.find(op.name()).filter(|_| is_lacking) else { return error };
        let types = Vec::from_iter(operands.iter().map(|operand| operand.ty().clone()));
        let lowers = |op: Op| {
            randhlo_hlo::infer(&types, |builder, operands| {
                rule.apply(&self.generators, &op, builder, operands).map(drop)
            })
        };
        let mut remedies = vec![];
        for attribute in rule.signature().attributes() {
            let others = match attribute.kind {
                AttributeKind::Choice(words) => words.iter().map(|it| Value::atom(it)).collect(),
                AttributeKind::Generator => {
                    self.generators.iter().map(|it| it.name().into()).collect()
                }
                _ => vec![],
            };
            let mut values = attribute.default.iter().chain(&others);
            let helps =
                |&value: &&Value| lowers(op.clone().attr(attribute.name, value.clone())).is_ok();
            remedies
                .extend(values.find(helps).map(|value| format!("`{}={value}`", attribute.name)));
        }
        match remedies.is_empty() {
            true => error,
            false => Error::unsupported(format!(
                "{error}; it can be lowered with {}",
                alternatives(&remedies)
            )),
        }
    }
}

impl Call<'_> {
    /// Every attribute, as an MLIR dictionary. A parameter that is an operand has the word `operand`.
    pub(super) fn written_out(&self) -> String {
        let entry = |attribute: &super::Attribute| {
            let value = match self.attributes.get(attribute.name) {
                Some(value) => in_mlir(value),
                None if attribute.is_parameter => {
                    self.find(attribute.name).map(|_| "\"operand\"")?.into()
                }
                None => return None,
            };
            Some(format!("\"{}\" = {value}", attribute.name))
        };
        format!(
            "{{{}}}",
            Vec::from_iter(self.signature.attributes().iter().filter_map(entry)).join(", ")
        )
    }
}

fn in_mlir(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        &Value::Int(integer) if i64::try_from(integer).is_ok() => format!("{integer} : i64"),
        // Only the bits spell an infinity.
        Value::Float(float) => format!("{:#018x} : f64", float.to_bits()),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(in_mlir)).join(", ")),
        // A wider integer is text too, which reads back as that number.
        other => {
            let escaped: String =
                other.to_string().bytes().map(|byte| format!("\\{byte:02X}")).collect();
            format!("\"{escaped}\"")
        }
    }
}
