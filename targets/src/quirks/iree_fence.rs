//! Keeps an op out of its neighbours' kernels on IREE 3.14, with a *fence*: a barrier on an argument or a result.
//!
//! A comparison's flags stay inside a kernel, unless that kernel would take 32 tensors or more. They are then
//! stored, which is [wrong on Vulkan](super::iree_vulkan). The tests show that no op gets there alone, but two
//! that are fused can.
//!
//! A fence needs care, since IREE takes a barrier's result for a new buffer although it is the operand's. An
//! update of either tensor would change the other.

use super::iree::{copy, stored};
use randhlo_hlo::{
    DType::{Bool, I32},
    Graph, Result, Tensor,
    passes::wrap,
};

/// Fences a graph that compares. IREE has no barrier for a dynamic size, and a branch in its place would not
/// compile inside a caller's loop. So such a graph stays as it is.
pub fn fence_off_neighbours<'b>(graph: Graph<'b>) -> Result<Graph<'b>> {
    if !graph.is_static() || !graph.contains_typed(|_, ty| ty.dtype() == Bool) {
        return Ok(graph);
    }
    let reused = graph.reused_types();
    wrap(graph, |builder, arguments, op| {
        // IREE waits for the device at a barrier. Barriers that stand together share one wait.
        let zero = stored(builder.scalar(0, I32));
        // Only the results' fences keep the caller from updating an argument before it is read. So the
        // arguments have fences only if every result has one.
        let enter =
            |&x: &Tensor<'b>| if reused.is_empty() && is_fusible(x) { stored(x) } else { x };
        let results = op(&Vec::from_iter(arguments.iter().map(enter)));

        // A result of the type of a reused argument may be a cache, which must not be copied.
        let needs_fence = |x: Tensor| is_fusible(x) && !reused.contains(x.ty()) && !is_stored(x);
        let copies =
            Vec::from_iter(results.iter().map(|&x| needs_fence(x).then(|| copied(x, zero))));
        results.into_iter().zip(copies).map(|(x, copy)| copy.map_or(x, stored)).collect()
    })
}

/// A narrow tensor is not, since it gets a kernel of its own.
fn is_fusible(x: Tensor) -> bool {
    x.dtype().bits() >= 32 && !x.is_empty()
}

fn is_stored(x: Tensor) -> bool {
    x.operand_of("optimization_barrier").is_some()
}

/// A result may fold to an argument, as a product with 1 does, so its fence holds a copy. That comes before any
/// reshape, where the result's last kernel makes it at no cost.
fn copied<'b>(x: Tensor<'b>, zero: Tensor<'b>) -> Tensor<'b> {
    copy(x.operand_of("reshape").unwrap_or(x), zero).reshape(x.shape())
}
