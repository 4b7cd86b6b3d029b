//! A generator's state, and the blocks that lie ahead of it.

use super::{Expansion, abstract_op, part::Part};
use crate::{
    Generator,
    generators::Function,
    layout::{counter, words},
};
use randhlo_hlo::{Builder, DType, Dim, Error, Result, Tensor, TensorType, quoted};

/// A generator's state. A draw consumes it and returns the next, so no bits are drawn twice.
///
/// ```compile_fail,E0382
/// # use randhlo_hlo::DType;
/// fn twice(key: randhlo_targets::ops::Key) {
///     let first = key.bits(&[4], DType::U32);
///     let again = key.bits(&[4], DType::U32);
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Key<'b> {
    /// The operand that it came as. It gives the type to return, and the value until a draw.
    operand: Tensor<'b>,
    has_changed: bool,
    /// `U64`: the cipher's key, the counter and, for a cipher of four words, maybe the counter's high half.
    pub(super) state: Tensor<'b>,
    pub(super) generator: Generator,
    pub(super) part: Option<Part<'b>>,
}

impl<'b> Key<'b> {
    /// The types of a key, in words.
    pub const TYPES: &'static str = "2x2xi32, 2xui64 or 4xui32; 3xui64 for Philox";

    /// How many variants of a stream every generator keeps independent.
    pub(super) const VARIANTS: usize = 144;

    /// `2x2xi32`, the type of a key that a caller leaves out.
    pub fn default_type() -> TensorType {
        TensorType::new(&[2, 2], DType::I32)
    }

    /// Whether `ty` is a key's type under some generator.
    pub fn is_type(ty: &TensorType) -> bool {
        use Dim::Static;
        matches!(
            (ty.shape(), ty.dtype()),
            ([Static(2), Static(2)], DType::I32)
                | ([Static(2 | 3)], DType::U64)
                | ([Static(4)], DType::U32)
        )
    }

    /// The key that `operand` holds.
    pub fn new(operand: Tensor<'b>, generator: Generator) -> Result<Self> {
        if !Self::is_type(operand.ty())
            || operand.shape() == [3] && generator.values_per_block() == 1
        {
            return Err(Error::input(format!(
                "`key` must be 2x2xi32, 2xui64 or 4xui32 (or 3xui64 with algorithm=philox), got {}",
                quoted(operand.ty())
            )));
        }
        let state = match operand.dtype() {
            DType::U64 => operand,
            _ => operand.reshape(&[2, 2]).bitcast(DType::U64),
        };
        Ok(Self { operand, has_changed: false, state, generator, part: None })
    }

