//! Runs the output of `randhlo lower --format hlo`, or of `legalize`, with the `xla` crate.

use std::path::Path;
use xla::{HloModuleProto, Literal, PjRtClient, PjRtLoadedExecutable, Result, XlaComputation};

/// A compiled module.
pub struct Program(PjRtLoadedExecutable);

impl Program {
    /// Compiles the binary HloModuleProto at `path`.
    pub fn load(client: &PjRtClient, path: &Path) -> Result<Self> {
        let module = HloModuleProto::from_proto_file(path, true)?;
        Ok(Self(client.compile(&XlaComputation::from_proto(&module))?))
    }

    /// Takes the arguments of `@main`, and gives its results in their order.
    pub fn run(&self, arguments: &[Literal]) -> Result<Vec<Literal>> {
        let mut results = vec![];
        for buffer in self.0.execute(arguments)?.iter().flatten() {
            // Some releases of XLA give several results as one tuple.
            match buffer.to_literal_sync()? {
                tuple if tuple.shape()?.is_tuple() => results.extend(tuple.to_tuple()?),
                array => results.push(array),
            }
        }
        Ok(results)
    }
}
