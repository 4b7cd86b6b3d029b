//! Rejection sampling on a whole tensor.

use super::source::{Bits, Source};
use randhlo_hlo::{DType, Tensor};

/// Every method here accepts more than 2 in 3 candidates, so no element needs this many. The limit
/// only rules out an endless loop.
const MOST_ROUNDS: u64 = 100;

/// Marks an element that has no accepted candidate yet. A mask of its own would be a second
/// result of the round, for which XLA would run the cipher again.
const PENDING: f64 = f64::INFINITY;

impl<'b> Source<'b> {
    /// Each element's first accepted candidate where `is_wanted`, and 0 elsewhere.
    ///
    /// `propose` gets bits for the candidate and a uniform to judge it by. It returns the
    /// candidate, of type `real`, and whether it is accepted. Round r draws from branch r.
    pub fn first_accepted(
        self,
        real: DType,
        is_wanted: Tensor<'b>,
        propose: impl FnOnce(Bits<'b>, Tensor<'b>) -> (Tensor<'b>, Tensor<'b>),
    ) -> Tensor<'b> {
        let builder = self.builder();
        let axes: Vec<_> = (0..self.shape().len()).collect();
        let start = is_wanted.select(builder.scalar(PENDING, real), 0).broadcast_to(self.shape());
        let [_, sample] = builder.while_loop(
            [builder.scalar(0, DType::U64), start],
            |[round, sample]| round.lt(MOST_ROUNDS) & sample.eq(PENDING).any(&axes),
            |[round, sample]| {
                let [bits, judge] = self.branch(round).pair(real);
                let (candidate, is_accepted) = propose(bits, judge.uniform(real));
                [round + 1, (sample.eq(PENDING) & is_accepted).select(candidate, sample)]
            },
        );
        sample
    }

    /// Bits for two variates. For `F32` one draw serves both: each leads with a word of its own,
    /// and goes on with the other's least significant bits, which matter only far in its tail.
    fn pair(self, real: DType) -> [Bits<'b>; 2] {
        if real == DType::F64 {
            return self.split().map(Self::bits);
        }
        let Bits { high, low } = self.bits();
        [Bits { high, low: low << 16 }, Bits { high: low, low: high << 16 }]
    }
}
