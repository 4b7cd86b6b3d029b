//! The bits that `stablehlo.rng_bit_generator` gives on XLA, in both emit modes.

use super::{Key, counter::flat_index, lanes::Lanes, words};
use crate::backend::{self, Storage};
use randhlo_hlo::{DType, Error, Tensor, TensorType};

impl<'b> Key<'b> {
    /// Uniform bits of an unsigned `dtype`, and the next key. `U8` and `U16` are the low bits of
    /// the `U32` draw.
    pub fn bits(self, shape: &[usize], dtype: DType) -> (Tensor<'b>, Self) {
        self.draw(shape, dtype, Storage::Words)
    }

    pub(crate) fn draw(
        self,
        shape: &[usize],
        dtype: DType,
        storage: Storage,
    ) -> (Tensor<'b>, Self) {
        if let Err(error) = check_draw(shape, dtype) {
            self.builder().fail(error);
            return (self.builder().scalar(0, dtype), self);
        }
        // IREE aborts on an empty draw.
        if shape.contains(&0) {
            return (self.builder().full(0, shape, dtype), self);
        }
        let drawn = if dtype == DType::U64 { DType::U64 } else { DType::U32 };
        if let Some(algorithm) = self.native() {
            let (state, bits) = self.state().rng_bit_generator(algorithm, shape, drawn);
            return (words::low_bits(bits, dtype), self.with_state(state));
        }
        let lanes = self.lanes(shape, drawn);
        let planes = |key: &Self, index| {
            let planes = key.planes(index, drawn).into_iter();
            planes.map(|plane| words::low_bits(plane, dtype)).collect::<Vec<_>>()
        };
        let builder = self.builder();
        let bits = match backend::of(builder).draws_each_element(&lanes, storage) {
            true => lanes.each_element(builder, |index| planes(&self, index)),
            false => lanes.merge(self.once("bits", &[], |key, _| {
                lanes.stack(&planes(&key, flat_index(builder, &lanes.cells())))
            })),
        };
        (bits, self.advance(lanes.cell_count()))
    }

    /// Where a draw of `U32` or `U64` puts each block's values. A cell is a block.
    pub(crate) fn lanes(&self, shape: &[usize], dtype: DType) -> Lanes {
        match self.generator().layout.filter(|_| dtype == DType::U32) {
            Some(layout) => layout(shape),
            None => {
                Lanes::consecutive(shape, self.generator().pairs() * 64 / dtype.bits() as usize)
            }
        }
    }

    /// The `U32` or `U64` values of the blocks `index` past the counter.
    pub(crate) fn planes(&self, index: Tensor<'b>, dtype: DType) -> Vec<Tensor<'b>> {
        let planes = self.block_words(index);
        match dtype {
            DType::U64 => planes.chunks(2).map(|pair| words::join(pair[0], pair[1])).collect(),
            _ => planes,
        }
    }
}

fn check_draw(shape: &[usize], dtype: DType) -> Result<(), Error> {
    let ty = TensorType::new(shape, dtype).checked()?;
    if DType::UNSIGNED.contains(&dtype) {
        return Ok(());
    }
    let detail = format!("bits are unsigned integers, got {ty}");
    Err(Error::IllTyped { op: "rng_bit_generator", detail })
}
