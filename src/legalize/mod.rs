//! Replaces the placeholders in a whole module.
//!
//! [`source`] turns a user's file into a module. [`rewrite`] then changes it in four steps: drop
//! the decompositions, call a shared function in place of each placeholder, pass a key to the
//! calls that lack one, and inline the calls of kept ops and those that stock MLIR would reject.

mod attributes;
mod constants;
mod draws;
mod entry;
mod fault;
mod inline;
mod ir;
mod keys;
mod native;
mod options;
mod pass;
mod placeholder;
mod replace;
mod runnable;
mod shard_maps;
mod source;
pub(crate) mod stamp;
mod symbols;
mod threefry;

pub use ir::{print, print_built};
pub use options::LegalizeOptions;
pub use pass::{legalize_module, legalize_pass};

use crate::{Array, Error, Registry, Result, Target, TensorType};
use entry::Entry;
use fault::Fault;
use ir::Node;
use source::Source;
use source::tools::{self, Job};

/// MLIR parses, verifies, prints and frees by recursion. This is ample for the limit on nesting,
/// whatever thread the caller is on; the pages are mapped only when touched.
const STACK_BYTES: usize = 64 << 20;

/// A module with no placeholder left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Legalized {
    text: String,
    entry: Result<Entry>,
    runnable: Result<()>,
    added_key: bool,
    target: Option<Target>,
}

impl Legalized {
    /// The module as MLIR text. It has locations if the source had any.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// [`Self::text`], without a copy.
    pub fn into_text(self) -> String {
        self.text
    }

    /// The module as a binary `HloModuleProto`, which xla-rs loads. This runs jaxlib in a subprocess;
    /// of the options, only [`LegalizeOptions::python`] counts.
    pub fn to_hlo(&self, options: &LegalizeOptions) -> Result<Vec<u8>> {
        self.check_runnable()?;
        if !self.is_static() {
            let message = "HLO has only static sizes, and this module has a dynamic one; \
                give every size, or keep the module as MLIR";
            return Err(Error::unsupported(message));
        }
        tools::run(Job::WriteHlo, self.text.as_bytes(), options)
            .map_err(|fault| fault.into_error(None))
    }

    /// The module as a portable artifact for a StableHLO `version` such as `1.9.0`. With none, it is
    /// for the release of twelve weeks before jaxlib's. This runs jaxlib in a subprocess.
    pub fn to_artifact(&self, version: Option<&str>, options: &LegalizeOptions) -> Result<Vec<u8>> {
        tools::run(Job::WriteArtifact(version), self.text.as_bytes(), options)
            .map_err(|fault| fault.into_error(None))
    }

    /// Whether every size in the module is static, as XLA needs.
    pub fn is_static(&self) -> bool {
        !["<?x", "x?x"].iter().any(|dynamic| self.text.contains(dynamic))
    }

    /// The module with every size static, for a `@main` that is given `operands`. Those that `known`
    /// lists by their places are taken for constants, since a shape may depend on them. This runs
    /// jaxlib in a subprocess.
    pub fn refined(
        &self,
        operands: &[TensorType],
        known: &[(usize, Array)],
        options: &LegalizeOptions,
    ) -> Result<Self> {
        self.check_runnable()?;
        let argument = |(place, ty): (usize, &TensorType)| {
            let arrays = known.iter().filter(|(own, _)| *own == place);
            let values = arrays.flat_map(|(_, array)| array.values()).map(|it| it.to_string());
            format!("tensor<{ty}>={}", Vec::from_iter(values).join(","))
        };
        let arguments = Vec::from_iter(operands.iter().enumerate().map(argument));
        let text = tools::text(Job::Refine(&arguments), self.text.as_bytes(), options);
        let text = text.map_err(|fault| fault.into_error(None))?;
        let refined = legalize(&Registry::new(), text, &LegalizeOptions::default().prefix(""))?;
        Ok(Self { added_key: self.added_key, ..refined })
    }

    /// Whether `@main` gained a `2x2xi32` key as its last argument and its last result.
    pub fn added_key(&self) -> bool {
        self.added_key
    }

    /// The target that the module says it is for. If its ops were lowered for several, that is the
    /// most particular one. A module that never held a placeholder has none.
    pub fn target(&self) -> Option<Target> {
        self.target
    }

    /// The arguments of `@main`. It is an error if there is no `@main`, or if it takes or gives
    /// anything that is not a [`TensorType`].
    pub fn operands(&self) -> Result<&[TensorType]> {
        Ok(&self.entry.as_ref().map_err(Clone::clone)?.operands)
    }

