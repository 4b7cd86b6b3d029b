use super::{Generator, counter, generator::Cipher, mix32, words};
use crate::{Emit, Error, Result, backend};
use randhlo_hlo::{Builder, DType, RngAlgorithm, Tensor, TensorType, quoted};

/// A generator's state. A draw consumes it and returns the next, so no bits are drawn twice.
///
/// ```compile_fail,E0382
/// # use randhlo_hlo::DType;
/// fn twice(key: randhlo_rules::Key) {
///     let first = key.bits(&[4], DType::U32);
///     let again = key.bits(&[4], DType::U32);
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Key<'b> {
    /// The operand that it came as, for its type.
    operand: Tensor<'b>,
    /// `U64`: the cipher's key, the counter and, for a cipher of four words, maybe the counter's high half.
    state: Tensor<'b>,
    /// Whether the state is no longer the operand's.
    has_changed: bool,
    generator: Generator,
    emit: Emit,
}

impl<'b> Key<'b> {
    /// The types of a key, in words.
    pub const TYPES: &'static str = "2x2xi32, 2xui64 or 4xui32; 3xui64 for Philox";

    /// `2x2xi32`, the type of a key that a caller leaves out.
    pub fn default_type() -> TensorType {
        TensorType::new(&[2, 2], DType::I32)
    }

    /// Whether `ty` is a key's type under some algorithm.
    pub fn is_type(ty: &TensorType) -> bool {
        Self::check_type(ty, true).is_ok()
    }

    fn check_type(ty: &TensorType, allows_long_counter: bool) -> Result<()> {
        match (ty.shape(), ty.dtype()) {
            ([2, 2], DType::I32) | ([2], DType::U64) | ([4], DType::U32) => Ok(()),
            ([3], DType::U64) if allows_long_counter => Ok(()),
            _ => Err(Error::input(format!(
                "`key` must be 2x2xi32, 2xui64 or 4xui32 (or 3xui64 with algorithm=philox), got {}",
                quoted(ty)
            ))),
        }
    }

    pub(crate) fn new(operand: Tensor<'b>, generator: Generator, emit: Emit) -> Result<Self> {
        Self::check_type(operand.ty(), generator.pairs() == 2)?;
        let state = match operand.dtype() {
            DType::U64 => operand,
            _ => operand.reshape(&[2, 2]).bitcast(DType::U64),
        };
        Ok(Self { operand, state, has_changed: false, generator, emit })
    }

    /// The state, in the type that it came in.
    pub fn into_tensor(self) -> Tensor<'b> {
        match self.has_changed {
            true => self.state.bitcast(self.operand.dtype()).reshape(self.operand.shape()),
            false => self.operand,
        }
    }

    /// The generator, by StableHLO's name. One that StableHLO lacks counts as the default.
    pub fn algorithm(&self) -> RngAlgorithm {
        self.generator.native.unwrap_or_default()
    }

    /// Whether the generator is `mix32`: its words are better drawn again than stored, and some laws
    /// have other methods under it.
    pub(crate) fn is_hashed(&self) -> bool {
        self.generator.is_hashed
    }

    /// The key that draws from the cipher itself, as deriving other keys must.
    pub(crate) fn unhashed(self) -> Self {
        Self { generator: Generator { is_hashed: false, ..self.generator }, ..self }
    }

    pub(crate) fn generator(&self) -> &Generator {
        &self.generator
    }

    /// What to ask of `stablehlo.rng_bit_generator`, if the bits are to come from that.
    pub(crate) fn native(&self) -> Option<RngAlgorithm> {
        self.generator.native.filter(|_| self.emit == Emit::Native)
    }

    pub(crate) fn builder(&self) -> Builder<'b> {
        self.state.builder()
    }

    pub(crate) fn state(&self) -> Tensor<'b> {
        self.state
    }

    /// A key of the same kind with another state.
    pub(crate) fn with_state(&self, state: Tensor<'b>) -> Self {
        Self { state, has_changed: true, ..*self }
    }

    /// The key after a number of blocks, a `U64` scalar.
    pub(crate) fn advance(self, blocks: Tensor<'b>) -> Self {
        if blocks.known() == Some(0.0) {
            return self;
        }
        let blocks = if self.is_hashed() { mix32::runs_of(blocks) } else { blocks };
        let words = self.state.size();
        let state = self.state + blocks.unsqueeze(0).pad(0, 1, words - 2, 0);
        if words == 2 {
            return self.with_state(state);
        }
        let carry = state.slice(0, 1..2).lt(blocks).cast(DType::U64);
        self.with_state(state + carry.pad(0, 2, 0, 0))
    }

    /// The `U32` words of the blocks `index` past the counter, in a draw of `count` blocks.
    pub(crate) fn block_words(&self, index: Tensor<'b>, count: usize) -> Vec<Tensor<'b>> {
        self.varied_block_words(index, count, self.builder().scalar(0, DType::U32))
    }

    /// As many as every generator keeps independent.
    pub(crate) const VARIANTS: usize = 144;

    /// The same in one of the stream's [variants](Self::VARIANTS): a `U32`, which may differ from block
    /// to block.
    pub(crate) fn varied_block_words(
        &self,
        index: Tensor<'b>,
        count: usize,
        variant: Tensor<'b>,
    ) -> Vec<Tensor<'b>> {
        if self.is_hashed() {
            return self.hashed_pair(index, count, variant).into();
        }
        let [low, high] = words::split(self.state.at(0, 0));
        let key = [low ^ variant, high];
        let (low, wrapped) = counter::add(self.state.at(0, 1), index);
        let encrypt = match self.generator.cipher {
            Cipher::TwoWords(encrypt) => return encrypt(key, low).into(),
            Cipher::FourWords(encrypt) => encrypt,
        };
        // With a state of two, XLA takes the key for the counter's high half.
        let high = self.state.at(0, 2 % self.state.size());
        let (same, next) = (words::split(high), words::split(high + 1));
        let high = [0, 1].map(|word| wrapped.select(next[word], same[word]));
        encrypt(key, [low[0], low[1], high[0], high[1]]).into()
    }

    /// Computes `body` of the key and `arguments` once. Else an unrolled cipher may be copied into
    /// every op that uses its result, which in a model multiplies the run time and the compile time.
    pub(crate) fn once(
        &self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let arguments = [&[self.state], arguments].concat();
        backend::once(name, &arguments, |inner| body(self.with_state(inner[0]), &inner[1..]))
    }
}
