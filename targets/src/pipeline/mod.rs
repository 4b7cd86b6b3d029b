//! The passes from a rule's graph to the StableHLO that one backend gets.

mod request;
mod target;

pub use request::{Emit, Request};
pub use target::Target;

use crate::{
    Reuse, Vectorizer,
    ops::{self, Expansion},
    quirks,
};
use randhlo_hlo::{
    Builder,
    DType::{F64, I64, U32, U64},
    Graph, Op, Result, Tensor,
    passes::{self, DynamicSizes, Features, WideIntegers},
};

impl Target {
    /// Records `body`, and adds the form of it that suits this target. `body` may use only its
    /// arguments, which stand for `operands`.
    pub fn lower<'b>(
        self,
        request: impl Into<Request>,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let request = request.into();
        let (lacks, is_native) = (self.lacks(&request)?, self.emits_native(&request)?);
        builder.compile(operands, body, |graph| self.run_passes(graph, lacks, is_native))
    }

    /// Whether `request` gets `stablehlo.rng_bit_generator`, for a draw that the op can make.
    pub fn emits_native(self, request: &Request) -> Result<bool> {
        let (backend, lacks) = (self.backend, self.lacks(request)?);
        let is_built_in = backend.is_xla && backend.wide_integers != WideIntegers::Missing;
        let is_lacking = lacks.has_op("rng_bit_generator")
            || [U32, U64, I64].iter().any(|&it| lacks.has_type(it));
        Ok(request.emit == Emit::Native && (is_built_in || request.has_generator) && !is_lacking)
    }

    fn lacks(self, request: &Request) -> Result<Features> {
        let asked = request.without.iter().map(String::as_str);
        Features::parse(self.backend.lacks.iter().copied().chain(asked))
    }

    fn run_passes(self, mut graph: Graph, mut lacks: Features, is_native: bool) -> Result<Graph> {
        let (backend, is_static) = (self.backend, graph.is_static());
        let keeps_sizes = !is_static && backend.dynamic_sizes == DynamicSizes::Kept;
        // `stablehlo.rng_bit_generator` takes one key, and a static shape.
        let is_native =
            is_native && is_static && !graph.contains(|op| matches!(op, Op::Batch { .. }));
        let wide_integers = match backend.wide_integers {
            _ if lacks.has_type(I64) => WideIntegers::Missing,
            WideIntegers::Fast => WideIntegers::Fast,
            _ if passes::has_wide_interface(&mut graph) => WideIntegers::Fast,
            // The state of `stablehlo.rng_bit_generator` has 64 bits.
            WideIntegers::Missing if !is_native => {
                lacks = lacks.with_types([I64, U64, F64]);
                WideIntegers::Missing
            }
            _ => WideIntegers::Slow,
        };

        if backend.may_be_iree {
            quirks::iree::refuse_dynamic_batches(&graph)?;
        }
        graph = passes::differentiate(graph)?;
        graph = ops::expand(graph, Expansion { backend, is_native, keeps_sizes })?;
        if backend.reuse != Reuse::ByCall {
            graph = passes::inline_calls(graph)?;
        }
        if !backend.is_xla {
            graph = passes::unroll_running_sums(graph)?;
        }
        if keeps_sizes {
            // IREE cannot schedule a size that is used inside a branch.
            graph = passes::select_branches(graph)?;
        }
        graph = passes::vectorize_batches(graph)?;
        if backend.vectorizer == Vectorizer::InnermostLoop {
            graph = quirks::xla_cpu::merge_short_axes(graph)?;
        }
        if !is_static {
            graph = passes::guard_sizes(graph)?;
        }
        graph = passes::remove_ops(graph, &lacks)?;
        if backend.may_be_iree {
            graph = quirks::iree::scatter_rows(graph)?;
        }
        graph = passes::split_wide_integers(graph, wide_integers)?;
        if !is_static {
            graph = match keeps_sizes {
                true => quirks::iree::index_dynamic_axes(graph)?,
                false => quirks::refinement::keep_refinable(graph)?,
            };
            graph = quirks::refinement::pad_empty_axes(graph, backend.dynamic_sizes)?;
        }
        graph = match backend.may_be_iree {
            false => passes::remove_types(graph, &lacks, None)?,
            true => quirks::iree_vulkan::remove_narrow_types(graph, &lacks)?,
        };
        if keeps_sizes {
            graph = quirks::iree::isolate_loop_state(graph)?;
        }
        // The passes since the first removal may have brought an op back.
        graph = passes::remove_ops(graph, &lacks)?;
        if !is_static {
            graph = passes::make_sizes_explicit(graph, backend.dynamic_sizes)?;
        }
        passes::refuse_lacking(&graph, &lacks)?;
        quirks::interpreter::copy_scatter_operands(graph)
    }
}

#[cfg(test)]
mod tests;
