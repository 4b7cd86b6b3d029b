//! Follows draws up through the calls that lead to them.

use super::{
    fault::Fault,
    ir::{self, Node},
    replace::FUNCTION_PREFIX,
    symbols,
};
use crate::{Registry, hlo::quoted};
use std::collections::HashMap;

/// The function that `op` runs.
pub fn target(op: Node) -> Option<String> {
    symbols::callee(op).or_else(|| symbols::decomposition(op))
}

/// The `draws`, then each call that leads to one. Each comes with its draw.
pub fn with_callers<'c>(module: Node<'c>, draws: &[Node<'c>]) -> Vec<(Node<'c>, Node<'c>)> {
    if draws.is_empty() {
        return vec![];
    }
    let mut callers = HashMap::<_, Vec<_>>::new();
    for op in ir::descendants(module) {
        if let Some(name) = target(op) {
            callers.entry(name).or_default().push(op);
        }
    }
    let mut found: Vec<_> = draws.iter().map(|&draw| (draw, draw)).collect();
    let mut next = 0;
    while let Some(&(call, draw)) = found.get(next) {
        let function = ir::ancestors(call).find(|&op| ir::is_function(op)).and_then(symbols::name);
        let above = function.and_then(|name| callers.remove(&name));
        found.extend(above.into_iter().flatten().map(|caller| (caller, draw)));
        next += 1;
    }
    found
}

/// Whether `function` is ours, and from a rule that takes a key.
pub fn is_draw(function: &str, registry: &Registry) -> bool {
    let draws = |op| registry.contains(op) && registry.signature(op).is_ok_and(|it| it.has_key());
    // A later function of the same rule has a suffix.
    let name = function.strip_prefix(FUNCTION_PREFIX).unwrap_or_default();
    draws(name) || name.rsplit_once('_').is_some_and(|(op, _)| draws(op))
}

/// Refuses every draw that XLA would abort on.
pub fn check_for_xla(module: Node, registry: &Registry) -> Result<(), Fault> {
    let mut draws = ir::descendants(module);
    draws.retain(|&op| symbols::callee(op).is_some_and(|name| is_draw(&name, registry)));
    with_callers(module, &draws).into_iter().try_for_each(|(call, _)| check_place(call))
}

/// Refuses `call`, which draws, inside a `reduce`, a `sort`, a `scatter` or their like.
pub fn check_place(call: Node) -> Result<(), Fault> {
    let works_on_scalars = |&op: &Node| ir::hlo_name(op).is_some() && !ir::is_control_flow(op);
    ir::ancestors(call).find(works_on_scalars).map_or(Ok(()), |around| {
        let around = quoted(ir::name(around));
        Err(Fault::unsupported(call, format!("XLA cannot draw inside {around}; draw before it")))
    })
}
