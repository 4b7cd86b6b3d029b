//! The backends by name.

use crate::Backend;
use randhlo_hlo::{Error, Result, quoted};
use std::{fmt, str::FromStr};

/// The backend that IR is written for. Every target gives the same values, up to rounding.
#[derive(Clone, Copy)]
pub struct Target {
    pub(super) backend: &'static Backend,
    /// Whether it is one of [`Self::ALL`].
    is_standard: bool,
}

#[expect(non_upper_case_globals, reason = "they read as the cases of a choice")]
impl Target {
    /// XLA's CPU backend, the default. This form is many times slower anywhere else.
    pub const XlaCpu: Self = Self { backend: &Backend::XLA_CPU, is_standard: true };
    /// XLA's CUDA and ROCm backends.
    pub const XlaGpu: Self = Self { backend: &Backend::XLA_GPU, is_standard: true };
    /// A TPU, or another backend that runs StableHLO as specified: no vendor attribute, no
    /// `rng_bit_generator`, and no 64-bit type unless the op's own operands or results have one.
    pub const Generic: Self = Self { backend: &Backend::GENERIC, is_standard: true };
    /// Any backend, IREE included. It is [`Self::Generic`], and computes in no type below 32 bits.
    pub const Portable: Self = Self { backend: &Backend::PORTABLE, is_standard: true };
    /// The targets that have a name at every front door, from the most particular to the most general.
    pub const ALL: &[Self] = &[Self::XlaCpu, Self::XlaGpu, Self::Generic, Self::Portable];

    /// The target for a backend of your own.
    pub const fn new(backend: &'static Backend) -> Self {
        Self { backend, is_standard: false }
    }

    /// The target for a platform as PJRT and JAX name it, such as `cpu` or `cuda`.
    pub fn for_platform(platform: &str) -> Self {
        let serves =
            |it: &Self| it.backend.platforms.iter().any(|own| own.eq_ignore_ascii_case(platform));
        Self::ALL.iter().copied().find(serves).unwrap_or(Self::Portable)
    }

    /// The name on the command line, such as `xla-gpu`.
    pub fn name(self) -> &'static str {
        self.backend.name
    }

    /// Whether the backend is XLA's. See [`Backend::is_xla`].
    pub fn is_xla(self) -> bool {
        self.backend.is_xla
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::XlaCpu
    }
}

/// Targets are told apart by their names.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.is_standard) == (other.name(), other.is_standard)
    }
}

impl Eq for Target {}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == text).ok_or_else(|| {
            let known = randhlo_hlo::alternatives(Self::ALL);
            Error::input(format!("unknown target {}; expected {known}", quoted(text)))
        })
    }
}
