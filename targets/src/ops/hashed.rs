//! The words of a generator that is a hash. Each element finds the key of its run, and hashes its
//! own index.

use super::{Key, abstract_op, stream::blocks_once};
use crate::{
    Generator, Reuse,
    generators::{Hash, run_key},
    layout::{
        LONG_LOOP, Lanes,
        counter::{flat_index, index_type},
        words,
    },
    quirks::iree_cpu,
};
use randhlo_hlo::{DType, Dim, Tensor, TensorType, replaced};

/// What a variant adds to a run's key. The first is 2^32 over the golden ratio, whose first 144
/// multiples lie more than a run apart. Both are part of the format.
const VARIANT_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Up to this many runs, comparing the index with each costs less than looking its key up.
const FEW_RUNS: usize = 4;
/// A table of more runs than this would cost more than a small part of their draw.
const MOST_RUNS_FOR_A_PART: usize = 1 << 10;

impl<'b> Key<'b> {
    /// A `U32` for each element of `shape`.
    pub(super) fn hashed_words(&self, hash: Hash, shape: &[Dim]) -> Tensor<'b> {
        match &self.part {
            Some(part) => {
                self.hashed_places(hash, &part.whole, shape, |axis, place| part.locate(axis, place))
            }
            None => self.hashed_places(hash, shape, shape, |_, place| place),
        }
    }

    /// The same for a whole draw of fewer than 2^32 elements, in short rows whose places come from a table.
    pub(super) fn hashed_short_rows(&self, hash: Hash, shape: &[Dim]) -> Tensor<'b> {
        self.hashed_places(hash, shape, shape, |axis, place| match axis {
            0 => place,
            _ => iree_cpu::table(place.builder(), 0..place.static_size(0)),
        })
    }

    /// The same for one lane of every cell. Past the end of a short group they are arbitrary.
    pub(super) fn hashed_plane(&self, hash: Hash, lanes: &Lanes<'b>, lane: usize) -> Tensor<'b> {
        let (view, cut) = lanes.cut();
        self.hashed_places(hash, view, &lanes.cells(), |axis, place| match axis == cut {
            true => place * lanes.count() + lane,
            false => place,
        })
    }

    /// A tensor of `shape`, whose element has the word of the element of `draw` that `locate` names
    /// along each axis.
    fn hashed_places(
        &self,
        hash: Hash,
        draw: &[Dim],
        shape: &[Dim],
        locate: impl Fn(usize, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let (builder, dtype) = (self.builder(), index_type(self.builder(), draw));
        // Inside a caller's loop, XLA would hoist an index that does not depend on the key, and keep
        // it at 4 bytes per element. So the index counts from a word of the key, one axis at a time.
        let from = |start: Tensor<'b>, draw: &[Dim], shape: &[Dim]| {
            (0..shape.len()).fold(start.cast(dtype), |sum, axis| {
                let place = locate(axis, builder.iota(&shape[axis..=axis], 0, dtype));
                let step = place * builder.size(builder.product(&draw[axis + 1..]), dtype);
                let sum = sum.spread_to(&shape[..=axis]);
                if draw[axis] == 1 { sum } else { sum + step.broadcast_to(sum.shape()) }
            })
        };
        // Where no row straddles two runs, a key is found once for the row.
        let (mut rows, mut own_rows, mut per_run) = (draw.to_vec(), shape.to_vec(), Generator::RUN);
        for (axis, size) in draw.iter().enumerate().rev() {
            let Some(size) = size.known().filter(|&size| per_run.is_multiple_of(size)) else {
                break;
            };
            (per_run, rows[axis], own_rows[axis]) = (per_run / size, 1.into(), 1.into());
        }
        let keys = self.run_keys(builder.product(&rows), per_run);
        let first = keys.any_word();
        // We add the negation, because XLA would cancel a subtraction and then hoist the index.
        let number = |own_rows: &[Dim]| from(first, &rows, own_rows) + (0 - first.cast(dtype));
        let keys_of = |run: Tensor<'b>| {
            let [a, b] = keys.of(run);
            [a - first, b].map(|word| word.broadcast_to(shape))
        };
        let last = rows.iter().rposition(|&size| size != 1);
        let [a, b] = match last.filter(|&axis| axis > 0 && rows[axis].is_below(per_run)) {
            // A row that lies in at most two runs finds both keys once, and each element picks one.
            Some(axis) if !builder.product(&rows).is_below(per_run + 1) => {
                let start = number(&replaced(&own_rows, axis, 1));
                let (run, place) = (start >> per_run.ilog2(), builder.iota(shape, axis, dtype));
                let left = (per_run as i64 - (start & (per_run - 1))).broadcast_to(shape);
                let place = locate(axis, place) - locate(axis, builder.scalar(0, dtype));
                let [own, next] = [run, run + 1].map(keys_of);
                [0, 1].map(|word| place.lt(left).select(own[word], next[word]))
            }
            _ => keys_of(number(&own_rows) >> per_run.ilog2()),
        };
        hash(words::low_bits(from(first, draw, shape), DType::U32) + a, b)
    }

    /// The words 2 `index` and 2 `index` + 1, in a draw of `count` such pairs.
    pub(super) fn hashed_pair(
        &self,
        hash: Hash,
        index: Tensor<'b>,
        count: Dim,
        variant: Tensor<'b>,
    ) -> [Tensor<'b>; 2] {
        let per_run = Generator::RUN / 2;
        let [a, b] = self.run_keys(count, per_run).of(index >> per_run.ilog2());
        let [a, b] = [a + variant * VARIANT_STEPS[0], b + variant * VARIANT_STEPS[1]];
        [index << 1, (index << 1) + 1].map(|index| hash(words::low_bits(index, DType::U32) + a, b))
    }

    /// The keys of the runs, for `count` things of which a run holds `per_run`.
    fn run_keys(&self, count: Dim, per_run: usize) -> RunKeys<'b> {
        let runs = self.builder().at_least_one(self.builder().div_ceil(count, per_run));
        if self.part.is_some() && !runs.is_below(MOST_RUNS_FOR_A_PART) {
            return RunKeys::Cipher(self.state);
        }
        let results = vec![TensorType::of(&[runs], DType::U32); 2];
        // No element may compute the table for itself.
        let table = abstract_op("run_keys", &[self.state], results, move |how, state| {
            let table = |state| run_key(state, flat_index(Tensor::builder(state), &[runs]));
            match how.backend.reuse {
                Reuse::ByCall => blocks_once(state, |state| table(state[0])).into(),
                // IREE has no barrier for a dynamic size.
                Reuse::ByBarrier if !(how.keeps_sizes && runs.is_dynamic()) => {
                    state[0].builder().barrier(&table(state[0]))
                }
                _ => table(state[0]).into(),
            }
        });
        RunKeys::Table([table[0], table[1]])
    }
}

