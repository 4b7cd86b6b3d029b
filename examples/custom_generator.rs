//! Adds two generators from outside randhlo: a block cipher and a hash. Every op that draws can then
//! use them, for every target.

use randhlo::{Array, Op, Registry, hlo::Tensor, rules::Generator, runtime::Client};

/// Philox-2x32 with 10 rounds (Salmon et al., SC 2011).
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

/// MurmurHash3's finalizer, twice. It shows the interface: test a hash before you rely on it.
pub(crate) const MURMUR: Generator = Generator::of_hash("murmur", hash);

fn hash<'b>(counter: Tensor<'b>, key: Tensor<'b>) -> Tensor<'b> {
    let mix = |x: Tensor<'b>| {
        let x = (x ^ x >> 16) * 0x85eb_ca6b_u32;
        let x = (x ^ x >> 13) * 0xc2b2_ae35_u32;
        x ^ x >> 16
    };
    mix(mix(counter) ^ key) + mix(counter)
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::standard();
    registry.register_generator(PHILOX_2X32)?;
    registry.register_generator(MURMUR)?;

    for algorithm in ["philox2x32", "murmur"] {
        let op = Op::new("Normal").attr("shape", 4).attr("algorithm", algorithm);
        let lowered = randhlo::lower(&registry, &op, &[])?;
        println!("{:?}", Client::new()?.compile(lowered.text())?.run(&[Array::key(42)])?[0]);
    }
    Ok(())
}
