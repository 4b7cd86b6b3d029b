//! Results that must be rounded before anything uses them. Compilers merge neighbouring float ops,
//! and do so for some forms of a parameter and not for others; a last bit is enough to move a large
//! count by one. An `abs` parts the ops on every backend, and costs next to nothing.

use randhlo_hlo::Tensor;

/// A product that is at least 0, rounded before anything is added to it.
pub(crate) fn settled(product: Tensor) -> Tensor {
    product.abs()
}

/// a / b, where that is at least 0. The `abs` is also the division's only user: XLA's CPU backend
/// ends a kernel at a division that has several, and runs all that comes before it again in the next.
pub(crate) fn quotient<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    settled(a / b)
}
