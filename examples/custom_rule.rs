//! Adds an op from outside randhlo. docs/adding-a-rule.md walks through it.

use randhlo::{
    Array, DType, Op, Registry, Result,
    rules::{Attribute, AttributeKind, Call, Results, Rule, Signature, results},
    runtime::Client,
};

pub(crate) fn rule() -> Rule {
    let scale = Attribute::new("scale", AttributeKind::Number, "the size of the step");
    let signature = Signature::new("Jitter", "Moves each element one step up or down, at random")
        .operand("x", DType::FLOATS, "the input")
        .attribute(scale.with_default(1))
        .result("y", "x + scale or x - scale")
        .draws();
    Rule::new(signature, jitter)
}

/// y = x ± scale, by the top bit of a random word.
fn jitter<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (x, scale) = (op.operand("x")?, op.number("scale")?);
    op.require(scale > 0.0, "scale", "be positive")?;
    let (bits, key) = op.key()?.bits(x.shape(), DType::U32);
    Ok(results![bits.ge(1u32 << 31).select(x + scale, x - scale), key])
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::standard();
    registry.register(rule())?;

    let x = Array::new(&[8], &[10.0f32; 8])?;
    let op = Op::new("Jitter").attr("scale", 0.5);
    let lowered = randhlo::lower(&registry, &op, &[x.ty().clone()])?;
    let results = Client::new()?.compile(lowered.text())?.run(&[x, Array::key(42)])?;
    println!("{:?}", results[0]);
    Ok(())
}
