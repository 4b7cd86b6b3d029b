//! What stands between a caller's operands and a rule. It binds each operand to its name, checks the
//! call against the signature, and takes the batch's axes off. The rule sees one element of the batch.

use super::{Attribute, AttributeKind, Call, Op, Role, Signature, Value, shape_text, suggestion};
use randhlo_hlo::{Builder, DType, Dim, Error, Result, Tensor, TensorType, alternatives, quoted};
use randhlo_targets::Generator;
use std::sync::Arc;

/// Runs `rule` on the call, for the op's target, and returns its results with the batch's axes.
pub(super) fn enter<'b>(
    (signature, generators): (&Arc<Signature>, &[Generator]),
    op: &Op,
    builder: Builder<'b>,
    operands: &[Tensor<'b>],
    rule: impl FnOnce(&Call<'b>) -> Result<Vec<Tensor<'b>>>,
) -> Result<Vec<Tensor<'b>>> {
    let (ports, batch_dims) = (signature.bind(op, operands.len())?, Signature::batch_dims(op)?);
    op.lower(builder, operands, |operands| {
        let (mut named, mut shape) = (vec![], None);
        for (&(name, role), &operand) in ports.iter().zip(operands) {
            match signature.open_shape(op).filter(|_| role == Role::Sizes) {
                Some(open) => shape = Some(closed(&open, operand)?),
                None => named.push((name, operand)),
            }
        }
        let batch = share_batch(&mut named, batch_dims)?;
        let (names, operands): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let results = builder.batched(&batch, &operands, |operands| {
            let operands = names.into_iter().zip(operands.iter().copied()).collect();
            let mut call = Call::new(builder, signature.clone(), operands, shape);
            refuse_unknown_attributes(signature, op)?;
            call.check_operands()?;
            for attribute in signature.attributes() {
                call.bind_attribute(op, attribute, generators)?;
            }
            rule(&call)
        });
        let results = results.map_err(|error| match batch_dims {
            0 => error,
            _ => error.within("in each element of the batch"),
        })?;
        results.iter().try_for_each(|result| result.ty().check_limits()).map(|()| results)
    })
}

fn refuse_unknown_attributes(signature: &Signature, op: &Op) -> Result<()> {
    let known = Vec::from_iter(signature.attributes().iter().map(|attribute| attribute.name));
    let Some((unknown, _)) = op.attributes().find(|(name, _)| !known.contains(name)) else {
        return Ok(());
    };
    let hint = suggestion(unknown, &known).unwrap_or(format!("expected {}", alternatives(&known)));
    Err(Error::input(format!("unknown attribute {}; {hint}", quoted(unknown))))
}

impl Call<'_> {
    fn check_operands(&self) -> Result<()> {
        let signature = &self.signature;
        if let (Some(key), Some(example)) = (self.find("key"), signature.parameters().next())
            && key.dtype().is_float()
        {
            return Err(Error::input(format!(
                "{} is no key; to give only some parameters as operands, name them, as in `{}=operand`",
                quoted(key.ty()),
                example.name
            )));
        }
        for &(name, operand) in &self.operands {
            if !signature.takes_any_size() || (name == "key" && signature.has_key()) {
                self.require_static(name, operand.axes())?;
            }
        }
        if self.shape.is_some() && !signature.takes_any_size() {
            return Err(Error::unsupported("`shape` must be static"));
        }
        signature.operands().iter().try_for_each(|port| {
            let is_accepted = port.dtypes.contains(&self.operand(port.name)?.dtype());
            self.require(is_accepted, port.name, format_args!("hold {}", port.dtypes_in_words()))
        })
    }

    fn bind_attribute(
        &mut self,
        op: &Op,
        attribute: &Attribute,
        generators: &[Generator],
    ) -> Result<()> {
        let Attribute { name, help, .. } = *attribute;
        if let Some(operand) = self.find(name).filter(|_| attribute.is_parameter) {
            self.require(DType::ARITHMETIC.contains(&operand.dtype()), name, "hold real numbers")?;
            if op.get(name).is_some() && !op.marks_as_operand(name) {
                return Err(Error::input(format!(
                    "`{name}` is given both as an attribute and as an operand"
                )));
            }
        } else if let Some(value) = op.get(name).or(attribute.default.as_ref()) {
            self.attributes.insert(name, attribute.check(value)?);
            if attribute.kind == AttributeKind::Generator {
                self.generator =
                    generators.iter().copied().find(|it| Value::from(it.name()) == *value);
                let known = alternatives(&Vec::from_iter(generators.iter().map(Generator::name)));
                self.require(self.generator.is_some(), name, format_args!("be {known}"))?;
            }
        } else if attribute.is_required {
            let or_operand = if attribute.is_parameter { " or as an operand" } else { "" };
            return Err(Error::input(format!(
                "`{name}` ({help}) must be given as an attribute{or_operand}"
            )));
        }
        Ok(())
    }
}

/// The `open` shape, with its dynamic sizes from the operand `sizes`.
fn closed(open: &[Dim], sizes: Tensor) -> Result<Vec<Dim>> {
    if sizes.shape() != [open.len()] || !sizes.dtype().is_integer() {
        let (rank, given) = (open.len(), quoted(sizes.ty()));
        return Err(Error::input(format!(
            "`sizes` must hold an integer for each of the {rank} axes of `shape`, got {given}"
        )));
    }
    TensorType::of(open, sizes.dtype()).check_limits().map_err(|error| error.within("`shape`"))?;
    let given = sizes.builder().sizes_in(sizes);
    let size = |(&own, &given): (&Dim, _)| if own.is_dynamic() { given } else { own };
    let shape = Vec::from_iter(open.iter().zip(&given).map(size));
    // This records the assumption that the operand agrees with the static sizes.
    let _ = sizes.builder().full(0, &given, sizes.dtype()).fitted(&shape);
    Ok(shape)
}

/// Gives all operands the same `count` leading axes, and returns those.
fn share_batch(operands: &mut [(&'static str, Tensor)], count: usize) -> Result<Vec<Dim>> {
    if let Some((name, short)) = operands.iter().find(|(_, operand)| operand.rank() < count) {
        let given = quoted(short.ty());
        return Err(Error::input(format!(
            "`{name}` must have the {count} axes of `batch_dims`, got {given}"
        )));
    }
    if count > 0 && operands.is_empty() {
        return Err(Error::input("`batch_dims` needs an operand to take the batch from"));
    }
    // If any operand has a static size along an axis, the batch takes that.
    let sizes = |axis: usize| operands.iter().map(move |(_, operand)| operand.shape()[axis]);
    let least = |axis| sizes(axis).min_by_key(|size| size.known().unwrap_or(usize::MAX));
    let batch = Vec::from_iter((0..count).filter_map(least));
    for (name, operand) in operands {
        let Some(fitted) = operand.fitted(&[&batch, &operand.shape()[count..]].concat()) else {
            let (batch, given) = (shape_text(&batch), quoted(operand.ty()));
            return Err(Error::input(format!(
                "`{name}` must start with the batch's axes, {batch}, got {given}"
            )));
        };
        *operand = fitted;
    }
    Ok(batch)
}
