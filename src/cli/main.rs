//! The `randhlo` command.

mod arguments;
mod describe;
mod display;
mod input;
mod module;
mod npy;
mod output;
mod program;
mod run;
mod summary;

use anyhow::Result;
use arguments::{Cli, Command};
use clap::{CommandFactory, Parser};
use module::ModuleFile;
use randhlo::{LegalizeOptions, Registry, TensorType};
use std::process::ExitCode;

fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<()> {
    let registry = Registry::standard();
    match command {
        Command::List { json: false } => output::print(describe::list(&registry)),
        Command::List { json: true } => output::print(describe::json(&registry)),
        Command::Describe { op } => output::print(describe::op(registry.signature(&op)?)),
        Command::Lower { op, types, options, output } => {
            let types: Vec<TensorType> =
                types.iter().map(|ty| ty.parse()).collect::<Result<_, _>>()?;
            let lowered = randhlo::lower(&registry, &options.op(&op)?, &types)?;
            let mut text = lowered.text().to_owned();
            if output.pretty {
                let options = LegalizeOptions::default().file_name(op).pretty(true);
                text = randhlo::legalize(&registry, text, &options)?.into_text();
            }
            output::write_text(output.path.as_deref(), &text)
        }
        Command::Legalize { file, prefix, expand_rng, mode, output } => {
            let (file, target) = (ModuleFile::read(&file)?, mode.target.unwrap_or_default());
            let options = LegalizeOptions::default().prefix(prefix).emit(mode.emit).target(target);
            let options = options.expand_rng(expand_rng).pretty(output.pretty);
            let legalized = file.legalize(&registry, options)?;
            module::warn_of_target(&file.name, legalized.target(), target);
            output::write_text(output.path.as_deref(), legalized.text())
        }
        Command::Run(arguments) => run::run(&registry, &arguments),
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(
                shell,
                &mut arguments::with_op_names(Cli::command(), &registry),
                "randhlo",
                &mut script,
            );
            output::print(script)
        }
    }
}
