//! The calls of the C API, once their strings are Rust's.

use randhlo::{Error, LegalizeOptions, Op, Registry, Result, TensorType, Value, hlo::quoted};
use std::sync::LazyLock;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::standard);

const LEGALIZE_OPTIONS: &str =
    "prefix, emit, target, without, keep, expand_rng, file_name, pretty or inline_in_unregistered";

pub fn legalize(source: &[u8], settings: &[&str]) -> Result<String> {
    let mut options = LegalizeOptions::default();
    for (name, value) in pairs(settings)? {
        options = match name {
            "prefix" => options.prefix(value),
            "emit" => options.emit(value.parse()?),
            "target" => options.target(value.parse()?),
            "without" => options.without(list(value)),
            "keep" => options.keep(list(value)),
            "expand_rng" => options.expand_rng(flag(name, value)?),
            "file_name" => options.file_name(value),
            "pretty" => options.pretty(flag(name, value)?),
            "inline_in_unregistered" => options.inline_in_unregistered(flag(name, value)?),
            _ => Err(unknown(name, LEGALIZE_OPTIONS))?,
        };
    }
    Ok(randhlo::legalize(&REGISTRY, source, &options)?.into_text())
}

pub fn lower(name: &str, types: &[&str], attributes: &[&str], settings: &[&str]) -> Result<String> {
    let (op, types) = call(name, types, attributes, settings)?;
    Ok(randhlo::lower(&REGISTRY, &op, &types)?.text().to_owned())
}

pub fn result_types(name: &str, types: &[&str], attributes: &[&str]) -> Result<String> {
    let (op, types) = call(name, types, attributes, &[])?;
    let types: Vec<_> =
        randhlo::operands(&REGISTRY, &op, &types)?.into_iter().map(|(_, ty)| ty).collect();
    let results = REGISTRY.result_types(&op, &types)?;
    Ok(results.iter().map(|(name, ty)| format!("{name}={ty}\n")).collect())
}

pub fn signatures() -> Result<String> {
    Ok(randhlo::signatures_json(&REGISTRY))
}

fn call(
    name: &str,
    types: &[&str],
    attributes: &[&str],
    settings: &[&str],
) -> Result<(Op, Vec<TensorType>)> {
    let mut op = Op::new(name);
    for (name, value) in pairs(attributes)? {
        op = op.attr(name, value.parse::<Value>().map_err(|error| error.within(quoted(name)))?);
    }
    for (name, value) in pairs(settings)? {
        op = match name {
            "emit" => op.emit(value.parse()?),
            "target" => op.target(value.parse()?),
            "without" => op.without(list(value)),
            "keep" => op.keep(list(value)),
            _ => Err(unknown(name, "emit, target, without or keep"))?,
        };
    }
    Ok((op, types.iter().map(|ty| ty.parse()).collect::<Result<_, _>>()?))
}

fn pairs<'s>(items: &[&'s str]) -> Result<Vec<(&'s str, &'s str)>> {
    let mut pairs: Vec<(&str, &str)> = vec![];
    for item in items {
        let malformed = || Error::input(format!("expected NAME=VALUE, got {}", quoted(item)));
        let (name, value) = item.split_once('=').ok_or_else(malformed)?;
        if pairs.iter().any(|(seen, _)| *seen == name) {
            return Err(Error::input(format!("{} is given twice", quoted(name))));
        }
        pairs.push((name, value));
    }
    Ok(pairs)
}

fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn flag(name: &str, value: &str) -> Result<bool> {
    let invalid = |_| Error::input(format!("{name} must be true or false, got {}", quoted(value)));
    value.parse().map_err(invalid)
}

fn unknown(name: &str, expected: &str) -> Error {
    Error::input(format!("unknown option {}; expected {expected}", quoted(name)))
}
