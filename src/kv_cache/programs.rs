//! The cache ops, each compiled once for the types that it meets.

use crate::{
    Array, Op, Registry, TensorType,
    runtime::{Argument, Buffer, Executable, Result},
};
use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, PoisonError},
};

type Call = (&'static str, Vec<TensorType>);

/// A cache shares these with its duplicates.
#[derive(Debug, Default)]
pub(super) struct Programs(Mutex<HashMap<Call, Arc<Executable>>>);

/// An op that lacks only its first operand, the cache. Compiling and uploading are behind it, so
/// neither can fail once the cache is donated.
pub(super) struct Step<'x> {
    executable: Arc<Executable>,
    x: Option<&'x Buffer>,
    last: Buffer,
}

impl Programs {
    /// `op(cache, x, last)`, for any cache with the type and the device of `cache`.
    pub fn step<'x>(
        &self,
        op: &'static str,
        cache: &Buffer,
        x: Option<&'x Buffer>,
        last: &Array,
    ) -> Result<Step<'x>> {
        let last = cache.device().upload(last)?;
        let operands = [Some(cache), x, Some(&last)].into_iter().flatten();
        let types = operands.map(Buffer::ty).collect::<Result<_>>()?;
        let mut compiled = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let executable = match compiled.entry((op, types)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let client = cache.device().client();
                let op = Op::new(op).target(client.target());
                let lowered = crate::lower(&Registry::standard(), &op, &entry.key().1)?;
                entry.insert(Arc::new(client.compile(lowered.text())?))
            }
        };
        Ok(Step { executable: executable.clone(), x, last })
    }
}

impl Step<'_> {
    /// The op's first result.
    pub fn run(&self, cache: Argument) -> Result<Buffer> {
        let others = self.x.into_iter().chain([&self.last]).map(Argument::Borrowed);
        let arguments = std::iter::once(cache).chain(others);
        Ok(self.executable.execute(self.last.device(), arguments)?.swap_remove(0))
    }
}
