//! What a caller asks of a target.

use randhlo_hlo::{Error, Result, quoted};
use std::{fmt, str::FromStr};

/// The choices for one op that are the caller's, and not the target's.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// How random bits are spelled.
    pub emit: Emit,
    /// What the backend lacks, besides what its target knows of.
    pub without: Vec<String>,
    /// Whether the backend has `stablehlo.rng_bit_generator`, even if its target assumes not.
    pub has_generator: bool,
    /// Whether no partitioner will split the op. It may then take forms that would need collectives.
    pub is_on_one_device: bool,
}

impl From<Emit> for Request {
    fn from(emit: Emit) -> Self {
        Self { emit, ..Self::default() }
    }
}

/// How random bits are spelled in the IR. The bits are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// Plain integer ops, tuned for speed.
    #[default]
    Fused,
    /// `stablehlo.rng_bit_generator`, on a target that has it.
    Native,
}

impl fmt::Display for Emit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(if *self == Self::Fused { "fused" } else { "native" })
    }
}

impl FromStr for Emit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = [Self::Fused, Self::Native].into_iter().find(|emit| emit.to_string() == text);
        found.ok_or_else(|| {
            Error::input(format!("emit must be fused or native, got {}", quoted(text)))
        })
    }
}
