//! The integration tests, as one program because each links MLIR. A folder or file per subject.

mod bits;
mod support;
