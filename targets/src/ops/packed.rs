//! Flags packed into bytes, one bit per lane.

use super::{Expansion, once};
use crate::{layout::Lanes, quirks::iree};
use randhlo_hlo::{DType, Tensor};

/// A `Bool` tensor, held as one `U8` per cell of `lanes`: bit `i` is lane `i`.
#[derive(Clone)]
pub(super) struct Packed<'b> {
    pub cells: Tensor<'b>,
    pub lanes: Lanes<'b>,
}

impl<'b> Packed<'b> {
    pub fn new(flags: Tensor<'b>, lanes: Lanes<'b>) -> Self {
        Self { cells: cells_of(&lanes.planes(flags)), lanes }
    }

    /// The same, behind a barrier for IREE.
    pub fn stored(self) -> Self {
        Self { cells: iree::stored(self.cells), ..self }
    }

    /// The flags, for another op to read. If they would keep its loop scalar, they get a pass of their own.
    pub fn flags(&self, how: Expansion) -> Tensor<'b> {
        match how.backend.vectorizer.stalls_on(&self.lanes) {
            true => self.unpack(DType::Bool),
            false => self.lanes.merge(self.lanes.spread_bits(self.cells)),
        }
    }

    /// The flags as `dtype`, in memory. The reshape stays outside the function, where it is free;
    /// inside, it would make the loop divide to find each cell.
    pub fn unpack(&self, dtype: DType) -> Tensor<'b> {
        let split = self.once("unpack", |own| own.lanes.spread_bits(own.cells).cast(dtype));
        self.lanes.merge(split)
    }

    /// The same flags in other `lanes`, with every bit of padding 0.
    pub fn repack(self, how: Expansion, lanes: Lanes<'b>) -> Self {
        if lanes == self.lanes && !lanes.is_padded() {
            return self;
        }
        let cells = self.once("pack", |own| Self::new(own.flags(how), lanes.clone()).cells);
        Self { cells, lanes }
    }

    fn once(&self, name: &str, body: impl FnOnce(Self) -> Tensor<'b>) -> Tensor<'b> {
        once(name, &[self.cells], |inner| body(Self { cells: inner[0], lanes: self.lanes.clone() }))
    }
}

/// The bytes whose bit `i` is the `Bool` `planes[i]`.
pub(super) fn cells_of<'b>(planes: &[Tensor<'b>]) -> Tensor<'b> {
    let bit = |(lane, plane): (usize, &Tensor<'b>)| {
        plane.select(plane.builder().scalar(1u8 << lane, DType::U8), 0)
    };
    planes.iter().enumerate().map(bit).reduce(|all, bit| all | bit).expect("a cell has lanes")
}
