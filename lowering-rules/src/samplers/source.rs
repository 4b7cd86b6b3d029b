//! The random bits of one op: 64 per element, as often as it needs them.

use crate::{
    Emit, Key,
    bits::{counter::flat_index, words},
};
use randhlo_hlo::{Builder, DType, Operand, RngAlgorithm, Tensor};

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
    /// The source for a tensor of `shape`, and the key past it.
    pub fn reserve(key: Key<'b>, shape: &[usize]) -> (Self, Key<'b>) {
        let source = Self { key: key.with_state(key.state()), shape: shape.to_vec() };
        let blocks = key.lanes(shape, DType::U64).cell_count();
        (source, key.advance(blocks))
    }

    pub fn builder(&self) -> Builder<'b> {
        self.key.builder()
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The start of the stretch, for a tensor with no more elements.
    pub fn narrowed(self, shape: &[usize]) -> Self {
        debug_assert!(shape.iter().product::<usize>() <= self.shape.iter().product());
        Self { shape: shape.to_vec(), ..self }
    }

    /// The branch with a `U64` label. Distinct labels give distinct cipher keys.
    pub fn branch(&self, label: impl Operand<'b>) -> Self {
        let state = self.key.state();
        let cipher_key = scramble(state.slice(0, 0..1)) + label;
        let state = self.builder().concatenate(&[cipher_key, state.slice(0, 1..state.size())], 0);
        Self { key: self.key.with_state(state), shape: self.shape.clone() }
    }

    /// Independent sources.
    pub fn split<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|label| self.branch(label))
    }

    pub fn bits(self) -> Bits<'b> {
        let [low, high] = match (self.key.emit(), self.key.algorithm()) {
            (Emit::Native, _) => words::split(self.key.bits(&self.shape, DType::U64).0),
            (_, RngAlgorithm::ThreeFry) => {
                let block = self.key.block_words(flat_index(self.builder(), &self.shape));
                [block[0], block[1]]
            }
            // Both elements of a Philox block compute it: interleaving would not shard.
            _ => {
                let index = flat_index(self.builder(), &self.shape);
                let block = self.key.block_words(index >> 1);
                [0, 1].map(|word| (index & 1).eq(0).select(block[word], block[word + 2]))
            }
        };
        Bits { high, low }
    }

    /// Computes `body` of the source and `arguments` once; see [`Key::outlined`].
    pub fn outlined<const N: usize>(
        self,
        name: &str,
        arguments: [Tensor<'b>; N],
        body: impl FnOnce(Self, [Tensor<'b>; N]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let Self { key, shape } = self;
        key.outlined(&format!("randhlo_{name}"), &arguments, |key, inner| {
            body(Self { key, shape }, std::array::from_fn(|index| inner[index]))
        })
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
