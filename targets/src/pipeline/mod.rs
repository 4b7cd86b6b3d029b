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
    DType::{F64, I8, I64, U32, U64},
    Graph, Op, Result, Tensor,
    passes::{self, CostlyBranches, DynamicSizes, Features, WideIntegers},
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
        let passes = |graph| self.run_passes(graph, lacks, is_native, request.is_on_one_device);
        builder.compile(operands, body, passes)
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

    /// How the graph is to compute with 64-bit integers. This adds the 64-bit types that it may not use
    /// to `lacks`. A backend that gives or takes such a type has it, whatever its target assumes.
    fn wide_types(self, graph: &mut Graph, lacks: &mut Features, is_native: bool) -> WideIntegers {
        let interface = passes::interface_types(graph);
        let (has_floats, has_integers) =
            (interface.contains(&F64), interface.contains(&I64) || interface.contains(&U64));
        let assumed = self.backend.wide_integers;
        match assumed {
            _ if lacks.has_type(I64) => WideIntegers::Missing,
            _ if has_integers => WideIntegers::Fast,
            // The state of `stablehlo.rng_bit_generator` has 64 bits.
            WideIntegers::Missing if is_native => WideIntegers::Slow,
            WideIntegers::Missing if !has_floats => {
                lacks.add_types([I64, U64, F64]);
                assumed
            }
            _ => assumed,
        }
    }

    fn run_passes(
        self,
        mut graph: Graph,
        mut lacks: Features,
        is_native: bool,
        is_on_one_device: bool,
    ) -> Result<Graph> {
        let (backend, is_static) = (self.backend, graph.is_static());
        let keeps_sizes = !is_static && backend.dynamic_sizes == DynamicSizes::Kept;
        let is_plain = is_static && !graph.contains(|op| matches!(op, Op::Batch { .. }));
        // `stablehlo.rng_bit_generator` takes one key, and a static shape.
        let is_native = is_native && is_plain;
        // The tiled forms need more ops than the plain ones, and IREE lacks none of them.
        let is_tiled =
            backend.may_be_iree && is_plain && !lacks.has_any_op() && !lacks.has_type(I8);
        let reshapes_loops = is_on_one_device && backend.vectorizer == Vectorizer::InnermostLoop;
        let wide_integers = self.wide_types(&mut graph, &mut lacks, is_native);

        if backend.may_be_iree {
            quirks::iree::refuse_dynamic_loops(&graph)?;
        }
        graph = passes::differentiate(graph)?;
        let how = Expansion { backend, is_native, is_tiled, keeps_sizes, reshapes_loops };
        graph = ops::expand(graph, how)?;
        if backend.reuse != Reuse::ByCall || is_tiled {
            let is_copied = if is_tiled { quirks::iree_cpu::may_be_large } else { |_: &_| false };
            graph = passes::inline_calls(graph, is_copied)?;
        }
        if !backend.is_xla {
            graph = passes::unroll_running_sums(graph)?;
        }
        if keeps_sizes {
            // IREE cannot schedule a size that is used inside a branch.
            graph = passes::select_branches(graph)?;
        }
        // Turns need more ops than a plain batch, and one of them may be lacking.
        let costly_branches =
            if lacks.has_any_op() { CostlyBranches::Together } else { backend.costly_branches };
        graph = passes::vectorize_batches(graph, costly_branches)?;
        if backend.vectorizer == Vectorizer::InnermostLoop {
            graph = quirks::xla_cpu::merge_short_axes(graph)?;
            graph = quirks::xla_cpu::vectorize_gathered_rows(graph)?;
        }
        if reshapes_loops {
            graph = quirks::xla_cpu::split_odd_vectors(graph)?;
        }
        if !is_static {
            graph = passes::guard_sizes(graph)?;
        }
        if backend.may_be_iree {
            // IREE's own sort takes n² steps in one thread, and Mesa's driver for a CPU cuts that short.
            graph = passes::sort_in_parallel(graph)?;
            graph = quirks::iree::flatten_around_nested_loops(graph)?;
            graph = quirks::iree::scatter_rows(graph)?;
        }
        graph = passes::remove_ops(graph, &lacks)?;
        if backend.may_be_iree {
            graph = quirks::iree::guard_precision(graph)?;
            graph = quirks::iree::copy_returned_operands(graph)?;
        }
        graph = passes::split_wide_integers(graph, wide_integers)?;
        if !is_static {
            graph = match keeps_sizes {
                true => quirks::iree::index_dynamic_axes(graph)?,
                false => quirks::refinement::keep_refinable(graph)?,
            };
            graph = quirks::refinement::pad_empty_axes(graph, backend.dynamic_sizes)?;
        }
        if keeps_sizes && backend.may_be_iree {
            graph = quirks::iree::anchor_fillings(graph)?;
        }
        graph = match backend.may_be_iree {
            true => quirks::iree_vulkan::remove_narrow_types(graph, &lacks)?,
            false => passes::remove_types(graph, &lacks, None)?,
        };
        if let Some(needs_map) = backend.needs_map.filter(|_| !lacks.has_op("map")) {
            graph = match is_tiled {
                true => quirks::iree_cpu::fuse_and_unroll(graph, needs_map, &lacks)?,
                false => passes::fuse_into_maps(graph, needs_map, &|x| x)?,
            };
        }
        if backend.may_be_iree {
            if !lacks.has_op("map") {
                graph = quirks::iree_vulkan::widen_flags_at_once(graph)?;
            }
            graph = quirks::iree_vulkan::expand_narrow_ops(graph)?;
        }
        if keeps_sizes {
            graph = quirks::iree::isolate_loop_state(graph)?;
        }
        if backend.may_be_iree {
            quirks::iree::refuse_lacking_fences(&graph, &lacks)?;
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
