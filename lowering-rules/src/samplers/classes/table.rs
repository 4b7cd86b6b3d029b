//! A matrix of scores, laid out for passes over groups of its classes.

use super::{NEVER, columns_of, take};
use crate::{registry::flushed, samplers::rows::across};
use randhlo_hlo::{Builder, DType, Dim, Tensor, dims};
use randhlo_targets::ops::row_totals;

/// A row of more classes than this is long. Its passes are arranged to store nothing of its size.
const MOST_SHORT: usize = 1 << 12;
/// A long row has a multiple of this many groups, so that as many devices each hold whole groups.
const MOST_SHARDS: usize = 8;
/// A pass over a long row adds up this many slices of each group before it stores anything.
const SLICES: usize = 8;

/// A place in the order of each row: the greater score first, and the lower class among equals.
#[derive(Clone, Copy)]
pub(super) struct Place<'b> {
    pub score: Tensor<'b>,
    pub class: Tensor<'b>,
}

impl<'b> Place<'b> {
    /// Whether each of these classes is at this place or ahead of it.
    pub fn covers(self, scores: Tensor<'b>, classes: Tensor<'b>) -> Tensor<'b> {
        let (score, class) = (across(self.score, scores), across(self.class, scores));
        scores.gt(score) | scores.eq(score) & classes.le(class)
    }
}

/// Scores [rows, classes] with no subnormal among them, padded with -inf to whole groups.
#[derive(Clone, Copy)]
pub(super) struct Table<'b> {
    /// A long row of 16-bit floats is held as integers, so that no backend widens all of it.
    stored: Tensor<'b>,
    /// The type that the scores came in. They are read in the type to compute in.
    pub dtype: DType,
    /// The number of classes, without the padding.
    pub classes: usize,
}

impl<'b> Table<'b> {
    /// A table for groups of `size`, or of any power of two that divides it.
    pub fn new(scores: Tensor<'b>, size: usize) -> Self {
        let (dtype, classes) = (scores.dtype(), scores.static_size(1));
        let padded = |scores: Tensor<'b>, unit: usize| {
            let padding = classes.next_multiple_of(unit) - classes;
            flushed(scores.cast(dtype.widened())).pad(1, 0, padding, NEVER)
        };
        let stored = match classes > MOST_SHORT {
            true => scores.builder().once("randhlo_table", &[scores], |scores| {
                vec![stored(padded(scores[0], size * MOST_SHARDS), dtype)]
            })[0],
            false => padded(scores, size),
        };
        Self { stored, dtype, classes }
    }

    pub fn builder(self) -> Builder<'b> {
        self.stored.builder()
    }

    pub fn rows(self) -> Dim {
        self.stored.shape()[0]
    }

    /// The number of classes, with the padding.
    pub fn width(self) -> usize {
        self.stored.static_size(1)
    }

    pub fn is_long(self) -> bool {
        self.classes > MOST_SHORT
    }

    /// The place ahead of every class.
    pub fn start(self) -> Place<'b> {
        self.place(f64::INFINITY, -1)
    }

    /// The place that covers every class.
    pub fn end(self) -> Place<'b> {
        self.place(NEVER, i32::MAX)
    }

    fn place(self, score: f64, class: i32) -> Place<'b> {
        let (builder, rows) = (self.builder(), [self.rows()]);
        let score = builder.full(score, &rows, self.dtype.widened());
        Place { score, class: builder.full(class, &rows, DType::I32) }
    }

    /// Every score, and its class.
    pub fn all(self) -> [Tensor<'b>; 2] {
        [self.load(self.stored), columns_of(self.stored)]
    }

    /// The score of one class of each row.
    pub fn score(self, class: Tensor<'b>) -> Tensor<'b> {
        self.load(take(self.stored, class))
    }

    /// The scores and the classes in `groups` [rows, ...] of `size`, along a new last axis.
    pub fn members(self, size: usize, groups: Tensor<'b>) -> [Tensor<'b>; 2] {
        let scores = self.load(take(self.grouped(size), groups));
        let offsets = self.builder().iota(scores.shape(), groups.rank(), DType::I32);
        [scores, across(groups * size, offsets) + offsets]
    }

    /// Each group's total of `weight`, which maps scores and their classes to at least 0.
    pub fn totals(
        self,
        size: usize,
        weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let length = if self.is_long() { size / SLICES } else { size };
        let slice = |start: usize| {
            let scores = self.load(self.grouped(size).slice(2, start..start + length));
            let offsets = self.builder().iota(scores.shape(), 2, DType::I32);
            weight(scores, columns_of(scores) * size + offsets + start)
        };
        let sums = (length..size).step_by(length).fold(slice(0), |sums, start| sums + slice(start));
        row_totals(sums).slice(1, 0..self.classes.div_ceil(size))
    }

    /// The greatest score in each group, of the classes that lie behind `after`. A NaN is the greatest.
    pub fn maxima(self, size: usize, after: Option<Place<'b>>) -> Self {
        let place = after.iter().flat_map(|place| [place.score, place.class]);
        let arguments = Vec::from_iter([self.stored].into_iter().chain(place));
        let maxima = self.builder().once("randhlo_maxima", &arguments, |inner| {
            let groups = Self { stored: inner[0], ..self }.grouped(size);
            let after = after.map(|_| Place { score: inner[1], class: inner[2] });
            let member = |offset: usize| {
                let scores = self.load(groups.at(2, offset));
                behind(after, scores, columns_of(scores) * size + offset)
            };
            let maxima = (1..size).fold(member(0), |maxima, offset| maxima.max(member(offset)));
            vec![stored(maxima, self.dtype)]
        });
        Self { stored: maxima[0], classes: self.classes.div_ceil(size), ..self }
    }

    fn grouped(self, size: usize) -> Tensor<'b> {
        self.stored.reshape(&dims![self.rows(), self.width() / size, size])
    }

    fn load(self, stored: Tensor<'b>) -> Tensor<'b> {
        let scores = if stored.dtype().is_float() { stored } else { stored.bitcast(self.dtype) };
        scores.cast(self.dtype.widened())
    }
}

fn stored(scores: Tensor, dtype: DType) -> Tensor {
    if dtype.bits() == 16 { scores.cast(dtype).bitcast(DType::I16) } else { scores }
}

/// `scores`, with -inf for the classes that `after` covers.
pub(super) fn behind<'b>(
    after: Option<Place<'b>>,
    scores: Tensor<'b>,
    classes: Tensor<'b>,
) -> Tensor<'b> {
    after.map_or(scores, |place| place.covers(scores, classes).select(NEVER, scores))
}
