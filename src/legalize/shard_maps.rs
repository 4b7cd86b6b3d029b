//! Replaces a `shard_map` over one device with its body. XLA does that only when it partitions.

use super::{
    attributes,
    ir::{self, Node},
    source::scan::{self, Token},
};
use melior::ir::{BlockLike, RegionLike, operation::OperationLike};

pub fn inline(module: Node) {
    let ops = ir::descendants(module);
    let partitions = module.attribute("mhlo.num_partitions").ok().map(attributes::value);
    if partitions.is_some_and(|count| count != Ok(1.into()))
        || ops.iter().any(|&op| has_long_axis(op))
    {
        return;
    }
    // Inner ones first, so that none is visited after it has been erased.
    for op in ops.into_iter().rev() {
        let (operands, results) = (ir::operands(op), ir::types(&ir::results(op)));
        let target = ir::string_attribute(op, "call_target_name");
        if ir::name(op) == "sdy.manual_computation"
            && let Some(body) = op.first_region().and_then(|region| region.first_block())
            && let Some(&end) = ir::ops(body).last()
            && ir::name(end) == "sdy.return"
            && body.next_in_region().is_none()
            && ir::types(&ir::arguments(body)) == ir::types(&operands)
            && ir::types(&ir::operands(end)) == results
        {
            ir::replace(op, &ir::splice(body, &operands, op));
        } else if matches!(target.as_deref(), Some("SPMDFullToShardShape" | "SPMDShardToFullShape"))
            && op.region_count() == 0
            && ir::types(&operands) == results
        {
            // The form from before Shardy, whose body lies between these calls.
            ir::replace(op, &operands);
        }
    }
}

/// Whether `op` spells out a mesh, as in `<["rows"=4]>`, that has an axis of several devices.
fn has_long_axis(op: Node) -> bool {
    let names = ["mesh", "in_shardings", "out_shardings"];
    names.iter().filter_map(|name| op.attribute(name).ok()).any(|attribute| {
        let text = attribute.to_string();
        let tokens: Vec<_> = scan::tokens(&text).map(|(_, token)| token).collect();
        tokens.windows(3).any(|tokens| {
            matches!(tokens, [Token::Word(axis), Token::Other(b'='), Token::Word(size)]
                if axis.starts_with('"') && *size != "1")
        })
    })
}
