//! The requests of the Python package's `_native.py`, which ships with this library. They are no part of
//! the C API. Types and values are written as on the command line.

use crate::requests::REGISTRY;
use randhlo::{Error, LegalizeOptions, Op, Result, Target, TensorType, hlo::Size, rules::Input};
use serde::Deserialize;
use serde_json::{Value as Json, json};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Lower(Call, Mode),
    Ports(Call),
    /// The place of an operand, and whether its gradient is wanted and not its tangent.
    Plan(Call, usize, bool),
    /// `python` has the jaxlib that reads the pretty form.
    Legalize {
        mode: Mode,
        prefix: String,
        pretty: bool,
        expand_rng: bool,
        python: String,
    },
    Signatures(Option<String>),
    TargetFor(String),
}

/// An op's name, its operands' types, and its attributes.
#[derive(Deserialize)]
struct Call(String, Vec<String>, Vec<(String, String)>);

/// The emit mode, the target, what the backend lacks, and the ops that it keeps.
#[derive(Deserialize)]
struct Mode(String, String, Vec<String>, Vec<String>);

/// The answer as JSON, or as a [`module`].
pub fn answer(request: &str, source: &[u8]) -> Result<String> {
    let answer = match serde_json::from_str(request)
        .map_err(|error| Error::input(error.to_string()))?
    {
        Request::Lower(call, Mode(emit, target, without, keep)) => {
            let (op, types) = parse(call)?;
            let op = op.emit(emit.parse()?).target(target.parse()?).without(without).keep(keep);
            return Ok(module(randhlo::lower(&REGISTRY, &op, &types)?.text(), op.ignores_emit()));
        }
        Request::Ports(call) => ports(call)?,
        Request::Plan(call, place, is_transposed) => plan(call, place, is_transposed)?,
        Request::Legalize {
            mode: Mode(emit, target, without, keep),
            prefix,
            pretty,
            expand_rng,
            python,
        } => {
            let options = LegalizeOptions::default().prefix(prefix).pretty(pretty).python(python);
            let options =
                options.emit(emit.parse()?).target(target.parse()?).expand_rng(expand_rng);
            let options = options.without(without).keep(keep);
            let text = randhlo::legalize(&REGISTRY, source, &options)?.into_text();
            return Ok(module(&text, options.ignores_emit()));
        }
        Request::Signatures(Some(name)) => return randhlo::signature_json(&REGISTRY, &name),
        Request::Signatures(None) => return Ok(randhlo::signatures_json(&REGISTRY)),
        Request::TargetFor(platform) => json!(Target::for_platform(&platform).name()),
    };
    Ok(answer.to_string())
}

/// A digit that says whether the emit mode was ignored, and then the text. JSON's escapes would add a
/// tenth to the time of a lowering.
fn module(text: &str, ignores_emit: bool) -> String {
    [if ignores_emit { "1" } else { "0" }, text].concat()
}

fn parse(Call(name, types, attributes): Call) -> Result<(Op, Vec<TensorType>)> {
    let mut op = Op::new(name);
    for (name, value) in attributes {
        let value = value.parse::<randhlo::Value>().map_err(|error| error.within(&name))?;
        op = op.attr(name, value);
    }
    Ok((op, types.iter().map(|ty| ty.parse()).collect::<Result<_>>()?))
}

/// The names of the operands, with a key that is left out, and each result's name, sizes and type.
fn ports(call: Call) -> Result<Json> {
    let (op, types) = parse(call)?;
    let (names, types): (Vec<_>, Vec<_>) =
        randhlo::operands(&REGISTRY, &op, &types)?.into_iter().unzip();
    let results = REGISTRY.result_types(&op, &types)?;
    let fixed =
        |(_, ty): &(_, TensorType)| Ok(ty.static_shape()?.into_iter().map(Size::Fixed).collect());
    let sizes = match results.iter().all(|(_, ty)| ty.is_static()) {
        true => results.iter().map(fixed).collect::<Result<_>>()?,
        false => REGISTRY.result_sizes(&op, &types)?,
    };
    let port = |((name, ty), sizes): ((_, TensorType), Vec<Size>)| {
        json!([name, formulas(&sizes), ty.dtype().name()])
    };
    Ok(json!([names, Json::from_iter(results.into_iter().zip(sizes).map(port))]))
}

/// Each size as a number, or as a function's name and its arguments.
fn formulas(sizes: &[Size]) -> Json {
    let formula = |size: &Size| match size {
        Size::Fixed(size) => json!(size),
        Size::Axis { operand, axis } => json!(["axis", [operand, axis]]),
        Size::Element { index, .. } => json!(["shape", [index]]),
        Size::Product(factors) => json!(["product", formulas(factors)]),
        Size::DivCeil(size, divisor) => {
            json!(["div_ceil", formulas(&[(**size).clone(), Size::Fixed(*divisor)])])
        }
        Size::Broadcast(both) => json!(["broadcast", formulas(&both[..])]),
        _ => json!(["unknown", []]),
    };
    sizes.iter().map(formula).collect()
}

/// An op, its attributes, where each of its operands comes from, and the place of the wanted result.
fn plan(call: Call, place: usize, is_transposed: bool) -> Result<Json> {
    let (op, types) = parse(call)?;
    let plan = match is_transposed {
        true => Some(REGISTRY.transposed(&op, &types, place)?),
        false => REGISTRY.tangent(&op, &types, place)?,
    };
    let input = |input: &Input| match *input {
        Input::Operand(place) => ("operand", place),
        Input::Zeros(place) => ("zeros", place),
        Input::Result(place) => ("result", place),
        _ => ("vector", 0),
    };
    Ok(json!(plan.map(|plan| {
        let attributes =
            Vec::from_iter(plan.op.attributes().map(|(name, value)| (name, value.to_string())));
        json!([
            plan.op.name(),
            attributes,
            Vec::from_iter(plan.inputs.iter().map(input)),
            plan.gives
        ])
    })))
}
