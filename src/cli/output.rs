//! Writing results so that a failure loses nothing.

use super::draft;
use anyhow::{Context, Result};
use std::{
    fmt::Display,
    fs::File,
    io::{self, ErrorKind, Write},
    path::Path,
};

pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    print_with(|| io::stdout().write_all(text.as_ref()))
}

pub fn print_with(write: impl FnOnce() -> io::Result<()>) -> Result<()> {
    match write().and_then(|()| io::stdout().flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// A stderr that cannot be written is no reason to stop.
pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {message}");
}

/// If stderr cannot be written, the exit status still tells.
pub fn error(message: impl Display) {
    let _ = writeln!(io::stderr(), "error: {message}");
}

/// Writes to `path`, or to stdout if that is absent or `-`.
pub fn write(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    match path.filter(|path| *path != Path::new("-")) {
        Some(path) => write_file(path, |file| Ok(file.write_all(bytes)?)),
        None => print(bytes),
    }
}

/// Replaces the file at `path` only once `write` has succeeded.
pub fn write_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    draft::replace(path, write).with_context(|| format!("cannot write {}", path.display()))
}
