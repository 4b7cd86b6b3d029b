//! Loops, branches and calls. Each region is a closure from its arguments to its results.

use crate::{
    Builder, DType, Tensor, TensorType,
    builder::{comma_separated, types},
    trace::{Block, Captures, Op},
};

/// Whether a backend may merge a function into its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlining {
    /// The backend decides.
    Allowed,
    /// The results are to be computed once, and the target decides how. XLA's CPU backend would copy
    /// a chain of cheap ops into every consumer, even through an `optimization_barrier`, so it gets a
    /// call that it may not inline. The other targets weigh that themselves, and get the plain ops.
    Never,
}

impl<'b> Builder<'b> {
    /// Repeats `body` on the state while `condition` holds. Both may use values from outside.
    pub fn while_loop<const N: usize>(
        self,
        initial: [Tensor<'b>; N],
        condition: impl FnOnce([Tensor<'b>; N]) -> Tensor<'b>,
        body: impl FnOnce([Tensor<'b>; N]) -> [Tensor<'b>; N],
    ) -> [Tensor<'b>; N] {
        let state = types(&initial);
        let tested = self.region(&state, Captures::Allowed, |state| vec![condition(array(state))]);
        self.require_results(
            "while",
            "the condition (C1)",
            &tested,
            &[TensorType::new(&[], DType::Bool)],
        );
        let next = self.region(&state, Captures::Allowed, |state| body(array(state)).into());
        self.require_results("while", "the body (C2)", &next, &state);
        array(&self.emit_many(Op::While, &initial, vec![tested, next], state))
    }

    /// Calls `body` as a private function, which equal calls share. It may use only its arguments.
    /// Its symbol starts with `name`, which must be an identifier.
    pub fn call(
        self,
        name: &str,
        inlining: Inlining,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Vec<Tensor<'b>> {
        let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
        self.require(is_identifier, "call", || format!("{name:?} is not an identifier"));
        let may_inline = inlining == Inlining::Allowed;
        if !may_inline && !self.target().fuses_inside_calls() {
            return body(arguments);
        }
        let callee = self.region(&types(arguments), Captures::Forbidden, body);
        self.emit_call(Op::Call { name: name.into(), may_inline }, arguments, callee)
    }

    /// The same tensors. Nothing that uses one of them starts before all are ready, and nothing
    /// after the barrier merges with what comes before it.
    pub fn barrier(self, tensors: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.emit_many(Op::Barrier, tensors, vec![], types(tensors))
    }

    pub(crate) fn require_results(
        self,
        op: &'static str,
        what: &str,
        region: &Block,
        expected: &[TensorType],
    ) {
        let found = self.0.types(region.results.iter().copied());
        self.require(found == expected, op, || {
            let (expected, found) = (comma_separated(expected), comma_separated(&found));
            format!("{what} must return ({expected}), got ({found})")
        });
    }
}

impl<'b> Tensor<'b> {
    /// Runs only `on_true` or only `on_false`, as the `Bool` scalar `self` says. Both may use values
    /// from outside.
    pub fn branch<const N: usize>(
        self,
        on_true: impl FnOnce() -> [Self; N],
        on_false: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        let builder = self.builder();
        let is_flag = *self.ty() == TensorType::new(&[], DType::Bool);
        builder.require(is_flag, "case", || format!("cannot branch on {}", self.ty()));
        if let Some(flag) = self.known() {
            return if flag == 0.0 { on_false() } else { on_true() };
        }
        if builder.keeps_sizes_dynamic() {
            // IREE cannot schedule a size that is used inside a branch.
            let (yes, no) = (on_true(), on_false());
            return std::array::from_fn(|index| self.select(yes[index], no[index]));
        }
        let index = self.cast(DType::I32);
        let first = builder.region(&[], Captures::Allowed, |_| on_false().into());
        let results = builder.0.types(first.results.iter().copied());
        let others = builder.region(&[], Captures::Allowed, |_| on_true().into());
        builder.require_results("case", "each branch (C3)", &others, &results);
        array(&builder.emit_many(Op::Case, &[index], vec![first, others], results))
    }
}

/// `tensors` was made from an array of the same length.
pub(super) fn array<'b, const N: usize>(tensors: &[Tensor<'b>]) -> [Tensor<'b>; N] {
    std::array::from_fn(|index| tensors[index])
}
