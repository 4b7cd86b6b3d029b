//! The command line, and its help.

use anyhow::{Context, Result, bail};
use clap::{
    Args, Parser, Subcommand, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use randhlo::{Emit, LegalizeOptions, Op, Registry, Target, Value, hlo::quoted};
use std::path::PathBuf;

/// Lowers random ops and dropout to StableHLO, and runs them on XLA.
#[derive(Parser)]
#[command(
    name = "randhlo",
    version,
    after_help = "\
Examples:
  randhlo describe Dropout
  randhlo lower Dropout 4x8xf32 --attr drop_prob=0.25
  randhlo run Dropout 4x8xf32=1 --attr drop_prob=0.25 --seed 42
  randhlo legalize step.mlir -o legal.mlir"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the ops
    List {
        /// Print every signature as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show an op's operands, attributes and results
    Describe {
        /// An op from `randhlo list`
        op: String,
    },
    /// Print a StableHLO module whose @main computes one op
    #[command(after_help = "\
Examples:
  randhlo lower Dropout 4x8xf32 --attr drop_prob=0.25
  randhlo lower Dropout 4x8xf32 --attr drop_prob=0.25 --target xla-gpu
  randhlo lower DropoutBackward 'bf16[4,8]' 32xui8 --attr drop_prob=0.25 -o backward.mlir
  randhlo lower RngBitGenerator 3xui64 --attr shape=4x8 --attr algorithm=philox --emit native")]
    Lower {
        /// An op from `randhlo list`
        op: String,
        /// The operands' types, like 4x8xf32 or f32[4,8]; a key that is left out is 2x2xi32
        #[arg(value_name = "TYPE")]
        types: Vec<String>,
        #[command(flatten)]
        options: OpOptions,
        #[command(flatten)]
        output: ModuleOutput,
    },
    /// Replace the placeholders in a module with StableHLO
    #[command(after_help = "\
A placeholder is `stablehlo.custom_call @randhlo.OP`, `stablehlo.composite \"randhlo.OP\"`, the op
`\"randhlo.OP\"` or the stateful `stablehlo.rng`. If one draws without a key, @main gains a 2x2xi32
key as its last argument and its last result.

Examples:
  randhlo legalize step.mlir -o legal.mlir
  randhlo legalize step.mlirbc --emit native --pretty
  randhlo legalize step.mlir --target portable
  export-model | randhlo legalize - --prefix mge.")]
    Legalize {
        /// MLIR text, bytecode or a portable artifact; - is stdin
        file: PathBuf,
        /// What a placeholder's name starts with; under an empty prefix, unknown names pass through
        #[arg(long, value_name = "P", default_value = LegalizeOptions::DEFAULT_PREFIX)]
        prefix: String,
        /// Also replace stablehlo.rng_bit_generator, with XLA's bits; a target other than XLA's implies it
        #[arg(long)]
        expand_rng: bool,
        #[command(flatten)]
        mode: Mode,
        #[command(flatten)]
        output: ModuleOutput,
    },
    /// Run an op, or the @main of a module, on a PJRT plugin
    #[command(after_help = "\
Examples:
  randhlo run Dropout 4x8xf32=1 --attr drop_prob=0.25 --seed 42
  randhlo run Dropout x.npy --attr drop_prob=0.1 -o out.npz
  randhlo run RngBitGenerator 2xui64=1,2 --attr shape=4 --attr dtype=ui64
  randhlo run step.mlir weights.npy 4x8xf32=1 --seed 7 --steps 10")]
    Run(Run),
    /// Check a backend against the known answers, or find out what it lacks
    #[command(after_help = "\
A runner is started as `COMMAND MODULE.mlir INPUTS.npz OUTPUTS.npz`, with no shell. It must run
@main on the arrays named 0, 1 and so on, and save the results under such names.

Examples:
  randhlo check --plugin libmy_pjrt.so
  randhlo check --runner 'python iree_runner.py' --probe
  randhlo check Dropout Normal --runner 'python iree_runner.py' --without f64 --keep Dropout
  randhlo check --export cases")]
    Check(Check),
    /// Run a module on a PJRT plugin, as a runner of `check` does
    RunCase(RunCase),
    /// Print how to build against the C library that the wheel holds
    #[command(after_help = "\
Examples:
  cc host.c $(randhlo config --cflags --libs)
  cmake -B build -Drandhlo_DIR=\"$(randhlo config --cmake-dir)\"")]
    Config(super::config::Wanted),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(randhlo completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct ModuleOutput {
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Mlir)]
    pub format: Format,
    /// The StableHLO version that an artifact is for, like 1.9.0 [default: one that is 12 weeks old]
    #[arg(long, value_name = "V")]
    pub stablehlo_version: Option<String>,
    /// Print StableHLO's pretty form; this takes jaxlib or stablehlo-opt
    #[arg(long)]
    pub pretty: bool,
    /// Write to this file instead of stdout
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// StableHLO as MLIR text
    Mlir,
    /// A binary HloModuleProto, as xla-rs reads it; this takes jaxlib
    Hlo,
    /// A portable artifact, which other versions of StableHLO can read; this takes jaxlib
    Artifact,
}

