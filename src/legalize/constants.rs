//! Puts constants in the one form that XLA reads: a `stablehlo.constant` of `dense` elements.
//! torch-mlir leaves weights as `dense_resource`, and scalars as `arith.constant`.

use super::{
    fault::Fault,
    ir::{self, New, Node},
    source::scan::{self, Token},
};
use crate::{Error, hlo::quoted};
use melior::ir::{
    Attribute, AttributeLike, ShapedTypeLike, TypeLike, operation::OperationLike,
    r#type::RankedTensorType,
};
use std::{cell::LazyCell, collections::HashMap};

/// A resource without data stays: the `mlir-opt` pass leaves the data with its host.
pub fn normalize(module: Node) -> Result<(), Fault> {
    // The C API reads no resource of 16-bit floats, and crashes on one without data.
    let printed = LazyCell::new(|| ir::print_module(module, false));
    let blobs = LazyCell::new(|| blobs(&printed));
    let mut modules = vec![module];
    while let Some(module) = modules.pop() {
        for op in ir::descendants(module) {
            let is_arith = ir::name(op) == "arith.constant" && stays_in_hlo(op);
            if ir::is_module(op) {
                modules.push(op);
            } else if is_arith || ir::hlo_name(op) == Some("constant") {
                let Ok(mut value) = op.attribute("value") else { continue };
                if let Some(blob) = resource(value).and_then(|name| blobs.get(name.as_str())) {
                    value = dense(op, value, blob).ok_or_else(|| {
                        let message =
                            format!("the data of {} does not fit its type", quoted(value));
                        Fault::at(op, Error::input(message))
                    })?;
                    ir::set_attribute(op, "value", value);
                }
                if is_arith && value.is_dense_elements() {
                    to_stablehlo(op, value);
                }
            }
        }
    }
    Ok(())
}

/// The name of the resource, if `value` is a `dense_resource`.
pub fn resource(value: Attribute) -> Option<String> {
    let text = ir::is_resource(value).then(|| value.to_string())?;
    match scan::tokens(&text).nth(2)? {
        (_, Token::Word(name)) => Some(name.to_owned()),
        _ => None,
    }
}

/// Whether it gives a tensor to ops that XLA knows, and so is not a part of some other dialect's code.
fn stays_in_hlo(constant: Node) -> bool {
    let dialects = ["stablehlo.", "mhlo.", "chlo.", "sdy.", "func."];
    let is_known = |user| dialects.iter().any(|it| ir::name(user).starts_with(it));
    matches!(ir::results(constant)[..], [result]
        if ir::types(&[result])[0].is_ranked_tensor() && ir::users(result).all(is_known))
}

fn to_stablehlo<'c>(constant: Node<'c>, value: Attribute<'c>) {
    let (types, mut attributes) = (ir::types(&ir::results(constant)), ir::attributes(constant));
    attributes.retain(|(name, _)| name != "value");
    attributes.push(("value".into(), value));
    let new = New { attributes: &attributes, ..New::op("stablehlo.constant", &[], &types) };
    ir::replace(constant, &ir::results(new.before(constant)));
}

/// Each resource's bytes in hexadecimal, from the `{-# ... #-}` that ends a printed module. MLIR
/// prints one to a line, as `name: "0x` with four bytes of alignment before the data.
fn blobs(printed: &str) -> HashMap<&str, &str> {
    let section = printed.rsplit_once("\n{-#\n").map_or("", |(_, section)| section);
    let entries = section.lines().filter_map(|line| line.trim().rsplit_once(": \"0x"));
    entries.filter_map(|(name, blob)| Some((name, blob.get(8..blob.find('"')?)?))).collect()
}

/// `resource` as `dense` elements, unless `hex` is not as long as its type.
fn dense<'c>(op: Node<'c>, resource: Attribute<'c>, hex: &str) -> Option<Attribute<'c>> {
    let ty = RankedTensorType::try_from(resource.r#type()).ok()?;
    let mut sizes = (0..ty.rank()).map(|axis| match ty.dim_size(axis) {
        Ok(melior::ir::r#type::DimSize::Static(size)) => usize::try_from(size).ok(),
        _ => None,
    });
    let count = sizes.try_fold(1usize, |count, size| count.checked_mul(size?))?;
    let element = ty.element().to_string();
    if element == "i1" {
        // A resource has a byte for each, where `dense` has a bit.
        let flags: Vec<_> = hex.as_bytes().chunks(2).map(|byte| byte != b"00").collect();
        return (flags.len() == count).then(|| ir::dense_flags(ty.into(), &flags));
    }
    let parse = |ty: &str| ir::parse_attribute(op, &format!("dense<\"0x{hex}\"> : {ty}"));
    // `dense` would repeat the bytes of a single element.
    let is_short = count != 1 && hex.len() <= 64 && parse(&format!("tensor<{element}>")).is_some();
    if is_short { None } else { parse(&ty.to_string()) }
}
