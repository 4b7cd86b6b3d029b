use crate::{DType, Error, Tensor, TensorType, trace::Op};

/// A counter-based generator (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", SC 2011).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RngAlgorithm {
    /// Threefry-2x32 with 20 rounds.
    #[default]
    ThreeFry,
    /// Philox-4x32 with 10 rounds.
    Philox,
}

impl Tensor<'_> {
    /// XLA's own generator, on the state `self`. Returns the next state and the bits.
    pub fn rng_bit_generator(
        self,
        algorithm: RngAlgorithm,
        shape: &[usize],
        dtype: DType,
    ) -> (Self, Self) {
        let (name, sizes) = match algorithm {
            RngAlgorithm::ThreeFry => ("THREE_FRY", 2..=2),
            RngAlgorithm::Philox => ("PHILOX", 2..=3),
        };
        let target = self.builder().target();
        if !target.has_generator() {
            let message = format!("the target {target} has no `stablehlo.rng_bit_generator`");
            self.builder().fail(Error::UnsupportedType(message));
        }
        let is_valid =
            self.dtype() == DType::U64 && self.rank() == 1 && sizes.contains(&self.size());
        self.builder().require(is_valid && dtype.is_integer(), "rng_bit_generator", || {
            format!("{name} cannot draw {dtype} from a state of {} (C2)", self.ty())
        });
        let (op, types) = (
            Op::RngBitGenerator(algorithm),
            vec![self.ty().clone(), TensorType::new(shape, dtype)],
        );
        let results = self.builder().emit_many(op, &[self], vec![], types);
        (results[0], results[1])
    }
}
