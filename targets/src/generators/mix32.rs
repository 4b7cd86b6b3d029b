//! `mix32`, a hash whose construction is randhlo's own. docs/streams.md has the evidence for it.

use super::Generator;
use randhlo_hlo::Tensor;

pub(super) const GENERATOR: Generator = Generator::of_hash("mix32", word);

/// These come from the hash-prospector project, and are part of the format.
const MULTIPLIERS: [u32; 2] = [0x21f0_aaad, 0x735a_2d97];

fn mix(x: Tensor) -> Tensor {
    let x = (x ^ x >> 16) * MULTIPLIERS[0];
    let x = (x ^ x >> 15) * MULTIPLIERS[1];
    x ^ x >> 15
}

/// Without the last sum this would be a permutation of the counter, and no word would ever repeat.
fn word<'b>(counter: Tensor<'b>, key: Tensor<'b>) -> Tensor<'b> {
    let inner = mix(counter);
    mix(inner ^ key) + inner
}
