//! The `randhlo` binary.

fn main() -> std::process::ExitCode {
    randhlo::cli::main(std::env::args_os()).into()
}
