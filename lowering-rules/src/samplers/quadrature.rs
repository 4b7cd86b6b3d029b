//! Integrals by the double-exponential rule (Takahasi and Mori, "Double exponential formulas for
//! numerical integration", 1974). Its nodes crowd at the ends of the range, so one fixed set serves
//! integrands of very different scales.

use randhlo_hlo::{DType, Tensor};
use std::f64::consts::PI;

/// A place at which to take the integrand, and the weight of that. Both are scalars.
#[derive(Clone, Copy)]
pub(super) struct Node<'b> {
    pub at: Tensor<'b>,
    pub weight: Tensor<'b>,
}

impl<'b> Node<'b> {
    /// This node's term of the integral over `length` times its range. Where the integrand has
    /// vanished the term is 0, even if the place or the weight has overflowed.
    pub fn term(self, length: Tensor<'b>, f: impl Fn(Tensor<'b>) -> Tensor<'b>) -> Tensor<'b> {
        let value = f(length * self.at);
        value.gt(0).select(value * (length * self.weight), 0)
    }
}

/// Sums `terms` over the nodes, each sum of the type of `like`. It gets a node for the range (0, 1),
/// and one for (0, inf) that suits an integrand that falls like e^-x or faster.
pub(super) fn integrate<'b>(
    like: Tensor<'b>,
    terms: impl FnOnce(Node<'b>, Node<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    let (builder, real) = (like.builder(), like.dtype());
    let (count, reach) = if real == DType::F64 { (80, 3.2) } else { (24, 2.3) };
    let table = |from: f64, to: f64, map: fn(f64) -> [f64; 2]| {
        let step = (to - from) / f64::from(count - 1);
        let nodes: Vec<_> = (0..count).map(|index| map(from + step * f64::from(index))).collect();
        let column =
            |part: usize, by: f64| Vec::from_iter(nodes.iter().map(|node| node[part] * by));
        [column(0, 1.0), column(1, step)]
    };
    let [_, sum] = builder.while_loop(
        [builder.scalar(0, DType::I32), like.full_like(0)],
        |[index, _]| index.lt(count),
        |[index, sum]| {
            let node = |table: [Vec<f64>; 2]| {
                let [at, weight] = table.map(|column| {
                    builder.vector(&column, real).dynamic_slice(&[index], &[1]).into_scalar()
                });
                Node { at, weight }
            };
            let (bounded, endless) =
                (table(-reach, reach, unit), table(-reach - 0.4, reach + 1.0, ray));
            [index + 1, sum + terms(node(bounded), node(endless))]
        },
    );
    sum
}

/// A map of the real line onto (0, 1), and its derivative.
fn unit(t: f64) -> [f64; 2] {
    let [x, rest] = [-PI, PI].map(|sign| 1.0 / (1.0 + (sign * t.sinh()).exp()));
    [x, PI * t.cosh() * x * rest]
}

/// The same onto (0, inf).
fn ray(t: f64) -> [f64; 2] {
    let x = (t - (-t).exp()).exp();
    [x, x * (1.0 + (-t).exp())]
}
