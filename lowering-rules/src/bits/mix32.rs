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

/// The word whose index plus the first word of its run's key is `sum`; `b` is the key's second word.
/// Without the last addition it would be a permutation of the index, and no word would ever repeat.
fn word<'b>(sum: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    let inner = mix(sum);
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
        // Inside a caller's loop, a compiler would hoist an index that does not depend on the key,
        // and keep it at 4 bytes per element. So the index counts from a word of the key.
        let from = |start: Tensor<'b>, draw: &[usize], shape: &[usize]| {
            (0..shape.len()).fold(start.cast(dtype), |sum, axis| {
                let spread =
                    |x: Tensor<'b>, axes: &[usize]| x.broadcast_in_dim(&shape[..=axis], axes);
                let place = locate(axis, builder.iota(&shape[axis..=axis], 0, dtype));
                let step = place * builder.size(builder.product(&draw[axis + 1..]), dtype);
                let sum = spread(sum, &Vec::from_iter(0..axis));
                if draw[axis] == 1 { sum } else { sum + spread(step, &[axis]) }
            })
        };
        // Where no row straddles two runs, a key is found once for the row.
        let (mut rows, mut own_rows, mut per_run) = (draw.to_vec(), shape.to_vec(), RUN);
        for (axis, &size) in draw.iter().enumerate().rev() {
            if !per_run.is_multiple_of(size) {
                break;
            }
            (per_run, rows[axis], own_rows[axis]) = (per_run / size, 1, 1);
        }
        let table = self.run_keys(builder.product(&rows), per_run);
        let first = table[0].at(0, 0);
        // XLA would cancel a subtraction against the sum.
        let row = from(first, &rows, &own_rows) + (0 - first.cast(dtype));
        let [a, b] = run_key(table, row >> per_run.ilog2());
        let sum = words::low_bits(from(first, draw, shape), DType::U32);
        word(sum + (a - first).broadcast_to(shape), b.broadcast_to(shape))
    }

    /// The words 2 `index` and 2 `index` + 1, in a draw of `count` such pairs.
    pub(super) fn hashed_pair(
        &self,
        index: Tensor<'b>,
        count: usize,
        variant: Tensor<'b>,
    ) -> [Tensor<'b>; 2] {
        let [a, b] = run_key(self.run_keys(count, RUN / 2), index >> (RUN / 2).ilog2());
        let [a, b] = [a + variant * VARIANT_STEPS[0], b + variant * VARIANT_STEPS[1]];
        [index << 1, (index << 1) + 1].map(|index| word(words::low_bits(index, DType::U32) + a, b))
    }

    /// The key of each run, for `count` things of which a run holds `per_run`.
    fn run_keys(&self, count: usize, per_run: usize) -> [Tensor<'b>; 2] {
        let builder = self.builder();
        let runs = builder.div_ceil(count, per_run).max(1);
        backend::of(builder).block_apart(&[self.state()], &|state| {
            let (counter, _) = counter::add(state[0].at(0, 1), flat_index(builder, &[runs]));
            threefry::block(words::split(state[0].at(0, 0)), counter)
        })
    }
}

/// The entry of `table` for each `run`.
fn run_key<'b>(table: [Tensor<'b>; 2], run: Tensor<'b>) -> [Tensor<'b>; 2] {
    table.map(|words| match words.size() {
        runs @ ..=FEW_RUNS => (1..runs)
            .fold(words.at(0, 0), |word, next| run.ge(next).select(words.at(0, next), word)),
        _ => words.take(words::low_bits(run, DType::U32)),
    })
}
