//! The ThreeFry cipher as an op of its own, for hosts that keep their own keys and counters.

use super::threefry;
use crate::{Call, Result, Results, Rule, Signature, backend, results};
use randhlo_hlo::{DType, Tensor, TensorType};

const OPERANDS: [&str; 4] = ["k0", "k1", "c0", "c1"];

/// With at most this many blocks for each key, a call most likely derives keys.
const FEW_BLOCKS: usize = 64;

pub(crate) fn rules() -> Vec<Rule> {
    let signature = Signature::new("ThreeFry2x32", "The Threefry-2x32 cipher, as in jax.random")
        .operand("k0", &[DType::U32], "the key's first word")
        .operand("k1", &[DType::U32], "the key's second word")
        .operand("c0", &[DType::U32], "the counter's first word")
        .operand("c1", &[DType::U32], "the counter's second word; all four broadcast")
        .result("a", "each block's first word")
        .result("b", "each block's second word")
        .any_size();
    vec![Rule::new(signature, threefry_2x32)]
}

/// A large draw stays inline, where it fuses with its consumer and stores nothing. A derived key
/// does not: the whole chain of ciphers before it would be copied into each of its uses.
fn threefry_2x32<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let inputs = OPERANDS.iter().map(|name| op.operand(name)).collect::<Result<Vec<_>>>()?;
    let mut shape = vec![];
    for (name, input) in OPERANDS.iter().zip(&inputs) {
        let so_far = TensorType::new(&shape, DType::U32);
        shape = op
            .builder()
            .broadcast_shapes(&shape, input.shape())
            .ok_or_else(|| op.invalid(name, format_args!("broadcast against {so_far}")))?;
    }
    let blocks = TensorType::new(&shape, DType::U32).bounded()?.size();
    let keys = inputs[0].size().max(inputs[1].size());

    let [a, b] = match blocks <= keys.saturating_mul(FEW_BLOCKS) {
        true => backend::of(op.builder()).block_once(&inputs, &|inputs| encrypt(inputs, &shape)),
        false => encrypt(&inputs, &shape),
    };
    Ok(results![a, b])
}

fn encrypt<'b>(inputs: &[Tensor<'b>], shape: &[usize]) -> [Tensor<'b>; 2] {
    let is_one_key = inputs[0].rank() == 0 && inputs[1].rank() == 0;
    let key = [0, 1].map(|i| if is_one_key { inputs[i] } else { inputs[i].broadcast_to(shape) });
    threefry::block(key, [2, 3].map(|i| inputs[i].broadcast_to(shape)))
}
