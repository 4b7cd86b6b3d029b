//! Adds a generator from outside randhlo: Philox-2x32 with 10 rounds (Salmon et al., SC 2011). Every op
//! that draws can then use it, for every target.

use randhlo::{Array, Op, Registry, hlo::Tensor, rules::Generator, runtime::Client};

pub(crate) const PHILOX_2X32: Generator = Generator::of_two_words("philox2x32", encrypt);

/// The cipher's own key is one word. The other goes into the counter, so that distinct keys stay distinct.
fn encrypt<'b>(key: [Tensor<'b>; 2], mut block: [Tensor<'b>; 2]) -> [Tensor<'b>; 2] {
    block[1] = block[1] ^ key[1];
    let multiplier = block[0].full_like(0xd256_d193_u32);
    for round in 0..10u32 {
        let round_key = key[0] + round.wrapping_mul(0x9e37_79b9);
        block = [block[0].high_product(multiplier) ^ round_key ^ block[1], block[0] * multiplier];
    }
    block
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::standard();
    registry.register_generator(PHILOX_2X32)?;

    let op = Op::new("Normal").attr("shape", 4).attr("algorithm", "philox2x32");
    let lowered = randhlo::lower(&registry, &op, &[])?;
    println!("{:?}", Client::new()?.compile(lowered.text())?.run(&[Array::key(42)])?[0]);
    Ok(())
}
