//! The abstract ops. A rule's graph holds each as one node, which says what is computed. The pass
//! `expand` then decides how, by the backend.

mod hashed;
mod keep;
mod key;
mod mask;
mod packed;
mod part;
mod rejection;
mod rows;
mod source;
mod stream;
mod table;
mod teams;
mod writes;

pub use crate::{
    layout::{SHORT_ROW, counter::index_type, words},
    quirks::rounding::{quotient, settled},
};
pub use key::Key;
pub use mask::{Form, Mask};
pub use rows::{Combine, in_long_rows, once_if_large, reduce_rows, row_maxima};
pub use source::{Bits, Source};
pub use stream::threefry;
pub use table::Table;
pub use writes::{write, write_each, write_if};

use crate::{Backend, layout::counter, quirks::iree_cpu};
use randhlo_hlo::{Abstract, Builder, DType, Dim, Error, Graph, Op, Result, Tensor, TensorType};
use std::rc::Rc;

/// What an abstract op is expanded for.
#[derive(Clone, Copy)]
pub(crate) struct Expansion {
    pub backend: &'static Backend,
    /// Whether bits come from `stablehlo.rng_bit_generator`, for a generator that it has.
    pub is_native: bool,
    /// Whether to take the forms that [IREE's CPU backend](iree_cpu) runs fastest.
    pub is_tiled: bool,
    /// Whether the graph has dynamic sizes that the backend will run as they are.
    pub keeps_sizes: bool,
    /// Whether a loop may take the shape that runs fastest, such as an
    /// [even length](crate::quirks::xla_cpu::split_odd_vectors), although it could then not be sharded.
    pub reshapes_loops: bool,
}

impl Expansion {
    /// Each element's row-major index, for a kernel that runs a cipher on it.
    fn flat_index<'b>(self, builder: Builder<'b>, shape: &[Dim]) -> Tensor<'b> {
        match self.is_tiled {
            true => iree_cpu::flat_index(builder, shape),
            false => counter::flat_index(builder, shape),
        }
    }
}

type Definition = Box<dyn for<'b> Fn(Expansion, &[Tensor<'b>]) -> Vec<Tensor<'b>>>;

/// Replaces each abstract op with what its definition builds. That may use other abstract ops.
pub(crate) fn expand(graph: Graph, how: Expansion) -> Result<Graph> {
    let matches = |op: &Op| matches!(op, Op::Abstract(_));
    graph.rewrite(matches, move |node| match &node.op {
        Op::Abstract(op) if let Some(expand) = op.definition.downcast_ref::<Definition>() => {
            let results = expand(how, node.operands);
            if !results.iter().map(|it| it.ty()).eq(&node.results) {
                node.builder
                    .fail(Error::bug(format!("the target's `{}` gives the wrong type", op.name)));
            }
            results
        }
        _ => node.emit(),
    })
}

/// Adds an abstract op with these `results`. Its `definition` may use only its own operands.
fn abstract_op<'b>(
    name: &'static str,
    operands: &[Tensor<'b>],
    results: impl IntoIterator<Item = TensorType>,
    definition: impl for<'c> Fn(Expansion, &[Tensor<'c>]) -> Vec<Tensor<'c>> + 'static,
) -> Vec<Tensor<'b>> {
    let op =
        Op::Abstract(Abstract { name, definition: Rc::new(Box::new(definition) as Definition) });
    operands[0].builder().emit_many(op, operands, vec![], Vec::from_iter(results))
}

/// Computes `body` of `arguments` once, however many ops use its result.
fn once<'b>(
    name: &str,
    arguments: &[Tensor<'b>],
    body: impl FnOnce(&[Tensor<'b>]) -> Tensor<'b>,
) -> Tensor<'b> {
    arguments[0].builder().once(&format!("randhlo_{name}"), arguments, |inner| vec![body(inner)])[0]
}

/// The `F32` or `F64` tensor `x` where `keep`, and +0 elsewhere, even in place of a NaN.
pub fn zero_unless<'b>(keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
    abstract_op("zero_unless", &[keep, x], [x.ty().clone()], |how, x| {
        vec![(how.backend.zero_unless)(x[0], x[1])]
    })[0]
}

/// `flag` and the `positive` float, which lie halfway along a long chain of ops. A target may store them there.
pub fn halfway<'b>(flag: Tensor<'b>, positive: Tensor<'b>) -> [Tensor<'b>; 2] {
    let types = [flag, positive].map(|it| it.ty().clone());
    let both = abstract_op("halfway", &[flag, positive], types, |how, both| match how.is_tiled {
        true => iree_cpu::stored_as_one(both[0], both[1]).into(),
        false => both.to_vec(),
    });
    [both[0], both[1]]
}

/// Whether any element of `mask` is true.
pub fn is_any(mask: Tensor) -> Tensor {
    match mask.known() {
        Some(flag) => mask.builder().scalar(flag, DType::Bool),
        None if mask.rank() == 0 => mask,
        None => abstract_op("is_any", &[mask], [mask.with_shape(&[])], |how, mask| {
            vec![(how.backend.any_below)(!mask[0], 1)]
        })[0],
    }
}
