//! Ops that combine or compare elements along an axis. Their closures work on scalars, and may use
//! no value from outside.

use super::{Builder, Operand, Tensor, are_distinct_axes, array, flag, types};
use crate::{DType, Op, ir::Captures, sizes_without, types::comma_separated};

impl<'b> Builder<'b> {
    /// Folds `axes` of several tensors of one shape at once, in no fixed order. `identities` are
    /// scalars.
    pub fn reduce<const N: usize>(
        self,
        inputs: [Tensor<'b>; N],
        identities: [Tensor<'b>; N],
        axes: &[usize],
        combine: impl FnOnce([Tensor<'b>; N], [Tensor<'b>; N]) -> [Tensor<'b>; N],
    ) -> [Tensor<'b>; N] {
        self.require_one_shape("reduce", &inputs, axes);
        let scalars = inputs.map(|input| input.with_shape(&[]));
        self.require(types(&identities) == scalars, "reduce", || {
            format!("the identities must be ({}) (C2)", comma_separated(&scalars))
        });
        let arguments = [scalars.clone(), scalars.clone()].concat();
        let combined = self.region(&arguments, Captures::Forbidden, |both| {
            combine(array(&both[..N]), array(&both[N..])).into()
        });
        self.require_results("reduce", "the body (C6)", &combined, &scalars);
        let results = inputs.map(|input| input.with_shape(&sizes_without(input.shape(), axes)));
        let op = Op::Reduce { axes: axes.into() };
        array(&self.emit_many(op, &[inputs, identities].concat(), vec![combined], results.into()))
    }

    /// Sorts several tensors of one shape together along `axis`. The sort is stable, and
    /// `precedes` must be a strict order.
    pub fn sort<const N: usize>(
        self,
        inputs: [Tensor<'b>; N],
        axis: usize,
        precedes: impl FnOnce([Tensor<'b>; N], [Tensor<'b>; N]) -> Tensor<'b>,
    ) -> [Tensor<'b>; N] {
        self.require_one_shape("sort", &inputs, &[axis]);
        let pairs = inputs.map(|input| [input.with_shape(&[]), input.with_shape(&[])]);
        let compared = self.region(pairs.as_flattened(), Captures::Forbidden, |pairs| {
            let side = |side| std::array::from_fn(|input| pairs[2 * input + side]);
            vec![precedes(side(0), side(1))]
        });
        self.require_results("sort", "the comparator (C5)", &compared, &[flag()]);
        array(&self.emit_many(Op::Sort { axis }, &inputs, vec![compared], types(&inputs)))
    }

    fn require_one_shape(self, op: &'static str, inputs: &[Tensor<'b>], axes: &[usize]) {
        let agree = inputs.first().is_some_and(|first| {
            are_distinct_axes(axes, first.rank())
                && inputs.iter().all(|input| input.shape() == first.shape())
        });
        self.require(agree, op, || {
            format!("({}) must share one shape with axes {axes:?}", comma_separated(&types(inputs)))
        });
    }
}

impl<'b> Tensor<'b> {
    /// Folds `axes` with `combine`, in no fixed order.
    pub fn reduce(
        self,
        axes: &[usize],
        identity: impl Operand<'b>,
        combine: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        if axes.is_empty() {
            return self;
        }
        let identity = identity.into_tensor(self.builder(), self.dtype());
        let [result] = self.builder().reduce([self], [identity], axes, |[a], [b]| [combine(a, b)]);
        result
    }

    /// The sum over `axes`.
    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(axes, 0, |a, b| a + b)
    }

    /// The running sum along `axis`, each element included.
    pub fn cumsum(self, axis: usize) -> Self {
        let builder = self.builder();
        builder.require_one_shape("reduce_window", &[self], &[axis]);
        if self.static_size(axis) < 2 {
            return self;
        }
        let scalars = [self.with_shape(&[]), self.with_shape(&[])];
        let sum = builder.region(&scalars, Captures::Forbidden, |pair| vec![pair[0] + pair[1]]);
        let operands = [self, builder.scalar(0, self.dtype())];
        builder.emit_many(Op::RunningSum { axis }, &operands, vec![sum], vec![self.ty().clone()])[0]
    }

    /// Whether any element along `axes` is true.
    pub fn any(self, axes: &[usize]) -> Self {
        self.reduce(axes, 0, |a, b| a | b)
    }

    /// Whether every element along `axes` is true.
    pub fn all(self, axes: &[usize]) -> Self {
        self.reduce(axes, 1, |a, b| a & b)
    }

    /// Sums products over the pairs of axes in `contracting`, for each index along the pairs in
    /// `batch`. The result has the batch axes, then the other axes of `self`, then of `other`.
    pub fn dot_general(
        self,
        other: Self,
        batch: &[(usize, usize)],
        contracting: &[(usize, usize)],
    ) -> Self {
        let (left, right): (Vec<_>, Vec<_>) = batch.iter().chain(contracting).copied().unzip();
        let fits = self.dtype() == other.dtype()
            && DType::ARITHMETIC.contains(&self.dtype())
            && are_distinct_axes(&left, self.rank())
            && are_distinct_axes(&right, other.rank())
            && left.iter().zip(&right).all(|(&a, &b)| self.shape()[a] == other.shape()[b]);
        let detail =
            || format!("axes {left:?} of {} do not match {right:?} of {}", self.ty(), other.ty());
        if !self.builder().require(fits, "dot_general", detail) {
            return self;
        }
        let batch_sizes = batch.iter().map(|&(axis, _)| self.shape()[axis]).collect();
        let shape =
            [batch_sizes, sizes_without(self.shape(), &left), sizes_without(other.shape(), &right)]
                .concat();
        let op = Op::Dot { batch: batch.into(), contracting: contracting.into() };
        self.builder().emit(op, &[self, other], self.with_shape(&shape))
    }
}
