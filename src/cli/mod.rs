//! The `randhlo` command, for the binary and for the Python package. It is no part of the API.

mod arguments;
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
use std::ffi::OsString;

/// Runs the command for `arguments`, the first of which is its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Cli::try_parse_from(arguments) {
        Ok(cli) => execute(cli.command),
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => output::print_with(|| help.print()),
    };
    outcome.inspect_err(|error| output::error(format!("{error:#}"))).map_or(1, |()| 0)
}

fn execute(command: Command) -> Result<()> {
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
            module::warn_of_dynamic_loop(lowered.text(), call.chosen_target());
            if !output.pretty && output.format == Format::Mlir {
                return output::write(output.path.as_deref(), lowered.text().as_bytes());
            }
            let options = LegalizeOptions::default().file_name(op).pretty(output.pretty);
            module::write(&randhlo::legalize(&registry, lowered.text(), &options)?, &output)
        }
        Command::Legalize { file, prefix, expand_rng, mode, output } => {
            let (file, target) = (ModuleFile::read(&file)?, mode.target.unwrap_or_default());
            let options = LegalizeOptions::default().prefix(prefix).emit(mode.emit).target(target);
            let options = options.expand_rng(expand_rng).pretty(output.pretty);
            let legalized = file.legalize(&registry, options)?;
            module::warn_of_target(&file.name, legalized.target(), target);
            module::warn_of_dynamic_loop(legalized.text(), target);
            module::write(&legalized, &output)
        }
        Command::Run(arguments) => run::run(&registry, &arguments),
        Command::Completions { shell } => {
            let (mut command, mut script) =
                (arguments::with_op_names(Cli::command(), &registry), vec![]);
            clap_complete::generate(shell, &mut command, "randhlo", &mut script);
            output::print(script)
        }
    }
}
