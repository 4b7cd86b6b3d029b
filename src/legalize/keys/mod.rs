//! Passes one key through the calls that lack one, in the order in which they run.
//!
//! Each function that draws, itself or through a call, gains the key as its last argument and its
//! last result. So does each loop and each branch on the way.

mod carriers;
mod condition;
mod interface;
mod recomputed;
mod widen;

use super::{
    fault::Fault,
    ir::{self, Body, Heads, Id, Node, Val},
    symbols,
};
use crate::rules::Key;
use melior::ir::{BlockLike, Type, operation::OperationLike};
use std::collections::HashSet;

/// A call of a rule that still lacks its key, as operand and result.
#[derive(Clone, Copy)]
pub struct Keyless<'c> {
    pub call: Node<'c>,
    /// Whether its placeholder was marked so, which forbids an exporter to copy it.
    pub has_side_effect: bool,
}

/// Completes the `keyless` calls in `module`.
pub fn thread<'c>(module: Node<'c>, keyless: &[Keyless<'c>]) -> Result<(), Fault> {
    if keyless.is_empty() {
        return Ok(());
    }
    let carriers = carriers::find(module, keyless.iter().map(|draw| draw.call).collect())?;
    recomputed::check(module, keyless)?;
    let mut threader = Threader {
        carriers,
        key_type: ir::parse_type(module, &format!("tensor<{}>", Key::default_type())),
        heads: Heads::new(module),
    };
    for function in ir::children(module) {
        if threader.carriers.remove(&ir::id(function)) {
            let body = bodies(function)[0];
            threader.block(body, body.add_argument(threader.key_type, function.location()));
            let results = widen::function(function, threader.key_type);
            if symbols::name(function).as_deref() == Some("main") {
                interface::describe_key(module, results);
            }
        }
    }
    Ok(())
}

/// The block of each region, which [`carriers::find`] has checked.
fn bodies<'c>(op: Node<'c>) -> Vec<Body<'c>> {
    op.regions().flat_map(ir::blocks).collect()
}

struct Threader<'c> {
    /// The ops that the key has yet to pass through.
    carriers: HashSet<Id>,
    key_type: Type<'c>,
    heads: Heads<'c>,
}

impl<'c> Threader<'c> {
    /// Passes `key` through the block, and makes it return the key that comes out.
    fn block(&mut self, block: Body<'c>, mut key: Val<'c>) {
        let mut ops = ir::ops(block);
        let terminator = ops.pop().expect("a carrier's blocks end in a return");
        for op in ops {
            if self.carriers.remove(&ir::id(op)) {
                key = self.op(op, key);
            }
        }
        ir::append_operand(terminator, key);
    }

    /// Passes `key` through the op, and returns the key that comes out.
    fn op(&mut self, op: Node<'c>, key: Val<'c>) -> Val<'c> {
        let (op, operand) = match ir::hlo_name(op) {
            Some("while") => (self.loop_regions(op), Some(key)),
            Some("if" | "case") => {
                bodies(op).into_iter().for_each(|branch| self.block(branch, key));
                (op, None)
            }
            _ => (op, Some(key)),
        };
        widen::op(op, operand, self.key_type, &self.heads).1
    }

    fn loop_regions(&mut self, mut op: Node<'c>) -> Node<'c> {
        let carries = |block| ir::ops(block).iter().any(|&op| self.carriers.contains(&ir::id(op)));
        if carries(bodies(op)[0]) {
            let guard;
            (op, guard) = condition::move_into_body(op, &self.heads);
            self.carriers.insert(ir::id(guard));
        }
        let (condition, body) = (bodies(op)[0], bodies(op)[1]);
        condition.add_argument(self.key_type, op.location());
        self.block(body, body.add_argument(self.key_type, op.location()));
        op
    }
}
