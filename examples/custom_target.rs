//! Adds a target from outside randhlo, for a backend that has fast 64-bit integers and a scatter, and
//! is faster with a product than with a selection. docs/adding-a-rule.md walks through it.

use randhlo::{
    Array, Op, Registry, Target,
    hlo::Tensor,
    runtime::Client,
    targets::{Backend, WideIntegers, Writes},
};

pub(crate) const NPU: Target = Target::new(&Backend {
    name: "npu",
    wide_integers: WideIntegers::Fast,
    writes: Writes::Scatter,
    zero_unless,
    ..Backend::GENERIC
});

/// The product is of integers, since a float product would keep a NaN and the sign of a zero.
fn zero_unless<'b>(keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
    let words = x.dtype().unsigned().expect("each float has an unsigned type of its width");
    (x.bitcast(words) * keep.cast(words)).bitcast(x.dtype())
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let x = Array::new(&[8], &[1.0f32; 8])?;
    let op = Op::new("Dropout").attr("drop_prob", 0.5).target(NPU);
    let lowered = randhlo::lower(&Registry::standard(), &op, &[x.ty().clone()])?;
    println!("{:?}", Client::new()?.compile(lowered.text())?.run(&[x, Array::key(42)])?[0]);
    Ok(())
}
