//! The backends, and what each can do.

use crate::{Error, Result, quoted};
use std::{fmt, str::FromStr};

/// The backend that IR is written for. Every target gives the same values, up to rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// XLA's CPU backend. This form is many times slower anywhere else.
    #[default]
    XlaCpu,
    /// XLA's CUDA and ROCm backends.
    XlaGpu,
    /// Any other backend: no vendor attribute, no `rng_bit_generator`, and no 64-bit type unless
    /// the op's own operands or results have one.
    Portable,
}

impl Target {
    /// Every target, from the most particular to the most general.
    pub const ALL: &[Self] = &[Self::XlaCpu, Self::XlaGpu, Self::Portable];

    /// The name on the command line, such as `xla-gpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::XlaCpu => "xla-cpu",
            Self::XlaGpu => "xla-gpu",
            Self::Portable => "portable",
        }
    }

    /// The target for a platform as PJRT and JAX name it, such as `cpu` or `cuda`.
    pub fn for_platform(platform: &str) -> Self {
        match platform.to_ascii_lowercase().as_str() {
            "cpu" => Self::XlaCpu,
            "cuda" | "rocm" | "gpu" => Self::XlaGpu,
            _ => Self::Portable,
        }
    }

    /// Whether it may be given `stablehlo.rng_bit_generator`.
    pub fn has_generator(self) -> bool {
        self != Self::Portable
    }

    /// Whether it reads XLA's attributes, such as the one that updates an operand in place.
    pub fn has_xla_attributes(self) -> bool {
        self != Self::Portable
    }

    pub(crate) fn has_64_bit_types(self) -> bool {
        self != Self::Portable
    }

    /// A GPU has them, but as several instructions each.
    pub(crate) fn has_fast_64_bit_integers(self) -> bool {
        self == Self::XlaCpu
    }

    /// Whether it turns a `reduce_window` as long as its axis into a tree, and not into n² sums.
    pub(crate) fn has_fast_windows(self) -> bool {
        self != Self::Portable
    }

    /// Whether dynamic sizes are replaced by static ones before it sees the module.
    pub(crate) fn is_refined(self) -> bool {
        self != Self::Portable
    }

    /// Whether a call that may not be inlined is one kernel. On a GPU, XLA makes a kernel of each op
    /// in it; there it decides well by itself what to store.
    pub(crate) fn fuses_inside_calls(self) -> bool {
        self == Self::XlaCpu
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|target| target.name() == text);
        found.copied().ok_or_else(|| Error::UnknownTarget(quoted(text)))
    }
}
