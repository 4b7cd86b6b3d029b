use crate::{Emit, Error, Op, Registry, Result, Target};
use std::path::PathBuf;

/// How to [`legalize`](crate::legalize()).
///
/// ```
/// # use randhlo::{Emit, LegalizeOptions};
/// let options = LegalizeOptions::default().prefix("mge.").emit(Emit::Native).file_name("step.mlir");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct LegalizeOptions {
    pub(super) prefix: String,
    pub(super) emit: Emit,
    pub(super) target: Target,
    pub(super) without: Vec<String>,
    pub(super) keep: Vec<String>,
    pub(super) expand_rng: bool,
    pub(super) file_name: Option<String>,
    pub(super) pretty: bool,
    pub(super) python: Option<PathBuf>,
    pub(super) inline_in_unregistered: bool,
    pub(super) inline_shard_maps: bool,
}

impl Default for LegalizeOptions {
    fn default() -> Self {
        Self {
            prefix: Self::DEFAULT_PREFIX.into(),
            emit: Emit::default(),
            target: Target::default(),
            without: vec![],
            keep: vec![],
            expand_rng: false,
            file_name: None,
            pretty: false,
            python: None,
            inline_in_unregistered: false,
            inline_shard_maps: false,
        }
    }
}

impl LegalizeOptions {
    /// What a placeholder's name starts with, unless [`Self::prefix`] says otherwise.
    pub const DEFAULT_PREFIX: &str = "randhlo.";
    /// The largest source, and the largest that its aliases may expand to.
    pub const MAX_BYTES: usize = 1 << 30;
    /// How deep the brackets of a source may nest, counted through its aliases.
    pub const MAX_DEPTH: usize = 1000;

    /// What a placeholder's name starts with. An unknown name under a prefix is an error; under
    /// the empty prefix it is no placeholder.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How random bits are spelled.
    pub fn emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }

    /// The backend to lower for.
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// What the backend lacks. See [`Op::without`].
    pub fn without(self, features: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { without: features.into_iter().map(Into::into).collect(), ..self }
    }

    /// The ops that stay for the backend's own kernels. See [`Op::keep`].
    pub fn keep(self, ops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keep: ops.into_iter().map(Into::into).collect(), ..self }
    }

    /// Also replaces `stablehlo.rng_bit_generator`, with the bits and the state that XLA's CPU
    /// backend gives. A target other than XLA's implies it, unless that op is [kept](Self::keep).
    pub fn expand_rng(self, expand_rng: bool) -> Self {
        Self { expand_rng, ..self }
    }

    /// The name of the source's file, for errors and locations. With one, an error gives the place
    /// in that file and then the op's own location; without, it gives the latter if there is one.
    pub fn file_name(self, name: impl Into<String>) -> Self {
        Self { file_name: Some(name.into()), ..self }
    }

    /// Prints StableHLO's pretty form, which takes jaxlib or `stablehlo-opt`.
    pub fn pretty(self, pretty: bool) -> Self {
        Self { pretty, ..self }
    }

    /// The first Python in which to look for jaxlib.
    pub fn python(self, interpreter: impl Into<PathBuf>) -> Self {
        Self { python: Some(interpreter.into()), ..self }
    }

    /// Inlines a rule where its placeholder is inside an unregistered op with one region, such as
    /// a `shard_map`. The verifier of an MLIR without StableHLO rejects a call there. On XLA the
    /// inlined form compiles and runs slower, so set this only for such a verifier.
    pub fn inline_in_unregistered(self, inline: bool) -> Self {
        Self { inline_in_unregistered: inline, ..self }
    }

    /// Whether it asks for `stablehlo.rng_bit_generator` where that is being removed.
    pub fn ignores_emit(&self) -> bool {
        self.emit == Emit::Native && (self.expand_rng || self.applied(Op::new("")).ignores_emit())
    }

    pub(super) fn check(&self, registry: &Registry) -> Result<()> {
        if self.expand_rng && self.keeps_rng() {
            return Err(Error::input("`rng_bit_generator` cannot be both expanded and kept"));
        }
        registry.check_options(&self.applied(Op::new("")))
    }

    fn keeps_rng(&self) -> bool {
        self.keep.iter().any(|name| name == "rng_bit_generator")
    }

    pub(super) fn expands_rng(&self) -> bool {
        let is_lacking = self.without.iter().any(|name| name == "rng_bit_generator");
        self.expand_rng || is_lacking || !self.target.is_xla() && !self.keeps_rng()
    }

    /// `op`, to be lowered as these options say.
    pub(super) fn applied(&self, op: Op) -> Op {
        // Native bits would bring back the op that is being expanded.
        let emit = if self.expand_rng { Emit::Fused } else { self.emit };
        op.emit(emit).target(self.target).without(&self.without).keep(&self.keep)
    }

    /// Replaces each `shard_map` over one device with its body, which [`runtime`](crate::runtime)
    /// needs. Only [`legalize`](crate::legalize()) does it.
    pub fn inline_shard_maps(self, inline: bool) -> Self {
        Self { inline_shard_maps: inline, ..self }
    }

    pub(super) fn name(&self) -> &str {
        self.file_name.as_deref().unwrap_or("<input>")
    }
}
