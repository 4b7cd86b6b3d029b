//! Finds the ops that the key must pass through, and checks that it can.

use crate::{
    Error,
    hlo::quoted,
    legalize::{
        fault::Fault,
        ir::{self, Body, Id, Node},
        symbols,
    },
};
use melior::ir::{Type, operation::OperationLike};
use std::collections::{HashSet, VecDeque};

const OWN_KEY: &str = "give the draw a key as its last operand and result";
const SHARD_KEY: &str = "give each shard a key of its own, from FoldIn";
/// A key of its own would not help there: XLA crashes on a draw in a region that works on scalars.
const DRAW_BEFORE: &str = "draw before that op, and pass the values in";

/// The `keyless` calls, the ops around them, the calls of the functions among those, and so on.
pub fn find<'c>(module: Node<'c>, keyless: Vec<Node<'c>>) -> Result<HashSet<Id>, Fault> {
    let mut users = symbols::users(module);
    let mut carriers = HashSet::new();
    // Each call, with the draw that it leads to.
    let mut waiting: VecDeque<_> = keyless.into_iter().map(|draw| (draw, draw)).collect();
    while let Some((call, draw)) = waiting.pop_front() {
        let refuse = |obstacle: String, advice: &str| {
            Fault::unsupported(draw, format!("no key can reach this draw {obstacle}; {advice}"))
        };
        let Some(function) = ir::ancestors(call).find(|&op| ir::is_function(op)) else {
            return Err(refuse("outside a function".into(), OWN_KEY));
        };
        if enters_manual_sharding(call) {
            return Err(refuse("inside a shard_map".into(), SHARD_KEY));
        }
        carriers.insert(ir::id(call));
        for around in ir::ancestors(call) {
            if !carriers.insert(ir::id(around)) {
                break;
            }
            if around != function && !ir::is_control_flow(around) {
                let advice = match ir::name(around) {
                    "sdy.manual_computation" => SHARD_KEY,
                    _ if ir::hlo_name(around).is_some() => DRAW_BEFORE,
                    _ => OWN_KEY,
                };
                return Err(refuse(format!("inside {}", quoted(ir::name(around))), advice));
            }
            check_shape(around)?;
        }
        let name = symbols::name(function).unwrap_or_default();
        for user in users.remove(&name).unwrap_or_default() {
            if !ir::is_call(user) {
                let obstacle = format!("in @{name}, which {} uses", quoted(ir::name(user)));
                return Err(refuse(obstacle, OWN_KEY));
            }
            waiting.push_back((user, draw));
        }
    }
    Ok(carriers)
}

/// Where a `shard_map` is no region, it is a call between custom calls. It may have no operands.
fn enters_manual_sharding(call: Node) -> bool {
    let target = |op| ir::string_attribute(op, "call_target_name").unwrap_or_default();
    let enters = |op| matches!(&*target(op), "SPMDFullToShardShape" | "xla.sdy.GlobalToLocalShape");
    let leaves = |op| match &*target(op) {
        "Sharding" => {
            ir::string_attribute(op, "mhlo.sharding").is_some_and(|it| it.contains("manual"))
        }
        other => matches!(other, "SPMDShardToFullShape" | "xla.sdy.LocalToGlobalShape"),
    };
    ir::operands(call).into_iter().filter_map(ir::definer).any(enters)
        || ir::results(call).into_iter().flat_map(ir::users).any(leaves)
}

/// Nothing has verified an unregistered op, so check all that the rewrite relies on.
fn check_shape(op: Node) -> Result<(), Fault> {
    let name = quoted(ir::name(op));
    if op.regions().any(|region| ir::blocks(region).count() != 1) {
        let message = format!("a key can pass through {name} only if each region is one block");
        return Err(Fault::unsupported(op, message));
    }
    let results = ir::types(&ir::results(op));
    let is_well_formed = match (ir::hlo_name(op), &super::bodies(op)[..]) {
        (Some("while"), &[condition, body]) => {
            ir::types(&ir::operands(op)) == results
                && has_type(condition, &results, &[ir::parse_type(op, "tensor<i1>")])
                && has_type(body, &results, &results)
        }
        (Some("if" | "case"), branches) => branches.iter().all(|&it| has_type(it, &[], &results)),
        (None, &[body]) => ir::signature(op).is_some_and(|it| has_type(body, &it.0, &it.1)),
        _ => false,
    };
    let problem = "is malformed: its regions do not take and return the types that it needs";
    is_well_formed
        .then_some(())
        .ok_or_else(|| Fault::at(op, Error::input(format!("{name} {problem}"))))
}

fn has_type<'c>(block: Body<'c>, arguments: &[Type<'c>], results: &[Type<'c>]) -> bool {
    let is_return = |&op: &Node| {
        ir::name(op).ends_with(".return") && op.result_count() + op.region_count() == 0
    };
    let terminator = ir::ops(block).pop().filter(is_return);
    ir::types(&ir::arguments(block)) == arguments
        && terminator.is_some_and(|terminator| ir::types(&ir::operands(terminator)) == results)
}
