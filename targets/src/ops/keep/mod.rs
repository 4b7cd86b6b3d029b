//! The abstract op behind dropout: an element is kept if its random bits are at least ⌈p · 2^32⌉.
//! docs/dropout.md says which bits those are.

mod tiled;

use super::{
    Expansion, Form, Key, Mask,
    hashed::rows_within_runs,
    mask::Decisions,
    packed::{Packed, cells_of},
};
use crate::{
    backends::Storage,
    generators::Hash,
    layout::{Lanes, Layouts, chosen, counter::flat_index, words},
    quirks::xla_cpu,
};
use randhlo_hlo::{DType, Dim, Tensor};

impl<'b> Key<'b> {
    /// Keeps each element of `mask` with probability 1 - `p`, and gives `formula(x, keep, p)`, the
    /// stored mask and the next key. `p` is an `F32` that broadcasts to the mask, and a multiple of
    /// 2^-`random_bits` unless those are 32. Where it is NaN, nothing is kept and the mask is invalid.
    pub fn keep(
        self,
        mask: &Mask,
        p: Tensor<'b>,
        random_bits: u32,
        x: Tensor<'b>,
        formula: impl for<'c> Fn(Tensor<'c>, Tensor<'c>, Tensor<'c>) -> Tensor<'c> + 'static,
    ) -> (Tensor<'b>, Option<Tensor<'b>>, Self) {
        let results = [x.ty().clone()].into_iter().chain(mask.ty(self.builder()));
        let own = mask.clone();
        let results = self.abstract_op("keep", &[p, x], results, move |how, key, operands| {
            let (p, x) = (operands[0], operands[1]);
            let draw = Draw { how, key, mask: &own, p, random_bits };
            if let Some(results) = draw.in_one_kernel(x, &formula) {
                return results;
            }
            if draw.stands_alone() {
                return vec![
                    draw.once("dropout", &[x], |draw, x| formula(x[0], draw.run().0, draw.p)),
                ];
            }
            let (keep, stored) = draw.run();
            [formula(x, keep, p)].into_iter().chain(stored).collect()
        });
        // The key advances alike for every rate.
        let blocks = layouts(&self, &in_whole(&self, mask), random_bits)
            .measure(|elements| blocks(&self, elements, random_bits).cell_count());
        (results[0], results.get(1).copied(), self.advance(blocks))
    }
}

/// The mask of the draw that `mask` is part of, or all of.
fn in_whole(key: &Key, mask: &Mask) -> Mask {
    Mask { shape: key.whole(&mask.shape), ..mask.clone() }
}

/// Which elements share a random word, or a block of them. They are the lanes of a cell.
fn layouts<'b>(key: &Key<'b>, mask: &Mask, random_bits: u32) -> Layouts<'b> {
    match random_bits {
        32 => key.layouts(&mask.shape, DType::U32),
        bits => mask.outer(key.builder(), 64 / bits as usize),
    }
}

/// Which cells of `elements` share a cipher's block.
fn blocks<'b>(key: &Key<'b>, elements: &Lanes<'b>, random_bits: u32) -> Lanes<'b> {
    match random_bits {
        32 => Lanes::consecutive(key.builder(), &elements.cells(), 1),
        _ => key.in_order(&elements.cells(), DType::U64),
    }
}

/// How the decisions are computed. All give the same ones.
#[derive(Clone, Copy)]
enum Schedule {
    /// Everything is kept, or everything dropped, so nothing is drawn.
    Constant(bool),
    /// Each element hashes its index inside the op that uses the decision. Nothing is stored.
    HashInConsumer(Hash),
    /// Each element hashes its index straight into the mask.
    HashIntoMask(Hash),
    /// Each element gets a word of the ordinary stream, and compares that.
    WordPerElement,
    /// The same for a part of a draw, in which each element finds its own word.
    WordOfWhole,
    /// The lanes are compared before they are interleaved, which stores a byte per cell.
    BytePerCell,
    /// This many cells, each of one block, share a byte. That saves a pass to pack them, and the
    /// processor works on one block while it waits for another.
    BytePerBlocks(usize),
}

struct Draw<'m, 'b> {
    how: Expansion,
    key: Key<'b>,
    mask: &'m Mask,
    p: Tensor<'b>,
    random_bits: u32,
}

