//! `mix32`: ThreeFry gives a key to each run of words, and a cheap hash gives the words. The
//! construction is randhlo's own; docs/streams.md has the evidence for it.

use super::{
    Generator, Key,
    counter::{self, flat_index},
    lanes::Lanes,
    threefry, words,
};
use crate::backend;
use randhlo_hlo::{DType, Tensor};

pub(super) const GENERATOR: Generator =
    Generator { is_hashed: true, ..Generator::of_two_words("mix32", threefry::block) };

/// The words that share a key. PractRand finds a pattern in 2^31 of them. This and the constants
/// below are part of the format.
const RUN: usize = 1 << 24;
/// From the hash-prospector project.
const MULTIPLIERS: [u32; 2] = [0x21f0_aaad, 0x735a_2d97];
/// What a variant adds to a run's key. The first is 2^32 over the golden ratio, whose first 144
/// multiples lie more than a run apart.
const VARIANT_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Up to this many runs, comparing the index with each costs less than looking its key up.
const FEW_RUNS: usize = 4;

fn mix(x: Tensor) -> Tensor {
    let x = (x ^ x >> 16) * MULTIPLIERS[0];
    let x = (x ^ x >> 15) * MULTIPLIERS[1];
    x ^ x >> 15
}

/// Without the last sum it would be a permutation of the index, and no word would ever repeat.
fn word<'b>([a, b]: [Tensor<'b>; 2], index: Tensor<'b>) -> Tensor<'b> {
    let inner = mix(words::low_bits(index, DType::U32) + a);
    mix(inner ^ b) + inner
}

/// How far a `U64` number of blocks of two words moves the counter.
pub(super) fn runs_of(blocks: Tensor) -> Tensor {
    (blocks + (RUN / 2 - 1)) >> (RUN / 2).ilog2()
}

impl<'b> Key<'b> {
    /// A `U32` for each element of `shape`.
    pub(crate) fn hashed_words(&self, shape: &[usize]) -> Tensor<'b> {
        self.hashed_places(shape, shape, |_, place| place)
    }

    /// The same for one lane of every cell. Past the end of a short group they are arbitrary.
    pub(crate) fn hashed_plane(&self, lanes: &Lanes<'b>, lane: usize) -> Tensor<'b> {
        let (view, cut) = lanes.cut();
        self.hashed_places(view, &lanes.cells(), |axis, place| match axis == cut {
            true => place * lanes.count() + lane,
            false => place,
        })
    }

    /// A tensor of `shape`, whose element has the word of the element of `draw` that `locate` names
    /// along each axis.
    fn hashed_places(
        &self,
        draw: &[usize],
        shape: &[usize],
        locate: impl Fn(usize, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let builder = self.builder();
        let dtype = counter::index_type(builder, draw);
        let index = |draw: &[usize], shape: &[usize]| match builder.product(draw) {
            0 | 1 => builder.full(0, shape, dtype),
            _ => counter::row_major(draw, |axis| locate(axis, builder.iota(shape, axis, dtype))),
        };
        // Where no row straddles two runs, a key is found once for the row.
        let (mut rows, mut own_rows, mut per_run) = (draw.to_vec(), shape.to_vec(), RUN);
        for (axis, &size) in draw.iter().enumerate().rev() {
            if !per_run.is_multiple_of(size) {
                break;
            }
            (per_run, rows[axis], own_rows[axis]) = (per_run / size, 1, 1);
        }
        let key = self.run_key(index(&rows, &own_rows), builder.product(&rows), per_run);
        word(key.map(|word| word.broadcast_to(shape)), index(draw, shape))
    }

    /// The words 2 `index` and 2 `index` + 1, in a draw of `count` such pairs.
    pub(super) fn hashed_pair(
        &self,
        index: Tensor<'b>,
        count: usize,
        variant: Tensor<'b>,
    ) -> [Tensor<'b>; 2] {
        let [a, b] = self.run_key(index, count, RUN / 2);
        let key = [a + variant * VARIANT_STEPS[0], b + variant * VARIANT_STEPS[1]];
        [word(key, index << 1), word(key, (index << 1) + 1)]
    }

    /// The key of each `index` below `count`, where a run has `per_run` of them, a power of two.
    fn run_key(&self, index: Tensor<'b>, count: usize, per_run: usize) -> [Tensor<'b>; 2] {
        let builder = self.builder();
        let runs = builder.div_ceil(count, per_run).max(1);
        let table = backend::of(builder).block_apart(&[self.state()], &|state| {
            let (counter, _) = counter::add(state[0].at(0, 1), flat_index(builder, &[runs]));
            threefry::block(words::split(state[0].at(0, 0)), counter)
        });
        let run = index >> per_run.ilog2();
        table.map(|words| match runs {
            ..=FEW_RUNS => (1..runs)
                .fold(words.at(0, 0), |word, next| run.ge(next).select(words.at(0, next), word)),
            _ => words.take(words::low_bits(run, DType::U32)),
        })
    }
}
