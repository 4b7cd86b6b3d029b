//! Which axis a draw is cut along. Where that depends on a dynamic size, the IR holds each
//! possibility, and a branch that is settled once the sizes are known.

use super::lanes::Lanes;
use randhlo_hlo::{Builder, DType, Dim, Tensor};

/// The possible [`Lanes`] of one tensor, each with the `Bool` scalar that says when it is the one.
pub struct Layouts<'b>(Vec<(Tensor<'b>, Lanes<'b>)>);

impl<'b> Layouts<'b> {
    /// Along the first of `axes` whose condition holds or, if none does, in row-major order.
    pub fn first_of(
        builder: Builder<'b>,
        shape: &[Dim],
        count: usize,
        axes: impl IntoIterator<Item = (usize, Tensor<'b>)>,
    ) -> Self {
        let conditions = axes.into_iter().map(|(axis, holds)| (Some(axis), holds));
        let mut is_open = builder.scalar(1, DType::Bool);
        let mut found: Vec<(Tensor, Lanes)> = vec![];
        for (axis, holds) in conditions.chain([(None, is_open)]) {
            let (is_chosen, lanes) = (is_open & holds, Lanes::along(builder, shape, axis, count));
            match found.iter_mut().find(|(_, other)| *other == lanes) {
                _ if is_chosen.known() == Some(0.0) => {}
                Some((so_far, _)) => *so_far = *so_far | is_chosen,
                None => found.push((is_chosen, lanes)),
            }
            is_open = is_open & !holds;
            if is_open.known() == Some(0.0) {
                break;
            }
        }
        Self(found)
    }

    /// randhlo's layout for packed masks and for `random_bits`, which docs/dropout.md fixes for good.
    ///
    /// An outer axis keeps the inner loop vectorised, and the last such axis leaves the batch free
    /// to be sharded.
    pub fn outer(builder: Builder<'b>, shape: &[Dim], count: usize) -> Self {
        const LONG_RUN: usize = 64;
        // Padding to a multiple of 8 makes no axis past this one more than a fifth longer.
        const ALWAYS_SUITS: usize = 40;
        let size = |size, most: usize| builder.size(builder.min(size, most.into()), DType::I32);
        let suits = |axis: usize| {
            let size = size(shape[axis], ALWAYS_SUITS);
            (((size + 7) & !7) * 5).le(size * 6)
        };
        let run = |axis: usize| {
            let longer = |run: Tensor<'b>, &next| (run * size(next, LONG_RUN)).min(LONG_RUN);
            shape[axis + 1..].iter().fold(builder.scalar(1, DType::I32), longer)
        };
        let with_runs =
            (0..shape.len()).rev().map(|axis| (axis, suits(axis) & run(axis).ge(LONG_RUN)));
        let others = (0..shape.len()).map(|axis| (axis, suits(axis)));
        Self::first_of(builder, shape, count, with_runs.chain(others))
    }

    /// Whether the static sizes leave only one possibility.
    pub fn is_settled(&self) -> bool {
        self.0.len() == 1
    }

    pub fn first(&self) -> &Lanes<'b> {
        &self.0[0].1
    }

    /// What `build` makes of the layout that applies. Only that runs.
    pub fn each<const N: usize>(
        &self,
        build: impl Fn(&Lanes<'b>) -> [Tensor<'b>; N],
    ) -> [Tensor<'b>; N] {
        fn from<'b, const N: usize>(
            options: &[(Tensor<'b>, Lanes<'b>)],
            build: &dyn Fn(&Lanes<'b>) -> [Tensor<'b>; N],
        ) -> [Tensor<'b>; N] {
            match options.split_first().expect("one layout always applies") {
                ((_, lanes), []) => build(lanes),
                ((holds, lanes), others) => holds.branch(|| build(lanes), || from(others, build)),
            }
        }
        from(&self.0, &build)
    }

    /// The scalar that `measure` gives for the layout that applies.
    pub fn measure(&self, measure: impl Fn(&Lanes<'b>) -> Tensor<'b>) -> Tensor<'b> {
        let pick =
            |others, (holds, lanes): &(Tensor<'b>, Lanes<'b>)| holds.select(measure(lanes), others);
        self.0[1..].iter().fold(measure(&self.0[0].1), pick)
    }
}

impl<'b> From<Lanes<'b>> for Layouts<'b> {
    fn from(lanes: Lanes<'b>) -> Self {
        Self(vec![(lanes.builder().scalar(1, DType::Bool), lanes)])
    }
}
