//! The generators. Each is a value of one type.

mod mix32;
mod philox;
pub(crate) mod threefry;

use crate::layout::{Layouts, counter, words};
use randhlo_hlo::{Builder, DType, Dim, Error, Result, RngAlgorithm, Tensor, TensorType};

type Encrypt<const N: usize> = for<'b> fn([Tensor<'b>; 2], [Tensor<'b>; N]) -> [Tensor<'b>; N];

pub(crate) type Hash = for<'b> fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>;

/// A source of random words. Once it is registered, its name is a value of the attribute `algorithm`
/// on every op that draws.
#[derive(Clone, Copy, Debug)]
pub struct Generator {
    name: &'static str,
    pub(crate) function: Function,
    /// Where a draw of `U32` puts each block's words, if not in row-major order.
    pub(crate) layout: Option<for<'b> fn(Builder<'b>, &[Dim]) -> Layouts<'b>>,
    /// The same stream from `stablehlo.rng_bit_generator`.
    pub(crate) native: Option<RngAlgorithm>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    TwoWords(Encrypt<2>),
    FourWords(Encrypt<4>),
    Hash(Hash),
}

/// Which methods the samplers take. A generator's values can never change, so a faster method that
/// was found later serves only the generators that came later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Methods {
    /// Poisson, Binomial and TruncatedNormal reject candidates.
    Rejection,
    /// Those three look their sample up, or invert their law, where they can.
    Inversion,
}

impl Generator {
    /// The generators that every registry has. The default comes first.
    pub const STANDARD: [Self; 3] = [threefry::GENERATOR, philox::GENERATOR, mix32::GENERATOR];

    /// The words of a hash that share a key. PractRand finds a pattern in 2^31 of mix32's.
    pub(crate) const RUN: usize = 1 << 24;

    /// A block cipher in counter mode, whose counter and whose block are two words, the low one first.
    /// Block j of a draw is the cipher of the key's counter plus j, and the blocks' words, in order,
    /// are the `U32` elements in row-major order. `encrypt(key, counter)` takes and gives `U32`s. The
    /// key's two words are scalars, or have the counter's shape.
    pub const fn of_two_words(name: &'static str, encrypt: Encrypt<2>) -> Self {
        Self::new(name, Function::TwoWords(encrypt))
    }

    /// The same with four words. It also takes a `3xui64` key.
    pub const fn of_four_words(name: &'static str, encrypt: Encrypt<4>) -> Self {
        Self::new(name, Function::FourWords(encrypt))
    }

    /// A hash that is cheap enough for each element to compute its own word. ThreeFry gives two words
    /// a and b to each run of 2^24 elements, and element i is `hash(i + a, b)`. All are `U32`s. The
    /// key b is a scalar, or has the counter's shape.
    pub const fn of_hash(name: &'static str, hash: Hash) -> Self {
        Self::new(name, Function::Hash(hash))
    }

    const fn new(name: &'static str, function: Function) -> Self {
        Self { name, function, layout: None, native: None }
    }

    /// Refuses a function that does not give a `U32` for each counter.
    pub fn check(&self) -> Result<()> {
        let types = [&[][..], &[2]].map(|shape| TensorType::new(shape, DType::U32));
        randhlo_hlo::infer(&types, |_, x| {
            let words = match self.function {
                Function::TwoWords(encrypt) => encrypt([x[0]; 2], [x[1]; 2]).into(),
                Function::FourWords(encrypt) => encrypt([x[0]; 2], [x[1]; 4]).into(),
                Function::Hash(hash) => vec![hash(x[1], x[0])],
            };
            let is_right = words.iter().all(|word| word.ty() == x[1].ty());
            is_right.then_some(()).ok_or(Error::bug("it must give a ui32 for each counter"))
        })
    }

    /// Its value of `algorithm`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many `U64` values a block holds.
    pub fn values_per_block(&self) -> usize {
        if matches!(self.function, Function::FourWords(_)) { 2 } else { 1 }
    }

    pub(crate) fn hash(&self) -> Option<Hash> {
        if let Function::Hash(hash) = self.function { Some(hash) } else { None }
    }

    pub(crate) fn methods(&self) -> Methods {
        self.hash().map_or(Methods::Rejection, |_| Methods::Inversion)
    }

    /// The cipher behind it. A derived key must come from that, since a hash's words reveal their key.
    pub(crate) fn cipher(self) -> Self {
        self.hash().map_or(self, |_| Self::of_two_words(self.name, threefry::block))
    }

    /// How far a `U64` number of blocks moves the counter. A hash counts the runs that it has begun.
    pub(crate) fn counter_steps<'b>(&self, blocks: Tensor<'b>) -> Tensor<'b> {
        let per_run = Self::RUN / 2;
        self.hash().map_or(blocks, |_| (blocks + (per_run - 1)) >> per_run.ilog2())
    }
}

/// The two words that key each `run` of a hash, from the `U64` `state` of a key.
pub(crate) fn run_key<'b>(state: Tensor<'b>, run: Tensor<'b>) -> [Tensor<'b>; 2] {
    let (counter, _) = counter::add(state.at(0, 1), run);
    threefry::block(words::split(state.at(0, 0)), counter)
}
