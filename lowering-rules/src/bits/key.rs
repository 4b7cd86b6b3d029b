use super::{counter, philox, threefry, words};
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
    /// `U64`: the cipher's key, the counter and, for Philox, maybe the counter's high half.
    state: Tensor<'b>,
    /// Whether the state is no longer the operand's.
    has_changed: bool,
    algorithm: RngAlgorithm,
    emit: Emit,
}

impl<'b> Key<'b> {
    /// The values of the attribute `algorithm`, the default first.
    pub(crate) const ALGORITHMS: &'static [&'static str] = &["three_fry", "philox"];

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

    pub(crate) fn new(operand: Tensor<'b>, algorithm: &str, emit: Emit) -> Result<Self> {
        let algorithm =
            if algorithm == "philox" { RngAlgorithm::Philox } else { RngAlgorithm::ThreeFry };
        Self::check_type(operand.ty(), algorithm == RngAlgorithm::Philox)?;
        let state = match operand.dtype() {
            DType::U64 => operand,
            _ => operand.reshape(&[2, 2]).bitcast(DType::U64),
        };
        Ok(Self { operand, state, has_changed: false, algorithm, emit })
    }

    /// The state, in the type that it came in.
    pub fn into_tensor(self) -> Tensor<'b> {
        match self.has_changed {
            true => self.state.bitcast(self.operand.dtype()).reshape(self.operand.shape()),
            false => self.operand,
        }
    }

    /// The generator.
    pub fn algorithm(&self) -> RngAlgorithm {
        self.algorithm
    }

    pub(crate) fn emit(&self) -> Emit {
        self.emit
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

    /// The key after `blocks` blocks.
    pub(crate) fn advance(self, blocks: usize) -> Self {
        if blocks == 0 {
            return self;
        }
        let builder = self.builder();
        let step = &[0, blocks, 0][..self.state.size()];
        let state = self.state + builder.vector(step, DType::U64);
        if step.len() == 2 {
            return self.with_state(state);
        }
        let carry = state.slice(0, 1..2).lt(blocks).cast(DType::U64);
        self.with_state(state + carry.pad(0, 2, 0, 0))
    }

    /// The `U32` words of the blocks `index` past the counter: two from ThreeFry, four from Philox.
    pub(crate) fn block_words(&self, index: Tensor<'b>) -> Vec<Tensor<'b>> {
        self.block_words_under(words::split(self.state.at(0, 0)), index)
    }

    /// The same with other words for the cipher's key, which may differ from block to block.
    pub(crate) fn block_words_under(
        &self,
        key: [Tensor<'b>; 2],
        index: Tensor<'b>,
    ) -> Vec<Tensor<'b>> {
        let (low, wrapped) = counter::add(self.state.at(0, 1), index);
        if self.algorithm == RngAlgorithm::ThreeFry {
            return threefry::block(key, low).into();
        }
        // With a state of two, XLA takes the key for the counter's high half.
        let high = self.state.at(0, 2 % self.state.size());
        let (same, next) = (words::split(high), words::split(high + 1));
        let high = [0, 1].map(|word| wrapped.select(next[word], same[word]));
        philox::block(key, [low[0], low[1], high[0], high[1]]).into()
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
