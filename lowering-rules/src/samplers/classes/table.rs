//! A matrix of scores, laid out for passes over groups of its classes.

use super::{NEVER, columns_of, take};
use crate::{registry::flushed, samplers::rows::across};
use randhlo_hlo::{Builder, DType, Dim, Tensor, dims};
use randhlo_targets::ops::row_maxima;

/// A row of more classes than this is long. Its passes are arranged to store nothing of its size.
const MOST_SHORT: usize = 1 << 12;
/// A long row has a multiple of this many groups, so that as many devices each hold whole groups.
const MOST_SHARDS: usize = 8;
/// A pass over a long row adds up this many slices before it stores anything.
const SLICES: usize = 8;
/// The classes in a slice. With one cache line each, a pass reads the row in order, at twice the speed.
const LINE: usize = 16;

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

/// Scores [rows, classes]. They are read in the type to compute in, with 0 for a subnormal, and with
/// -inf for the padding that fills the last groups.
#[derive(Clone, Copy)]
pub(super) struct Table<'b> {
    /// A table that is read [in place](Self::in_place) has its whole groups in `head`, and a padded one in `rest`.
    head: Stretch<'b>,
    rest: Option<Stretch<'b>>,
    /// The type that the scores came in.
    pub dtype: DType,
    /// The number of classes, without the padding and with it.
    pub classes: usize,
    pub width: usize,
}

/// The first `width` columns of a matrix, which are the classes from `first` on.
#[derive(Clone, Copy)]
struct Stretch<'b> {
    matrix: Tensor<'b>,
    first: usize,
    width: usize,
    /// Whether the matrix is the scores as they came. Each kernel then cuts it for itself, so nothing copies it.
    is_in_place: bool,
}

impl<'b> Stretch<'b> {
    /// A copy of `scores` from the class `first` on, padded up to the class `end`.
    fn padded(scores: Tensor<'b>, first: usize, end: usize) -> Self {
        let (dtype, classes) = (scores.dtype(), scores.static_size(1));
        let own = scores.slice(1, first..classes);
        let own = if classes > MOST_SHORT { stored(own, dtype) } else { own };
        let never = scores.builder().scalar(NEVER, dtype).bitcast(own.dtype());
        let matrix = own.pad(1, 0, end - classes, never);
        Self { matrix, first, width: end - first, is_in_place: false }
    }

    fn columns(self) -> Tensor<'b> {
        match self.is_in_place {
            true => stored(self.matrix, self.matrix.dtype()).slice(1, 0..self.width),
            false => self.matrix,
        }
    }

    fn grouped(self, size: usize) -> Tensor<'b> {
        self.columns().reshape(&dims![self.matrix.shape()[0], self.width / size, size])
    }
}

impl<'b> Table<'b> {
    /// A table for groups of `size`, or of any power of two that divides it.
    pub fn new(scores: Tensor<'b>, size: usize) -> Self {
        let (dtype, classes) = (scores.dtype(), scores.static_size(1));
        let unit = if classes > MOST_SHORT { size * MOST_SHARDS } else { size };
        let width = classes.next_multiple_of(unit);
        Self { head: Stretch::padded(scores, 0, width), rest: None, dtype, classes, width }
    }

    /// The same with no copy of a long row. If devices split its classes, a partitioner may gather all of them.
    pub fn in_place(scores: Tensor<'b>, size: usize) -> Self {
        let (dtype, classes) = (scores.dtype(), scores.static_size(1));
        if classes <= MOST_SHORT {
            return Self::new(scores, size);
        }
        let (whole, width) = (classes - classes % size, classes.next_multiple_of(size));
        let head = Stretch { matrix: scores, first: 0, width: whole, is_in_place: true };
        let rest = (whole < width).then(|| Stretch::padded(scores, whole, width));
        Self { head, rest, dtype, classes, width }
    }