    /// The results of `@main`, each with its `jax.result_info` if it has one. It is an error when
    /// [`Self::operands`] is.
    pub fn results(&self) -> Result<&[(Option<String>, TensorType)]> {
        Ok(&self.entry.as_ref().map_err(Clone::clone)?.results)
    }

    /// Refuses a `@main` that is valid MLIR but that XLA cannot take, and mostly crashes on: one
    /// that is private, or that leads to recursion, to a function without a body, to calls nested
    /// past [`LegalizeOptions::MAX_DEPTH`], or to a draw inside a `reduce`, a `sort` or their like.
    pub fn check_runnable(&self) -> Result<()> {
        self.runnable.clone()
    }
}

/// Replaces every placeholder in a module with its rule's IR, and keeps everything else.
///
/// `source` is MLIR text, bytecode or a portable artifact. For all but text with StableHLO in
/// generic form, this runs jaxlib or `stablehlo-opt` in a subprocess.
///
/// ```
/// use randhlo::{LegalizeOptions, Registry};
///
/// let source = r#"
///     func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
///       %y, %mask = "randhlo.Dropout"(%x) {drop_prob = 0.1, has_side_effect = true}
///           : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xui8>)
///       return %y : tensor<8xf32>
///     }"#;
/// let legalized = randhlo::legalize(&Registry::standard(), source, &LegalizeOptions::default())?;
/// assert!(legalized.text().contains("call @randhlo_Dropout"));
/// assert!(legalized.added_key());
/// # Ok::<_, randhlo::Error>(())
/// ```
pub fn legalize(
    registry: &Registry,
    source: impl AsRef<[u8]>,
    options: &LegalizeOptions,
) -> Result<Legalized> {
    let attempt =
        |source: &Source| stacker::grow(STACK_BYTES, || legalize_source(registry, source, options));
    let name = options.name();
    options.check(registry)?;
    let source = Source::decode(source.as_ref()).map_err(|fault| fault.into_error(Some(name)))?;
    attempt(&source).map_err(|fault| {
        if matches!(source, Source::Bytecode(_)) && options.file_name.is_some() {
            return fault.in_file_without_lines().into_error(Some(name));
        }
        // An op's own location hides its place in the file, so look for that in a second attempt.
        let wants_place = options.file_name.is_some() || !fault.has_position();
        let bare = wants_place.then(|| source.without_locations()).flatten();
        match bare.and_then(|bare| attempt(&bare).err()) {
            Some(in_file) => fault.seen_at(in_file),
            None => fault,
        }
        .into_error(Some(name))
    })
}

fn legalize_source(
    registry: &Registry,
    source: &Source,
    options: &LegalizeOptions,
) -> Result<Legalized, Fault> {
    let (with_locations, name) = (source.has_locations(), Some(options.name()));
    let mut legalized = source.with_module(options, |module| {
        let before = entry::argument_count(module);
        rewrite(registry, module, options)?;
        constants::normalize(module)?;
        if options.inline_shard_maps {
            shard_maps::inline(module);
        }
        Ok(Legalized {
            text: ir::print_module(module, with_locations),
            entry: Entry::of(module),
            runnable: runnable::check(module, registry).map_err(|it| it.into_error(name)),
            added_key: entry::argument_count(module) > before,
            target: stamp::read(module),
        })
    })?;
    if options.pretty {
        let print = Job::Print { with_locations };
        legalized.text = tools::text(print, legalized.text.as_bytes(), options)?;
    }
    Ok(legalized)
}

/// Legalizes `module` and the modules in it, each of which has symbols of its own. After an error
/// the module is half changed.
fn rewrite(registry: &Registry, module: Node, options: &LegalizeOptions) -> Result<(), Fault> {
    let ciphers = threefry::functions(module);
    threefry::mark_loops(module, &ciphers, registry, &options.prefix);
    let find = || placeholder::find(module, &ciphers, registry, options);
    let mut placeholders = find();
    let leaving: Vec<_> = placeholders.iter().map(|placeholder| placeholder.node).collect();
    if symbols::remove_decompositions(module, &leaving) {
        placeholders = find();
    }

    let own = ir::children(module).len();
    let keyless = replace::replace(module, &placeholders, registry, options)?;
    keys::thread(module, &keyless)?;
    if !placeholders.is_empty() {
        if options.target.is_xla() {
            draws::check_for_xla(module, registry)?;
        }
        stamp::write(module, options.target);
    }
    if !options.keep.is_empty() {
        inline::inline_composites(module, &ir::children(module)[own..]);
    }
    if options.inline_in_unregistered {
        inline::inline_in_unregistered(module, &ir::children(module)[own..]);
    }

    let mut nested = ir::descendants(module).into_iter().filter(|&op| ir::is_module(op));
    nested.try_for_each(|inner| rewrite(registry, inner, options))
}
