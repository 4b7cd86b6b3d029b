//! Refuses a keyless draw that the exporter may have copied, as `jax.checkpoint` does for the backward
//! pass. The copy would get the next key, so the gradient would come from other bits than the value.
//! It also refuses one that JAX may have moved out of a loop, whose steps would then share its bits.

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
const ADVICE: &str = "the gradient would then come from other bits than the value. If it is inside the \
    checkpoint, give it a 2x2xi32 key as its last operand and result, and pass that key into the \
    checkpointed function (a `stablehlo.rng` takes none, so use the placeholder Uniform, RandInt or \
    Normal). If it is outside, export it with `has_side_effect = true`";
const HOISTED: &str = "this draw has no key, and every step of a loop reads it. JAX moves a draw out \
    of a scan when it differentiates, and the steps would then share their bits; give it a 2x2xi32 \
    key as its last operand and result, in the carry if each step is to draw afresh";

pub fn check<'c>(module: Node<'c>, keyless: &[Keyless<'c>]) -> Result<(), Fault> {
    let refuse = |draw, cause| Err(Fault::unsupported(draw, format!("{cause}; {ADVICE}")));
    let all: Vec<_> = keyless.iter().map(|draw| draw.call).collect();
    let (calls, mut searched) = (draws::with_callers(module, &all), HashSet::new());
    for &(call, draw) in &calls {
        let around = ir::ancestors(call).take_while(|&op| !ir::is_function(op));
        if around.chain([call]).any(|op| names_scope(op.location(), SCOPE, &mut searched)) {
            return refuse(draw, RECOMPUTED);
        }
    }
    let suspect = functions_with_barriers(module);
    let may_be_repeated = |draw: &&Keyless| !draw.has_side_effect && !suspect.is_empty();
    let unmarked: Vec<_> = keyless.iter().filter(may_be_repeated).map(|draw| draw.call).collect();
    for (call, draw) in draws::with_callers(module, &unmarked) {
        if function_of(call).is_some_and(|function| suspect.contains(&ir::id(function))) {
            return refuse(draw, NEAR_A_BARRIER);
        }
    }
    let is_from_jax = symbols::name(module).is_some_and(|name| name.starts_with("jit_"));
    let has_loop = |function| ir::descendants(function).into_iter().any(is_loop);
    for (call, draw) in calls.into_iter().filter(|_| is_from_jax) {
        let only_draws =
            || ir::id(call) == ir::id(draw) || !function_of(draw).is_some_and(has_loop);
        if feeds_every_step(call) && only_draws() {
            return Err(Fault::unsupported(draw, HOISTED));
        }
    }
    Ok(())
}

fn is_loop(op: Node) -> bool {
    ir::hlo_name(op) == Some("while")
}

/// Whether a value that depends on `call` is a constant of a loop that may be differentiated.
fn feeds_every_step(call: Node) -> bool {
    let (mut waiting, mut seen) = (ir::results(call), HashSet::new());
    while let Some(value) = waiting.pop() {
        for user in ir::users(value) {
            let names = |scope| names_scope(user.location(), scope, &mut HashSet::new());
            if !is_loop(user) {
                if seen.insert(ir::id(user)) {
                    waiting.extend(ir::results(user));
                }
            } else if constants_of(user).contains(&value) && (names("jvp") || !names("jit")) {
                return true;
            }
        }
    }
    false
}

/// The operands of a loop that its body hands on unchanged.
fn constants_of<'c>(op: Node<'c>) -> Vec<ir::Val<'c>> {
    let Some(&body) = super::bodies(op).get(1) else { return vec![] };
    let next = ir::ops(body).last().map(|&end| ir::operands(end)).unwrap_or_default();
    let is_same = ir::arguments(body).into_iter().zip(next).map(|(old, new)| old == new);
    ir::operands(op).into_iter().zip(is_same).filter_map(|(it, same)| same.then_some(it)).collect()
}

/// An exporter puts a barrier before a recomputation, to keep it from merging with the original.
/// A barrier that a loop reaches through calls counts too, since JAX hoists draws out of loops.
fn functions_with_barriers(module: Node) -> HashSet<ir::Id> {
    let is_ours = |op| {
        function_of(op).and_then(symbols::name).is_some_and(|it| it.starts_with(FUNCTION_PREFIX))
    };
    let is_barrier = |op| ir::hlo_name(op) == Some("optimization_barrier");
    let is_in_loop = |op| ir::ancestors(op).any(is_loop);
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
fn names_scope(location: Location, scope: &str, searched: &mut HashSet<usize>) -> bool {
    let mut waiting = vec![location];
    while let Some(next) = waiting.pop() {
        if !searched.insert(next.to_raw().ptr.addr()) {
            continue;
        }
        if next.is_name() {
            if ir::identifier(next.name_value()).split(['/', '(', ')']).any(|it| it == scope) {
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