    pub fn builder(self) -> Builder<'b> {
        self.head.matrix.builder()
    }

    pub fn rows(self) -> Dim {
        self.head.matrix.shape()[0]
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
        let scores = self.load(self.joined(Stretch::columns));
        [scores, columns_of(scores)]
    }

    /// The greatest score of each row, or NaN if the row has one. It may be subnormal, since flushing
    /// the scores first would store a copy of them.
    pub fn peak(self) -> Tensor<'b> {
        row_maxima(self.widened(self.joined(Stretch::columns)))
    }

    /// The score of one class of each row.
    pub fn score(self, class: Tensor<'b>) -> Tensor<'b> {
        self.load(self.look_up(1, class, |stretch, class| take(stretch.columns(), class)))
    }

    /// The scores and the classes in `groups` [rows, ...] of `size`, along a new last axis.
    pub fn members(self, size: usize, groups: Tensor<'b>) -> [Tensor<'b>; 2] {
        let read = |stretch: Stretch<'b>, groups: Tensor<'b>| match groups.shape() {
            // A partitioner keeps sharded rows apart only if each row reads two places or more.
            &[Dim::Static(rows)] => {
                take(stretch.grouped(size), groups.spread_to(&dims![rows, 2])).at(1, 0)
            }
            _ => take(stretch.grouped(size), groups),
        };
        let scores = self.load(self.look_up(size, groups, read));
        let offsets = self.builder().iota(scores.shape(), groups.rank(), DType::I32);
        [scores, across(groups * size, offsets) + offsets]
    }

    /// Each group's total of `weight`, which maps scores and their classes to at least 0.
    pub fn totals(
        self,
        size: usize,
        weight: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let (count, length) = if self.is_long() { (SLICES, LINE) } else { (1, size) };
        let totals = |stretch: Stretch<'b>| {
            let slice = |number: usize| {
                let [scores, classes] =
                    self.slices(stretch, count * length, number * length, length);
                weight(scores, classes)
            };
            let sums = || (1..count).fold(slice(0), |sums, number| sums + slice(number));
            let sums = match self.is_long() {
                true => self.builder().once_capturing("randhlo_totals", sums),
                false => sums(),
            };
            sums.reshape(&dims![self.rows(), stretch.width / size, size / count]).sum(&[2])
        };
        self.joined(totals).slice(1, 0..self.classes.div_ceil(size))
    }

    /// What `map` gives for a line of each group of `size` in `head`, and how many classes each of them stands for.
    pub fn sample(
        self,
        size: usize,
        map: impl FnOnce(Tensor<'b>) -> Tensor<'b>,
    ) -> (Tensor<'b>, usize) {
        if !self.is_long() {
            return (map(self.all()[0]), 1);
        }
        let (sample, stride) = (|| map(self.slices(self.head, size, 0, LINE)[0]), size / LINE);
        let sample = self.builder().once_capturing("randhlo_sample", sample);
        (sample.reshape(&dims![self.rows(), self.head.width / stride]), stride)
    }

    /// The greatest score in each group, of the classes that lie behind `after`. A NaN is the greatest.
    pub fn maxima(self, size: usize, after: Option<Place<'b>>) -> Self {
        let maxima = |stretch: Stretch<'b>| {
            let member = |offset: usize| {
                let [scores, classes] = self.slices(stretch, size, offset, 1);
                behind(after, scores, classes)
            };
            let matrix = self.builder().once_capturing("randhlo_maxima", || {
                stored((1..size).map(member).fold(member(0), Tensor::max_or_nan), self.dtype)
            });
            let matrix = matrix.reshape(&matrix.shape()[..2]);
            let (first, width) = (stretch.first / size, stretch.width / size);
            Stretch { matrix, first, width, is_in_place: false }
        };
        let (head, rest) = (maxima(self.head), self.rest.map(maxima));
        Self { head, rest, classes: self.classes.div_ceil(size), width: self.width / size, ..self }
    }

    /// The scores and the classes of `length` members of each group of `size`, from `start` on.
    fn slices(
        self,
        stretch: Stretch<'b>,
        size: usize,
        start: usize,
        length: usize,
    ) -> [Tensor<'b>; 2] {
        let scores = self.load(stretch.grouped(size).slice(2, start..start + length));
        let offsets = self.builder().iota(scores.shape(), 2, DType::I32);
        [scores, columns_of(scores) * size + offsets + (stretch.first + start)]
    }

    /// The matrices that `map` gives for the stretches, side by side.
    fn joined(self, map: impl Fn(Stretch<'b>) -> Tensor<'b>) -> Tensor<'b> {
        match self.rest {
            Some(rest) => self.builder().concatenate(&[map(self.head), map(rest)], 1),
            None => map(self.head),
        }
    }

    /// What `read` gives for each of `groups` of `size`, in the stretch that holds it.
    fn look_up(
        self,
        size: usize,
        groups: Tensor<'b>,
        read: impl Fn(Stretch<'b>, Tensor<'b>) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let found = match self.head.is_in_place {
            true => self.builder().once_capturing("randhlo_look_up", || read(self.head, groups)),
            false => read(self.head, groups),
        };
        let Some(rest) = self.rest else { return found };
        let own = groups - rest.first / size;
        own.lt(0).spread_to(found.shape()).select(found, read(rest, own))
    }

    fn load(self, stored: Tensor<'b>) -> Tensor<'b> {
        flushed(self.widened(stored))
    }

    fn widened(self, stored: Tensor<'b>) -> Tensor<'b> {
        let scores = if stored.dtype().is_float() { stored } else { stored.bitcast(self.dtype) };
        scores.cast(self.dtype.widened())
    }
}

/// A long row of 16-bit floats is held as integers, so that no backend widens all of it.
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
