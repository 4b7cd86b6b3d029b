//! Puts a call in place of each placeholder. Equal placeholders call one function.

use super::{
    LegalizeOptions,
    fault::Fault,
    ir::{self, Heads, New, Node, Val},
    keys::Keyless,
    placeholder::{Form, Placeholder, Request},
    symbols,
};
use crate::{
    Error, Op, Registry, Result, TensorType,
    function::rule_function,
    hlo::{ModuleBuilder, Visibility, quoted},
    rules::Key,
};
use melior::ir::{
    Attribute, Type, TypeLike, ValueLike, operation::OperationLike, r#type::TupleType,
};
use std::collections::{HashMap, hash_map::Entry};

/// A rule's function is named with this, then the op.
pub const FUNCTION_PREFIX: &str = "randhlo_";

/// Replaces `placeholders`, and returns the calls that still lack their key, as operand and result.
pub fn replace<'c>(
    module: Node<'c>,
    placeholders: &[Placeholder<'c>],
    registry: &Registry,
    options: &LegalizeOptions,
) -> Result<Vec<Keyless<'c>>, Fault> {
    if placeholders.is_empty() {
        return Ok(vec![]);
    }
    let heads = Heads::new(module);
    ir::with_module(module, |context, module| {
        let builder = ModuleBuilder::new(context, module);
        let mut functions = Functions { registry, options, builder, made: HashMap::new() };
        let mut keyless = vec![];
        for placeholder in placeholders {
            let call = replace_one(placeholder, &mut functions, &heads);
            keyless.extend(call.map_err(|error| Fault::at(placeholder.node, error))?);
        }
        Ok(keyless)
    })
}

struct Function<'c> {
    callee: Attribute<'c>,
    results: Vec<(&'static str, TensorType)>,
    /// The types of `results`, as MLIR has them.
    types: Vec<Type<'c>>,
}

struct Functions<'m, 'c> {
    registry: &'m Registry,
    options: &'m LegalizeOptions,
    builder: ModuleBuilder<'m, 'm>,
    /// By the op's debug text, which tells every value apart, and the operands' types.
    made: HashMap<(String, Vec<TensorType>), Function<'c>>,
}

impl<'c> Functions<'_, 'c> {
    fn get(
        &mut self,
        placeholder: &Placeholder<'c>,
        op: Op,
        operands: Vec<TensorType>,
    ) -> Result<&Function<'c>> {
        let Placeholder { node, form, .. } = *placeholder;
        let native = matches!(form, Form::Rng | Form::BitGenerator).then_some(form);
        // Refinement gives a function one set of sizes, so one with dynamic sizes serves one caller.
        let is_dynamic =
            !operands.iter().all(TensorType::is_static) || op.to_string().contains('?');
        let serial = is_dynamic.then_some(self.made.len());
        let vacant = match self.made.entry((format!("{op:?} {native:?} {serial:?}"), operands)) {
            Entry::Occupied(made) => return Ok(made.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let name = format!("{FUNCTION_PREFIX}{}", op.name());
        let op = self.options.applied(op);
        let (symbol, types) = ((&*name, Visibility::Private), &vacant.key().1);
        let (function, results) =
            rule_function(&mut self.builder, symbol, self.registry, form.apply(), &op, types)?;
        let symbol = symbols::name(function).expect("the builder names its functions");
        let callee = ir::parse_attribute(node, &format!("@\"{symbol}\""))
            .expect("a rule's name is an identifier");
        let types =
            results.iter().map(|(_, ty)| ir::parse_type(node, &format!("tensor<{ty}>"))).collect();
        Ok(vacant.insert(Function { callee, results, types }))
    }
}

