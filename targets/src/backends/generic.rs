//! Plain StableHLO, for a backend that runs it as specified. It is the base that the others change.

use super::{Backend, Reuse, Sharing, Vectorizer, Writes};
use randhlo_hlo::{
    DType,
    passes::{CostlyBranches, DynamicSizes, WideIntegers},
};

impl Backend {
    /// A backend of which nothing special is known, such as a TPU.
    pub const GENERIC: Self = Self {
        name: "generic",
        platforms: &["tpu"],
        lacks: &[],
        is_xla: false,
        may_be_iree: false,
        wide_integers: WideIntegers::Missing,
        dynamic_sizes: DynamicSizes::Kept,
        reuse: Reuse::Automatic,
        sharing: Sharing::WhereStored,
        interleaved_blocks: 1,
        vectorizer: Vectorizer::AnyLoop,
        writes: Writes::InTurns,
        costly_branches: CostlyBranches::Together,
        least_for_teams: 1 << 10,
        needs_map: None,
        zero_unless: |keep, x| keep.select(x, 0),
        any_below: |x, bound| x.cast(DType::U32).lt(bound).any(&x.axes()),
        rows_without_nan: |matrix| matrix.eq(matrix).all(&[1]),
    };
}
