//! What stands between a caller's operands and a rule: dynamic sizes, the target and the batch. The
//! rule sees one element of the batch, and is written as if every size were static.

use super::{Attribute, AttributeKind, Call, Emit, Op, Signature, Value, call::Inputs};
use crate::{Error, ErrorKind, Generator, Result};
use randhlo_hlo::{Builder, Tensor, TensorType, quoted};
use std::sync::Arc;

/// The operand that holds the sizes of a `shape` that has a `?`.
pub(super) const SIZES: &str = "sizes";
const BATCH_HELP: &str =
    "how many leading axes of every operand and result are a batch to loop over";

impl Signature {
    /// With the attribute `batch_dims`, unless it has one of its own.
    pub(super) fn batchable(self) -> Self {
        match self.attributes().iter().any(|attribute| attribute.name == "batch_dims") {
            true => self,
            false => self.attribute(batch_dims()),
        }
    }

    pub(super) fn batch_dims(&self, op: &Op) -> Result<usize> {
        let given = op
            .get("batch_dims")
            .filter(|_| self.attributes().iter().any(|it| it.help == BATCH_HELP));
        let Some(given) = given else { return Ok(0) };
        let count = batch_dims().check(given)?.as_integer().and_then(|it| usize::try_from(it).ok());
        count.ok_or_else(|| {
            Error::input(format!("`batch_dims` must be a number of axes, got {}", quoted(given)))
        })
    }

    /// For a `shape` with a `?`: each of its sizes that is given.
    pub(super) fn open_shape(&self, op: &Op) -> Option<Vec<Option<usize>>> {
        let attribute = self
            .attributes()
            .iter()
            .find(|it| (it.name, it.kind) == ("shape", AttributeKind::Shape))?;
        let shape = attribute.check(op.get("shape")?).ok()?;
        let size = |size: &Value| Some(size.as_integer()?.min(1 << 62) as usize);
        let sizes: Vec<_> = shape.as_list()?.iter().map(size).collect();
        sizes.contains(&None).then_some(sizes)
    }
}

fn batch_dims() -> Attribute {
    Attribute::new("batch_dims", AttributeKind::Integer, BATCH_HELP).with_default(0)
}

/// Runs `rule` on the call, and returns its results with the batch's axes. `observe` sees them while
/// their dynamic sizes still have their formulas.
pub(super) fn enter<'b>(
    (signature, generators): (&Arc<Signature>, &[Generator]),
    op: &Op,
    builder: Builder<'b>,
    operands: &[Tensor<'b>],
    rule: impl FnOnce(&Call<'b>) -> Result<Vec<Tensor<'b>>>,
    observe: impl FnOnce(&[Tensor<'b>]),
) -> Result<Vec<Tensor<'b>>> {
    let (names, batch_dims) =
        (signature.operands_of(op, operands.len())?, signature.batch_dims(op)?);
    let open_shape = signature.open_shape(op);
    let is_static = open_shape.is_none() && operands.iter().all(|operand| operand.ty().is_static());
    // `stablehlo.rng_bit_generator` takes one key, and a static shape.
    let is_plain = op.target.has_generator() && is_static && batch_dims == 0;
    let emit = if is_plain { op.emit } else { Emit::Fused };
    let build = |operands: &[Tensor<'b>]| {
        let mut named: Vec<_> = names.iter().copied().zip(operands.iter().copied()).collect();
        let sizes = named.iter().position(|&(name, _)| name == SIZES);
        let shape = open_shape
            .zip(sizes)
            .map(|(open, at)| closed(&open, named.remove(at).1))
            .transpose()?;
        let batch = share_batch(&mut named, batch_dims)?;
        let (names, operands): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        builder.for_target(op.target, &operands, |operands| {
            let results = builder.batched(&batch, operands, |operands| {
                let operands = names.into_iter().zip(operands.iter().copied()).collect();
                let call = Call::bind(
                    signature.clone(),
                    generators,
                    op,
                    Inputs { builder, emit, operands, shape },
                )?;
                rule(&call)
            });
            let results = results.map_err(|error: Error| match batch_dims {
                0 => error,
                _ => error.within("in each element of the batch"),
            })?;
            results.iter().try_for_each(|result| result.ty().clone().bounded().map(drop))?;
            observe(&results);
            Ok(results)
        })
    };
    if is_static { build(operands) } else { builder.with_sizes(op.target, operands, build) }
}

/// The shape, with its dynamic sizes from the operand.
fn closed(open: &[Option<usize>], sizes: Tensor) -> Result<Vec<usize>> {
    if sizes.shape() != [open.len()] || !sizes.dtype().is_integer() {
        let (rank, given) = (open.len(), quoted(sizes.ty()));
        return Err(Error::input(format!(
            "`{SIZES}` must hold an integer for each of the {rank} axes of `shape`, got {given}"
        )));
    }
    let shape: Vec<_> = open.iter().map(|size| size.unwrap_or(TensorType::DYNAMIC)).collect();
    TensorType::new(&shape, sizes.dtype())
        .bounded()
        .map_err(|error| Error::from(error).within("`shape`"))?;
    let (builder, given) = (sizes.builder(), sizes.builder().sizes_in(sizes));
    let shape: Vec<_> =
        open.iter().zip(&given).map(|(size, &given)| size.unwrap_or(given)).collect();
    // For the assumption that the static sizes agree.
    let _ = builder.full(0, &given, sizes.dtype()).fitted(&shape);
    Ok(shape)
}

/// Gives all operands the same `count` leading axes, and returns those.
fn share_batch(operands: &mut [(&'static str, Tensor)], count: usize) -> Result<Vec<usize>> {
    if let Some((name, short)) = operands.iter().find(|(_, operand)| operand.rank() < count) {
        return Err(Error::input(format!(
            "`{name}` must have the {count} axes of `batch_dims`, got {}",
            quoted(short.ty())
        )));
    }
    if count > 0 && operands.is_empty() {
        return Err(Error::input("`batch_dims` needs an operand to take the batch from"));
    }
    // A static size is less than any dynamic one.
    let sizes = |axis| operands.iter().map(move |(_, operand)| operand.shape()[axis]).min();
    let batch: Vec<_> = (0..count).filter_map(sizes).collect();
    for (name, operand) in operands {
        *operand =
            operand.fitted(&[&batch, &operand.shape()[count..]].concat()).ok_or_else(|| {
                let (batch, given) = (super::names::shape(&batch), quoted(operand.ty()));
                Error::input(format!(
                    "`{name}` must start with the batch's axes, {batch}, got {given}"
                ))
            })?;
    }
    Ok(batch)
}

impl Call<'_> {
    /// Requires the operand `name` to have static sizes along `axes`.
    pub fn require_static(&self, name: &str, axes: impl IntoIterator<Item = usize>) -> Result<()> {
        let shape = self.operand(name)?.shape();
        match axes
            .into_iter()
            .find(|&axis| shape.get(axis).is_some_and(|&it| TensorType::is_dynamic(it)))
        {
            None => Ok(()),
            Some(axis) => {
                let error =
                    self.invalid(name, format_args!("have a static size along axis {axis}"));
                Err(Error::new(ErrorKind::Unsupported, error.to_string()))
            }
        }
    }
}
