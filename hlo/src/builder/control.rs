//! Loops, branches and calls. Each region is a closure from its arguments to its results.

use super::{Builder, Tensor, array, flag, types};
use crate::{Block, DType, Dim, Op, Result, TensorType, ir::Captures, types::comma_separated};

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
        self.require_results("while", "the condition (C1)", &tested, &[flag()]);
        let next = self.region(&state, Captures::Allowed, |state| body(array(state)).into());
        self.require_results("while", "the body (C2)", &next, &state);
        array(&self.emit_many(Op::While, &initial, vec![tested, next], state))
    }

    /// Applies `body` to the state a number of `times`. It also gets the step's number, as `I32`.
    pub(crate) fn repeat(
        self,
        times: Tensor<'b>,
        initial: &[Tensor<'b>],
        body: impl FnOnce(Tensor<'b>, &[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Vec<Tensor<'b>> {
        let state = [&[self.scalar(0, DType::I32)], initial].concat();
        let tested = self.nested(&state, |state| vec![state[0].lt(times)]);
        let next =
            self.nested(&state, |state| [vec![state[0] + 1], body(state[0], &state[1..])].concat());
        self.emit_many(Op::While, &state, vec![tested, next], types(&state)).split_off(1)
    }

    /// Computes `body` once, however many ops use its results. It may use only its arguments. A
    /// target that would copy it into each user gets a no-inline call of a function, whose symbol
    /// starts with the identifier `name`. The others get the plain ops.
    pub fn once(
        self,
        name: &str,
        arguments: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Vec<Tensor<'b>>,
    ) -> Vec<Tensor<'b>> {
        let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
        self.require(is_identifier, "call", || format!("{name:?} is not an identifier"));
        let callee = self.isolated(arguments, body);
        let results = self.0.types(callee.results.iter().copied());
        self.emit_many(Op::Call { name: name.into() }, arguments, vec![callee], results)
    }

    /// [`Self::once`] for a `body` that uses the values around it, which become the arguments.
    pub fn once_capturing(self, name: &str, body: impl FnOnce() -> Tensor<'b>) -> Tensor<'b> {
        let mut block = self.nested(&[], |_| vec![body()]);
        block.prune(&mut Default::default());
        let captured = block.captured();
        let arguments = Vec::from_iter(captured.iter().map(|&id| self.tensor(id)));
        self.once(name, &arguments, |inner| {
            for (&old, new) in captured.iter().zip(inner) {
                block.rename(&(old..old + 1), &[new.id]);
            }
            self.inline(&block, &[])
        })[0]
    }

    /// The composite op `randhlo.NAME`, which a compiler can match. `decomposition` may use only its
    /// arguments, and gives the op's attributes as an MLIR dictionary, and its results.
    pub fn composite(
        self,
        name: &'static str,
        operands: &[Tensor<'b>],
        decomposition: impl FnOnce(&[Tensor<'b>]) -> Result<(String, Vec<Tensor<'b>>)>,
    ) -> Result<Vec<Tensor<'b>>> {
        let mut attributes = String::new();
        let graph = self.function(&types(operands), |_, arguments| {
            let results;
            (attributes, results) = decomposition(arguments)?;
            Ok(results)
        })?;
        let results = self.0.types(graph.body.results.iter().copied());
        Ok(self.emit_many(Op::Composite { name, attributes }, operands, vec![graph.body], results))
    }

    /// What a loop of `body` over the leading axes `batch` of all `operands` would give. `body` may
    /// use only its arguments, which lack those axes.
    pub fn batched(
        self,
        batch: &[Dim],
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        if batch.is_empty() {
            return body(operands);
        }
        let element = |x: &Tensor| {
            let shape = x.shape().strip_prefix(batch);
            self.require(shape.is_some(), "slice", || format!("{} lacks the batch's axes", x.ty()));
            x.with_shape(shape.unwrap_or_default())
        };
        let elements = Vec::from_iter(operands.iter().map(element));
        let body = self.function(&elements, |_, arguments| body(arguments))?.body;
        let whole = |ty: &TensorType| TensorType::of(&[batch, ty.shape()].concat(), ty.dtype());
        let results = self.0.types(body.results.iter().copied()).iter().map(whole).collect();
        Ok(self.emit_many(Op::Batch { rank: batch.len() }, operands, vec![body], results))
    }

    /// The derivative of each element of `body` in its own element of the float operand at the place
    /// `operand`. `body` may use only its arguments, which stand for `operands`.
    pub fn derivative(
        self,
        operands: &[Tensor<'b>],
        operand: usize,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Tensor<'b>>,
    ) -> Result<Tensor<'b>> {
        let body = self.function(&types(operands), |_, arguments| Ok(vec![body(arguments)?]))?.body;
        let result = vec![self.0.ty(body.results[0])];
        Ok(self.emit_many(Op::Derivative { operand }, operands, vec![body], result)[0])
    }

    /// `body` of each element of `operands`, which have one shape, as one op. `body` gets scalars.
    pub fn map(
        self,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Tensor<'b>,
    ) -> Tensor<'b> {
        let scalars = Vec::from_iter(operands.iter().map(|x| x.with_shape(&[])));
        let body = self.region(&scalars, Captures::Forbidden, |scalars| vec![body(scalars)]);
        let result = TensorType::of(operands[0].shape(), self.0.ty(body.results[0]).dtype());
        self.emit_many(Op::MapRegion, operands, vec![body], vec![result])[0]
    }

    /// The same tensors. Nothing that uses one of them starts before all are ready, and nothing
    /// after the barrier merges with what comes before it.
    pub fn barrier(self, tensors: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
        self.emit_many(Op::Barrier, tensors, vec![], types(tensors))
    }

    pub(crate) fn require_results(self, op: &str, what: &str, body: &Block, types: &[TensorType]) {
        let found = self.0.types(body.results.iter().copied());
        self.require(found == types, op, || {
            let (expected, found) = (comma_separated(types), comma_separated(&found));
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
        self.branch_with_cost(false, on_true, on_false)
    }

    /// The same, for an `on_true` that may be costly: it takes far longer than a copy of what it reads,
    /// and all of that lies on one device. A batch may then run it only on the elements that take it.
    pub fn branch_with_cost<const N: usize>(
        self,
        is_costly: bool,
        on_true: impl FnOnce() -> [Self; N],
        on_false: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        let builder = self.builder();
        let is_flag = *self.ty() == flag();
        builder.require(is_flag, "case", || format!("cannot branch on {}", self.ty()));
        if let Some(flag) = self.known() {
            return if flag == 0.0 { on_false() } else { on_true() };
        }
        let index = self.cast(DType::I32);
        let first = builder.region(&[], Captures::Allowed, |_| on_false().into());
        let results = builder.0.types(first.results.iter().copied());
        let others = builder.region(&[], Captures::Allowed, |_| on_true().into());
        builder.require_results("case", "each branch (C3)", &others, &results);
        array(&builder.emit_many(Op::Case { is_costly }, &[index], vec![first, others], results))
    }
}
