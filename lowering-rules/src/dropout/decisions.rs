//! Which elements are kept: the random bits of docs/dropout.md, held to the rate's threshold.

use super::{
    Mask, Rate,
    mask::Form,
    packed::{Packed, cells_of},
};
use crate::{
    Key,
    backend::{self, Storage},
    bits::{counter::flat_index, lanes::Lanes, layouts::Layouts, words},
};
use randhlo_hlo::{DType, Tensor};

/// True for each element that is kept.
pub(super) enum Decisions<'b> {
    Plain(Tensor<'b>),
    /// The same as `U8`, for the mask of that form.
    Bytes(Tensor<'b>),
    /// As the fused form draws them: the decisions that share a random word share a byte.
    Packed(Packed<'b>),
}

/// Which elements to keep, and the mask result.
pub(super) fn draw<'b>(
    key: &Key<'b>,
    mask: &Mask<'b>,
    rate: &Rate<'b>,
) -> (Tensor<'b>, Option<Tensor<'b>>) {
    if let Some(fate) = rate.certain_fate().or(mask.shape().contains(&0).then_some(true)) {
        let keep = key.builder().full(u8::from(fate), mask.shape(), DType::Bool);
        return mask.store(Decisions::Plain(keep), rate);
    }
    let [keep, stored] = layouts(key, mask, rate).each(|elements| {
        let (keep, stored) =
            mask.store(decide(key, mask, Layout::new(key, elements, rate), rate), rate);
        [keep, stored.unwrap_or(keep)]
    });
    (keep, mask.is_stored().then_some(stored))
}

/// The key after [`draw`]. It advances alike for every rate.
pub(super) fn skip<'b>(key: Key<'b>, mask: &Mask<'b>, rate: &Rate<'b>) -> Key<'b> {
    let blocks = layouts(&key, mask, rate)
        .measure(|elements| Layout::new(&key, elements, rate).blocks.cell_count());
    key.advance(blocks)
}

/// Which elements share a random word, or a block of them.
fn layouts<'b>(key: &Key<'b>, mask: &Mask<'b>, rate: &Rate<'b>) -> Layouts<'b> {
    match rate.random_bits() {
        32 => key.layouts(mask.shape(), DType::U32),
        bits => mask.outer(64 / bits as usize),
    }
}

fn decide<'b>(
    key: &Key<'b>,
    mask: &Mask<'b>,
    layout: Layout<'b>,
    rate: &Rate<'b>,
) -> Decisions<'b> {
    if is_cheap(key, rate) {
        return hashed(key, mask, rate);
    }
    let storage = if mask.is_stored() { Storage::Flags } else { Storage::Unwanted };
    let each_draws = rate.random_bits() == 32
        && backend::of(key.builder()).draws_each_element(&layout.elements, storage);
    if key.native().is_some() || rate.p().rank() > 0 || each_draws {
        return Decisions::Plain(rate.keeps(bits_of_each_element(
            key,
            mask.shape(),
            &layout,
            storage,
        )));
    }
    Decisions::Packed(match (key.generator().pairs(), rate.random_bits()) {
        (1, 16) => two_blocks_per_byte(key, &layout, rate),
        _ => a_byte_per_cell(key, layout, rate),
    })
}

/// Whether drawing a decision again costs less than keeping it apart from the op that uses it.
fn is_cheap(key: &Key, rate: &Rate) -> bool {
    key.is_hashed() && rate.random_bits() == 32
}

/// Whether the op that uses a decision draws it too, so that nothing holds it in between.
pub(super) fn is_inline(key: &Key, mask: &Mask, rate: &Rate) -> bool {
    is_cheap(key, rate) && !mask.is_stored() && loop_shape(key, mask, rate) == mask.shape()
}

fn loop_shape(key: &Key, mask: &Mask, rate: &Rate) -> Vec<usize> {
    match rate.p().rank() {
        0 => backend::of(key.builder()).loop_shape(key.builder(), mask.shape()),
        _ => mask.shape().to_vec(),
    }
}

