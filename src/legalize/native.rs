//! StableHLO's own random ops, in terms of the rules.

use super::ir::{self, Node, Val};
use crate::{
    DType, Error, Op, Registry, Result, TensorType,
    function::Named,
    hlo::{Builder, Tensor, quoted},
};
use melior::ir::{ValueLike, operation::OperationLike};

/// The sampler that draws as `stablehlo.rng` does.
pub fn sampler(rng: Node) -> Result<Op> {
    let (&[_, _, _], &[result]) = (&ir::operands(rng)[..], &ir::results(rng)[..]) else {
        return Err(Error::input("it takes (a, b, shape) and gives one result"));
    };
    let ty = drawn_type(result)?;
    let name = match choice(rng, "rng_distribution", &["UNIFORM", "NORMAL"])? {
        "NORMAL" => "Normal",
        _ if ty.dtype().is_float() => "Uniform",
        _ => "RandInt",
    };
    Ok(like(Op::new(name), &ty))
}

/// Unlike RandInt, `stablehlo.rng` takes flags, and gives `a` where that equals `b`.
pub fn sample<'b>(
    registry: &Registry,
    op: &Op,
    builder: Builder<'b>,
    operands: &[Tensor<'b>],
) -> Result<Named<'b>> {
    let (&[_, _, ..], "RandInt") = (operands, op.name()) else {
        return registry.apply(op, builder, operands);
    };
    let is_flag = dtype(op) == Some(DType::Bool);
    let op = if is_flag { &op.clone().attr("dtype", DType::I8) } else { op };
    let around = |operands: &[Tensor<'b>]| {
        let [a, b] =
            [0, 1].map(|it| if is_flag { operands[it].cast(DType::I8) } else { operands[it] });
        let results = registry.apply(op, builder, &[&[a, b], &operands[2..]].concat())?;
        let (mut sample, key) = (results[0].1, results[1].1);
        if a.ty() == b.ty() && a.rank() == 0 {
            sample = a.eq(b).select(a.cast(sample.dtype()), sample);
        }
        Ok(vec![if is_flag { sample.eq(1) } else { sample }, key])
    };
    let results = lowered_with(op, builder, operands, around)?;
    Ok(["sample", "key"].into_iter().zip(results).collect())
}

/// The op that gives the bits of `stablehlo.rng_bit_generator`.
pub fn generator(node: Node) -> Result<Op> {
    let (1 | 2, &[_, bits]) = (node.operand_count(), &ir::results(node)[..]) else {
        return Err(Error::input("it takes a state, and gives the next state and the bits"));
    };
    let algorithm = match choice(node, "rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"])? {
        "THREE_FRY" => "three_fry",
        _ => "philox",
    };
    let op = Op::new("RngBitGenerator").attr("algorithm", algorithm);
    Ok(like(op, &drawn_type(bits)?))
}

/// `stablehlo.rng_bit_generator` gives its state first, and bits of any type.
pub fn generate<'b>(
    registry: &Registry,
    op: &Op,
    builder: Builder<'b>,
    operands: &[Tensor<'b>],
) -> Result<Named<'b>> {
    let wanted = dtype(op).unwrap_or(DType::U32);
    let unsigned = wanted.unsigned().unwrap_or(wanted);
    let draw = |operands: &[Tensor<'b>]| {
        let results = registry.apply(&op.clone().attr("dtype", unsigned), builder, operands)?;
        Ok(vec![results[1].1, results[0].1.bitcast(wanted)])
    };
    Ok(["key", "bits"].into_iter().zip(lowered_with(op, builder, operands, draw)?).collect())
}

/// Lowers `body`, which applies `op`, as one graph. A composite is lowered by itself, and cannot join one.
fn lowered_with<'b>(
    op: &Op,
    builder: Builder<'b>,
    operands: &[Tensor<'b>],
    body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
) -> Result<Vec<Tensor<'b>>> {
    if op.is_kept() { body(operands) } else { op.lower(builder, operands, body) }
}

fn drawn_type(result: Val) -> Result<TensorType> {
    let ty = TensorType::try_from(result.r#type())?;
    if !DType::ARITHMETIC.contains(&ty.dtype()) {
        let message =
            format!("drawing {} is not supported; draw another type and convert it", ty.dtype());
        return Err(Error::unsupported(message));
    }
    Ok(ty)
}

fn like(op: Op, ty: &TensorType) -> Op {
    op.attr("shape", ty.shape()).attr("dtype", ty.dtype())
}

fn dtype(op: &Op) -> Option<DType> {
    op.get("dtype")?.to_string().parse().ok()
}

/// An attribute such as `#stablehlo<rng_algorithm PHILOX>`.
fn choice(node: Node, name: &str, known: &[&'static str]) -> Result<&'static str> {
    let given = node.attribute(name).map_or_else(|_| "none".into(), |it| it.to_string());
    let word = given.trim_end_matches('>').rsplit([' ', '<']).next();
    known.iter().copied().find(|&known| Some(known) == word).ok_or_else(|| {
        Error::input(format!("`{name}` must be {}, got {}", known.join(" or "), quoted(&given)))
    })
}