#[derive(Args)]
pub struct Run {
    /// An op from `randhlo list`, or a module to legalize first; - is stdin
    #[arg(value_name = "OP|FILE")]
    pub op: String,
    /// The operands: .npy files, or literals like 2xui64=1,2 and 4x8xf32=1 (all ones)
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<String>,
    #[command(flatten)]
    pub options: OpOptions,
    /// What a placeholder's name starts with in FILE
    #[arg(long, value_name = "P", default_value = LegalizeOptions::DEFAULT_PREFIX)]
    pub prefix: String,
    /// The key, when it is not among the inputs: (key N, counter 0) [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = seed)]
    pub seed: Option<u64>,
    /// Run N times, feeding the returned key back, and show the last results
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: u64,
    #[command(flatten)]
    pub plugin: Plugin,
    /// Save the results by name instead of printing them; bf16 is saved as f32
    #[arg(short, long, value_name = "OUT.npz")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// Check only these ops
    #[arg(id = "op", value_name = "OP")]
    pub ops: Vec<String>,
    #[command(flatten)]
    pub plugin: Plugin,
    /// A command that compiles and runs each case, in place of a plugin
    #[arg(long, value_name = "COMMAND", conflicts_with = "Plugin")]
    pub runner: Option<String>,
    #[command(flatten)]
    pub mode: Mode,
    /// Try each feature on a small module, and print the --without that the backend needs
    #[arg(long, conflicts_with_all = ["op", "export", "keep"])]
    pub probe: bool,
    /// Write the cases into this folder, and run nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["runner", "Plugin"])]
    pub export: Option<PathBuf>,
    /// The folder that gets the files of each case that fails
    #[arg(long, value_name = "DIR", default_value = "randhlo-failures")]
    pub failures: PathBuf,
    /// How long one case may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    pub timeout: u64,
    /// How many cases run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: u16,
}

#[derive(Args)]
pub struct RunCase {
    #[command(flatten)]
    pub plugin: Plugin,
    /// StableHLO with no placeholder
    pub module: PathBuf,
    /// An .npz of the arguments, named 0, 1 and so on
    pub inputs: PathBuf,
    /// The .npz to write the results to
    pub outputs: PathBuf,
}

#[derive(Args)]
pub struct Plugin {
    /// The PJRT plugin [default: $RANDHLO_PJRT_PLUGIN, else the one in the user's data folder]
    #[arg(long = "plugin", value_name = "PATH")]
    pub path: Option<PathBuf>,
    /// An option of the plugin's client: 4, 0.5, true, [0,1] or text; quotes make text of any of them
    #[arg(long = "plugin-option", value_name = "NAME=VALUE")]
    pub options: Vec<String>,
}

#[derive(Args)]
pub struct OpOptions {
    /// An attribute: a number, true or false, a word, or a list
    #[arg(long = "attr", value_name = "NAME=VALUE")]
    pub attributes: Vec<String>,
    #[command(flatten)]
    pub mode: Mode,
}

#[derive(Args)]
pub struct Mode {
    /// Random bits from plain integer ops, or from stablehlo.rng_bit_generator; the results are identical
    #[arg(long, default_value = "fused", value_parser = PossibleValuesParser::new(["fused", "native"]).try_map(|mode| mode.parse::<Emit>()))]
    pub emit: Emit,
    /// The backend to lower for [default: xla-cpu; a plugin's own; portable for a runner]
    #[arg(long, value_parser = targets())]
    pub target: Option<Target>,
    /// What the backend lacks: StableHLO ops like `case`, element types like `ui8`, or `unsigned`
    #[arg(long, value_name = "A,B")]
    without: Vec<String>,
    /// The ops that stay composites for the backend's own kernels, or `all`; also `rng_bit_generator`
    #[arg(long, value_name = "A,B")]
    keep: Vec<String>,
}

impl Mode {
    pub fn without(&self) -> Vec<&str> {
        items(&self.without)
    }

    /// The op `name`, to be lowered in this mode.
    pub fn op(&self, name: &str) -> Op {
        let op = Op::new(name).emit(self.emit).target(self.target.unwrap_or_default());
        op.without(self.without()).keep(items(&self.keep))
    }

    pub fn legalize_options(&self) -> LegalizeOptions {
        let options =
            LegalizeOptions::default().emit(self.emit).target(self.target.unwrap_or_default());
        options.without(self.without()).keep(items(&self.keep))
    }
}

/// The items of every use of an option that takes a list.
fn items(lists: &[String]) -> Vec<&str> {
    lists.iter().flat_map(|list| list.split([',', ' '])).filter(|item| !item.is_empty()).collect()
}

fn targets() -> impl TypedValueParser<Value = Target> {
    let names = Target::ALL.iter().map(|target| target.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Target>())
}

impl OpOptions {
    pub fn op(&self, name: &str) -> Result<Op> {
        let mut op = self.mode.op(name);
        for attribute in &self.attributes {
            let Some((name, value)) = attribute.split_once('=') else {
                bail!("--attr takes NAME=VALUE, got {}", quoted(attribute));
            };
            let name = name.trim();
            if op.get(name).is_some() {
                bail!("the attribute {} is given twice", quoted(name));
            }
            let value: Value =
                value.parse().with_context(|| format!("attribute {}", quoted(name)))?;
            op = op.attr(name, value);
        }
        Ok(op)
    }
}

/// A negative seed is its 64 bits in two's complement.
fn seed(text: &str) -> Result<u64, &'static str> {
    let parsed = text.parse().or_else(|_| text.parse().map(i64::cast_unsigned));
    parsed.map_err(|_| "expected an integer of 64 bits")
}

/// Lets a shell complete op names. Parsing does without this, to give its own message for a slip.
pub fn with_op_names(command: clap::Command, registry: &Registry) -> clap::Command {
    let names = PossibleValuesParser::new(registry.signatures().map(|signature| signature.name()));
    let complete = |subcommand: clap::Command| {
        subcommand.mut_args(|argument| match argument.get_id() == "op" {
            true => argument.value_parser(names.clone()),
            false => argument,
        })
    };
    command.mut_subcommands(complete)
}
