//! Philox-4x32 with 10 rounds (Salmon et al., SC 2011).

use super::Generator;
use crate::layout::words;
use randhlo_hlo::{DType, RngAlgorithm, Tensor};

pub(super) const GENERATOR: Generator =
    Generator { native: Some(RngAlgorithm::Philox), ..Generator::of_four_words("philox", block) };

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

fn block<'b>(mut key: [Tensor<'b>; 2], mut counter: [Tensor<'b>; 4]) -> [Tensor<'b>; 4] {
    for _ in 0..10 {
        let [low0, high0] = words::split(counter[0].cast(DType::U64) * MULTIPLIERS[0]);
        let [low1, high1] = words::split(counter[2].cast(DType::U64) * MULTIPLIERS[1]);
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0];
        key = [key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]];
    }
    counter
}
