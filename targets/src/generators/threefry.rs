//! Threefry-2x32 with 20 rounds (Salmon et al., SC 2011).

use super::Generator;
use crate::layout::Layouts;
use randhlo_hlo::{Builder, DType, Dim, RngAlgorithm, Tensor};

pub(super) const GENERATOR: Generator = Generator {
    layout: Some(layout),
    native: Some(RngAlgorithm::ThreeFry),
    ..Generator::of_two_words("three_fry", block)
};

const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const KEY_PARITY: u32 = 0x1bd1_1bda;

/// As in XLA, a block's two words are neighbours along the first even axis, else the first largest.
fn layout<'b>(builder: Builder<'b>, shape: &[Dim]) -> Layouts<'b> {
    let sizes: Vec<_> = shape.iter().map(|&size| builder.size(size, DType::U64)).collect();
    let even = sizes.iter().map(|&size| (size & 1).eq(0)).enumerate();
    let always = builder.scalar(1, DType::Bool);
    // An axis before it would have been taken if it were as large.
    let is_largest = |axis: usize| {
        sizes[axis + 1..].iter().fold(always, |all, &later| all & sizes[axis].ge(later))
    };
    let largest = (0..shape.len()).map(|axis| (axis, is_largest(axis)));
    Layouts::first_of(builder, shape, 2, even.chain(largest))
}

pub(crate) fn block<'b>(key: [Tensor<'b>; 2], counter: [Tensor<'b>; 2]) -> [Tensor<'b>; 2] {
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
