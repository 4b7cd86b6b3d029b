//! In a rejection loop, neighbours in row-major order form a *team* that shares one try per step.
//! A team needs the sum of its members' tries, which varies less than one element's, so it wastes fewer.

use super::{Expansion, Source};
use crate::{
    layout::{
        Lanes, chosen,
        counter::{flat_index, index_type},
    },
    quirks::{iree::stored, iree_cpu},
};
use randhlo_hlo::{DType, Dim, Tensor};

/// [`Progress`] has room for fewer tries than this. A team that is done goes on counting, one per step.
pub(super) const ROOM_FOR_TRIES: usize = 1 << 8;
// The progress of the largest team must be exact as an `F32`.
const _: () = assert!(ROOM_FOR_TRIES << iree_cpu::VECTOR <= 1 << f32::MANTISSA_DIGITS);

/// A *padded* tensor has the sample's elements, and then enough to fill the last teams. A *grouped*
/// one has the same with an axis of members at the end.
pub(super) struct Teams<'b> {
    /// One element per team. It keeps the sample's axes if it can, so that they can be sharded.
    shape: Vec<Dim>,
    size: usize,
    /// It cuts the sample into teams, or into pairs of them to make their number even.
    lanes: Lanes<'b>,
}

impl<'b> Teams<'b> {
    pub fn of(how: Expansion, source: &Source<'b>) -> Self {
        let builder = source.builder();
        let is_small = builder.product(source.shape()).is_below(how.backend.least_for_teams);
        // `rng_bit_generator` cannot skip elements. With dynamic sizes, picking a member takes more
        // arguments than a kernel of IREE's may have.
        let is_alone = is_small || source.key.native(how).is_some() || how.keeps_sizes;
        // Larger teams waste fewer tries, but take more steps, and each step rewrites the whole sample.
        let size = match is_alone {
            true => 1,
            false if how.is_tiled => iree_cpu::VECTOR,
            false => 8,
        };
        let mut lanes = Lanes::consecutive(builder, source.shape(), size);
        let mut shape = lanes.cells();
        if let [Dim::Static(teams)] = shape[..]
            && teams % 2 == 1
            && !is_alone
            && how.reshapes_loops
        {
            (lanes, shape) = (lanes.with_count(2 * size), vec![(teams + 1).into()]);
        }
        // Rows of one team or of four vectorise as they are, and so can be sharded.
        if size > 1 && !matches!(shape[..], [.., Dim::Static(1 | 4)]) {
            shape = how.backend.vectorizer.loop_shape(builder, &shape);
        }
        Self { shape, size, lanes }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn padded_shape(&self) -> Vec<Dim> {
        let (outer, last) = self.shape.split_at(self.shape.len() - 1);
        [outer, &[self.lanes.builder().product(&[last[0], self.size().into()])]].concat()
    }

    fn grouped_shape(&self) -> Vec<Dim> {
        [&self.shape[..], &[self.size().into()]].concat()
    }

    /// A tensor of the sample's shape, padded with NaN. A scalar stays as it is.
    pub fn padded(&self, x: Tensor<'b>) -> Tensor<'b> {
        if x.rank() == 0 { x } else { self.lanes.split(x, f64::NAN).reshape(&self.padded_shape()) }
    }

    pub fn grouped(&self, padded: Tensor<'b>) -> Tensor<'b> {
        padded.reshape(&self.grouped_shape())
    }

    /// A grouped tensor in the sample's shape.
    pub fn merge(&self, grouped: Tensor<'b>) -> Tensor<'b> {
        self.lanes.merge(grouped)
    }

    /// The row-major index of one member of each team.
    pub fn index(&self, member: Tensor<'b>) -> Tensor<'b> {
        let dtype = index_type(member.builder(), &self.padded_shape());
        let team = flat_index(member.builder(), &self.shape).cast(dtype);
        if self.size() == 1 { team } else { team * self.size() + member.cast(dtype) }
    }

    /// The value of one member of each team, in what [`Self::padded`] gave.
    pub fn pick(&self, how: Expansion, padded: Tensor<'b>, member: Tensor<'b>) -> Tensor<'b> {
        if padded.rank() == 0 || self.size() == 1 {
            return padded;
        }
        match how.is_tiled {
            // IREE would gather every plane, in each kernel that needs the value.
            true => stored(padded.flatten().take(self.index(member.min(self.size() - 1)))),
            false => chosen(member, &self.planes(padded)),
        }
    }

    /// A grouped mask of one member of each team.
    pub fn is(&self, member: Tensor<'b>) -> Tensor<'b> {
        let members = member.builder().iota(&self.grouped_shape(), self.shape.len(), DType::U32);
        members.eq(member.spread_to(members.shape()))
    }

    /// The [stored](Progress::stored) progress of a team that has a member left is below this.
    pub fn done(&self) -> usize {
        (ROOM_FOR_TRIES << self.size()) - ROOM_FOR_TRIES
    }

    fn planes(&self, padded: Tensor<'b>) -> Vec<Tensor<'b>> {
        let grouped = self.grouped(padded);
        (0..self.size()).map(|member| grouped.at(self.shape.len(), member)).collect()
    }
}

/// Where each team stands, in one `U32`: a bit for each member that is done, the first member's on
/// top, and below them the tries that the next member has had.
#[derive(Clone, Copy)]
pub(super) struct Progress<'b> {
    word: Tensor<'b>,
    first_bit: usize,
}

impl<'b> Progress<'b> {
    pub fn of(teams: &Teams, stored: Tensor<'b>) -> Self {
        Self { word: stored.cast(DType::U32), first_bit: ROOM_FOR_TRIES << (teams.size() - 1) }
    }

    /// As `F32`, which holds it exactly, and which a backend reduces without a pass to convert it.
    pub fn stored(self) -> Tensor<'b> {
        self.word.cast(DType::F32)
    }

    pub fn none(teams: &Teams<'b>) -> Self {
        Self::of(teams, teams.lanes.builder().full(0, &teams.shape, DType::U32))
    }

    /// Once every element has had a try. `is_done` is padded.
    pub fn after_one_try(how: Expansion, teams: &Teams<'b>, is_done: Tensor<'b>) -> Self {
        let Self { word, first_bit } = Self::none(teams);
        // IREE would gather each plane, element by element.
        if how.is_tiled {
            let rows = is_done.reshape(&[word.ty().size(), teams.size()]);
            let done = iree_cpu::packed(&[rows], |_, member| first_bit.ilog2() as usize - member);
            return Self { word: done.reshape(word.shape()) + 1, first_bit };
        }
        let mark = |word: Tensor<'b>, (member, is_done): (usize, Tensor<'b>)| {
            is_done.select(word | first_bit >> member, word)
        };
        let word = teams.planes(is_done).into_iter().enumerate().fold(word + 1, mark);
        Self { word, first_bit }
    }

    /// The first member that is not done, or a number past the last.
    pub fn member(self) -> Tensor<'b> {
        (!(self.word << (31 - self.first_bit.ilog2()))).leading_zeros()
    }

    pub fn tries(self) -> Tensor<'b> {
        self.word & (ROOM_FOR_TRIES - 1)
    }

    /// After that member's try. A next member starts from the one try that all have had.
    pub fn after(self, is_accepted: Tensor<'b>) -> Self {
        let bit = self.word.full_like(self.first_bit) >> self.member();
        let done = (self.word | bit) & (2 * self.first_bit - ROOM_FOR_TRIES);
        Self { word: is_accepted.select(done, self.word) + 1, ..self }
    }
}
