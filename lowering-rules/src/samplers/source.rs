//! The random bits of one op: 64 per element, as often as it needs them.

use crate::{
    Key,
    bits::{counter::flat_index, words},
};
use randhlo_hlo::{Builder, DType, Operand, Tensor};

/// 64 random bits per element, as two `U32` words.
#[derive(Clone, Copy)]
pub(super) struct Bits<'b> {
    pub high: Tensor<'b>,
    pub low: Tensor<'b>,
}

impl<'b> Bits<'b> {
    pub fn joined(self) -> Tensor<'b> {
        words::join(self.low, self.high)
    }

    /// The complement where `is_mirrored`, which turns the fraction u into 1 - u.
    pub fn mirrored_where(self, is_mirrored: Tensor<'b>) -> Self {
        let flip = is_mirrored.select(is_mirrored.builder().scalar(u32::MAX, DType::U32), 0);
        Self { high: self.high ^ flip, low: self.low ^ flip }
    }
}

/// A stretch of a key's `ui64` stream, one value per element in row-major order.
///
/// An op that needs more takes the same stretch under other cipher keys, its *branches*. So an
/// element's bits depend on neither the shape nor the luck of other elements.
pub(super) struct Source<'b> {
    key: Key<'b>,
    shape: Vec<usize>,
}

impl<'b> Source<'b> {
    /// The stretch that starts where `key` stands.
    fn at(key: &Key<'b>, shape: &[usize]) -> Self {
        Self { key: key.with_state(key.state()), shape: shape.to_vec() }
    }

    /// The source for a tensor of `shape`, and the key past it.
    pub fn reserve(key: Key<'b>, shape: &[usize]) -> (Self, Key<'b>) {
        let source = Self::at(&key, shape);
        let blocks = key.in_order(shape, DType::U64).cell_count();
        (source, key.advance(blocks))
    }

    /// The source for a matrix of at most `shape`, and the key past as many rows of `width`, an `I32`
    /// scalar.
    pub fn reserve_part(key: Key<'b>, shape: &[usize; 2], width: Tensor<'b>) -> (Self, Key<'b>) {
        let source = Self::at(&key, shape);
        let per_block = key.generator().pairs();
        let blocks = (width.cast(DType::U64) * key.builder().size(shape[0], DType::U64)
            + (per_block - 1))
            >> per_block.ilog2();
        (source, key.advance(blocks))
    }

    pub fn builder(&self) -> Builder<'b> {
        self.key.builder()
    }

    /// Whether the bits come from `stablehlo.rng_bit_generator`.
    pub fn is_native(&self) -> bool {
        self.key.native().is_some()
    }

    /// Whether the generator is `mix32`, which has methods of its own for some laws.
    pub fn is_hashed(&self) -> bool {
        self.key.is_hashed()
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same stream twice: a rejection loop takes its first tries from one, and the later ones from the other.
    pub fn copy(&self) -> Self {
        Self::at(&self.key, &self.shape)
    }

    /// The start of the stretch, for a tensor of `shape`.
    pub fn narrowed(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self }
    }

    /// The branch with a `U64` label. Distinct labels give distinct cipher keys.
    pub fn branch(&self, label: impl Operand<'b>) -> Self {
        let state = self.key.state();
        // In a state of two words, a cipher of four would take the new key for the counter's high half.
        let words = 1 + self.key.generator().pairs();
        let state = state.pad(0, 0, words - state.size(), 0);
        let is_key = self.builder().iota(&[words], 0, DType::U32).eq(0);
        let state = is_key.select(scramble(state.at(0, 0)) ^ label, state);
        Self { key: self.key.with_state(state), shape: self.shape.clone() }
    }

    /// Independent sources.
    pub fn split<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|label| self.branch(label))
    }

    pub fn bits(self) -> Bits<'b> {
        if self.is_native() {
            let [low, high] = words::split(self.key.bits(&self.shape, DType::U64).0);
            return Bits { high, low };
        }
        self.bits_at(flat_index(self.builder(), &self.shape))
    }

    /// The bits of the elements `index`, each below the source's size, in either mode from plain ops.
    pub fn bits_at(&self, index: Tensor<'b>) -> Bits<'b> {
        self.fused_bits(index, self.builder().scalar(0, DType::U32))
    }

    /// The bits of the elements `index` in the branches `label`, a `U32` each. In native mode that
    /// must be every element, in one branch.
    pub fn branch_bits(self, index: Tensor<'b>, label: Tensor<'b>) -> Bits<'b> {
        if self.is_native() {
            return self.branch(label.cast(DType::U64)).narrowed(index.shape()).bits();
        }
        self.branch(0).fused_bits(index, label)
    }

    fn fused_bits(&self, index: Tensor<'b>, variant: Tensor<'b>) -> Bits<'b> {
        let block = |index| {
            self.key.varied_block_words(index, self.builder().product(&self.shape), variant)
        };
        if self.key.generator().pairs() == 1 {
            let block = block(index);
            return Bits { high: block[1], low: block[0] };
        }
        // Both elements of such a block compute it: interleaving would not shard.
        let block = block(index >> 1);
        let word = |word: usize| (index & 1).eq(0).select(block[word], block[word + 2]);
        Bits { high: word(1), low: word(0) }
    }

    /// Computes `body` of the source and `arguments` once; see [`Key::once`].
    pub fn once<const N: usize>(
        self,
        name: &str,
        arguments: [Tensor<'b>; N],
        body: impl FnOnce(Self, [Tensor<'b>; N]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        self.once_over(name, &arguments, |source, inner| {
            body(source, std::array::from_fn(|index| inner[index]))
        })
    }

    /// The same for any number of arguments.
    pub fn once_over(
        self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let Self { key, shape } = self;
        key.once(name, arguments, |key, inner| body(Self { key, shape }, inner))
    }
}

/// A bijection on `U64` that takes near seeds far apart, so that one seed's branches are not
/// another's. It has the form of SplitMix64's finalizer (Steele, Lea and Flood, OOPSLA 2014) with
/// constants from the digits of pi, because users make seeds with SplitMix64 itself.
fn scramble(key: Tensor) -> Tensor {
    let key = (key + 0x243f_6a88_85a3_08d3_u64) * 0x4528_21e6_38d0_1377_u64;
    let key = (key ^ key >> 32) * 0xc0ac_29b7_c97c_50dd_u64;
    key ^ key >> 29
}
