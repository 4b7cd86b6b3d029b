//! Inlines the functions that legalizing has added, where a call will not do.

use super::{
    ir::{self, Node},
    symbols,
};
use melior::ir::{RegionLike, operation::OperationLike};
use std::collections::{HashMap, HashSet};

/// Puts each kept op where its placeholder stood, so that a compiler can match it there.
pub fn inline_composites<'c>(module: Node<'c>, ours: &[Node<'c>]) {
    inline(module, ours, |_, function| ir::children(function).into_iter().any(is_composite));
}

/// An unregistered op with one region might be a symbol table, so the verifier of stock MLIR looks for
/// no callee outside it.
pub fn inline_in_unregistered<'c>(module: Node<'c>, ours: &[Node<'c>]) {
    inline(module, ours, |call, _| is_hidden(call));
}

/// Inlines each call of one of `ours` that `is_wanted`, given the call and the function. None of them
/// is recursive.
fn inline<'c>(module: Node<'c>, ours: &[Node<'c>], is_wanted: impl Fn(Node, Node) -> bool) {
    let ours: HashMap<_, _> =
        ours.iter().filter_map(|&function| Some((symbols::name(function)?, function))).collect();
    let mut waiting = ir::descendants(module);
    let mut inlined = vec![];
    while let Some(call) = waiting.pop() {
        let callee = symbols::callee(call).and_then(|symbol| ours.get_key_value(&symbol));
        let Some((symbol, &function)) = callee.filter(|it| is_wanted(call, *it.1)) else {
            continue;
        };
        let copy = ir::copy_before(function, call);
        let body = copy.first_region().and_then(|region| region.first_block());
        // What other tools have attached to the placeholder, such as a sharding, stays with the op.
        for composite in ir::children(copy).into_iter().filter(|&op| is_composite(op)) {
            let foreign = ir::attributes(call).into_iter().filter(|(name, _)| name != "callee");
            foreign.for_each(|(name, value)| ir::set_attribute(composite, &name, value));
        }
        waiting.extend(ir::descendants(copy).into_iter().filter(|&op| ir::is_call(op)));
        let results = ir::splice(body.expect("our functions have one"), &ir::operands(call), call);
        ir::erase(copy);
        ir::replace(call, &results);
        inlined.push(symbol.clone());
    }
    symbols::remove_unused(module, inlined, &HashSet::new());
}

fn is_composite(op: Node) -> bool {
    symbols::decomposition(op).is_some()
}

fn is_hidden(call: Node) -> bool {
    let is_registered = |op| ir::with_context(op, |it| it.is_registered_operation(ir::name(op)));
    ir::ancestors(call)
        .any(|op| op.region_count() == 1 && !ir::is_function(op) && !is_registered(op))
}
