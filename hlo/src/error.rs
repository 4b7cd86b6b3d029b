/// Why a type or an op could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text, or an MLIR type, that is no tensor type.
    #[error("{0}")]
    InvalidType(String),
    /// A valid type that this crate does not handle, such as one with no rank.
    #[error("{0}")]
    UnsupportedType(String),
    /// A type past one of the limits of [`TensorType`](crate::TensorType).
    #[error("{0}")]
    TooLarge(String),
    /// A name that is not that of a [`Target`](crate::Target).
    #[error("unknown target {0}; expected xla-cpu, xla-gpu or portable")]
    UnknownTarget(String),
    /// An op that breaks a constraint of the StableHLO specification.
    #[error("stablehlo.{op}: {detail}")]
    IllTyped {
        /// The op's name in the specification.
        op: &'static str,
        /// What is wrong, and the constraint's number.
        detail: String,
    },
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Quotes a user's text for a message: on one line, and cut short if it is long.
pub fn quoted(text: impl std::fmt::Display) -> String {
    const LONGEST: usize = 80;
    let text = text.to_string();
    let mut shown = String::new();
    for character in text.chars().take(LONGEST) {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    let ellipsis = text.chars().nth(LONGEST).map_or("", |_| "...");
    format!("`{shown}{ellipsis}`")
}
