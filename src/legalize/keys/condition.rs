//! A loop whose condition draws. A condition returns nothing but its verdict, so it moves:
//!
//! ```text
//! while condition(x):          again = true
//!     x = body(x)              while again:
//!                                  again = condition(x)
//!                                  x = body(x) if again else x
//! ```

use super::{bodies, widen};
use crate::legalize::ir::{self, Heads, New, Node};
use melior::ir::{BlockLike, operation::OperationLike};

/// Returns the new loop, and the `if` around the old body.
pub fn move_into_body<'c>(old: Node<'c>, heads: &Heads<'c>) -> (Node<'c>, Node<'c>) {
    let (location, types) = (old.location(), ir::types(&ir::results(old)));
    let flag = ir::parse_type(old, "tensor<i1>");
    let truth = ir::parse_attribute(old, "dense<true> : tensor<i1>").expect("it is valid");
    let attributes = &[("value".into(), truth)];
    let first = New { attributes, ..New::op("stablehlo.constant", &[], &[flag]) }.before(old);
    let (op, _) = widen::op(old, Some(ir::results(first)[0]), flag, heads);
    let (condition, body) = (bodies(op)[0], bodies(op)[1]);
    let (state, old_ops) = (ir::arguments(body), ir::ops(body));

    let verdict = ir::splice(condition, &state, old_ops[0]);
    let again = condition.add_argument(flag, location);
    New::op("stablehlo.return", &[again], &[]).at_end(condition, location);

    body.add_argument(flag, location);
    let guard = New { regions: 2, ..New::op("stablehlo.if", &verdict, &types) };
    let guard = guard.at_end(body, location);
    let (taken, skipped) = (ir::append_block(guard, 0, &[]), ir::append_block(guard, 1, &[]));
    old_ops.into_iter().for_each(|op| ir::move_to_end(op, taken));
    New::op("stablehlo.return", &state, &[]).at_end(skipped, location);
    New::op("stablehlo.return", &[ir::results(guard), verdict].concat(), &[])
        .at_end(body, location);
    (op, guard)
}
