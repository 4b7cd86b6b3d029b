//! The registry as JSON, for front doors in other languages.

use crate::{
    Registry, Result, Value,
    rules::{Alias, Derivative, Key, Signature, Step},
};
use serde_json::json;

/// An array with each op's signature and derivatives, as `randhlo list --json` prints it.
pub fn signatures_json(registry: &Registry) -> String {
    let ops: Vec<_> = registry.signatures().map(|it| of_signature(registry, it)).collect();
    format!("{:#}\n", json!(ops))
}

/// The same for the one op `name`, which may also be that of a slope.
pub fn signature_json(registry: &Registry, name: &str) -> Result<String> {
    Ok(format!("{:#}\n", of_signature(registry, registry.signature(name)?)))
}

fn of_signature(registry: &Registry, signature: &Signature) -> serde_json::Value {
    let operands = signature.operands().iter().map(|port| {
        let dtypes: Vec<_> = port.dtypes.iter().map(|dtype| dtype.name()).collect();
        json!({"name": port.name, "help": port.help, "dtypes": dtypes})
    });
    let key = json!({"name": "key", "help": Key::TYPES, "dtypes": ["i32", "ui64", "ui32"]});
    let attributes = signature.attributes().iter().map(|attribute| {
        json!({
            "name": attribute.name,
            "help": attribute.help,
            "accepts": attribute.kind.to_string(),
            "default": attribute.default.as_ref().map(of_value),
            "required": attribute.is_required,
            "parameter": attribute.is_parameter,
            "domain": attribute.domain.map(|domain| domain.to_string()),
        })
    });
    let results = signature
        .results()
        .iter()
        .map(|port| json!({"name": port.name, "help": port.help, "role": port.role.name()}));
    let derivatives = registry.derivatives(signature.name()).unwrap_or_default();
    json!({
        "name": signature.name(),
        "help": signature.help(),
        "operands": operands.chain(signature.has_key().then_some(key)).collect::<Vec<_>>(),
        "attributes": attributes.collect::<Vec<_>>(),
        "results": results.collect::<Vec<_>>(),
        "has_key": signature.has_key(),
        "any_size": signature.takes_any_size(),
        "derivatives": derivatives.iter().map(of_derivative).collect::<Vec<_>>(),
        "aliases": signature.aliases().iter().map(of_alias).collect::<Vec<_>>(),
    })
}

fn of_alias(alias: &Alias) -> serde_json::Value {
    let arguments = alias.arguments.iter().map(|(theirs, ours, default)| {
        json!({"theirs": theirs, "ours": ours, "default": default.as_ref().map(of_value)})
    });
    let fixed = alias.fixed.iter().map(|(name, value)| (name.to_string(), of_value(value)));
    json!({
        "framework": alias.framework.name(),
        "names": alias.names,
        "arguments": arguments.collect::<Vec<_>>(),
        "fixed": fixed.collect::<serde_json::Map<_, _>>(),
        "note": alias.note,
    })
}

fn of_value(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(integer) => json!(integer),
        Value::Float(float) => json!(float),
        Value::List(items) => items.iter().map(of_value).collect(),
        word => json!(word.to_string()),
    }
}

fn of_derivative(&(operand, derivative): &(&str, Derivative)) -> serde_json::Value {
    let step = |kind, Step { op, takes, gives, .. }| json!({"operand": operand, "kind": kind, "op": op, "takes": takes, "gives": gives});
    match derivative {
        Derivative::Linear(transposed) => step("linear", transposed),
        Derivative::Through(tangent) => step("through", tangent),
        Derivative::Slope(op) => json!({"operand": operand, "kind": "slope", "op": op}),
        _ => json!({"operand": operand, "kind": "zero"}),
    }
}
