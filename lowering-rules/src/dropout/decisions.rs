//! Which elements are kept: the random bits of docs/dropout.md, held to the rate's threshold.

use super::{
    Mask, Rate,
    packed::{Packed, cells_of},
};
use crate::{
    Key,
    backend::{self, Storage},
    bits::{counter::flat_index, lanes::Lanes, words},
};
use randhlo_hlo::{DType, Tensor};

/// True for each element that is kept.
pub(super) enum Decisions<'b> {
    Plain(Tensor<'b>),
    /// As the fused form draws them: the decisions that share a random word share a byte.
    Packed(Packed<'b>),
}

/// One decision per element of the mask. The key advances alike for every rate.
pub(super) fn draw<'b>(key: Key<'b>, mask: &Mask, rate: &Rate<'b>) -> (Decisions<'b>, Key<'b>) {
    let shape = mask.shape();
    let layout = Layout::new(&key, shape, rate.random_bits());
    let blocks = layout.blocks.cell_count();
    if let Some(fate) = rate.certain_fate().or((blocks == 0).then_some(true)) {
        let keep = key.builder().full(u8::from(fate), shape, DType::Bool);
        return (Decisions::Plain(keep), key.advance(blocks));
    }
    let storage = if mask.is_stored() { Storage::Flags } else { Storage::Unwanted };
    let each_draws = rate.random_bits() == 32
        && backend::of(key.builder()).draws_each_element(&layout.elements, storage);
    if key.native().is_some() || rate.p().rank() > 0 || each_draws {
        let (bits, key) = bits_of_each_element(key, shape, &layout, storage);
        return (Decisions::Plain(rate.keeps(bits)), key);
    }
    let packed = match (key.generator().pairs(), rate.random_bits()) {
        (1, 16) => two_blocks_per_byte(&key, shape, &layout, rate),
        _ => a_byte_per_cell(&key, layout, rate),
    };
    (Decisions::Packed(packed), key.advance(blocks))
}

/// Comparing before the lanes are interleaved stores a byte per cell, not a word per element.
fn a_byte_per_cell<'b>(key: &Key<'b>, layout: Layout, rate: &Rate<'b>) -> Packed<'b> {
    let cells = key.once("keep", &rate.captures(), |key, captures| {
        let index = flat_index(key.builder(), &layout.blocks.cells());
        let keep = layout.decide(&key, &[index], &rate.within(key.builder(), captures));
        let cells: Vec<_> = keep.chunks(layout.elements.count()).map(cells_of).collect();
        layout.blocks.stack(&cells)
    });
    Packed { cells: layout.blocks.merge(cells), lanes: layout.elements }
}

/// Two cells of four fill a byte of a packed mask, which saves a pass to pack them.
fn two_blocks_per_byte<'b>(
    key: &Key<'b>,
    shape: &[usize],
    layout: &Layout,
    rate: &Rate<'b>,
) -> Packed<'b> {
    let cells = key.once("keep", &rate.captures(), |key, captures| {
        let index = flat_index(key.builder(), &layout.blocks.cells());
        let pair = layout.elements.of_cells(2).planes(index);
        cells_of(&layout.decide(&key, &pair, &rate.within(key.builder(), captures)))
    });
    Packed { cells, lanes: Lanes::outer(shape, 8) }
}

/// The key that [`draw`] would return.
pub(super) fn skip<'b>(key: Key<'b>, shape: &[usize], rate: &Rate) -> Key<'b> {
    let blocks = Layout::new(&key, shape, rate.random_bits()).blocks.cell_count();
    key.advance(blocks)
}

/// A `U32` per element, from the key's ordinary stream.
fn bits_of_each_element<'b>(
    key: Key<'b>,
    shape: &[usize],
    layout: &Layout,
    storage: Storage,
) -> (Tensor<'b>, Key<'b>) {
    if layout.random_bits == 32 {
        return key.draw(shape, DType::U32, storage);
    }
    let (cells, key) = key.bits(&layout.elements.cells(), DType::U64);
    let planes: Vec<_> = layout.fields(&words::split(cells)).collect();
    (layout.elements.interleave(&planes), key)
}

/// A cipher block serves one or more cells, and a cell serves up to eight elements.
struct Layout {
    blocks: Lanes,
    elements: Lanes,
    random_bits: u32,
}

impl Layout {
    fn new(key: &Key, shape: &[usize], random_bits: u32) -> Self {
        if random_bits == 32 {
            let elements = key.lanes(shape, DType::U32);
            return Self {
                blocks: Lanes::consecutive(&elements.cells(), 1),
                elements,
                random_bits,
            };
        }
        let elements = Lanes::outer(shape, 64 / random_bits as usize);
        Self { blocks: key.lanes(&elements.cells(), DType::U64), elements, random_bits }
    }

    /// A plane of decisions for each field of the blocks at each of `indices`.
    fn decide<'b>(
        &self,
        key: &Key<'b>,
        indices: &[Tensor<'b>],
        rate: &Rate<'b>,
    ) -> Vec<Tensor<'b>> {
        let words: Vec<_> = indices.iter().flat_map(|&index| key.block_words(index)).collect();
        self.fields(&words).map(|bits| rate.keeps(bits)).collect()
    }

    /// Each field of the `U32` `words`, low first, moved to the top of a word. What is left below it
    /// is less than a step of the rate's grid, so it changes no comparison.
    fn fields<'b>(&self, words: &[Tensor<'b>]) -> impl Iterator<Item = Tensor<'b>> {
        let distances = (0..32).step_by(self.random_bits as usize).rev();
        words.iter().flat_map(move |&word| {
            distances
                .clone()
                .map(move |distance| if distance == 0 { word } else { word << distance })
        })
    }
}
