//! Signatures as text and as JSON.

use randhlo::{
    Registry, Value,
    rules::{Attribute, Port, Signature},
};
use serde_json::json;

const KEY_TYPES: &str = "2x2xi32, 2xui64 or 4xui32; 3xui64 for Philox";

pub fn list(registry: &Registry) -> String {
    columns(
        registry.signatures().map(|signature| (signature.name(), signature.help().to_owned())),
        "",
    )
}

pub fn op(signature: &Signature) -> String {
    let operand = |port: &Port| (port.name, format!("{} ({})", port.help, port.dtypes_in_words()));
    let parameter =
        |parameter: &Attribute| (parameter.name, "optional, in place of the attribute".to_owned());
    let key = signature.has_key().then(|| ("key", format!("the generator's state ({KEY_TYPES})")));
    let operands = signature
        .operands()
        .iter()
        .map(operand)
        .chain(signature.parameters().map(parameter))
        .chain(key);
    let attributes = signature.attributes().iter().map(|attribute| {
        let absent = match &attribute.default {
            Some(value) => format!("default {value}"),
            None if attribute.is_required => "required".into(),
            None => "optional".into(),
        };
        (attribute.name, format!("{} ({}; {absent})", attribute.help, attribute.kind))
    });
    let results = signature.results().iter().map(|port| (port.name, port.help.to_owned()));

    let mut text = format!("{}: {}\n", signature.name(), signature.help());
    let sections = [
        ("Operands", columns(operands, "  ")),
        ("Attributes", columns(attributes, "  ")),
        ("Results", columns(results, "  ")),
    ];
    for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        text += &format!("\n{title}:\n{rows}");
    }
    text
}

fn columns(rows: impl Iterator<Item = (&'static str, String)>, indent: &str) -> String {
    let rows: Vec<_> = rows.collect();
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    rows.iter().map(|(name, help)| format!("{indent}{name:width$}  {help}\n")).collect()
}

pub fn json(registry: &Registry) -> String {
    let ops: Vec<_> = registry.signatures().map(signature_json).collect();
    format!("{:#}\n", json!(ops))
}

fn signature_json(signature: &Signature) -> serde_json::Value {
    let operands = signature.operands().iter().map(|port| {
        let dtypes: Vec<_> = port.dtypes.iter().map(|dtype| dtype.name()).collect();
        json!({"name": port.name, "help": port.help, "dtypes": dtypes})
    });
    let key = signature
        .has_key()
        .then(|| json!({"name": "key", "help": KEY_TYPES, "dtypes": ["i32", "ui64", "ui32"]}));
    let attributes = signature.attributes().iter().map(|attribute| {
        json!({
            "name": attribute.name,
            "help": attribute.help,
            "accepts": attribute.kind.to_string(),
            "default": attribute.default.as_ref().map(value_json),
            "required": attribute.is_required,
            "parameter": attribute.is_parameter,
        })
    });
    let results =
        signature.results().iter().map(|port| json!({"name": port.name, "help": port.help}));
    json!({
        "name": signature.name(),
        "help": signature.help(),
        "operands": operands.chain(key).collect::<Vec<_>>(),
        "attributes": attributes.collect::<Vec<_>>(),
        "results": results.collect::<Vec<_>>(),
    })
}

fn value_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(integer) => json!(integer),
        Value::Float(float) => json!(float),
        Value::List(items) => items.iter().map(value_json).collect(),
        word => json!(word.to_string()),
    }
}
