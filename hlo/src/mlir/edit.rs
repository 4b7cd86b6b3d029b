//! Edits to a block that melior has no safe call for.
#![expect(unsafe_code, reason = "the edge to MLIR's C API")]

use melior::ir::{
    Block, BlockLike, Operation, OperationRef, RegionLike, Value, ValueLike,
    attribute::FlatSymbolRefAttribute, operation::OperationLike,
};

fn is_used(value: Value) -> bool {
    // SAFETY: `value` is a live MLIR value, and the use is only compared with null.
    unsafe { !mlir_sys::mlirOpOperandIsNull(mlir_sys::mlirValueGetFirstUse(value.to_raw())) }
}

/// Takes every op out of `block`, in order.
pub(super) fn drain<'c>(block: Block<'c>) -> Vec<Operation<'c>> {
    std::iter::from_fn(|| block.first_operation().map(detach)).collect()
}

/// `op` must be in a block that this crate owns, and must not be used afterwards.
fn detach<'c>(op: OperationRef<'c, '_>) -> Operation<'c> {
    // SAFETY: once out of its block the op has no owner, so the returned one is the only one.
    unsafe {
        mlir_sys::mlirOperationRemoveFromParent(op.to_raw());
        Operation::from_raw(op.to_raw())
    }
}

/// Erases the ops that the block's last op does not depend on, and adds the functions that the
/// others call to `callees`. Every op that the builder makes is pure.
pub(super) fn remove_dead_ops(block: &Block, callees: &mut Vec<String>) {
    let ops: Vec<_> =
        std::iter::successors(block.first_operation(), |op| op.next_in_block()).collect();
    for (distance_from_end, op) in ops.into_iter().rev().enumerate() {
        if distance_from_end > 0 && !op.results().any(|result| is_used(result.into())) {
            drop(detach(op));
            continue;
        }
        if let Ok(callee) = op.attribute("callee").and_then(FlatSymbolRefAttribute::try_from) {
            callees.push(callee.value().to_owned());
        }
        for body in op.regions().filter_map(|region| region.first_block()) {
            remove_dead_ops(&body, callees);
        }
    }
}
