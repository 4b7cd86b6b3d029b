//! The passes from a rule's graph to the StableHLO that one backend gets.

use crate::{
    Backend, Reuse, Vectorizer,
    ops::{self, Expansion},
    quirks,
};
use randhlo_hlo::{
    Builder, Error, Graph, Op, Result, Tensor,
    passes::{self, DynamicSizes},
    quoted,
};
use std::{fmt, str::FromStr};

/// The backend that IR is written for. Every target gives the same values, up to rounding.
#[derive(Clone, Copy)]
pub struct Target {
    backend: &'static Backend,
    /// Whether it is one of [`Self::ALL`].
    is_standard: bool,
}

#[expect(non_upper_case_globals, reason = "they read as the cases of a choice")]
impl Target {
    /// XLA's CPU backend, the default. This form is many times slower anywhere else.
    pub const XlaCpu: Self = Self { backend: &Backend::XLA_CPU, is_standard: true };
    /// XLA's CUDA and ROCm backends.
    pub const XlaGpu: Self = Self { backend: &Backend::XLA_GPU, is_standard: true };
    /// Any other backend: no vendor attribute, no `rng_bit_generator`, and no 64-bit type unless
    /// the op's own operands or results have one.
    pub const Portable: Self = Self { backend: &Backend::PORTABLE, is_standard: true };
    /// The targets that have a name at every front door, from the most particular to the most general.
    pub const ALL: &[Self] = &[Self::XlaCpu, Self::XlaGpu, Self::Portable];

    /// The target for a backend of your own.
    pub const fn new(backend: &'static Backend) -> Self {
        Self { backend, is_standard: false }
    }

    /// The target for a platform as PJRT and JAX name it, such as `cpu` or `cuda`.
    pub fn for_platform(platform: &str) -> Self {
        let serves =
            |it: &Self| it.backend.platforms.iter().any(|own| own.eq_ignore_ascii_case(platform));
        Self::ALL.iter().copied().find(serves).unwrap_or(Self::Portable)
    }

    /// The name on the command line, such as `xla-gpu`.
    pub fn name(self) -> &'static str {
        self.backend.name
    }

    /// Whether the backend is XLA's. See [`Backend::is_xla`].
    pub fn is_xla(self) -> bool {
        self.backend.is_xla
    }

    /// Records `body`, and adds the form of it that suits this target. `body` may use only its
    /// arguments, which stand for `operands`.
    pub fn lower<'b>(
        self,
        emit: Emit,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        builder.compile(operands, body, |graph| self.run_passes(emit, graph))
    }

    fn run_passes(self, emit: Emit, mut graph: Graph) -> Result<Graph> {
        let (backend, is_static) = (self.backend, graph.is_static());
        let keeps_sizes = !is_static && backend.dynamic_sizes == DynamicSizes::Kept;
        // `stablehlo.rng_bit_generator` takes one key, and a static shape.
        let is_plain = is_static && !graph.contains(|op| matches!(op, Op::Batch { .. }));
        let has_generator =
            backend.is_xla && backend.wide_integers != passes::WideIntegers::Missing;
        let is_native = emit == Emit::Native && has_generator && is_plain;

        graph = passes::differentiate(graph)?;
        graph = ops::expand(graph, Expansion { backend, is_native, keeps_sizes })?;
        if backend.reuse != Reuse::ByCall {
            graph = passes::inline_calls(graph)?;
        }
        if !backend.is_xla {
            graph = passes::unroll_running_sums(graph)?;
        }
        if keeps_sizes {
            graph = quirks::iree::select_branches(graph)?;
        }
        graph = passes::vectorize_batches(graph)?;
        if backend.vectorizer == Vectorizer::InnermostLoop {
            graph = quirks::xla_cpu::merge_short_axes(graph)?;
        }
        graph = passes::split_wide_integers(graph, backend.wide_integers)
            .map_err(|error| error.within(format_args!("the target {self} cannot express it")))?;
        if !is_static {
            graph = match keeps_sizes {
                true => quirks::iree::index_dynamic_axes(graph)?,
                false => quirks::refinement::keep_refinable(graph)?,
            };
            graph = quirks::refinement::pad_empty_axes(graph, backend.dynamic_sizes)?;
            graph = passes::guard_sizes(graph)?;
            graph = passes::make_sizes_explicit(graph, backend.dynamic_sizes)?;
        }
        quirks::interpreter::copy_scatter_operands(graph)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::XlaCpu
    }
}

/// Targets are told apart by their names.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.is_standard) == (other.name(), other.is_standard)
    }
}

impl Eq for Target {}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == text).ok_or_else(|| {
            let known = randhlo_hlo::alternatives(Self::ALL);
            Error::input(format!("unknown target {}; expected {known}", quoted(text)))
        })
    }
}

/// How random bits are spelled in the IR. The bits are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// Plain integer ops, tuned for speed.
    #[default]
    Fused,
    /// `stablehlo.rng_bit_generator`, on a target that has it.
    Native,
}

impl fmt::Display for Emit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(if *self == Self::Fused { "fused" } else { "native" })
    }
}

impl FromStr for Emit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = [Self::Fused, Self::Native].into_iter().find(|emit| emit.to_string() == text);
        found.ok_or_else(|| {
            Error::input(format!("emit must be fused or native, got {}", quoted(text)))
        })
    }
}

#[cfg(test)]
mod tests;
