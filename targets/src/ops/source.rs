//! The random bits of one op: 64 or 32 per element, as often as it needs them.

use super::{Key, abstract_op};
use crate::{
    Methods,
    layout::{Lanes, words},
    quirks::iree_cpu,
};
use randhlo_hlo::{Builder, DType, Dim, Operand, Tensor, TensorType};

/// 64 random bits per element, as two `U32` words.
#[derive(Clone, Copy)]
pub struct Bits<'b> {
    /// The more significant word.
    pub high: Tensor<'b>,
    /// The less significant one.
    pub low: Tensor<'b>,
    /// Whether only `high` is random. `low` is then 2^31, which is halfway to the next word.
    pub is_one_word: bool,
}

impl<'b> Bits<'b> {
    /// Two random words.
    pub fn new(high: Tensor<'b>, low: Tensor<'b>) -> Self {
        Self { high, low, is_one_word: false }
    }

    /// The bits as one `U64`.
    pub fn joined(self) -> Tensor<'b> {
        words::join(self.low, self.high)
    }

    /// The complement where `is_mirrored`, which turns the fraction u into 1 - u.
    pub fn mirrored_where(self, is_mirrored: Tensor<'b>) -> Self {
        let flip = is_mirrored.select(is_mirrored.builder().scalar(u32::MAX, DType::U32), 0);
        Self {
            high: self.high ^ flip,
            low: if self.is_one_word { self.low } else { self.low ^ flip },
            ..self
        }
    }
}

/// A stretch of a key's `ui64` stream, one value per element in row-major order. For a direct sampler
/// it is a draw of `ui32`.
///
/// An op that needs more takes the same stretch under other cipher keys, its *branches*. So an
/// element's bits depend on neither the shape nor the luck of other elements.
pub struct Source<'b> {
    pub(super) key: Key<'b>,
    shape: Vec<Dim>,
    is_one_word: bool,
}

impl<'b> Source<'b> {
    /// The stretch that starts where `key` stands.
    pub(super) fn at(key: &Key<'b>, shape: &[Dim]) -> Self {
        Self { key: key.with_state(key.state), shape: shape.to_vec(), is_one_word: false }
    }

    /// The source for a tensor of `shape`, and the key past it.
    pub fn reserve(key: Key<'b>, shape: &[Dim]) -> (Self, Key<'b>) {
        let source = Self::at(&key, shape);
        let blocks = key.in_order(&key.whole(shape), DType::U64).cell_count();
        (source, key.advance(blocks))
    }

    /// The same with one word for each element: that of a `U32` draw of `shape`.
    pub fn reserve_words(key: Key<'b>, shape: &[Dim]) -> (Self, Key<'b>) {
        let source = Self { is_one_word: true, ..Self::at(&key, shape) };
        let blocks = key.layouts(&key.whole(shape), DType::U32).measure(Lanes::cell_count);
        (source, key.advance(blocks))
    }

    /// Whether it is [for a direct sampler](Self::reserve_words).
    pub fn is_one_word(&self) -> bool {
        self.is_one_word
    }

    /// The source for a matrix of at most `shape`, and the key past as many rows of `width`, an `I32`
    /// scalar.
    pub fn reserve_part(key: Key<'b>, shape: &[Dim; 2], width: Tensor<'b>) -> (Self, Key<'b>) {
        let source = Self::at(&key, shape);
        let per_block = key.generator.values_per_block();
        let blocks = (width.cast(DType::U64) * key.builder().size(shape[0], DType::U64)
            + (per_block - 1))
            >> per_block.ilog2();
        (source, key.advance(blocks))
    }

    /// The builder.
    pub fn builder(&self) -> Builder<'b> {
        self.key.builder()
    }

    /// Which methods the samplers take under this generator.
    pub fn methods(&self) -> Methods {
        self.key.generator.methods()
    }

    /// The shape of the tensor that it serves.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The same stream twice. The two users must take different branches of it.
    pub fn copy(&self) -> Self {
        Self { is_one_word: self.is_one_word, ..Self::at(&self.key, &self.shape) }
    }

    /// The start of the stretch, for a tensor of `shape`.
    pub fn narrowed(self, shape: &[Dim]) -> Self {
        Self { shape: shape.to_vec(), ..self }
    }

    /// The branch with a `U64` label. Distinct labels give distinct cipher keys.
    pub fn branch(&self, label: impl Operand<'b>) -> Self {
        let state = self.key.state;
        // In a state of two words, a cipher of four would take the new key for the counter's high half.
        let words = 1 + self.key.generator.values_per_block();
        let state = state.pad(0, 0, words - self.key.state_size(), 0);
        let is_key = self.builder().iota(&[words], 0, DType::U32).eq(0);
        let state = is_key.select(scramble(state.at(0, 0)) ^ label, state);
        Self { key: self.key.with_state(state), ..self.copy() }
    }

    /// Independent sources.
    pub fn split<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|label| self.branch(label))
    }

    /// The bits of every element.
    pub fn bits(self) -> Bits<'b> {
        if self.is_one_word {
            let high = self.key.unshared_words(&self.shape);
            return Bits { high, low: high.full_like(1u32 << 31), is_one_word: true };
        }
        let (ty, shape) = (TensorType::of(&self.shape, DType::U32), self.shape);
        let words = self.key.abstract_op("words", &[], [ty.clone(), ty], move |how, key, _| {
            let source = Source::at(&key, &shape);
            if source.key.native(how).is_some() {
                return words::split(source.key.bits(&shape, DType::U64).0).into();
            }
            let index = match key.part {
                Some(_) => key.indices(&shape),
                None => how.flat_index(key.builder(), &shape),
            };
            let Bits { high, low, .. } = source.bits_at(index);
            vec![low, high]
        });
        Bits::new(words[1], words[0])
    }

    /// The bits of the elements `index`, each of which is below the source's size.
    pub fn bits_at(&self, index: Tensor<'b>) -> Bits<'b> {
        self.varied_bits(index, self.builder().scalar(0, DType::U32))
    }

    /// The same in a variant of the stream, a `U32` for each element.
    pub(super) fn varied_bits(&self, index: Tensor<'b>, variant: Tensor<'b>) -> Bits<'b> {
        let count = self.builder().product(&self.key.whole(&self.shape));
        let [low, high] = self.key.varied_value_words(index, count, variant);
        Bits::new(high, low)
    }

    /// Computes `body` of the source and `arguments` once, however many ops use the result.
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
    pub(super) fn once_over(
        self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        // A direct sampler is one kernel as a whole.
        if self.is_one_word {
            return body(self, arguments);
        }
        let result =
            self.key.once(name, arguments, |key, inner| body(Self::at(&key, &self.shape), inner));
        if result.dtype() != DType::Bool || self.key.generator.hash().is_some() {
            return result;
        }
        abstract_op("drawn_flags", &[result], [result.ty().clone()], |how, flags| {
            vec![if how.is_tiled { iree_cpu::unrolled(flags[0]) } else { flags[0] }]
        })[0]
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
