//! The integration tests, as one program because each links MLIR. A folder or file per subject.

mod bits;
mod builder;
mod cache;
mod check;
mod cipher;
mod cli;
mod derivatives;
mod docs;
mod dropout;
mod dynamic;
mod front_doors;
mod keep;
mod legalize;
mod library;
mod literals;
mod other_plugins;
mod plain;
mod runtime;
mod samplers;
mod sparse;
mod support;
mod targets;
mod without;
