//! The bits that `stablehlo.rng_bit_generator` gives on XLA, in both emit modes.

use super::{Key, counter::flat_index, lanes::Lanes, layouts::Layouts, words};
use crate::backend::{self, Storage};
use randhlo_hlo::{DType, Error, Tensor, TensorType};

impl<'b> Key<'b> {
    /// Uniform bits of an unsigned `dtype`, and the next key. `U8` and `U16` are the low bits of
    /// the `U32` draw.
    pub fn bits(self, shape: &[usize], dtype: DType) -> (Tensor<'b>, Self) {
        if let Err(error) = check_draw(shape, dtype) {
            self.builder().fail(error);
            return (self.builder().scalar(0, dtype), self);
        }
        // IREE aborts on an empty draw.
        if shape.contains(&0) {
            return (self.builder().full(0, shape, dtype), self);
        }
        if let Some(algorithm) = self.native() {
            let (state, bits) = self.state().rng_bit_generator(algorithm, shape, drawn(dtype));
            return (words::low_bits(bits, dtype), self.with_state(state));
        }
        let layouts = self.layouts(shape, drawn(dtype));
        let [bits] = layouts.each(|lanes| [self.deal(lanes, dtype, Storage::Words)]);
        (bits, self.advance(layouts.measure(Lanes::cell_count)))
    }

    /// The bits of the next blocks, in one of the [layouts](Self::layouts), from plain ops.
    pub(crate) fn deal(&self, lanes: &Lanes<'b>, dtype: DType, storage: Storage) -> Tensor<'b> {
        if self.is_hashed() && dtype != DType::U64 {
            return words::low_bits(self.hashed_words(lanes.shape()), dtype);
        }
        let planes = |key: &Self, index| {
            let planes = key.planes(index, lanes.plane_size(), drawn(dtype)).into_iter();
            planes.map(|plane| words::low_bits(plane, dtype)).collect::<Vec<_>>()
        };
        match backend::of(self.builder()).draws_each_element(lanes, storage) {
            true => lanes.each_element(|index| planes(self, index)),
            false => lanes.merge(self.once("bits", &[], |key, _| {
                lanes.stack(&planes(&key, flat_index(key.builder(), &lanes.cells())))
            })),
        }
    }

    /// Where a draw of `U32` or `U64` puts each block's values. A cell is a block.
    pub(crate) fn layouts(&self, shape: &[usize], dtype: DType) -> Layouts<'b> {
        match self.generator().layout.filter(|_| dtype == DType::U32) {
            Some(layout) => layout(self.builder(), shape),
            None => self.in_order(shape, dtype).into(),
        }
    }

    /// The layout of every draw of `U64`.
    pub(crate) fn in_order(&self, shape: &[usize], dtype: DType) -> Lanes<'b> {
        Lanes::consecutive(
            self.builder(),
            shape,
            self.generator().pairs() * 64 / dtype.bits() as usize,
        )
    }

    /// The `U32` or `U64` values of the blocks `index` past the counter, in a draw of `count` blocks.
    fn planes(&self, index: Tensor<'b>, count: usize, dtype: DType) -> Vec<Tensor<'b>> {
        let planes = self.block_words(index, count);
        match dtype {
            DType::U64 => planes.chunks(2).map(|pair| words::join(pair[0], pair[1])).collect(),
            _ => planes,
        }
    }
}

fn drawn(dtype: DType) -> DType {
    if dtype == DType::U64 { DType::U64 } else { DType::U32 }
}

fn check_draw(shape: &[usize], dtype: DType) -> Result<(), Error> {
    let ty = TensorType::new(shape, dtype).bounded()?;
    if DType::UNSIGNED.contains(&dtype) {
        return Ok(());
    }
    let detail = format!("bits are unsigned integers, got {ty}");
    Err(Error::IllTyped { op: "rng_bit_generator", detail })
}
