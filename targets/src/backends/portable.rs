//! Plain StableHLO, for any backend. It is the base that the others change.

use super::{Backend, Reuse, Sharing, Vectorizer, Writes};
use randhlo_hlo::{
    DType,
    passes::{DynamicSizes, WideIntegers},
};

impl Backend {
    /// The backend that asks the least.
    pub const PORTABLE: Self = Self {
        name: "portable",
        platforms: &[],
        is_xla: false,
        wide_integers: WideIntegers::Missing,
        dynamic_sizes: DynamicSizes::Kept,
        reuse: Reuse::Automatic,
        sharing: Sharing::WhereStored,
        vectorizer: Vectorizer::AnyLoop,
        writes: Writes::InTurns,
        least_for_teams: 1 << 10,
        zero_unless: |keep, x| keep.select(x, 0),
        any_below: |x, bound| x.cast(DType::U32).lt(bound).any(&x.axes()),
        rows_without_nan: |matrix| matrix.eq(matrix).all(&[1]),
    };
}
