//! Finds the functions and the loops that compute ThreeFry, such as those that JAX exports.
//!
//! A name proves nothing. So this [runs](run) each candidate on symbols, and compares the expressions that
//! it gives with the cipher's.

mod run;

use super::{
    ir::{self, Body, New, Node, Val},
    replace::FUNCTION_PREFIX,
    symbols,
};
use crate::{DType, Op, Registry, TensorType};
use melior::ir::{BlockLike, RegionLike, ValueLike, operation::OperationLike};
use run::Run;
use std::collections::{HashMap, HashSet};

/// The rule that takes the place of JAX's ThreeFry.
pub const RULE: &str = "ThreeFry2x32";

/// The names of the functions of `module` that compute ThreeFry2x32, other than our own.
pub fn functions(module: Node) -> HashSet<String> {
    let functions = symbols::functions(module);
    let is_cipher = |function: Node| {
        let is_candidate = |block: &Body| {
            block.argument_count() == 4 && ir::arguments(*block).into_iter().all(is_word)
        };
        let Some(body) = entry(function, 0).filter(is_candidate) else { return false };
        let mut run = Run::new(&functions);
        let inputs = run.inputs();
        run.block(body, &inputs, &[]).is_some_and(|results| results == run.cipher(inputs))
    };
    let foreign = functions.iter().filter(|(name, _)| !name.starts_with(FUNCTION_PREFIX));
    foreign.filter(|&(_, &function)| is_cipher(function)).map(|(name, _)| name.clone()).collect()
}

/// Puts a placeholder in place of each loop that computes ThreeFry2x32, since JAX 0.12 inlines its function.
/// The functions named in `ciphers` keep their loops, as their calls are replaced whole.
pub fn mark_loops(module: Node, ciphers: &HashSet<String>, registry: &Registry, prefix: &str) {
    let functions = symbols::functions(module);
    let is_cipher = |op| symbols::name(op).is_some_and(|name| ciphers.contains(&name));
    // In this order no op is visited after the loop around it was erased.
    for op in ir::descendants(module).into_iter().rev() {
        if let Some((inputs, outputs)) = ends_of_loop(op, &functions)
            && has_its_types(&inputs, &outputs, registry)
            && !ir::ancestors(op).any(is_cipher)
        {
            let target = ir::string_of(op, &format!("{prefix}{RULE}"));
            let (attributes, types) = (&[("call_target_name".into(), target)], ir::types(&outputs));
            let call = New { attributes, ..New::op("stablehlo.custom_call", &inputs, &types) };
            ir::replace_uses(&outputs, &ir::results(call.before(op)));
            ir::erase(op);
        }
    }
}

/// The cipher's inputs and outputs, if `op` is its loop and gives nothing else that is used. The order of
/// JAX's state only suggests which values those are, and the run then proves it.
fn ends_of_loop<'c>(
    op: Node<'c>,
    functions: &HashMap<String, Node<'c>>,
) -> Option<([Val<'c>; 4], [Val<'c>; 2])> {
    if op.operand_count() != 9 || ir::name(op) != "stablehlo.while" {
        return None;
    }
    let (state, results) = (ir::operands(op), ir::results(op));
    let outputs = [*results.get(2)?, *results.get(3)?];
    if results.iter().any(|result| !outputs.contains(result) && ir::is_used(*result)) {
        return None;
    }
    // Each word enters the loop as its counter plus a word of the key.
    let counter = |word: Val<'c>| ir::operands(ir::definer(word)?).first().copied();
    let inputs = [state[6], state[4], counter(state[2])?, counter(state[3])?];

    let mut run = Run::new(functions);
    let scope = Vec::from_iter(inputs.into_iter().zip(run.inputs()));
    let terms = run.terms_of(&inputs, &scope)?.try_into().ok()?;
    let start = run.terms_of(&state, &scope)?;
    (run.repeat(op, start, &scope)?.get(2..4)? == run.cipher(terms)).then_some((inputs, outputs))
}

/// Whether these could be the operands and the results of a ThreeFry2x32.
pub fn has_its_types(operands: &[Val], results: &[Val], registry: &Registry) -> bool {
    let types =
        |values: &[Val]| values.iter().copied().map(tensor_type).collect::<Option<Vec<_>>>();
    let (Some(operands), Some(results)) = (types(operands), types(results)) else { return false };
    let expected = registry.result_types(&Op::new(RULE), &operands);
    expected.is_ok_and(|expected| expected.into_iter().map(|(_, ty)| ty).eq(results))
}

fn tensor_type(value: Val) -> Option<TensorType> {
    value.r#type().try_into().ok()
}

fn is_word(value: Val) -> bool {
    tensor_type(value).is_some_and(|ty| ty.dtype() == DType::U32)
}

fn entry<'c>(op: Node<'c>, region: usize) -> Option<Body<'c>> {
    op.region(region).ok()?.first_block()
}
