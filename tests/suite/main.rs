//! The integration tests, as one program because each links MLIR. A folder or file per subject.

mod bits;
mod cache;
mod cipher;
mod dropout;
mod legalize;
mod plain;
mod samplers;
mod sparse;
mod support;
