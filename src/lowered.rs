//! One op as a module of its own.

use crate::{
    Op, Registry, Result, TensorType,
    function::{Ports, rule_function, rule_location},
    hlo::{self, ModuleBuilder, Visibility},
    legalize::{print_built, stamp},
    rules::{Role, Signature},
};
use melior::ir::{Attribute, BlockLike, Module, operation::OperationMutLike};

/// A module whose public `@main` computes one op.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lowered {
    text: String,
    operands: Ports,
    results: Ports,
}

impl Lowered {
    /// The module as MLIR text, with the StableHLO ops in generic form.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The name and type of each argument of `@main`.
    pub fn operands(&self) -> &[(&'static str, TensorType)] {
        &self.operands
    }

    /// The name and type of each result of `@main`.
    pub fn results(&self) -> &[(&'static str, TensorType)] {
        &self.results
    }
}

/// Lowers `op` on operands of the given types. A key that is left out is a `2x2xi32`.
///
/// ```
/// # use randhlo::{Op, Registry};
/// let op = Op::new("RngBitGenerator").attr("shape", [2, 3]).attr("dtype", "ui64");
/// let lowered = randhlo::lower(&Registry::standard(), &op, &[])?;
/// assert_eq!(lowered.results()[0], ("bits", "2x3xui64".parse()?));
/// # Ok::<_, randhlo::Error>(())
/// ```
pub fn lower(registry: &Registry, op: &Op, operands: &[TensorType]) -> Result<Lowered> {
    let (signature, operands) =
        (registry.signature(op.name())?, self::operands(registry, op, operands)?);
    let types: Vec<_> = operands.iter().map(|(_, ty)| ty.clone()).collect();

    let context = hlo::context();
    let module = Module::new(rule_location(&context, op));
    let mut builder = ModuleBuilder::new(&context, &module);
    let main = ("main", Visibility::Public);
    let (_, results) = rule_function(&mut builder, main, registry, Registry::apply, op, &types)?;

    stamp::write(module.as_operation(), op.chosen_target());
    if op.chosen_target().is_xla()
        && let Some(aliases) = aliases(signature, &operands, &results)
    {
        let mut main = module.body().first_operation_mut().expect("the module starts with @main");
        let aliases = Attribute::parse(&context, &aliases).expect("it holds only numbers");
        main.set_attribute("arg_attrs", aliases);
    }
    Ok(Lowered { text: print_built(&module), operands, results })
}

/// The name and type of each operand of a call on `types`. A key that is left out is a `2x2xi32`.
pub fn operands(registry: &Registry, op: &Op, types: &[TensorType]) -> Result<Ports> {
    let signature = registry.signature(op.name())?;
    let key = signature.lacks_key(op, types).then(|| signature.default_key(op, types));
    let key = key.transpose().map_err(|error| error.within(op.name()))?;
    let types = [types, key.as_slice()].concat();
    let ports = signature.bind(op, types.len()).map_err(|error| error.within(op.name()))?;
    Ok(ports.into_iter().map(|(name, _)| name).zip(types).collect())
}

/// The `arg_attrs` that let XLA update donated operands in place, if the op has such operands.
fn aliases(signature: &Signature, operands: &Ports, results: &Ports) -> Option<String> {
    let alias = |operand: &(&str, TensorType)| {
        signature
            .results()
            .iter()
            .find(|port| port.name == operand.0 && port.role == Role::InPlace)?;
        let index = results.iter().position(|result| result == operand)?;
        Some(format!("tf.aliasing_output = {index} : i32"))
    };
    let dictionaries: Vec<_> =
        operands.iter().map(|operand| alias(operand).unwrap_or_default()).collect();
    let any = dictionaries.iter().any(|entry| !entry.is_empty());
    any.then(|| format!("[{{{}}}]", dictionaries.join("}, {")))
}
