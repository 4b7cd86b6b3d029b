//! How the several values that one block yields are dealt out over a tensor.

use randhlo_hlo::{DType, Tensor};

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
    /// XLA's layout for ThreeFry's two words: along the first even axis, else the first largest.
    pub fn threefry(shape: &[usize]) -> Self {
        let view = if shape.is_empty() { vec![1] } else { shape.to_vec() };
        let first = |matches: &dyn Fn(usize) -> bool| view.iter().position(|&size| matches(size));
        let largest = view.iter().copied().max();
        let axis = first(&|size| size % 2 == 0).or_else(|| first(&|size| Some(size) == largest));
        Self { shape: shape.to_vec(), axis: axis.unwrap_or_default(), view, count: 2 }
    }

    /// Neighbours in row-major order. The axes are kept if they can be, so that they can be sharded.
    pub fn consecutive(shape: &[usize], count: usize) -> Self {
        let keeps_axes = count == 1 || shape.last().is_some_and(|size| size % count == 0);
        let view = if keeps_axes && !shape.is_empty() {
            shape.to_vec()
        } else {
            vec![shape.iter().product()]
        };
        Self { shape: shape.to_vec(), axis: view.len() - 1, view, count }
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

    /// The tensor whose lanes are `planes`.
    pub fn interleave<'b>(&self, planes: &[Tensor<'b>]) -> Tensor<'b> {
        match planes {
            [only] => only.reshape(&self.shape),
            _ => self.merge(planes[0].builder().stack(planes, self.axis + 1)),
        }
    }

    /// The `Bool` tensor whose lane `i` is bit `i` of each of the `U8` `cells`.
    pub fn unpack<'b>(&self, cells: Tensor<'b>) -> Tensor<'b> {
        let mut split = self.cells();
        split.insert(self.axis + 1, self.count);
        let axes: Vec<_> = (0..split.len()).filter(|&axis| axis != self.axis + 1).collect();
        let lane = cells.builder().iota(&split, self.axis + 1, DType::U8);
        self.merge((cells.broadcast_in_dim(&split, &axes) >> lane & 1).ne(0))
    }

    /// Joins the lane axis to the one before it, and drops the padding.
    fn merge<'b>(&self, split: Tensor<'b>) -> Tensor<'b> {
        let mut padded = self.cells();
        padded[self.axis] *= self.count;
        split.reshape(&padded).slice(self.axis, 0..self.view[self.axis]).reshape(&self.shape)
    }
}
