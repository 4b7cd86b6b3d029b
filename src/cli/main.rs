//! The `randhlo` binary.

use std::env;

fn main() -> std::process::ExitCode {
    let itself = env::current_exe().map_or("randhlo".into(), Into::into);
    randhlo::cli::main(&[itself], env::args_os()).into()
}