    /// The state, in the type that it came in.
    pub fn into_tensor(self) -> Tensor<'b> {
        match self.has_changed {
            true => self.state.bitcast(self.operand.dtype()).reshape(self.operand.shape()),
            false => self.operand,
        }
    }

    /// The key to derive other keys from. It draws from the generator's cipher.
    pub fn for_deriving(self) -> Self {
        Self { generator: self.generator.cipher(), ..self }
    }

    /// The number of `U64` values in the state.
    pub fn state_size(&self) -> usize {
        self.state.static_size(0)
    }

    /// A key of the same kind with another `U64` state.
    pub fn with_state(&self, state: Tensor<'b>) -> Self {
        Self { state, has_changed: true, part: self.part.clone(), ..*self }
    }

    pub(super) fn builder(&self) -> Builder<'b> {
        self.state.builder()
    }

    /// The key after a number of blocks, a `U64` scalar.
    pub(super) fn advance(self, blocks: Tensor<'b>) -> Self {
        if blocks.known() == Some(0.0) {
            return self;
        }
        let steps = self.generator.counter_steps(blocks);
        let state = self.state + steps.unsqueeze(0).pad(0, 1, self.state_size() - 2, 0);
        if self.state_size() == 2 {
            return self.with_state(state);
        }
        let carry = state.slice(0, 1..2).lt(steps).cast(DType::U64);
        self.with_state(state + carry.pad(0, 2, 0, 0))
    }

    /// The `U32` words of the blocks `index` past the counter, in a draw of `count` blocks.
    pub(super) fn block_words(&self, index: Tensor<'b>, count: Dim) -> Vec<Tensor<'b>> {
        self.varied_block_words(index, count, self.builder().scalar(0, DType::U32))
    }

    /// The same in a variant of the stream: a `U32`, which may differ from block to block.
    pub(super) fn varied_block_words(
        &self,
        index: Tensor<'b>,
        count: Dim,
        variant: Tensor<'b>,
    ) -> Vec<Tensor<'b>> {
        let key_and_counter = || {
            let [low, high] = words::split(self.state.at(0, 0));
            ([low ^ variant, high], counter::add(self.state.at(0, 1), index))
        };
        match self.generator.function {
            Function::Hash(hash) => self.hashed_pair(hash, index, count, variant).into(),
            Function::TwoWords(encrypt) => {
                let (key, (counter, _)) = key_and_counter();
                encrypt(key, counter).into()
            }
            Function::FourWords(encrypt) => {
                let (key, (low, wrapped)) = key_and_counter();
                // With a state of two values, the key also serves as the counter's high half.
                let high = self.state.at(0, 2 % self.state_size());
                let (same, next) = (words::split(high), words::split(high + 1));
                let high = [0, 1].map(|word| wrapped.select(next[word], same[word]));
                encrypt(key, [low[0], low[1], high[0], high[1]]).into()
            }
        }
    }

    /// The low and the high word of the elements `index`, in a draw of `count` values of `U64`.
    pub(super) fn value_words(&self, index: Tensor<'b>, count: Dim) -> [Tensor<'b>; 2] {
        self.varied_value_words(index, count, self.builder().scalar(0, DType::U32))
    }

    /// The same in a variant of the stream.
    pub(super) fn varied_value_words(
        &self,
        index: Tensor<'b>,
        count: Dim,
        variant: Tensor<'b>,
    ) -> [Tensor<'b>; 2] {
        if self.generator.values_per_block() == 1 {
            let block = self.varied_block_words(index, count, variant);
            return [block[0], block[1]];
        }
        // Both elements of such a block compute it: interleaving would not shard.
        let block = self.varied_block_words(index >> 1, count, variant);
        let word = |word: usize| (index & 1).eq(0).select(block[word], block[word + 2]);
        let high = word(1);
        [word(0), high]
    }

    /// Adds an abstract op that draws from this key. Its `definition` gets the key and `operands`.
    pub(super) fn abstract_op(
        &self,
        name: &'static str,
        operands: &[Tensor<'b>],
        results: impl IntoIterator<Item = TensorType>,
        definition: impl for<'c> Fn(Expansion, Key<'c>, &[Tensor<'c>]) -> Vec<Tensor<'c>> + 'static,
    ) -> Vec<Tensor<'b>> {
        let (own, generator) = (self.tensors(), self.generator);
        let (count, whole) = (own.len(), self.part.as_ref().map(|part| part.whole.clone()));
        abstract_op(name, &[&own, operands].concat(), results, move |how, inner| {
            definition(how, Key::of(generator, whole.clone(), inner), &inner[count..])
        })
    }

    /// What an op or a function must take, to draw from this key.
    fn tensors(&self) -> Vec<Tensor<'b>> {
        [self.state].into_iter().chain(self.part.as_ref().map(|part| part.origin)).collect()
    }

    /// The inverse of [`Self::tensors`], inside that op or function.
    fn of(generator: Generator, whole: Option<Vec<Dim>>, tensors: &[Tensor<'b>]) -> Self {
        let part = whole.map(|whole| Part { whole, origin: tensors[1] });
        Self { operand: tensors[0], has_changed: false, state: tensors[0], generator, part }
    }

    /// Computes `body` of the key and `arguments` once. Otherwise an unrolled cipher may be copied into
    /// every op that uses its result, which in a model multiplies the run time and the compile time.
    pub(super) fn once(
        &self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let (own, whole) = (self.tensors(), self.part.as_ref().map(|part| part.whole.clone()));
        super::once(name, &[&own, arguments].concat(), |inner| {
            body(Self::of(self.generator, whole, inner), &inner[own.len()..])
        })
    }
}
