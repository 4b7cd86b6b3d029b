//! StableHLO's reference interpreter, as jaxlib 0.10.2 has it.

use randhlo_hlo::{Graph, Op, Operation, Result};

/// The interpreter writes a scatter's result into its operand, so each scatter gets a copy that no
/// other op reads. The copy is a conversion to the same type, which compilers drop.
pub fn copy_scatter_operands(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::Scatter { .. } | Op::UpdateSlices);
    graph.rewrite(matches, |scatter| {
        let mut operands = scatter.operands.to_vec();
        operands[0] = scatter.builder.emit(Op::Copy, &operands[..1], operands[0].ty().clone());
        Operation { operands: &operands, ..scatter }.emit()
    })
}
