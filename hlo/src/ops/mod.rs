//! StableHLO's ops, each with its type inference. `(C1)` and `(I1)` in a message are the numbers of
//! the op's constraints and inputs in the specification.

mod control;
mod elementwise;
mod indexing;
mod reduction;
mod rng;
mod shape;

pub use control::Inlining;
pub use rng::RngAlgorithm;

/// Whether `axes` are distinct axes of a tensor of this rank.
fn are_distinct_axes(axes: &[usize], rank: usize) -> bool {
    axes.iter().enumerate().all(|(index, axis)| *axis < rank && !axes[..index].contains(axis))
}

/// The sizes of the axes that are not in `axes`.
pub(crate) fn sizes_without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

pub(crate) fn replaced(sizes: &[usize], axis: usize, size: usize) -> Vec<usize> {
    let mut sizes = sizes.to_vec();
    sizes[axis] = size;
    sizes
}
