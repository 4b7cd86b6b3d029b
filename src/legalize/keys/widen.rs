//! Gives an op or a function one more result, and keeps its per-value attributes in step.

use crate::{
    TensorType,
    legalize::{
        attributes,
        ir::{self, Heads, New, Node, Val},
    },
};
use melior::ir::{Attribute, Type, operation::OperationLike};

/// Rebuilds `old` with one more result, and maybe one more operand. Returns it, and that result.
pub fn op<'c>(
    old: Node<'c>,
    operand: Option<Val<'c>>,
    result: Type<'c>,
    heads: &Heads<'c>,
) -> (Node<'c>, Val<'c>) {
    let operands: Vec<_> = old.operands().chain(operand).collect();
    let results = [ir::types(&ir::results(old)), vec![result]].concat();
    let rank = TensorType::try_from(result).map_or(0, |ty| ty.rank());
    let mut attributes = attributes::with_properties(old, heads);
    for (name, value) in &mut attributes {
        let widened = match name.as_str() {
            "arg_attrs" | "res_attrs" => with_item(old, *value, "{}"),
            "mhlo.sharding" => with_replicated_hlo(old, *value, old.result_count()),
            "sdy.sharding" => with_replicated_sdy(old, *value, rank),
            _ => None,
        };
        *value = widened.unwrap_or(*value);
    }
    let (attributes, regions) = (&attributes[..], old.region_count());
    let new =
        New { attributes, regions, ..New::op(ir::name(old), &operands, &results) }.before(old);
    new.regions().zip(old.regions()).for_each(|(target, source)| ir::take_body(target, source));
    let values = ir::results(new);
    ir::replace(old, &values);
    (new, values[values.len() - 1])
}

/// Declares the last argument and result that the body of `function` already has. Returns how many
/// results it had before.
pub fn function<'c>(function: Node<'c>, ty: Type<'c>) -> usize {
    let (inputs, outputs) = ir::signature(function).expect("a carrier has a signature");
    let results = outputs.len();
    ir::set_signature(function, &[inputs, vec![ty]].concat(), &[outputs, vec![ty]].concat());
    for name in ["arg_attrs", "res_attrs"] {
        let list = function.attribute(name).ok();
        if let Some(widened) = list.and_then(|list| with_item(function, list, "{}")) {
            ir::set_attribute(function, name, widened);
        }
    }
    results
}

pub fn with_item<'c>(op: Node<'c>, list: Attribute<'c>, item: &str) -> Option<Attribute<'c>> {
    let mut items = attributes::items(list)?;
    items.push(ir::parse_attribute(op, item)?);
    Some(ir::array(op, &items))
}

/// `"{devices=[2]0,1}"` for one result, `"{{...}, {...}}"` for several, or one for them all.
pub fn with_replicated_hlo<'c>(
    op: Node<'c>,
    sharding: Attribute<'c>,
    results: usize,
) -> Option<Attribute<'c>> {
    let printed = sharding.to_string();
    let text = printed.strip_prefix('"')?.strip_suffix('"')?.trim();
    let inner = text.strip_prefix('{')?.strip_suffix('}')?;
    let each = match inner.trim_start().starts_with('{') {
        true => inner,
        false if results == 1 => text,
        false => return None,
    };
    ir::parse_attribute(op, &format!("\"{{{each}, {{replicated}}}}\""))
}

/// `#sdy.sharding_per_value<[<@mesh, [{"x"}, {}]>, ...]>`, on the mesh of the first.
fn with_replicated_sdy<'c>(
    op: Node<'c>,
    sharding: Attribute<'c>,
    rank: usize,
) -> Option<Attribute<'c>> {
    let printed = sharding.to_string();
    let list = printed.trim_end_matches(['>', ' ']).strip_suffix(']')?;
    let (_, first) = list.split_once('[')?;
    let first = first.trim_start().strip_prefix('<')?;
    let end = if first.starts_with('@') { first.find(',')? } else { first.find('>')? + 1 };
    let (mesh, axes) = (&first[..end], vec!["{}"; rank].join(", "));
    ir::parse_attribute(op, &format!("{list}, <{mesh}, [{axes}]>]>"))
}
