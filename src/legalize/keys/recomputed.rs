//! Refuses a keyless draw that the exporter may have copied, as `jax.checkpoint` does for the backward
//! pass. The copy would get the next key, so the gradient would come from other bits than the value.

use super::Keyless;
use crate::legalize::{
    draws,
    fault::Fault,
    ir::{self, Node},
    replace::FUNCTION_PREFIX,
    symbols,
};
use melior::ir::{Location, operation::OperationLike};
use std::collections::HashSet;

/// The scope in which JAX recomputes.
const SCOPE: &str = "rematted_computation";

const RECOMPUTED: &str = "this draw has no key and is recomputed, as under jax.checkpoint";
const NEAR_A_BARRIER: &str = "this draw has no key and stands near an optimization_barrier, so it \
    may be recomputed, as under jax.checkpoint";
const ADVICE: &str = "the gradient would then come from other bits than the value. Export it with \
    `has_side_effect = true`, which forbids an exporter to copy it, or give it a 2x2xi32 key as \
    its last operand and result, and pass that key into the checkpointed function (a \
    `stablehlo.rng` takes none, so use the placeholder Uniform, RandInt or Normal)";

pub fn check<'c>(module: Node<'c>, keyless: &[Keyless<'c>]) -> Result<(), Fault> {
    let refuse = |draw, cause| Err(Fault::unsupported(draw, format!("{cause}; {ADVICE}")));
    let all: Vec<_> = keyless.iter().map(|draw| draw.call).collect();
    let mut searched = HashSet::new();
    for (call, draw) in draws::with_callers(module, &all) {
        let around = ir::ancestors(call).take_while(|&op| !ir::is_function(op));
        if around.chain([call]).any(|op| names_the_scope(op.location(), &mut searched)) {
            return refuse(draw, RECOMPUTED);
        }
    }
    let unmarked: Vec<_> =
        keyless.iter().filter(|draw| !draw.has_side_effect).map(|draw| draw.call).collect();
    let suspect = functions_with_barriers(module);
    for (call, draw) in draws::with_callers(module, &unmarked) {
        if function_of(call).is_some_and(|function| suspect.contains(&ir::id(function))) {
            return refuse(draw, NEAR_A_BARRIER);
        }
    }
    Ok(())
}

/// An exporter puts a barrier before a recomputation, to keep it from merging with the original.
/// A barrier that a loop reaches through calls counts too, since JAX hoists draws out of loops.
fn functions_with_barriers(module: Node) -> HashSet<ir::Id> {
    let is_ours = |op| {
        function_of(op).and_then(symbols::name).is_some_and(|it| it.starts_with(FUNCTION_PREFIX))
    };
    let is_barrier = |op| ir::hlo_name(op) == Some("optimization_barrier");
    let is_in_loop = |op| ir::ancestors(op).any(|around| ir::hlo_name(around) == Some("while"));
    let mut barriers = ir::descendants(module);
    barriers.retain(|&op| is_barrier(op) && !is_ours(op));
    let reaching = draws::with_callers(module, &barriers).into_iter().map(|(op, _)| op);
    reaching
        .filter(|&op| is_barrier(op) || is_in_loop(op))
        .filter_map(function_of)
        .map(ir::id)
        .collect()
}

fn function_of(op: Node) -> Option<Node> {
    ir::ancestors(op).find(|&op| ir::is_function(op))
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
