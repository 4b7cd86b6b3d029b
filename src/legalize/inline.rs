//! Inlines our functions where stock MLIR would reject a call.
//!
//! An unregistered op with one region might be a symbol table, so MLIR's verifier looks for no
//! callee outside it.

use super::{
    ir::{self, Node},
    symbols,
};
use melior::ir::{RegionLike, operation::OperationLike};
use std::collections::{HashMap, HashSet};

/// `ours` are the functions that legalizing has added to `module`. None of them is recursive.
pub fn inline_in_unregistered<'c>(module: Node<'c>, ours: &[Node<'c>]) {
    let ours: HashMap<_, _> =
        ours.iter().filter_map(|&function| Some((symbols::name(function)?, function))).collect();
    let mut waiting = ir::descendants(module);
    let mut inlined = vec![];
    while let Some(call) = waiting.pop() {
        let callee = symbols::callee(call).and_then(|symbol| ours.get_key_value(&symbol));
        let Some((symbol, &function)) = callee.filter(|_| is_hidden(call)) else { continue };
        let copy = ir::copy_before(function, call);
        let body = copy.first_region().and_then(|region| region.first_block());
        waiting.extend(ir::descendants(copy).into_iter().filter(|&op| ir::is_call(op)));
        let results = ir::splice(body.expect("our functions have one"), &ir::operands(call), call);
        ir::erase(copy);
        ir::replace(call, &results);
        inlined.push(symbol.clone());
    }
    symbols::remove_unused(module, inlined, &HashSet::new());
}

fn is_hidden(call: Node) -> bool {
    let is_registered = |op| ir::with_context(op, |it| it.is_registered_operation(ir::name(op)));
    ir::ancestors(call)
        .any(|op| op.region_count() == 1 && !ir::is_function(op) && !is_registered(op))
}
