//! The one error type of randhlo.

use std::fmt::Display;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is wrong.
    Input,
    /// The input makes sense, but randhlo does not handle it.
    Unsupported,
    /// The input is past a documented limit.
    Limit,
    /// A rule, or other code that builds IR, is wrong.
    Bug,
}

/// Why an op could not be lowered. The message names the cause and quotes the offending value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// An error of the kind [`ErrorKind::Input`].
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// An error of the kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of the kind [`ErrorKind::Limit`].
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// An error of the kind [`ErrorKind::Bug`].
    pub fn bug(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Bug, message)
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts `place`, such as an op's name or a position in a file, before the message.
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// Quotes a user's text for a message: on one line, and cut short if it is long.
pub fn quoted(text: impl Display) -> String {
    const LONGEST: usize = 80;
    let text = text.to_string();
    let visible =
        |it: char| if it.is_control() { it.escape_default().collect() } else { it.to_string() };
    let shown: String = text.chars().take(LONGEST).map(visible).collect();
    let ellipsis = text.chars().nth(LONGEST).map_or("", |_| "...");
    format!("`{shown}{ellipsis}`")
}

/// "a, b or c", for a message.
pub fn alternatives(items: &[impl ToString]) -> String {
    let items = Vec::from_iter(items.iter().map(ToString::to_string));
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
