//! The abstract ops that give raw bits: a key's stream, and the ThreeFry cipher by itself.

use super::{Expansion, Key, abstract_op, once};
use crate::{
    Reuse,
    backends::Storage,
    generators::threefry,
    layout::{Lanes, Layouts, counter::flat_index, words},
};
use randhlo_hlo::{DType, Dim, Error, Op, RngAlgorithm, Tensor, TensorType, to_dims};

impl<'b> Key<'b> {
    /// Uniform bits of an unsigned `dtype`, and the next key. `U8` and `U16` are the low bits of
    /// the `U32` draw.
    pub fn bits(self, shape: &[impl Into<Dim> + Copy], dtype: DType) -> (Tensor<'b>, Self) {
        let (builder, ty) = (self.builder(), TensorType::of(shape, dtype));
        if let Err(error) = ty.check_limits() {
            builder.fail(error);
        } else if !DType::UNSIGNED.contains(&dtype) {
            builder.fail(Error::bug(format!("bits are unsigned integers, got {ty}")));
        }
        if builder.check().is_err() || ty.size() == 0 && self.part.is_none() {
            return (builder.full(0, shape, dtype), self);
        }
        let (shape, results) = (to_dims(shape), [ty, self.state.ty().clone()]);
        let drawn = self.abstract_op("bits", &[], results, move |how, key, _| {
            if let Some(algorithm) = key.native(how) {
                let results = vec![key.state.ty().clone(), TensorType::of(&shape, drawn(dtype))];
                let op = Op::RngBitGenerator(algorithm);
                let results = key.builder().emit_many(op, &[key.state], vec![], results);
                return vec![words::low_bits(results[1], dtype), results[0]];
            }
            let layouts = key.layouts(&key.whole(&shape), drawn(dtype));
            let [bits] = match &key.part {
                Some(part) => [words::low_bits(key.bits_of(part, &shape, drawn(dtype)), dtype)],
                None => layouts.each(|lanes| [key.deal(how, lanes, dtype, Storage::Words)]),
            };
            vec![bits, key.advance(layouts.measure(Lanes::cell_count)).state]
        });
        (drawn[0], self.with_state(drawn[1]))
    }

    /// The words of a `U32` draw. Each element computes its own, so they fuse with what uses them.
    pub(super) fn unshared_words(&self, shape: &[Dim]) -> Tensor<'b> {
        let ty = TensorType::of(shape, DType::U32);
        self.abstract_op("unshared_words", &[], [ty.clone()], move |how, key, _| {
            if key.native(how).is_some() || key.part.is_some() {
                return vec![key.bits(ty.shape(), DType::U32).0];
            }
            let layouts = key.layouts(ty.shape(), DType::U32);
            layouts.each(|lanes| [key.deal(how, lanes, DType::U32, Storage::Forbidden)]).into()
        })[0]
    }

    /// What to ask of `stablehlo.rng_bit_generator`, if the bits are to come from that.
    pub(super) fn native(&self, how: Expansion) -> Option<RngAlgorithm> {
        self.generator.native.filter(|_| how.is_native && self.part.is_none())
    }

    /// The bits of the next blocks, in one of the [layouts](Self::layouts), from plain ops.
    pub(super) fn deal(
        &self,
        how: Expansion,
        lanes: &Lanes<'b>,
        dtype: DType,
        storage: Storage,
    ) -> Tensor<'b> {
        let planes = |key: &Self, index| {
            let mut planes = key.block_words(index, lanes.plane_size());
            if dtype == DType::U64 {
                planes = planes.chunks(2).map(|pair| words::join(pair[0], pair[1])).collect();
            }
            Vec::from_iter(planes.into_iter().map(|plane| words::low_bits(plane, dtype)))
        };
        match self.generator.hash().filter(|_| dtype != DType::U64) {
            Some(hash) => words::low_bits(self.hashed_words(hash, lanes.shape()), dtype),
            None if how.backend.sharing.shares(lanes, storage) => {
                lanes.merge(self.once("bits", &[], |key, _| {
                    let planes = planes(&key, flat_index(key.builder(), &lanes.cells()));
                    how.backend.vectorizer.stack(lanes, &planes)
                }))
            }
            None => lanes.each_element(|index| planes(self, index)),
        }
    }

    /// Where a draw of `U32` or `U64` puts each block's values. A cell is a block.
    pub(super) fn layouts(&self, shape: &[Dim], dtype: DType) -> Layouts<'b> {
        match self.generator.layout.filter(|_| dtype == DType::U32) {
            Some(layout) => layout(self.builder(), shape),
            None => self.in_order(shape, dtype).into(),
        }
    }

    /// The layout in which a block's values are neighbours in row-major order.
    pub(super) fn in_order(&self, shape: &[Dim], dtype: DType) -> Lanes<'b> {
        let count = self.generator.values_per_block() * 64 / dtype.bits() as usize;
        Lanes::consecutive(self.builder(), shape, count)
    }
}

fn drawn(dtype: DType) -> DType {
    if dtype == DType::U64 { DType::U64 } else { DType::U32 }
}

/// The ThreeFry blocks of `shape`, from two words of keys and two of counters that broadcast to it.
pub fn threefry<'b>(inputs: &[Tensor<'b>; 4], shape: &[Dim]) -> [Tensor<'b>; 2] {
    /// With at most this many blocks for each key, a call most likely derives keys.
    const FEW_BLOCKS: usize = 64;
    let (ty, shape) = (TensorType::of(shape, DType::U32), shape.to_vec());
    let keys = inputs[0].ty().size().max(inputs[1].ty().size());
    let derives_keys = ty.size() <= keys.saturating_mul(FEW_BLOCKS);
    let blocks = abstract_op("threefry", inputs, [ty.clone(), ty], move |how, inputs| {
        // A large draw stays inline, where it fuses with its consumer and stores nothing. A derived
        // key does not, or the whole chain of ciphers before it would be copied into each of its uses.
        match derives_keys && how.backend.reuse == Reuse::ByCall {
            true => blocks_once(inputs, |inputs| encrypt(inputs, &shape)).into(),
            false => encrypt(inputs, &shape).into(),
        }
    });
    [blocks[0], blocks[1]]
}

fn encrypt<'b>(inputs: &[Tensor<'b>], shape: &[Dim]) -> [Tensor<'b>; 2] {
    let is_one_key = inputs[0].rank() == 0 && inputs[1].rank() == 0;
    let key = [0, 1].map(|i| if is_one_key { inputs[i] } else { inputs[i].broadcast_to(shape) });
    threefry::block(key, [2, 3].map(|i| inputs[i].broadcast_to(shape)))
}

/// [`once`] for the two words of some blocks. As one result they are one kernel, which halves the
/// time to compile.
pub(super) fn blocks_once<'b>(
    arguments: &[Tensor<'b>],
    blocks: impl FnOnce(&[Tensor<'b>]) -> [Tensor<'b>; 2],
) -> [Tensor<'b>; 2] {
    words::split(once("threefry", arguments, |inner| {
        let [low, high] = blocks(inner);
        words::join(low, high)
    }))
}