/// For a draw of several runs, long rows with the same elements, none of which straddles two runs. No element
/// then has to choose between two keys, which would make the hash take half as long again.
pub(super) fn rows_within_runs(size: Dim) -> Option<Vec<Dim>> {
    let size = size.known()?;
    let row = 1 << size.trailing_zeros().min(10);
    (size > Generator::RUN && row >= LONG_LOOP / 2).then(|| vec![(size / row).into(), row.into()])
}

/// The two words that key each run.
#[derive(Clone, Copy)]
enum RunKeys<'b> {
    Table([Tensor<'b>; 2]),
    /// They are computed where they are needed, from this state.
    Cipher(Tensor<'b>),
}

impl<'b> RunKeys<'b> {
    fn of(self, run: Tensor<'b>) -> [Tensor<'b>; 2] {
        let look_up = |words: Tensor<'b>| match words.shape()[0] {
            Dim::Static(runs @ ..=FEW_RUNS) => (1..runs)
                .fold(words.at(0, 0), |word, next| run.ge(next).select(words.at(0, next), word)),
            _ => words.take(words::low_bits(run, DType::U32)),
        };
        match self {
            Self::Table(table) => table.map(look_up),
            Self::Cipher(state) => run_key(state, run),
        }
    }

    /// A `U32` that depends on the key.
    fn any_word(self) -> Tensor<'b> {
        match self {
            Self::Table(table) => table[0].at(0, 0),
            Self::Cipher(state) => words::low_bits(state.at(0, 0), DType::U32),
        }
    }
}
