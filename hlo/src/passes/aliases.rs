//! Finds the results that a backend may return in an argument's own buffer.

use crate::{
    Block, Builder, Function, Graph, Op, Result, Tensor,
    ir::{Node, ValueId},
};
use rustc_hash::FxHashSet;

/// Replaces each result that may be an argument, or a view of one, with its `copy`. That includes what
/// a compiler may simplify to an argument, such as `x * 1`, once it knows the caller's constants.
pub fn copy_returned_arguments<'b>(
    graph: Graph<'b>,
    copy: impl Fn(Tensor<'b>) -> Tensor<'b>,
) -> Result<Graph<'b>> {
    let mut aliases = FxHashSet::from_iter(graph.body.arguments.clone());
    add_aliases(graph.builder, &graph.body, &mut aliases);
    if !graph.body.results.iter().any(|id| aliases.contains(id)) {
        return Ok(graph);
    }
    graph.rebuilt(|arguments| {
        let results = graph.builder.inline(&graph.body, arguments).into_iter();
        let own = |(x, id): (Tensor<'b>, _)| if aliases.contains(id) { copy(x) } else { x };
        results.zip(&graph.body.results).map(own).collect()
    })
}

/// Adds each value of `block` that may share a buffer with one of `aliases`.
fn add_aliases(builder: Builder, block: &Block, aliases: &mut FxHashSet<ValueId>) {
    for node in &block.nodes {
        if let Op::Case { .. } = node.op {
            node.regions.iter().for_each(|region| add_aliases(builder, region, aliases));
        }
        let regions = node.regions.iter().flat_map(|region| &region.results);
        let inputs = node.operands.iter().chain(regions).filter(|id| aliases.contains(id));
        let inputs = Vec::from_iter(inputs.map(|&id| builder.tensor(id)));
        let is_alias =
            |&id: &ValueId| inputs.iter().any(|&x| may_give(node, x, builder.tensor(id)));
        aliases.extend(node.results.clone().filter(is_alias));
    }
}

/// Whether `node` might give its `input`, or a part of it, as `result`.
fn may_give(node: &Node, input: Tensor, result: Tensor) -> bool {
    let builder = input.builder();
    let operand = |place: usize| builder.tensor(node.operands[place]);
    let is_as_large = builder.product(input.shape()) == builder.product(result.shape());
    input.dtype().bits() == result.dtype().bits()
        && match node.op {
            Op::Slice { .. } | Op::DynamicSlice => input.id == node.operands[0],
            // Our barriers and loops stand around work, which no compiler can drop.
            Op::Barrier | Op::While => false,
            // An update leaves its first operand as it is only if it writes nothing.
            Op::DynamicUpdateSlice | Op::Scatter { .. } | Op::UpdateSlices
                if input.id == node.operands[0] =>
            {
                operand(if node.op == Op::DynamicUpdateSlice { 1 } else { 2 }).is_empty()
            }
            // Rules write a constant factor second.
            Op::Map(Function::Mul) => is_as_large && operand(1).known().is_none_or(|it| it == 1.0),
            _ => is_as_large,
        }
}
