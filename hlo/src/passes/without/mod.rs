//! Removes what a backend lacks from a graph, and keeps the values.

mod carried;
mod features;
mod ops;
mod small_floats;
mod types;

pub use features::Features;
pub use ops::{remove_ops, select_branches, sort_in_parallel, unroll_running_sums};
pub use types::{Edges, remove_types};

use crate::{DType, Error, Graph, Result, ir::Node};

/// Refuses a graph that still has an op or a type that the backend `lacks`. The graph's own arguments
/// and results keep their types, and so may be converted or measured.
pub fn refuse_lacking(graph: &Graph, lacks: &Features) -> Result<()> {
    if lacks.is_empty() {
        return Ok(());
    }
    let is_own = |id| graph.body.arguments.contains(&id) || graph.body.results.contains(&id);
    let lacking_in = |node: &Node| -> Option<&'static str> {
        let is_edge =
            matches!(node.op.name(), "convert" | "bitcast_convert" | "get_dimension_size");
        let values = node.operands.iter().copied().chain(node.results.clone());
        let mut types =
            values.filter(|&id| !(is_edge && is_own(id))).map(|id| graph.builder.0.ty(id).dtype());
        let op = Some(node.op.name()).filter(|name| lacks.has_op(name));
        op.or_else(|| types.find(|&dtype| lacks.has_type(dtype)).map(DType::name))
    };
    graph.body.find_map(&lacking_in).map_or(Ok(()), |name| Err(needs(name)))
}

pub(super) fn needs(feature: &str) -> Error {
    Error::unsupported(format!("it needs `{feature}`, which the backend lacks"))
}
