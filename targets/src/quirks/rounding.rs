//! Every compiler here merges neighbouring float ops, and does so for some forms of a parameter and
//! not for others. A last bit is enough to move a large count by one, so some results must be
//! rounded before anything uses them. An `abs` parts the ops, and costs next to nothing.

use randhlo_hlo::Tensor;

/// A product that is at least 0, rounded before anything is added to it.
pub fn settled(product: Tensor) -> Tensor {
    product.abs()
}

/// a / b, where that is at least 0. The `abs` is also the division's only user: XLA's CPU backend
/// ends a kernel at a division that has several, and runs all that comes before it again in the next.
pub fn quotient<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    settled(a / b)
}
