//! Replaces a file all at once, so that a failure or an interruption loses and leaves nothing.

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD};
use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

/// Replaces the file at `path` only once `write` has succeeded.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut permissions = None;
    // Renaming asks only the folder, so opening is what asks the file.
    match File::options().write(true).open(path) {
        // A device or a pipe must stay what it is.
        Ok(mut file) if !file.metadata()?.is_file() => return write(&mut file),
        Ok(file) => {
            let existing = permissions.insert(file.metadata()?.permissions());
            ensure!(!existing.readonly(), "it is read-only");
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    let fill = |draft: &mut File| {
        permissions.map_or(Ok(()), |permissions| draft.set_permissions(permissions))?;
        write(draft)
    };

    let target = behind_links(path)?;
    let folder = target.parent().unwrap_or(&target);
    fs::metadata(folder)?;
    // Unlike `tempfile_in`, `make_in` keeps the draft's name out of its errors.
    let names = tempfile::Builder::new();
    let finished = match nameless(folder) {
        Some((mut draft, handle)) => {
            fill(&mut draft)?;
            let link = |name: &Path| {
                Ok(rustix::fs::linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
            };
            names.make_in(folder, link)?.into_temp_path()
        }
        None => {
            let draft = names.make_in(folder, |name| File::create_new(name));
            let mut draft = draft.context("its folder takes no new file")?;
            fill(draft.as_file_mut())?;
            draft.into_temp_path()
        }
    };
    Ok(finished.persist(target).map_err(|failure| failure.error)?)
}

/// A file that vanishes with the process, however that ends, and a path by which to give it a name.
/// Some file systems have no such files.
#[cfg(target_os = "linux")]
fn nameless(folder: &Path) -> Option<(File, PathBuf)> {
    use std::os::{fd::AsRawFd, unix::fs::OpenOptionsExt};
    let flags = rustix::fs::OFlags::TMPFILE.bits().cast_signed();
    let file = File::options().write(true).custom_flags(flags).open(folder).ok()?;
    let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    handle.exists().then_some((file, handle))
}

#[cfg(not(target_os = "linux"))]
fn nameless(_: &Path) -> Option<(File, PathBuf)> {
    None
}

/// The file that `path` leads to, which need not exist. Opening it has ruled out a loop.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    while let Ok(next) = fs::read_link(&path) {
        path.set_file_name(next);
    }
    Ok(path)
}
