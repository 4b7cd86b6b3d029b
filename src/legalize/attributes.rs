//! MLIR's attributes as the values that rules take.

use super::{
    ir::{self, Attributes, Heads, Node},
    source::scan::{self, Token},
};
use crate::{Error, Result, Value, hlo::quoted};
use melior::ir::{
    Attribute, AttributeLike, ShapedTypeLike, TypeLike,
    attribute::{ArrayAttribute, DictionaryAttribute, FloatAttribute},
    operation::OperationLike,
    r#type::{DimSize, RankedTensorType},
};

/// The entries of a dictionary.
pub fn entries<'c>(attribute: Attribute<'c>) -> Option<Attributes<'c>> {
    let dictionary = attribute.is_dictionary().then(|| DictionaryAttribute::try_from(attribute))?;
    let dictionary = dictionary.ok()?;
    let entries = (0..dictionary.len()).filter_map(|index| dictionary.element(index).ok());
    Some(entries.map(|(name, value)| (ir::identifier(name).into_owned(), value)).collect())
}

/// The items of an array.
pub fn items<'c>(attribute: Attribute<'c>) -> Option<Vec<Attribute<'c>>> {
    let array = attribute.is_array().then(|| ArrayAttribute::try_from(attribute))?.ok()?;
    Some((0..array.len()).filter_map(|index| array.element(index).ok()).collect())
}

/// The attributes of `op` with its properties, the part written `<{...}>`.
pub fn with_properties<'c>(op: Node<'c>, heads: &Heads<'c>) -> Attributes<'c> {
    let mut all = ir::attributes(op);
    let head = heads.of(op);
    let mut tokens = scan::tokens(&head).skip_while(|(_, token)| *token != Token::Close(b'('));
    if let Some((open, Token::Open(b'<'))) = tokens.nth(1)
        && let Some(close) = scan::closing(&mut tokens)
    {
        let properties = ir::parse_attribute(op, &head[open + 1..close]).and_then(entries);
        for (name, printed) in properties.unwrap_or_default() {
            if !all.iter().any(|(known, _)| *known == name) {
                let value = op.attribute(&name).unwrap_or(printed);
                all.push((name, value));
            }
        }
    }
    all
}

/// A number, a flag, a word, an element type, or a list of them in any of MLIR's three forms.
pub fn value(attribute: Attribute) -> Result<Value> {
    nested_value(attribute, 0)
}

fn nested_value(attribute: Attribute, depth: usize) -> Result<Value> {
    if depth > Value::MAX_DEPTH {
        return Err(Error::limit(format!("it nests lists deeper than {}", Value::MAX_DEPTH)));
    }
    if let Some(items) = items(attribute) {
        let items = items.into_iter().map(|item| nested_value(item, depth + 1));
        return items.collect::<Result<_>>().map(Value::List);
    }
    if let Some(text) = ir::string(attribute) {
        return Ok(text.parse().unwrap_or_else(|_| Value::Word(text.into_owned())));
    }
    if attribute.is_dense_elements() {
        return dense(attribute, depth);
    }
    if let Some(Ok(float)) = attribute.is_float().then(|| FloatAttribute::try_from(attribute)) {
        return Ok(Value::Float(float.value()));
    }
    // As text, because the C API cuts integers to 64 bits and has no call for unsigned arrays.
    let text = attribute.to_string();
    let before_type = text.split(" : ").next().unwrap_or_default();
    match text.strip_prefix("array<").and_then(|rest| rest.strip_suffix('>')) {
        Some(array) => format!("[{}]", array.split_once(':').unwrap_or_default().1).parse(),
        None if attribute.is_integer() => before_type.parse(),
        None if attribute.is_type() => Ok(Value::Word(text)),
        None if attribute.is_unit() => Ok(Value::Bool(true)),
        None => Err(Error::input(format!("{} is not a number, a word or a list", quoted(text)))),
    }
}

fn dense(elements: Attribute, depth: usize) -> Result<Value> {
    let ty = elements.r#type();
    let Some(tensor) = ty.is_ranked_tensor().then(|| RankedTensorType::try_from(ty).ok()).flatten()
    else {
        return Err(Error::input(format!("{} is not a tensor type", quoted(ty))));
    };
    let size = |axis| match tensor.dim_size(axis) {
        Ok(DimSize::Static(size)) => size as usize,
        _ => usize::MAX,
    };
    let shape: Vec<_> = (0..tensor.rank()).map(size).collect();
    let extent = shape.iter().fold(1usize, |all, &size| all.saturating_mul(size.max(1)));
    if extent > Heads::MAX_ELEMENTS || depth + shape.len() > Value::MAX_DEPTH {
        let (elements, rank) = (Heads::MAX_ELEMENTS, Value::MAX_DEPTH);
        let limits = format!("the limits are {elements} elements and rank {rank}");
        return Err(Error::limit(format!("{} is too large; {limits}", quoted(ty))));
    }
    dense_slice(elements, &shape, &[])
}

fn dense_slice(elements: Attribute, shape: &[usize], index: &[u64]) -> Result<Value> {
    let Some(&size) = shape.get(index.len()) else {
        return value(ir::dense_element(elements, index));
    };
    let item = |position| dense_slice(elements, shape, &[index, &[position]].concat());
    (0..size as u64).map(item).collect::<Result<_>>().map(Value::List)
}
