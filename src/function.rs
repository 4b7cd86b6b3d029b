//! One op as a function of a module.

use crate::{
    Op, Registry, Result, TensorType,
    hlo::{Builder, ModuleBuilder, Tensor, Visibility},
};
use melior::{
    Context,
    ir::{Location, OperationRef},
};

pub type Ports = Vec<(&'static str, TensorType)>;
pub type Named<'b> = Vec<(&'static str, Tensor<'b>)>;
/// [`Registry::apply`], or something around it.
pub type Apply = for<'b> fn(&Registry, &Op, Builder<'b>, &[Tensor<'b>]) -> Result<Named<'b>>;

/// Adds a function that computes `op`, and returns it with the name and type of each result.
pub fn rule_function<'c, 'm>(
    builder: &mut ModuleBuilder<'c, 'm>,
    (name, visibility): (&str, Visibility),
    registry: &Registry,
    apply: Apply,
    op: &Op,
    operands: &[TensorType],
) -> Result<(OperationRef<'c, 'm>, Ports)> {
    let (location, mut results) = (rule_location(builder.context(), op), vec![]);
    let function =
        builder.function(name, visibility, operands, location, |builder, operands| {
            let named = apply(registry, op, builder, operands)?;
            results = named.iter().map(|(name, tensor)| (*name, tensor.ty().clone())).collect();
            Ok(named.into_iter().map(|(_, tensor)| tensor).collect())
        })?;
    Ok((function, results))
}

/// The location of the ops of a rule, which is its name.
pub fn rule_location<'c>(context: &'c Context, op: &Op) -> Location<'c> {
    Location::name(context, op.name(), Location::unknown(context))
}
