//! A module's functions, and the ops that refer to them.

use super::{
    ir::{self, Heads, Id, Node},
    source::scan::{self, Token},
};
use melior::ir::{AttributeLike, operation::OperationLike};
use std::collections::{HashMap, HashSet};

/// A symbol as MLIR prints it, without the `@` and the quotes.
fn bare(printed: &str) -> String {
    let name = printed.strip_prefix('@').unwrap_or(printed);
    name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name).to_owned()
}

pub fn name(function: Node) -> Option<String> {
    let name = function.attribute("sym_name").ok().filter(AttributeLike::is_string)?;
    Some(bare(&name.to_string()))
}

pub fn callee(call: Node) -> Option<String> {
    ir::is_call(call).then(|| reference(call, "callee"))?
}

pub fn decomposition(op: Node) -> Option<String> {
    (ir::hlo_name(op) == Some("composite")).then(|| reference(op, "decomposition"))?
}

/// The attribute `name` of `op`, if it is a symbol.
pub fn reference(op: Node, name: &str) -> Option<String> {
    Some(bare(&op.attribute(name).ok().filter(AttributeLike::is_symbol_ref)?.to_string()))
}

pub fn is_private(function: Node) -> bool {
    ir::string_attribute(function, "sym_visibility").as_deref() == Some("private")
}

pub fn functions<'c>(module: Node<'c>) -> HashMap<String, Node<'c>> {
    let functions = ir::children(module).into_iter().filter(|&op| ir::is_function(op));
    functions.filter_map(|function| Some((name(function)?, function))).collect()
}

/// The symbols in the attributes and properties of `op`.
fn references<'c>(op: Node<'c>, heads: &Heads<'c>) -> Vec<String> {
    if let Some(callee) = callee(op) {
        return vec![callee];
    }
    let name = ir::name(op).strip_prefix("stablehlo.");
    if name.is_some_and(|name| !matches!(name, "custom_call" | "composite")) {
        return vec![];
    }
    let head = heads.of(op);
    let symbol = |(_, token)| match token {
        Token::Word(word) if word.starts_with('@') => Some(bare(word)),
        _ => None,
    };
    scan::tokens(&head).filter_map(symbol).collect()
}

/// The ops that refer to each symbol, in the order of the text.
pub fn users<'c>(module: Node<'c>) -> HashMap<String, Vec<Node<'c>>> {
    let (heads, mut users) = (Heads::new(module), HashMap::<_, Vec<_>>::new());
    for op in ir::descendants(module) {
        for symbol in references(op, &heads) {
            users.entry(symbol).or_default().push(op);
        }
    }
    users
}

/// Removes the private functions that only `placeholders` lead to, and tells whether there were any.
pub fn remove_decompositions<'c>(module: Node<'c>, placeholders: &[Node<'c>]) -> bool {
    let suspects: Vec<_> =
        placeholders.iter().filter_map(|&op| decomposition(op).or_else(|| callee(op))).collect();
    remove_unused(module, suspects, &placeholders.iter().copied().map(ir::id).collect())
}

/// Removes each private function among `suspects`, and among those that they lead to, unless the
/// rest of the module needs it. What the `leaving` ops refer to does not count as needed.
pub fn remove_unused(module: Node, suspects: Vec<String>, leaving: &HashSet<Id>) -> bool {
    if suspects.is_empty() {
        return false;
    }
    let (heads, mut functions) = (Heads::new(module), functions(module));
    functions.retain(|_, function| is_private(*function));
    let needs = |top: Node| -> Vec<String> {
        let ops = std::iter::once(top).chain(ir::descendants(top));
        let staying = ops.filter(|&op| !leaving.contains(&ir::id(op)));
        staying.flat_map(|op| references(op, &heads)).collect()
    };
    let reach = |mut waiting: Vec<String>| {
        let mut reached = HashSet::new();
        while let Some(symbol) = waiting.pop() {
            if let Some(&function) = functions.get(&symbol)
                && reached.insert(ir::id(function))
            {
                waiting.extend(needs(function));
            }
        }
        reached
    };
    let suspects = reach(suspects);
    let (suspects, others): (Vec<_>, Vec<_>) =
        ir::children(module).into_iter().partition(|&op| suspects.contains(&ir::id(op)));
    let needed = reach(others.into_iter().flat_map(needs).collect());
    let unused: Vec<_> = suspects.into_iter().filter(|&op| !needed.contains(&ir::id(op))).collect();
    unused.iter().copied().for_each(ir::erase);
    !unused.is_empty()
}
