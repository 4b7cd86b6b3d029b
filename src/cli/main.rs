//! The `randhlo` command.

mod arguments;
mod describe;
mod display;
mod input;
mod npy;
mod output;
mod run;
mod summary;

use anyhow::Result;
use arguments::{Cli, Command};
use clap::{CommandFactory, Parser};
use randhlo::{Registry, TensorType};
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
            output::write_text(output.as_deref(), lowered.text())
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
