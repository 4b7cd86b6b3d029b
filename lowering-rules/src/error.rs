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
    /// A rule is wrong.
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

    pub(crate) fn bug(message: impl Display) -> Self {
        Self::new(ErrorKind::Bug, format!("bug in the rule: {message}"))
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

impl From<randhlo_hlo::Error> for Error {
    fn from(error: randhlo_hlo::Error) -> Self {
        use randhlo_hlo::Error::*;
        match error {
            InvalidType(message) => Self::input(message),
            UnknownTarget(_) => Self::input(error.to_string()),
            UnsupportedType(message) => Self::new(ErrorKind::Unsupported, message),
            TooLarge(message) => Self::new(ErrorKind::Limit, message),
            ill_typed => Self::bug(ill_typed),
        }
    }
}
