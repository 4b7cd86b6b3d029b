//! Dropout in the form that [IREE's CPU backend](crate::quirks::iree_cpu) runs fastest: one pass over x, in
//! short rows, that writes both the result and the mask.
//!
//! A hash runs inside that pass. For a cipher of two words, a reduction first packs the decisions of 16 blocks
//! into a word, and each row of the pass reads one word.

use super::{Draw, Form, Schedule, layouts};
use crate::{
    layout::Lanes,
    quirks::{
        iree::stored,
        iree_cpu::{REDUCED_ROWS, VECTOR, in_short_rows, index_in_rows, packed, unpacked},
        iree_vulkan,
    },
};
use randhlo_hlo::{
    DType::{U8, U32},
    Tensor, dims,
};

impl<'b> Draw<'_, 'b> {
    /// The result of `formula` and the mask, in the one pass that IREE runs fastest.
    pub(super) fn in_one_kernel(
        &self,
        x: Tensor<'b>,
        formula: impl Fn(Tensor<'b>, Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Option<Vec<Tensor<'b>>> {
        let is_simple =
            x.shape() == self.mask.shape && self.p.rank() == 0 && self.key.part.is_none();
        if !(self.how.is_tiled && is_simple) {
            return None;
        }
        let keep = self.in_tiles(x.ty().size())?;
        let y = |x: Tensor<'b>, keep: Tensor<'b>| formula(x.reshape(keep.shape()), keep, self.p);
        let Some(ty) = self.mask.ty(x.builder()) else {
            return Some(vec![y(x, keep).reshape(x.shape())]);
        };
        let flags = match self.mask.form {
            Form::Bytes => self.p.ne(self.p).select(u8::MAX, keep.cast(U8)),
            _ => keep,
        };
        Some(iree_vulkan::beside_mask(x, flags, ty, y).into())
    }

    /// The decisions, of which there are `size`, in any shape that IREE walks in order.
    fn in_tiles(&self, size: usize) -> Option<Tensor<'b>> {
        /// A smaller draw stays in the cache, so its passes cost little. A larger one has no `I32` index.
        const SIZES: std::ops::Range<usize> = 1 << 12..1 << 31;
        if !SIZES.contains(&size) || !size.is_multiple_of(4) || self.mask.form == Form::Packed {
            return None;
        }
        let layouts = layouts(&self.key, self.mask, self.random_bits);
        match self.schedule(layouts.first()) {
            Schedule::HashInConsumer(hash) | Schedule::HashIntoMask(hash) => {
                Some(self.keeps(self.key.hashed_short_rows(hash, &in_short_rows(size))))
            }
            Schedule::Constant(_) => None,
            _ if self.random_bits < 32 || self.key.native(self.how).is_some() => None,
            _ => cipher_decisions(layouts.first(), |index| self.planes(layouts.first(), &[index])),
        }
    }
}

/// Each element's decision, in row-major order but in a shape of its own. `decide` gives both planes for a
/// tensor of blocks' indices. It is `None` for a layout that has no such form.
fn cipher_decisions<'b>(
    pairs: &Lanes<'b>,
    decide: impl Fn(Tensor<'b>) -> Vec<Tensor<'b>>,
) -> Option<Tensor<'b>> {
    let (builder, blocks, run) =
        (pairs.builder(), pairs.plane_size().known()?, pairs.run_length().known()?);
    if pairs.count() != 2 || pairs.is_padded() || !blocks.is_multiple_of(VECTOR) {
        return None;
    }
    let count = blocks / VECTOR;
    let planes =
        || decide(index_in_rows(builder, &dims![count.next_multiple_of(REDUCED_ROWS), VECTOR]));
    // In a word, the two lanes take turns in stretches of this `length`.
    let words = |length: usize| {
        let place = |lane, block| (block / length * 2 + lane) * length + block % length;
        packed(&planes(), place).slice(0, 0..count)
    };
    if VECTOR.is_multiple_of(run) {
        // A word's elements are neighbours, so each decision goes straight to its place.
        return Some(unpacked(words(run), 2 * VECTOR));
    }
    let regroup = if run.is_multiple_of(VECTOR) { halves } else { straddling_rows };
    (run > VECTOR).then(|| unpacked(stored(regroup(words(VECTOR), run)), VECTOR))
}

/// A word for each 16 elements in row-major order, where a row has `run` elements. `words` has one for each 16
/// blocks, with a half for each lane.
fn halves(words: Tensor, run: usize) -> Tensor {
    let shape = [words.static_size(0) * VECTOR / run, 2, run / VECTOR];
    let words = words.reshape(&[shape[0], shape[2]]).broadcast_in_dim(&shape, &[0, 2]);
    (words >> (words.builder().iota(&shape, 1, U32) * VECTOR)).flatten()
}

/// The same, where the 16 elements may lie in two rows.
fn straddling_rows<'b>(words: Tensor<'b>, run: usize) -> Tensor<'b> {
    let count = words.static_size(0);
    // IREE would fold a product with a constant, and store it in the module.
    let first =
        words.builder().iota(&[2 * count], 0, U32) * stored(words.builder().scalar(VECTOR, U32));
    let (row, place) = (first / run, first % run);
    // These are the decisions of a row from one place on, and then arbitrary bits.
    let from = |row: Tensor<'b>, place: Tensor<'b>| {
        let block = (row >> 1) * run + place;
        let half = |next: u32| {
            let word = words.take(((block >> VECTOR.ilog2()) + next).min(count - 1));
            word >> ((row & 1) * VECTOR) & 0xffff
        };
        (half(0) | half(1) << VECTOR) >> (block & (VECTOR - 1))
    };
    let left = (run as i64 - place).min(VECTOR);
    from(row, place) & ((1 << left) - 1) | from(row + 1, place.full_like(0)) << left
}
