//! How the several values that one block yields are dealt out over a tensor.

use super::counter;
use crate::backend;
use randhlo_hlo::{Builder, DType, Tensor};

/// Cuts one axis into groups of `count` neighbours, the lanes of one cell. The last group may be
/// short. A *plane* holds one lane of every cell.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lanes {
    /// The tensor's own shape.
    shape: Vec<usize>,
    /// The shape that is cut: the tensor's, or a flatter one with as many elements.
    view: Vec<usize>,
    axis: usize,
    count: usize,
}

impl Lanes {
    /// Neighbours along `axis` or, with none, in row-major order.
    pub fn along(shape: &[usize], axis: Option<usize>, count: usize) -> Self {
        let view = if axis.is_some() { shape.to_vec() } else { vec![shape.iter().product()] };
        Self { shape: shape.to_vec(), view, axis: axis.unwrap_or(0), count }
    }

    /// Neighbours in row-major order. The axes are kept if they can be, so that they can be sharded.
    pub fn consecutive(shape: &[usize], count: usize) -> Self {
        let keeps_axes = count == 1 || shape.last().is_some_and(|size| size % count == 0);
        Self::along(shape, shape.len().checked_sub(1).filter(|_| keeps_axes), count)
    }

    /// randhlo's layout for packed masks and for `random_bits`, which docs/dropout.md fixes for good.
    ///
    /// An outer axis keeps the inner loop vectorised, and the last such axis leaves the batch free
    /// to be sharded.
    pub fn outer(shape: &[usize], count: usize) -> Self {
        // Part of the format.
        const LONG_RUN: usize = 64;
        let pads_little = |&axis: &usize| 5 * shape[axis].next_multiple_of(8) <= 6 * shape[axis];
        let mut axes = (0..shape.len()).filter(pads_little);
        let has_long_run = |&axis: &usize| shape[axis + 1..].iter().product::<usize>() >= LONG_RUN;
        Self::along(shape, axes.clone().rfind(has_long_run).or(axes.next()), count)
    }

    /// Cuts a plane, along the same axis.
    pub fn of_cells(&self, count: usize) -> Self {
        Self { shape: self.cells(), view: self.cells(), axis: self.axis, count }
    }

    /// The number of lanes.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the last group is short.
    pub fn is_padded(&self) -> bool {
        !self.view[self.axis].is_multiple_of(self.count)
    }

    /// How many neighbours in row-major order share a lane.
    pub fn run_length(&self) -> usize {
        self.view[self.axis + 1..].iter().product()
    }

    /// The shape of a plane.
    pub fn cells(&self) -> Vec<usize> {
        let mut cells = self.view.clone();
        cells[self.axis] = cells[self.axis].div_ceil(self.count);
        cells
    }

    pub fn cell_count(&self) -> usize {
        self.cells().iter().product()
    }

    /// The tensor whose lanes are `planes` of the cells' row-major indices. Each element computes
    /// the planes for itself.
    pub fn each_element<'b>(
        &self,
        builder: Builder<'b>,
        planes: impl FnOnce(Tensor<'b>) -> Vec<Tensor<'b>>,
    ) -> Tensor<'b> {
        let cells = self.cells();
        let place = |axis| builder.iota(&self.view, axis, counter::index_type(&self.view));
        let cell = counter::row_major(&cells, |axis| match axis == self.axis {
            true => place(axis) >> self.count.ilog2(),
            false => place(axis),
        });
        chosen(place(self.axis) & (self.count - 1), &planes(cell)).reshape(&self.shape)
    }

    /// The tensor whose lanes are `planes`.
    pub fn interleave<'b>(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        self.merge(self.stack(planes))
    }

    /// `planes` along a new lane axis, ready to [merge](Self::merge).
    pub fn stack<'b>(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        match planes {
            [only] => *only,
            _ => backend::of(planes[0].builder()).stack_lanes(self, planes),
        }
    }

    /// [`Self::stack`] by a concatenation.
    pub fn concatenated<'b>(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        planes[0].builder().stack(planes, self.axis + 1)
    }

    /// [`Self::stack`] by a selection in each element.
    pub fn selected<'b>(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        let lane = planes[0].builder().iota(&self.split_shape(), self.axis + 1, DType::U32);
        chosen(lane, &Vec::from_iter(planes.iter().map(|&plane| self.in_each_lane(plane))))
    }

    /// The inverse of [`Self::interleave`]. A short group is filled with zeros.
    pub fn planes<'b>(&self, tensor: Tensor<'b>) -> Vec<Tensor<'b>> {
        let size = self.view[self.axis];
        let padding = size.next_multiple_of(self.count) - size;
        let padded = tensor.reshape(&self.view).pad(self.axis, 0, padding, 0);
        let split = padded.reshape(&self.split_shape());
        (0..self.count).map(|lane| split.at(self.axis + 1, lane)).collect()
    }

    /// Bit `i` of each of the `U8` `cells`, as `Bool`, at index `i` of a new lane axis.
    pub fn spread_bits<'b>(&self, cells: Tensor<'b>) -> Tensor<'b> {
        let lane = cells.builder().iota(&self.split_shape(), self.axis + 1, DType::U8);
        (self.in_each_lane(cells) & 1 << lane).ne(0)
    }

    /// Joins the lane axis to the one before it, and drops the padding.
    pub fn merge<'b>(&self, split: Tensor<'b>) -> Tensor<'b> {
        let mut padded = self.cells();
        padded[self.axis] *= self.count;
        split.reshape(&padded).slice(self.axis, 0..self.view[self.axis]).reshape(&self.shape)
    }

    fn in_each_lane<'b>(&self, plane: Tensor<'b>) -> Tensor<'b> {
        let axes: Vec<_> = (0..=plane.rank()).filter(|&axis| axis != self.axis + 1).collect();
        plane.broadcast_in_dim(&self.split_shape(), &axes)
    }

    /// A plane's shape, with the lane axis after the axis that is cut.
    fn split_shape(&self) -> Vec<usize> {
        let mut split = self.cells();
        split.insert(self.axis + 1, self.count);
        split
    }
}

/// `options[lane]`, element by element.
fn chosen<'b>(lane: Tensor<'b>, options: &[Tensor<'b>]) -> Tensor<'b> {
    let pick = |others, (index, &option)| lane.eq(index).select(option, others);
    options.iter().enumerate().skip(1).fold(options[0], pick)
}
