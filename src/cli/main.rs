//! The `randhlo` binary.

use std::env;

fn main() -> std::process::ExitCode {
    let itself = env::current_exe().map_or("randhlo".into(), Into::into);
    let host = randhlo::cli::Host { itself: vec![itself], package: None };
    randhlo::cli::main(&host, env::args_os()).into()
}
