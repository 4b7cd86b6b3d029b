//! How the several values that one block yields are dealt out over a tensor.

use super::counter;
use randhlo_hlo::{Builder, DType, Dim, Tensor};

/// Cuts one axis into groups of `count` neighbours, the lanes of one cell. The last group may be
/// short. A *plane* holds one lane of every cell.
#[derive(Clone)]
pub struct Lanes<'b> {
    builder: Builder<'b>,
    /// The tensor's own shape.
    shape: Vec<Dim>,
    /// The shape that is cut: the tensor's, or a flatter one with as many elements.
    view: Vec<Dim>,
    axis: usize,
    count: usize,
}

impl PartialEq for Lanes<'_> {
    fn eq(&self, other: &Self) -> bool {
        (&self.view, self.axis, self.count) == (&other.view, other.axis, other.count)
    }
}

impl<'b> Lanes<'b> {
    /// Neighbours along `axis` or, with none, in row-major order.
    pub fn along(builder: Builder<'b>, shape: &[Dim], axis: Option<usize>, count: usize) -> Self {
        let view = if axis.is_some() { shape.to_vec() } else { vec![builder.product(shape)] };
        Self { builder, shape: shape.to_vec(), view, axis: axis.unwrap_or(0), count }
    }

    /// Neighbours in row-major order. The axes are kept if they can be, so that they can be sharded.
    pub fn consecutive(builder: Builder<'b>, shape: &[Dim], count: usize) -> Self {
        let last =
            shape.len().checked_sub(1).map(|axis| Self::along(builder, shape, Some(axis), count));
        last.filter(|lanes| !lanes.is_padded())
            .unwrap_or_else(|| Self::along(builder, shape, None, count))
    }

    /// Another number of lanes along the same axis.
    pub fn with_count(&self, count: usize) -> Self {
        Self { count, ..self.clone() }
    }

    /// Cuts a plane, along the same axis.
    pub fn of_cells(&self, count: usize) -> Self {
        Self { shape: self.cells(), view: self.cells(), count, ..*self }
    }

    pub fn builder(&self) -> Builder<'b> {
        self.builder
    }

    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The shape that is cut, and the axis.
    pub fn cut(&self) -> (&[Dim], usize) {
        (&self.view, self.axis)
    }

    /// The number of lanes.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the last group may be short.
    pub fn is_padded(&self) -> bool {
        self.padded_size() != self.view[self.axis]
    }

    fn padded_size(&self) -> Dim {
        self.builder.product(&[self.cells()[self.axis], self.count.into()])
    }

    /// How many neighbours in row-major order share a lane.
    pub fn run_length(&self) -> Dim {
        self.builder.product(&self.view[self.axis + 1..])
    }

    /// The shape of a plane.
    pub fn cells(&self) -> Vec<Dim> {
        let mut cells = self.view.clone();
        cells[self.axis] = self.builder.div_ceil(cells[self.axis], self.count);
        cells
    }

    /// The number of cells.
    pub fn plane_size(&self) -> Dim {
        self.builder.product(&self.cells())
    }

    /// The same as `U64`.
    pub fn cell_count(&self) -> Tensor<'b> {
        counter::count(self.builder, &self.cells())
    }

    /// The tensor whose lanes are `planes` of the cells' row-major indices. Each element computes
    /// the planes for itself.
    pub fn each_element(&self, planes: impl FnOnce(Tensor<'b>) -> Vec<Tensor<'b>>) -> Tensor<'b> {
        let dtype = counter::index_type(self.builder, &self.view);
        let [cell, lane] = self.in_view(|axis| self.builder.iota(&self.view, axis, dtype));
        chosen(lane, &planes(cell)).reshape(&self.shape)
    }

    /// The row-major index of the cell, and the lane, of the elements at `place(axis)` along each axis.
    pub fn cell_and_lane(&self, place: impl Fn(usize) -> Tensor<'b>) -> [Tensor<'b>; 2] {
        match self.view == self.shape {
            true => self.in_view(place),
            false => self.in_view(|_| counter::row_major(&self.shape, &place)),
        }
    }

    fn in_view(&self, place: impl Fn(usize) -> Tensor<'b>) -> [Tensor<'b>; 2] {
        let cell = counter::row_major(&self.cells(), |axis| match axis == self.axis {
            true => place(axis) >> self.count.ilog2(),
            false => place(axis),
        });
        [cell, place(self.axis) & (self.count - 1)]
    }

    /// `planes` along a new lane axis, ready to [merge](Self::merge).
    pub fn concatenated(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        planes[0].builder().stack(planes, self.axis + 1)
    }

    /// The same, by a selection in each element.
    pub fn selected(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        let lane = planes[0].builder().iota(&self.split_shape(), self.axis + 1, DType::U32);
        chosen(lane, &Vec::from_iter(planes.iter().map(|&plane| self.in_each_lane(plane))))
    }

    /// Each lane of `tensor`. A short group is filled with zeros.
    pub fn planes(&self, tensor: Tensor<'b>) -> Vec<Tensor<'b>> {
        let split = self.split(tensor, 0.0);
        (0..self.count).map(|lane| split.at(self.axis + 1, lane)).collect()
    }

    /// Each lane of the elements' row-major indices. Past the end of a short group they are arbitrary.
    pub fn indices(&self) -> Vec<Tensor<'b>> {
        let dtype = counter::index_type(self.builder, &self.view);
        let place = |axis| self.builder.iota(&self.cells(), axis, dtype);
        let first = counter::row_major(&self.view, |axis| match axis == self.axis {
            true => place(axis) * self.count,
            false => place(axis),
        });
        let step = self.builder.size(self.run_length(), dtype);
        (0..self.count).map(|lane| first + step * lane).collect()
    }

    /// The inverse of [`Self::merge`].
    pub fn split(&self, tensor: Tensor<'b>, filling: f64) -> Tensor<'b> {
        let padded = tensor.reshape(&self.view).pad_to(self.axis, self.padded_size(), filling);
        padded.reshape(&self.split_shape())
    }

    /// Bit `i` of each of the `U8` `cells`, as `Bool`, at index `i` of a new lane axis.
    pub fn spread_bits(&self, cells: Tensor<'b>) -> Tensor<'b> {
        let lane = cells.builder().iota(&self.split_shape(), self.axis + 1, DType::U8);
        (self.in_each_lane(cells) & 1 << lane).ne(0)
    }

    /// Joins the lane axis to the one before it, and drops the padding.
    pub fn merge(&self, split: Tensor<'b>) -> Tensor<'b> {
        let mut padded = self.cells();
        padded[self.axis] = self.padded_size();
        split.reshape(&padded).truncate(self.axis, self.view[self.axis]).reshape(&self.shape)
    }

    fn in_each_lane(&self, plane: Tensor<'b>) -> Tensor<'b> {
        let axes: Vec<_> = (0..=plane.rank()).filter(|&axis| axis != self.axis + 1).collect();
        plane.broadcast_in_dim(&self.split_shape(), &axes)
    }

    /// A plane's shape, with the lane axis after the axis that is cut.
    fn split_shape(&self) -> Vec<Dim> {
        let mut split = self.cells();
        split.insert(self.axis + 1, self.count.into());
        split
    }
}

/// `options[lane]`, element by element.
pub fn chosen<'b>(lane: Tensor<'b>, options: &[Tensor<'b>]) -> Tensor<'b> {
    let pick = |others, (index, &option)| lane.eq(index).select(option, others);
    options.iter().enumerate().skip(1).fold(options[0], pick)
}
