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
        Command::Legalize { file, prefix, mode, output } => {
            let options =
                LegalizeOptions::default().prefix(prefix).emit(mode.emit).pretty(output.pretty);
            let legalized = module::legalize(&registry, &file, options)?;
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
