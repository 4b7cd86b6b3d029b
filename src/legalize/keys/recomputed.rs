//! Refuses a keyless draw that repeats an earlier one, as the backward pass of `jax.checkpoint` does.
//! It would get the next key, so the gradient would come from other bits than the value.

use super::expressions;
use crate::legalize::{
    draws,
    fault::Fault,
    ir::{self, Node},
};
use melior::ir::{Location, operation::OperationLike};
use std::collections::{HashMap, HashSet};

/// The scope in which JAX recomputes.
const SCOPE: &str = "rematted_computation";

const MESSAGE: &str = "this draw has no key and is recomputed, as under jax.checkpoint, so the \
    gradient would come from other bits than the value; give it a 2x2xi32 key as its last operand \
    and result, and pass that key into the checkpointed function (a `stablehlo.rng` takes none, so \
    use the placeholder Uniform, RandInt or Normal)";

pub fn check<'c>(module: Node<'c>, keyless: &[Node<'c>]) -> Result<(), Fault> {
    let calls = draws::with_callers(module, keyless);
    let mut searched = HashSet::new();
    let mut is_marked = |call: Node<'c>| {
        let around = ir::ancestors(call).take_while(|&op| !ir::is_function(op));
        around.chain([call]).any(|op| names_the_scope(op.location(), &mut searched))
    };
    let marked = calls.iter().find(|&&(call, _)| is_marked(call)).map(|&(_, draw)| draw);
    let repeated = || {
        let draws: HashMap<_, _> = calls.iter().map(|&(call, draw)| (ir::id(call), draw)).collect();
        let call = expressions::repeated_behind_barrier(module, &draws.keys().copied().collect())?;
        Some(draws[&ir::id(call)])
    };
    marked.or_else(repeated).map_or(Ok(()), |draw| Err(Fault::unsupported(draw, MESSAGE)))
}

/// Locations share their parts, so this skips those that have been `searched`.
fn names_the_scope(location: Location, searched: &mut HashSet<usize>) -> bool {
    let mut waiting = vec![location];
    while let Some(next) = waiting.pop() {
        if !searched.insert(next.to_raw().ptr.addr()) {
            continue;
        }
        if next.is_name() {
            if ir::identifier(next.name_value()).split(['/', '(', ')']).any(|it| it == SCOPE) {
                return true;
            }
            waiting.push(next.name_child_location());
        } else if next.is_call_site() {
            waiting.extend([next.call_site_caller(), next.call_site_callee()]);
        } else if next.is_fused() {
            waiting.extend((0..next.fused_num_locations()).map(|it| next.fused_location(it)));
        }
    }
    false
}
