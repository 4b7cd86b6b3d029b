//! Minibatches of examples with sparse, hashed features, and the models that learn from them.
//!
//! No scatter here has an index out of range. StableHLO skips such an index, but some backends write there.

mod arg_max;
mod averaged;
mod embed;
mod feature_hash;
mod merge;
mod search;

use crate::Rule;

/// Indices and counts are `i32`.
const MAX_COUNT: usize = i32::MAX as usize;

pub(crate) fn rules() -> Vec<Rule> {
    [merge::rules(), arg_max::rules(), embed::rules(), feature_hash::rules(), averaged::rules()]
        .concat()
}
