use std::path::PathBuf;

/// Why a module could not be compiled or run.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no file where the plugin should be.
    #[error("there is no PJRT plugin at {} ({origin}); {advice}", path.display())]
    PluginMissing {
        /// Where it should be.
        path: PathBuf,
        /// Where that path came from.
        origin: &'static str,
        /// How to get the plugin.
        advice: String,
    },
    /// The file is no PJRT plugin, or is too old.
    #[error("cannot use {} as a PJRT plugin: {reason}", path.display())]
    PluginUnusable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The plugin reported an error.
    #[error("{call} failed: {message}")]
    Plugin {
        /// The function of the C API.
        call: &'static str,
        /// The plugin's own words.
        message: String,
    },
    /// The work would not fit in the memory of this machine, or of a device.
    #[error("{what} needs {} of memory, but {} is available", super::memory::size(*needed), super::memory::size(*available))]
    OutOfMemory {
        /// The work.
        what: String,
        /// Bytes needed.
        needed: u64,
        /// Bytes available.
        available: u64,
    },
    /// The caller's input is wrong, or could not be lowered.
    #[error(transparent)]
    Input(#[from] crate::Error),
}

/// A result with this module's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
