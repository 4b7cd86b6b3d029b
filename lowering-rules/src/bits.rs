//! Raw bits: a key's stream, and the ThreeFry cipher for hosts that keep their own keys and counters.

use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, results};
use randhlo_hlo::{DType, Result, TensorType};
use randhlo_targets::ops;

pub(crate) fn rules() -> Vec<Rule> {
    let dtype = Attribute::new("dtype", AttributeKind::DType(DType::UNSIGNED), "the element type");
    let generator =
        Signature::new("RngBitGenerator", "Uniform random bits, the same as XLA's own generator")
            .attribute(Attribute::new("shape", AttributeKind::Shape, "the shape of the result"))
            .attribute(dtype.with_default(DType::U32))
            .in_parts()
            .result("bits", "the random bits")
            .any_size()
            .draws();
    let cipher = Signature::new("ThreeFry2x32", "The Threefry-2x32 cipher, as in jax.random")
        .operand("k0", &[DType::U32], "the key's first word")
        .operand("k1", &[DType::U32], "the key's second word")
        .operand("c0", &[DType::U32], "the counter's first word")
        .operand("c1", &[DType::U32], "the counter's second word; all four broadcast")
        .result("a", "each block's first word")
        .result("b", "each block's second word")
        .any_size();
    vec![Rule::new(generator, rng_bit_generator), Rule::new(cipher, threefry_2x32)]
}

fn rng_bit_generator<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (bits, key) = op.key()?.bits(&op.shape("shape")?, op.dtype("dtype")?);
    Ok(results![bits, key])
}

fn threefry_2x32<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let shape = op.broadcast(vec![], ["k0", "k1", "c0", "c1"])?;
    TensorType::of(&shape, DType::U32).check_limits()?;
    let inputs = [op.operand("k0")?, op.operand("k1")?, op.operand("c0")?, op.operand("c1")?];
    let [a, b] = ops::threefry(&inputs, &shape);
    Ok(results![a, b])
}
