//! The `randhlo` command, for the binary and for the Python package. It is no part of the API.

mod arguments;
mod check;
mod config;
mod describe;
mod display;
mod draft;
mod input;
mod module;
mod npy;
mod output;
mod plugin;
mod program;
mod run;
mod summary;

use anyhow::Result;
use arguments::{Cli, Command, Format};
use clap::{CommandFactory, Parser};
use module::ModuleFile;
use randhlo::{LegalizeOptions, Registry, TensorType};
use std::{ffi::OsString, path::PathBuf};

/// The program that holds the command.
pub struct Host {
    /// The command line that starts it in another process.
    pub itself: Vec<OsString>,
    /// The folder of the Python package, if that is what holds it.
    pub package: Option<PathBuf>,
}

/// Runs the command for `arguments`, the first of which is its name, and gives its exit status.
pub fn main(host: &Host, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Cli::try_parse_from(arguments) {
        Ok(cli) => execute(cli.command, host),
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => output::print_with(|| help.print()),
    };
    match outcome {
        Ok(()) => return 0,
        Err(error) if error.is::<check::SomeFailed>() => {}
        Err(error) => output::error(format!("{error:#}")),
    }
    1
}

fn execute(command: Command, host: &Host) -> Result<()> {
    let registry = Registry::standard();
    match command {
        Command::List { json: false } => output::print(describe::list(&registry)),
        Command::List { json: true } => output::print(randhlo::signatures_json(&registry)),
        Command::Describe { op } => output::print(describe::op(&registry, &op)?),
        Command::Lower { op, types, options, output } => {
            let types: Vec<TensorType> =
                types.iter().map(|ty| ty.parse()).collect::<Result<_, _>>()?;
            let call = options.op(&op)?;
            let lowered = randhlo::lower(&registry, &call, &types)?;
            module::warn_of_emit(call.ignores_emit());
            if !output.pretty && output.format == Format::Mlir && output.stablehlo_version.is_none()
            {
                return output::write(output.path.as_deref(), lowered.text().as_bytes());
            }
            // With no rule to know it by, a kept op is no placeholder.
            let options = LegalizeOptions::default().prefix("").file_name(op).pretty(output.pretty);
            module::write(&randhlo::legalize(&Registry::new(), lowered.text(), &options)?, &output)
        }
        Command::Legalize { file, prefix, expand_rng, mode, output } => {
            let (file, target) = (ModuleFile::read(&file)?, mode.target.unwrap_or_default());
            let options = mode.legalize_options().prefix(prefix).expand_rng(expand_rng);
            let legalized = file.legalize(&registry, options.clone().pretty(output.pretty))?;
            module::warn_of_target(&file.name, legalized.target(), target);
            module::warn_of_emit(options.ignores_emit());
            module::write(&legalized, &output)
        }
        Command::Run(arguments) => run::run(&registry, &arguments),
        Command::Check(arguments) => check::check(&registry, &arguments, &host.itself),
        Command::RunCase(arguments) => check::run_case(&arguments),
        Command::Config(wanted) => output::print(config::lines(&wanted, host.package.as_deref())?),
        Command::Completions { shell } => {
            let (mut command, mut script) =
                (arguments::with_op_names(Cli::command(), &registry), vec![]);
            clap_complete::generate(shell, &mut command, "randhlo", &mut script);
            output::print(script)
        }
    }
}