/// Each element hashes its own index: inside the op that uses the decision, or else straight into
/// the mask.
fn hashed<'b>(key: &Key<'b>, mask: &Mask<'b>, rate: &Rate<'b>) -> Decisions<'b> {
    let shape = loop_shape(key, mask, rate);
    let keep = |key: &Key<'b>, rate: &Rate<'b>| rate.keeps(key.hashed_words(&shape));
    let once = |body: &dyn Fn(&Key<'b>, &Rate<'b>) -> Tensor<'b>| {
        key.once("keep", &rate.captures(), |key, inner| {
            body(&key, &rate.within(key.builder(), inner))
        })
    };
    match mask.form() {
        Form::Bytes => Decisions::Bytes(once(&|key, rate| keep(key, rate).cast(DType::U8))),
        Form::Packed if rate.p().rank() == 0 => {
            let lanes = mask.packing();
            let cells = once(&|key, rate| {
                let plane = |lane| rate.keeps(key.hashed_plane(&lanes, lane));
                cells_of(&Vec::from_iter((0..lanes.count()).map(plane)))
            });
            Decisions::Packed(Packed { cells, lanes })
        }
        _ if is_inline(key, mask, rate) => Decisions::Plain(keep(key, rate)),
        _ => Decisions::Plain(once(&keep).reshape(mask.shape())),
    }
}

/// Comparing before the lanes are interleaved stores a byte per cell, not a word per element.
fn a_byte_per_cell<'b>(key: &Key<'b>, layout: Layout<'b>, rate: &Rate<'b>) -> Packed<'b> {
    let cells = key.once("keep", &rate.captures(), |key, captures| {
        let index = flat_index(key.builder(), &layout.blocks.cells());
        let keep = layout.decide(&key, &[index], &rate.within(key.builder(), captures));
        let cells: Vec<_> = keep.chunks(layout.elements.count()).map(cells_of).collect();
        layout.blocks.stack(&cells)
    });
    Packed { cells: layout.blocks.merge(cells), lanes: layout.elements }
}

/// Two cells of four fill a byte of a packed mask, which saves a pass to pack them.
fn two_blocks_per_byte<'b>(key: &Key<'b>, layout: &Layout<'b>, rate: &Rate<'b>) -> Packed<'b> {
    let cells = key.once("keep", &rate.captures(), |key, captures| {
        let index = flat_index(key.builder(), &layout.blocks.cells());
        let pair = layout.elements.of_cells(2).planes(index);
        cells_of(&layout.decide(&key, &pair, &rate.within(key.builder(), captures)))
    });
    Packed { cells, lanes: layout.elements.with_count(8) }
}

/// A `U32` per element, from the key's ordinary stream.
fn bits_of_each_element<'b>(
    key: &Key<'b>,
    shape: &[usize],
    layout: &Layout<'b>,
    storage: Storage,
) -> Tensor<'b> {
    let bits = |shape: &[usize], dtype| key.with_state(key.state()).bits(shape, dtype).0;
    match layout.random_bits {
        32 if key.native().is_some() => bits(shape, DType::U32),
        32 => key.deal(&layout.elements, DType::U32, storage),
        _ => {
            let cells = layout.elements.cells();
            layout
                .elements
                .interleave(&Vec::from_iter(layout.fields(&words::split(bits(&cells, DType::U64)))))
        }
    }
}

/// A cipher block serves one or more cells, and a cell serves up to eight elements.
struct Layout<'b> {
    blocks: Lanes<'b>,
    elements: Lanes<'b>,
    random_bits: u32,
}

impl<'b> Layout<'b> {
    fn new(key: &Key<'b>, elements: &Lanes<'b>, rate: &Rate) -> Self {
        let blocks = match rate.random_bits() {
            32 => Lanes::consecutive(key.builder(), &elements.cells(), 1),
            _ => key.in_order(&elements.cells(), DType::U64),
        };
        Self { blocks, elements: elements.clone(), random_bits: rate.random_bits() }
    }

    /// A plane of decisions for each field of the blocks at each of `indices`.
    fn decide(&self, key: &Key<'b>, indices: &[Tensor<'b>], rate: &Rate<'b>) -> Vec<Tensor<'b>> {
        let block = |&index| key.block_words(index, self.blocks.plane_size());
        let words: Vec<_> = indices.iter().flat_map(block).collect();
        self.fields(&words).map(|bits| rate.keeps(bits)).collect()
    }

    /// Each field of the `U32` `words`, low first, moved to the top of a word. What is left below it
    /// is less than a step of the rate's grid, so it changes no comparison.
    fn fields(&self, words: &[Tensor<'b>]) -> impl Iterator<Item = Tensor<'b>> {
        let distances = (0..32).step_by(self.random_bits as usize).rev();
        words.iter().flat_map(move |&word| {
            distances
                .clone()
                .map(move |distance| if distance == 0 { word } else { word << distance })
        })
    }
}
