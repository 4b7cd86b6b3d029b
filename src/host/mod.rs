//! The generators in plain Rust, with the same streams as the lowered IR.
//!
//! A generator's successive `next_u32` are the elements of a `ui32` RngBitGenerator of rank 1, and
//! its successive `next_u64` those of a `ui64` one.
//!
//! ```
//! use randhlo::host::{ThreeFry, rand_core::Rng};
//!
//! assert_eq!(ThreeFry::new(1, 2).next_u64(), 0x802f_d53b_0296_e954);
//! ```

mod mix32;
mod philox;
pub(crate) mod threefry;

pub use mix32::Mix32;
pub use philox::Philox;
pub use rand_core;
pub use threefry::ThreeFry;

/// Implements rand_core's traits for a generator with `new(key, counter)` and `next_word()`.
macro_rules! rand_core_traits {
    ($generator:ty) => {
        impl rand_core::TryRng for $generator {
            type Error = std::convert::Infallible;

            fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
                Ok(self.next_word())
            }

            fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
                rand_core::utils::next_u64_via_u32(self)
            }

            fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
                rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
            }
        }

        /// The seed is the key, and the counter starts at 0, as with `--seed`.
        impl rand_core::SeedableRng for $generator {
            type Seed = [u8; 8];

            fn from_seed(seed: Self::Seed) -> Self {
                Self::new(u64::from_le_bytes(seed), 0)
            }

            fn seed_from_u64(seed: u64) -> Self {
                Self::new(seed, 0)
            }
        }
    };
}

rand_core_traits!(ThreeFry);
rand_core_traits!(Philox);
rand_core_traits!(Mix32);
