//! Whole modules.

mod command;
mod errors;
mod files;
mod foreign;
mod forms;
mod interface;
mod keys;
mod limits;
mod mutations;
mod native;
mod pass;
mod recomputed;
mod regions;
mod samples;
mod structure;
mod threefry;

use crate::support::{CLIENT, REGISTRY};
use randhlo::{Array, LegalizeOptions, Legalized};
use std::path::{Path, PathBuf};

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/modules").join(name)
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(sample_path(name)).unwrap()
}

/// Writes out the types that the tests abbreviate.
fn mlir(text: &str) -> String {
    let types = [
        ("$x", "tensor<8xf32>"),
        ("$mask", "tensor<8xui8>"),
        ("$key", "tensor<2x2xi32>"),
        ("$bits", "tensor<4xui32>"),
        ("$int", "tensor<i32>"),
        ("$flag", "tensor<i1>"),
    ];
    types.iter().fold(text.to_owned(), |text, (short, long)| text.replace(short, long))
}

/// A module whose `@main` returns the `%r` that `body` makes from `%x` and `%key`.
fn main_of(body: &str) -> String {
    mlir(&format!("func.func @main(%x: $x, %key: $key) -> $x {{\n{body}\nreturn %r#0 : $x\n}}"))
}

fn attempt(source: impl AsRef<[u8]>) -> randhlo::Result<Legalized> {
    randhlo::legalize(&REGISTRY, source, &LegalizeOptions::default().file_name("m.mlir"))
}

/// Also checks that a second run changes nothing.
fn legalize_with(source: impl AsRef<[u8]>, options: &LegalizeOptions) -> Legalized {
    let once = |source: &[u8]| {
        randhlo::legalize(&REGISTRY, source, options).unwrap_or_else(|error| panic!("{error}"))
    };
    let legalized = once(source.as_ref());
    assert_eq!(once(legalized.text().as_bytes()).text(), legalized.text());
    legalized
}

fn legalize(source: impl AsRef<[u8]>) -> String {
    legalize_with(source, &LegalizeOptions::default()).into_text()
}

fn run(module: &str, inputs: &[Array]) -> Vec<Array> {
    let results = CLIENT.compile(module).and_then(|executable| executable.run(inputs));
    results.unwrap_or_else(|error| panic!("{error}\n{module}"))
}

/// The text after StableHLO's own parser and verifier have accepted it.
fn verified(module: &str) -> String {
    let options = LegalizeOptions::default().pretty(true);
    randhlo::legalize(&REGISTRY, module, &options).unwrap_or_else(|it| panic!("{it}")).into_text()
}

/// The one line that holds `part`.
fn line_with<'t>(text: &'t str, part: &str) -> &'t str {
    match text.lines().filter(|line| line.contains(part)).collect::<Vec<_>>()[..] {
        [line] => line,
        ref lines => panic!("{} lines have {part} in\n{text}", lines.len()),
    }
}
