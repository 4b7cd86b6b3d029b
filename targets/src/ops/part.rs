//! A part of a draw. Each of its elements finds its own index in the whole, and computes only the block
//! that this lies in. So the cost follows the part's size.

use super::Key;
use crate::layout::{
    chosen,
    counter::{flat_index, index_type, row_major},
    words,
};
use randhlo_hlo::{DType, Dim, Tensor};

/// Where the tensor that a key draws lies in a larger one.
#[derive(Clone, Debug)]
pub(super) struct Part<'b> {
    /// The shape of the larger one, which is static and has an axis at least.
    pub whole: Vec<Dim>,
    /// An integer for each axis.
    pub origin: Tensor<'b>,
}

impl<'b> Part<'b> {
    /// The place in the whole of `place` along `axis` of the part.
    pub fn locate(&self, axis: usize, place: Tensor<'b>) -> Tensor<'b> {
        match self.whole[axis] == 1 {
            true => place,
            false => place + self.origin.at(0, axis).cast(place.dtype()),
        }
    }

    /// The place in the whole of each element of `shape`, along any axis.
    pub fn places(&self, shape: &[Dim]) -> impl Fn(usize) -> Tensor<'b> {
        let builder = self.origin.builder();
        let dtype = index_type(builder, &self.whole);
        move |axis| self.locate(axis, builder.iota(shape, axis, dtype))
    }
}

impl<'b> Key<'b> {
    /// A key whose draw is the part, from `origin` on, of the draw of the static shape `whole`. It then
    /// advances as for that. The values of a part that leaves the whole are arbitrary.
    pub fn for_part(mut self, whole: &[Dim], origin: Tensor<'b>) -> Self {
        self.part = (!whole.is_empty()).then(|| Part { whole: whole.to_vec(), origin });
        self
    }

    /// The key for a draw that has one element along each of `axes`, in the whole as in a part.
    pub fn shared_along(mut self, axes: &[usize]) -> Self {
        let sizes = self.part.iter_mut().flat_map(|part| part.whole.iter_mut().enumerate());
        sizes.filter(|(axis, _)| axes.contains(axis)).for_each(|(_, size)| *size = 1.into());
        self
    }

    /// The shape of the draw that a tensor of `shape` is part of, or all of.
    pub(super) fn whole(&self, shape: &[Dim]) -> Vec<Dim> {
        let part = self.part.as_ref().filter(|part| part.whole.len() == shape.len());
        part.map_or(shape, |part| &part.whole).to_vec()
    }

    /// The row-major index in the whole of each element of `shape`.
    pub(super) fn indices(&self, shape: &[Dim]) -> Tensor<'b> {
        match &self.part {
            Some(part) => row_major(&part.whole, part.places(shape)),
            None => flat_index(self.builder(), shape),
        }
    }

    /// The same for the elements that have the row-major `index` in `shape`.
    pub(super) fn in_whole(&self, shape: &[Dim], index: Tensor<'b>) -> Tensor<'b> {
        let (builder, Some(part)) = (self.builder(), &self.part) else { return index };
        let size = |sizes| builder.size(builder.product(sizes), index.dtype()).max(1);
        row_major(&part.whole, |axis| {
            let place = index / size(&shape[axis + 1..]) % size(&shape[axis..=axis]);
            part.locate(axis, place.cast(index_type(builder, &part.whole)))
        })
    }

    /// The bits of a part of a `U32` or `U64` draw.
    pub(super) fn bits_of(&self, part: &Part<'b>, shape: &[Dim], dtype: DType) -> Tensor<'b> {
        if dtype == DType::U64 {
            let count = self.builder().product(&part.whole);
            let [low, high] = self.value_words(self.indices(shape), count);
            return words::join(low, high);
        }
        if let Some(hash) = self.generator.hash() {
            return self.hashed_words(hash, shape);
        }
        let layouts = self.layouts(&part.whole, dtype);
        let [cell, lane] = layouts.first().cell_and_lane(part.places(shape));
        chosen(lane, &self.block_words(cell, layouts.first().plane_size()))
    }
}
