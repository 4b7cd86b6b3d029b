//! Differentiates elementwise formulas, in forward mode.

use crate::Function::{self, *};
use crate::{
    Block, Builder, Error, Graph, Op, Operation, Result, Tensor,
    builder::Replay,
    ir::{Node, ValueId},
};

#[derive(Clone, Copy)]
enum Slope<'b> {
    Zero,
    Of(Tensor<'b>),
    /// The value passes through an op that is not differentiated here, such as a loop.
    Unknown,
}

/// Replaces each [`Op::Derivative`] with the JVP of its region, for a tangent of ones.
pub fn differentiate(graph: Graph) -> Result<Graph> {
    graph.rewrite(|op| matches!(op, Op::Derivative { .. }), jvp)
}

fn jvp<'b>(derivative: Operation<'_, 'b>) -> Vec<Tensor<'b>> {
    let Op::Derivative { operand: by } = derivative.op else { return derivative.emit() };
    let (builder, arguments) = (derivative.builder, derivative.operands);
    let mut seeds = vec![Slope::Zero; arguments.len()];
    seeds[by] = Slope::Of(arguments[by].full_like(1));
    let ty = &derivative.results[0];
    vec![match slopes_of(builder, &derivative.regions[0], arguments, &seeds)[0] {
        Slope::Of(slope) => slope,
        other => {
            if matches!(other, Slope::Unknown) {
                builder.fail(Error::unsupported("it has no second derivative"));
            }
            builder.full(0, ty.shape(), ty.dtype())
        }
    }]
}

/// The slopes of the results of `block`, given those of its `arguments`.
fn slopes_of<'b>(
    builder: Builder<'b>,
    block: &Block,
    arguments: &[Tensor<'b>],
    seeds: &[Slope<'b>],
) -> Vec<Slope<'b>> {
    let (values, slopes) = (Replay::default(), Replay::default());
    let _ = values.run(block, arguments, |node, x| builder.copy_node(&values, node, x));
    slopes.run(block, seeds, |node, given| {
        let varies = |id| slopes.find(id).is_some_and(|slope| !matches!(slope, Slope::Zero));
        let value = |id| values.find(id).expect("the block has been copied");
        let x = Vec::from_iter(node.operands.iter().copied().map(value));
        if matches!(node.op, Op::Call { .. }) {
            return slopes_of(builder, &node.regions[0], &x, given);
        }
        let slope = |id| match value(id) {
            y if !y.dtype().is_float() || !reads(node, &varies) => Slope::Zero,
            y => of_node(node, &x, given, y),
        };
        node.results.clone().map(slope).collect()
    })
}

/// Whether `node`, or anything in its regions, uses a value that `matches`.
fn reads(node: &Node, matches: &impl Fn(ValueId) -> bool) -> bool {
    let in_region = |region: &Block| {
        region.results.iter().copied().any(matches)
            || region.nodes.iter().any(|node| reads(node, matches))
    };
    node.operands.iter().copied().any(matches) || node.regions.iter().any(in_region)
}

fn of_node<'b>(node: &Node, x: &[Tensor<'b>], slopes: &[Slope<'b>], y: Tensor<'b>) -> Slope<'b> {
    let tensor = |(slope, x): (&Slope<'b>, &Tensor<'b>)| match *slope {
        Slope::Zero => Some(x.full_like(0)),
        Slope::Of(slope) => Some(slope),
        Slope::Unknown => None,
    };
    let slope = || {
        let dx: Vec<_> = slopes.iter().zip(x).map(tensor).collect::<Option<_>>()?;
        match &node.op {
            Op::Map(function) => of_function(*function, x, &dx, y),
            op => op.only_moves().then(|| y.builder().emit(op.clone(), &dx, y.ty().clone())),
        }
    };
    slope().map_or(Slope::Unknown, Slope::Of)
}

fn of_function<'b>(
    function: Function,
    x: &[Tensor<'b>],
    dx: &[Tensor<'b>],
    y: Tensor<'b>,
) -> Option<Tensor<'b>> {
    // A factor that does not vary adds no term, even if the other factor is infinite.
    let times = |slope: Tensor<'b>, x| if slope.known() == Some(0.0) { slope } else { slope * x };
    Some(match function {
        Convert => dx[0].cast(y.dtype()),
        Select => x[0].select(dx[1], dx[2]),
        Min | Max => y.eq(x[0]).select(dx[0], dx[1]),
        Neg => -dx[0],
        Abs => x[0].lt(0).select(-dx[0], dx[0]),
        Add => dx[0] + dx[1],
        Sub => dx[0] - dx[1],
        Mul => times(dx[0], x[1]) + times(dx[1], x[0]),
        Div => (dx[0] - times(dx[1], y)) / x[1],
        Sqrt => dx[0] / (y * 2),
        Exp => dx[0] * y,
        ExpM1 => dx[0] * (y + 1),
        Ln => dx[0] / x[0],
        Ln1p => dx[0] / (x[0] + 1),
        Floor | Ceil | Round | Sign => y.full_like(0),
        _ => return None,
    })
}
