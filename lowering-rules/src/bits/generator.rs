//! A generator, as a value.

use super::layouts::Layouts;
use randhlo_hlo::{Builder, RngAlgorithm, Tensor};

/// From a key of two `U32` words and a counter of `N`, a block of `N`. The key's words are scalars,
/// or have the counter's shape.
type Encrypt<const N: usize> = for<'b> fn([Tensor<'b>; 2], [Tensor<'b>; N]) -> [Tensor<'b>; N];

type Layout = for<'b> fn(Builder<'b>, &[usize]) -> Layouts<'b>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cipher {
    TwoWords(Encrypt<2>),
    FourWords(Encrypt<4>),
}

/// A block cipher in counter mode. Once [registered](crate::Registry::register_generator), its name
/// is a value of the attribute `algorithm` on every op that draws.
///
/// Block j of a draw is the cipher of the key's counter plus j, and the blocks' words, in order, are
/// the `U32` elements in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Generator {
    pub(crate) name: &'static str,
    pub(crate) cipher: Cipher,
    /// Where a draw of `U32` puts each block's words, if not in order.
    pub(crate) layout: Option<Layout>,
    /// The same stream from `stablehlo.rng_bit_generator`.
    pub(crate) native: Option<RngAlgorithm>,
    /// Whether the cipher only gives keys to the hash of `mix32`, which gives the words.
    pub(crate) is_hashed: bool,
}

impl Generator {
    /// A generator whose counter and whose block are two words, the low one first.
    pub const fn of_two_words(name: &'static str, encrypt: Encrypt<2>) -> Self {
        Self {
            name,
            cipher: Cipher::TwoWords(encrypt),
            layout: None,
            native: None,
            is_hashed: false,
        }
    }

    /// A generator whose counter and whose block are four words. It also takes a `3xui64` key.
    pub const fn of_four_words(name: &'static str, encrypt: Encrypt<4>) -> Self {
        Self {
            name,
            cipher: Cipher::FourWords(encrypt),
            layout: None,
            native: None,
            is_hashed: false,
        }
    }

    /// How many `U64` values a block holds.
    pub(crate) fn pairs(&self) -> usize {
        match self.cipher {
            Cipher::TwoWords(_) => 1,
            Cipher::FourWords(_) => 2,
        }
    }
}
