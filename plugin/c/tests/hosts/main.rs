//! The shared library in its two hosts: a C program, and the real `mlir-opt`.

mod mlir_opt;

use randhlo::{LegalizeOptions, Registry};
use std::{
    path::{Path, PathBuf},
    process::Command,
};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Cargo puts `librandhlo_c.so` beside this program.
fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn legalize(path: &Path) -> String {
    let source = std::fs::read(path).unwrap();
    let legalized = randhlo::legalize(&Registry::standard(), source, &LegalizeOptions::default());
    legalized.unwrap().into_text()
}

#[test]
fn a_c_program_gets_what_rust_gets() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-host");
    stdout(
        Command::new("cc")
            .args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-pthread", "-I"])
            .args(["plugin/c/include", "plugin/c/tests/hosts/host.c"].map(in_repository))
            .arg(library_folder().join("librandhlo_c.so"))
            .arg("-o")
            .arg(&program),
    );
    let sample = in_repository("tests/data/modules/mlp-step-custom-call.generic.mlir");
    let expected = format!("// {}\n{}", env!("CARGO_PKG_VERSION"), legalize(&sample));
    assert_eq!(stdout(Command::new(program).arg(sample)), expected);
}

#[test]
fn the_library_exports_only_its_own_functions_and_needs_no_llvm() {
    let library = library_folder().join("librandhlo_c.so");
    let symbols = stdout(Command::new("nm").args(["-D", "-j", "--defined-only"]).arg(&library));
    let names = [
        "abi_version",
        "free",
        "legalize",
        "lower",
        "private_command",
        "private_request",
        "result_types",
        "signatures",
        "version",
    ];
    assert_eq!(symbols, names.map(|name| format!("randhlo_{name}\n")).concat());
    let dynamic = stdout(Command::new("readelf").arg("-d").arg(&library));
    let mut needed = dynamic.lines().filter(|line| line.contains("NEEDED"));
    assert!(!needed.any(|line| line.contains("LLVM") || line.contains("MLIR")), "{dynamic}");
}
