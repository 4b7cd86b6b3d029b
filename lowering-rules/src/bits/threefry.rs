//! Threefry-2x32 with 20 rounds (Salmon et al., SC 2011).

use super::{Generator, lanes::Lanes};
use randhlo_hlo::{RngAlgorithm, Tensor};

pub(super) const GENERATOR: Generator = Generator {
    layout: Some(layout),
    native: Some(RngAlgorithm::ThreeFry),
    ..Generator::of_two_words("three_fry", block)
};

const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const KEY_PARITY: u32 = 0x1bd1_1bda;

/// XLA's: a block's two words are neighbours along the first even axis, else the first largest.
fn layout(shape: &[usize]) -> Lanes {
    let first = |matches: &dyn Fn(usize) -> bool| shape.iter().position(|&size| matches(size));
    let largest = shape.iter().copied().max();
    let axis = first(&|size| size % 2 == 0).or_else(|| first(&|size| Some(size) == largest));
    Lanes::along(shape, axis, 2)
}

pub(super) fn block<'b>(key: [Tensor<'b>; 2], counter: [Tensor<'b>; 2]) -> [Tensor<'b>; 2] {
    let schedule = [key[0], key[1], key[0] ^ key[1] ^ KEY_PARITY];
    let (mut a, mut b) = (counter[0] + key[0], counter[1] + key[1]);
    for group in 1..=5 {
        for distance in ROTATIONS[(group - 1) % 2] {
            a = a + b;
            b = b.rotate_left(distance) ^ a;
        }
        a = a + schedule[group % 3];
        b = b + (schedule[(group + 1) % 3] + group);
    }
    [a, b]
}