impl<'b> Draw<'_, 'b> {
    fn schedule(&self, elements: &Lanes) -> Schedule {
        let is_shared =
            self.random_bits < 32 || self.how.backend.sharing.shares(elements, self.storage());
        let is_odd = self.how.reshapes_loops && xla_cpu::odd_loop(&self.mask.shape).is_some();
        let is_inline =
            self.mask.form == Form::None && self.loop_shape() == self.mask.shape && !is_odd;
        match (self.p.known(), self.key.generator.hash().filter(|_| self.random_bits == 32)) {
            (Some(p @ (0.0 | 1.0)), _) => Schedule::Constant(p == 0.0),
            _ if self.mask.shape.contains(&0.into()) => Schedule::Constant(true),
            (_, Some(hash)) if is_inline => Schedule::HashInConsumer(hash),
            _ if self.key.part.is_some() => Schedule::WordOfWhole,
            (_, Some(hash)) => Schedule::HashIntoMask(hash),
            _ if self.key.native(self.how).is_some() || self.p.rank() > 0 || !is_shared => {
                Schedule::WordPerElement
            }
            _ => match self.blocks_per_byte(elements) {
                1 => Schedule::BytePerCell,
                count => Schedule::BytePerBlocks(count),
            },
        }
    }

    fn blocks_per_byte(&self, elements: &Lanes) -> usize {
        /// A smaller draw would not repay the time to compile more copies of the cipher.
        const LEAST_BLOCKS: usize = 1 << 15;
        let count = self.how.backend.interleaved_blocks;
        let is_large = elements.plane_size().known().is_some_and(|size| size >= LEAST_BLOCKS);
        match self.random_bits {
            // A cipher of four words has enough to do at once, and more would not fit in the registers.
            _ if self.key.generator.values_per_block() > 1 => 1,
            16 => 2,
            32 if is_large && !elements.of_cells(count).is_padded() => count,
            _ => 1,
        }
    }

    /// Whether the draw and its formula must be one function. Without a mask, the gradient draws the
    /// same bits again. A compiler would merge the two draws, and hold their result in between.
    fn stands_alone(&self) -> bool {
        let schedule = || self.schedule(layouts(&self.key, self.mask, self.random_bits).first());
        self.mask.form == Form::None
            && !matches!(schedule(), Schedule::Constant(_) | Schedule::HashInConsumer(_))
    }

    /// Which elements to keep, and the mask result.
    fn run(&self) -> (Tensor<'b>, Option<Tensor<'b>>) {
        let [keep, stored] = layouts(&self.key, self.mask, self.random_bits).each(|elements| {
            let (keep, stored) =
                self.mask.store(self.how, self.decide(elements), self.p.ne(self.p));
            [keep, stored.unwrap_or(keep)]
        });
        (keep, (self.mask.form != Form::None).then_some(stored))
    }

    fn decide(&self, elements: &Lanes<'b>) -> Decisions<'b> {
        let (builder, vectorizer) = (self.key.builder(), self.how.backend.vectorizer);
        let blocks = blocks(&self.key, elements, self.random_bits);
        match self.schedule(elements) {
            Schedule::Constant(fate) => {
                Decisions::Plain(builder.full(u8::from(fate), &self.mask.shape, DType::Bool))
            }
            Schedule::HashInConsumer(hash) => {
                Decisions::Plain(self.hashed(hash, &self.loop_shape()))
            }
            Schedule::HashIntoMask(hash) => self.hashed_mask(hash),
            Schedule::WordPerElement => {
                Decisions::Plain(self.keeps(self.word_per_element(elements)))
            }
            Schedule::WordOfWhole => {
                Decisions::Plain(self.once("keep", &[], |draw, _| draw.keeps(draw.word_of_whole())))
            }
            Schedule::BytePerCell => {
                let cells = self.once("keep", &[], |draw, _| {
                    let keep = draw.planes(&blocks, &[flat_index(builder, &blocks.cells())]);
                    vectorizer.stack(
                        &blocks,
                        &Vec::from_iter(keep.chunks(elements.count()).map(cells_of)),
                    )
                });
                Decisions::Packed(Packed { cells: blocks.merge(cells), lanes: elements.clone() })
            }
            Schedule::BytePerBlocks(count) => {
                let cells = self.once("keep", &[], |draw, _| {
                    cells_of(&draw.planes(&blocks, &elements.of_cells(count).indices()))
                });
                Decisions::Packed(Packed {
                    cells,
                    lanes: elements.with_count(count * elements.count()),
                })
            }
        }
    }

    /// Whether the `U32` `bits` keep their element.
    fn keeps(&self, bits: Tensor<'b>) -> Tensor<'b> {
        // At p = 1 the threshold does not fit in a word.
        let fits = self.p.lt(1);
        let threshold = fits.select((self.p * 2f64.powi(32)).ceil(), 0).cast(DType::U32);
        bits.ge(threshold.broadcast_to(bits.shape())) & fits.broadcast_to(bits.shape())
    }

    fn hashed(&self, hash: Hash, shape: &[Dim]) -> Tensor<'b> {
        self.keeps(self.key.hashed_words(hash, shape))
    }

    fn hashed_mask(&self, hash: Hash) -> Decisions<'b> {
        let may_reshape = self.how.reshapes_loops && self.p.rank() == 0;
        let rows =
            rows_within_runs(self.key.builder().product(&self.mask.shape)).filter(|_| may_reshape);
        let shape = &rows.unwrap_or_else(|| self.loop_shape());
        match self.mask.form {
            Form::Bytes => Decisions::Bytes(
                self.once("keep", &[], |draw, _| draw.hashed(hash, shape).cast(DType::U8)),
            ),
            Form::Packed if self.p.rank() == 0 => {
                let lanes = self.mask.packing(self.key.builder());
                let cells = self.once("keep", &[], |draw, _| {
                    let plane = |lane| draw.keeps(draw.key.hashed_plane(hash, &lanes, lane));
                    cells_of(&Vec::from_iter((0..lanes.count()).map(plane)))
                });
                Decisions::Packed(Packed { cells, lanes })
            }
            _ => Decisions::Plain(
                self.once("keep", &[], |draw, _| draw.hashed(hash, shape))
                    .reshape(&self.mask.shape),
            ),
        }
    }

    fn word_per_element(&self, elements: &Lanes<'b>) -> Tensor<'b> {
        let bits = |shape: &[Dim], dtype| self.key.with_state(self.key.state).bits(shape, dtype).0;
        match self.random_bits {
            32 if self.key.native(self.how).is_some() => bits(&self.mask.shape, DType::U32),
            32 => self.key.deal(self.how, elements, DType::U32, self.storage()),
            _ => {
                let fields = self.fields(&words::split(bits(&elements.cells(), DType::U64)));
                elements.merge(self.how.backend.vectorizer.stack(elements, &fields))
            }
        }
    }

    fn word_of_whole(&self) -> Tensor<'b> {
        let (key, shape) = (&self.key, &self.mask.shape);
        let Some(part) = key.part.as_ref().filter(|_| self.random_bits < 32) else {
            return key.unshared_words(shape);
        };
        let elements = layouts(key, &in_whole(key, self.mask), self.random_bits);
        let [cell, lane] = elements.first().cell_and_lane(part.places(shape));
        chosen(lane, &self.fields(&key.value_words(cell, elements.first().plane_size())))
    }

    /// A plane of decisions for each field of the blocks at each of `indices`.
    fn planes(&self, blocks: &Lanes, indices: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        let block = |&index| self.key.block_words(index, blocks.plane_size());
        let fields = self.fields(&Vec::from_iter(indices.iter().flat_map(block)));
        fields.into_iter().map(|bits| self.keeps(bits)).collect()
    }

    /// Each field of the `U32` `words`, low first, moved to the top of a word. What is left below it
    /// is less than a step of the rate's grid, so it changes no comparison.
    fn fields(&self, words: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        let distances = || (0..32).step_by(self.random_bits as usize).rev();
        words.iter().flat_map(|&word| distances().map(move |distance| word << distance)).collect()
    }

    fn storage(&self) -> Storage {
        if self.mask.form == Form::None { Storage::Unwanted } else { Storage::Decisions }
    }

    /// A rate for each element ties the decisions to the mask's own shape, and so does a part.
    fn loop_shape(&self) -> Vec<Dim> {
        match self.p.rank() == 0 && self.key.part.is_none() {
            true => self.how.backend.vectorizer.loop_shape(self.key.builder(), &self.mask.shape),
            false => self.mask.shape.clone(),
        }
    }

    /// [`Key::once`] for this draw. A known rate is no argument, so that its threshold is a constant.
    fn once(
        &self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(Self, &[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let unknown = self.p.known().is_none().then_some(self.p);
        self.key.once(name, &[arguments, unknown.as_slice()].concat(), |key, inner| {
            let known = self.p.known().map(|p| key.builder().scalar(p, DType::F32));
            body(Self { key, p: known.unwrap_or_else(|| inner[arguments.len()]), ..*self }, inner)
        })
    }
}
