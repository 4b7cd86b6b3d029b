//! Loops, branches and calls. Each region is a closure from its arguments to its results.

use crate::{
    Builder, DType, Tensor, TensorType,
    builder::{Captures, Op, comma_separated, ids, types},
};

/// Whether XLA may merge a function into its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlining {
    /// XLA inlines the call.
    Allowed,
    /// The results are computed once and stored. Without this, XLA copies a chain of cheap ops
    /// into every consumer, even through an `optimization_barrier`.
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
        array(&self.emit_many(Op::new("while", &initial).regions(2), state))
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
        let results = body(&self.open(&types(arguments), Captures::Forbidden));
        let symbol = self.0.close_function(name, ids(&results));
        let mut op = Op::new("call", arguments).attribute("callee", format!("@{symbol}"));
        if inlining == Inlining::Never {
            op = op.attribute("mhlo.frontend_attributes", r#"{inlineable = "false"}"#);
        }
        self.emit_many(op, types(&results))
    }

    /// Builds a region for the next op, and returns the types of its results.
    pub(crate) fn region(
        self,
        arguments: &[TensorType],
        captures: Captures,
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Vec<TensorType> {
        let results = body(&self.open(arguments, captures));
        self.0.close_region(ids(&results));
        types(&results)
    }

    pub(crate) fn require_results(
        self,
        op: &'static str,
        region: &str,
        found: &[TensorType],
        expected: &[TensorType],
    ) {
        self.require(found == expected, op, || {
            format!(
                "{region} must return ({}), got ({})",
                comma_separated(expected),
                comma_separated(found)
            )
        });
    }

    fn open(self, arguments: &[TensorType], captures: Captures) -> Vec<Tensor<'b>> {
        self.tensors(self.0.open(arguments, captures), arguments.to_vec())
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
        let index = self.cast(DType::I32);
        let results = builder.region(&[], Captures::Allowed, |_| on_false().into());
        let others = builder.region(&[], Captures::Allowed, |_| on_true().into());
        builder.require_results("case", "each branch (C3)", &others, &results);
        array(&builder.emit_many(Op::new("case", &[index]).regions(2), results))
    }
}

/// `tensors` was made from an array of the same length.
pub(super) fn array<'b, const N: usize>(tensors: &[Tensor<'b>]) -> [Tensor<'b>; N] {
    std::array::from_fn(|index| tensors[index])
}
