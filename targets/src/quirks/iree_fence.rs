//! Keeps an op out of its neighbours' kernels on IREE 3.14.
//!
//! A comparison's flags stay inside a kernel, unless that kernel reaches IREE's limit of 32 tensors. They are then
//! stored, which is [wrong on Vulkan](super::iree_vulkan). The tests show that no op reaches the limit alone, but
//! two that are fused can.
//!
//! A barrier needs care, since IREE takes its result for a new buffer although it is the operand's. An update
//! of either tensor would change the other.

use super::iree::{copy, in_own_kernel, stored};
use randhlo_hlo::{
    DType::{Bool, I32},
    Graph, Result, Tensor,
    passes::wrap,
};

/// Puts a fence at each argument and each result of a graph that compares.
pub fn fence_off_neighbours<'b>(graph: Graph<'b>) -> Result<Graph<'b>> {
    if !graph.contains_typed(|_, ty| ty.dtype() == Bool) {
        return Ok(graph);
    }
    let updated = graph.reused_types();
    wrap(graph, |arguments, op| {
        let Some(first) = arguments.first() else { return op(arguments) };
        // IREE waits for the device at a barrier. Barriers that stand together share one wait.
        let zero = stored(first.builder().scalar(0, I32));
        // The results' fences keep the caller from updating an argument before it is read. So if a result
        // is to have none, neither have the arguments.
        let arguments = numbered(arguments, |x, number| match updated.is_empty() {
            true => fenced(x, number),
            false => x,
        });
        let is_open =
            |x: Tensor| updated.contains(x.ty()) || x.operand_of("optimization_barrier").is_some();
        let results =
            numbered(&op(&arguments), |x, _| if is_open(x) { x } else { copied(x, zero) });
        numbered(&results, |x, number| if is_open(x) { x } else { fenced(x, number) })
    })
}

fn numbered<'b>(
    tensors: &[Tensor<'b>],
    map: impl Fn(Tensor<'b>, i32) -> Tensor<'b>,
) -> Vec<Tensor<'b>> {
    tensors.iter().zip(1..).map(|(&x, number)| map(x, number)).collect()
}

/// A narrow tensor needs no fence, since it gets a kernel of its own.
fn can_be_fused(x: Tensor) -> bool {
    x.dtype().bits() >= 32 && !x.is_empty()
}

fn fenced(x: Tensor, number: i32) -> Tensor {
    match x.ty().is_static() {
        _ if !can_be_fused(x) => x,
        true => stored(x),
        false => in_own_kernel(x, number, |x| x),
    }
}

/// A result may fold to an argument, as a product with 1 does. Its last kernel makes this copy at no cost. The
/// fence of a dynamic size copies by itself.
fn copied<'b>(x: Tensor<'b>, zero: Tensor<'b>) -> Tensor<'b> {
    match can_be_fused(x) && x.ty().is_static() {
        true => copy(x.operand_of("reshape").unwrap_or(x), zero).reshape(x.shape()),
        false => x,
    }
}
