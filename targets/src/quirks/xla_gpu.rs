//! XLA's GPU backends, as jaxlib 0.10.2 has them.

use randhlo_hlo::passes::Formula;

/// XLA cuts a very long formula into several kernels, and may store dozens of tensors between them. It cannot cut
/// a `map`.
pub fn needs_map(formula: &Formula) -> bool {
    formula.length >= 128 && formula.result.is_static() && formula.result.rank() > 0
}