fn replace_one<'c>(
    placeholder: &Placeholder<'c>,
    functions: &mut Functions<'_, 'c>,
    heads: &Heads<'c>,
) -> Result<Option<Keyless<'c>>> {
    let (node, has_side_effect) = (placeholder.node, placeholder.has_side_effect());
    let Request { mut op, operands, shapes, foreign: mut attributes } =
        placeholder.request(functions.registry, heads)?;
    let signature = functions.registry.signature(op.name())?;
    let within = |error: Error| error.within(signature.name());
    check_surroundings(node).map_err(within)?;

    // A framework orders a stateful op by passing it tokens. The key does that job from now on.
    let (tokens, mut operands): (Vec<_>, Vec<_>) = operands.into_iter().partition(is_token);
    let (token_results, results): (Vec<_>, Vec<_>) =
        ir::results(node).into_iter().partition(is_token);
    if tokens.len() != token_results.len() {
        return Err(within(Error::input("it must give as many tokens as it takes")));
    }
    let tuple = tuple_elements(&results);
    let declared = tuple.clone().unwrap_or_else(|| ir::types(&results));

    let declared_types = tensor_types(&declared).map_err(within)?;
    let types_of = |operands: &[Val]| tensor_types(&ir::types(operands)).map_err(within);
    // The shapes of the tokens come first, as the tokens do.
    let sizes = shapes.get(shapes.len().saturating_sub(declared.len()));
    if let Some(&sizes) = sizes
        && let Some(open) = declared_types.iter().find(|ty| !ty.is_static())
        && signature.attributes().iter().any(|attribute| attribute.name == "shape")
        && op.get("batch_dims").is_none_or(|count| count.as_integer() == Some(0))
    {
        let is_key = |&last: &Val| types_of(&[last]).is_ok_and(|it| Key::is_type(&it[0]));
        let has_key = operands.last().is_some_and(is_key) && placeholder.form != Form::Rng;
        op = op.attr("shape", open.shape());
        let later = usize::from(signature.takes_origin(&op)) + usize::from(has_key);
        operands.insert(operands.len().saturating_sub(later), sizes);
    }
    let mut operand_types = types_of(&operands)?;
    let lacks_key = signature.lacks_key(&op, &operand_types);
    operand_types.extend(lacks_key.then(Key::default_type));
    let function = functions.get(placeholder, op, operand_types)?;
    let expected = &function.results[..function.results.len() - usize::from(lacks_key)];
    check_results(expected, &declared_types, lacks_key).map_err(within)?;

    attributes.retain(|(name, _)| name != "callee");
    attributes.push(("callee".into(), function.callee));
    let given = &function.types[..expected.len()];
    let call = New { attributes: &attributes, ..New::op("func.call", &operands, given) };
    let call = call.before(node);
    // One of the two may have a size that the other leaves dynamic.
    let as_declared = |(value, &ty): (Val<'c>, &Type<'c>)| match value.r#type() == ty {
        true => value,
        false => ir::results(New::op("stablehlo.convert", &[value], &[ty]).before(node))[0],
    };
    let mut values: Vec<_> =
        ir::results(call).into_iter().zip(&declared).map(as_declared).collect();
    if tuple.is_some() {
        values =
            ir::results(New::op("stablehlo.tuple", &values, &ir::types(&results)).before(node));
    }
    let shape = (placeholder.form == Form::Rng).then(|| ir::operands(node)[2]);
    ir::replace_uses(&token_results, &tokens);
    ir::replace_uses(&results, &values);
    ir::erase(node);
    if let Some(shape) = shape {
        erase_if_dead_constant(shape);
    }
    Ok(lacks_key.then_some(Keyless { call, has_side_effect }))
}

/// Without `func` or StableHLO, MLIR lets through IR that no call can stand in.
fn check_surroundings(node: Node) -> Result<()> {
    let own = ir::results(node);
    if ir::operands(node).iter().any(|operand| own.contains(operand)) {
        return Err(Error::input("it uses its own result"));
    }
    if node.next_in_block().is_none() && ir::ancestors(node).next().is_some() {
        return Err(Error::input("its block does not end in a return"));
    }
    let outer = ir::ancestors(node).skip_while(|&op| !ir::is_function(op)).nth(1);
    let Some(outer) = outer.map(|op| quoted(ir::name(op))) else { return Ok(()) };
    Err(Error::unsupported(format!("its function must be directly in a module, not in {outer}")))
}

fn is_token(value: &Val) -> bool {
    let ty = value.r#type();
    !ty.is_tensor() && matches!(ty.to_string().as_str(), "!stablehlo.token" | "!mhlo.token")
}

/// A module that was once HLO has one tuple where an op has several results.
fn tuple_elements<'c>(results: &[Val<'c>]) -> Option<Vec<Type<'c>>> {
    let [only] = results else { return None };
    let tuple = only.r#type().is_tuple().then(|| TupleType::try_from(only.r#type()))?.ok()?;
    (0..tuple.type_count()).map(|index| tuple.r#type(index).ok()).collect()
}

fn tensor_types(types: &[Type]) -> Result<Vec<TensorType>> {
    types.iter().map(|&ty| TensorType::try_from(ty)).collect()
}

fn check_results(
    expected: &[(&str, TensorType)],
    declared: &[TensorType],
    lacks_key: bool,
) -> Result<()> {
    if expected.len() != declared.len() {
        let listed: Vec<_> = expected.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        let (listed, count) = (listed.join(", "), declared.len());
        let condition = if lacks_key { "without a key operand " } else { "" };
        let plural = if count == 1 { "" } else { "s" };
        return Err(Error::input(format!(
            "{condition}it gives ({listed}), but the placeholder declares {count} result{plural}"
        )));
    }
    match expected.iter().zip(declared).find(|((_, ty), declared)| !ty.may_equal(declared)) {
        None => Ok(()),
        Some(((name, ty), declared)) => Err(Error::input(format!(
            "the result `{name}` is {ty}, but the placeholder declares {}",
            quoted(declared)
        ))),
    }
}

fn erase_if_dead_constant(value: Val) {
    let constant = ir::definer(value).filter(|&op| ir::hlo_name(op) == Some("constant"));
    if let Some(constant) = constant
        && ir::children(constant).is_empty()
        && !ir::results(constant).into_iter().any(ir::is_used)
    {
        ir::erase(constant);
    }
}
