//! The ThreeFry cipher as an op of its own, for hosts that keep their own keys and counters.

use super::threefry;
use crate::{Call, Result, Results, Rule, Signature, results};
use randhlo_hlo::{DType, Inlining, Tensor, TensorType};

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
        .result("b", "each block's second word");
    vec![Rule::new(signature, threefry_2x32)]
}

/// A large draw stays inline, where it fuses with its consumer and stores nothing. A derived key
/// does not: XLA would copy the whole chain of ciphers before it into each of its uses.
fn threefry_2x32<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let words = OPERANDS.iter().map(|name| op.operand(name)).collect::<Result<Vec<_>>>()?;
    let mut shape = vec![];
    for (name, word) in OPERANDS.iter().zip(&words) {
        let so_far = TensorType::new(&shape, DType::U32);
        shape = broadcast(&shape, word.shape())
            .ok_or_else(|| op.invalid(name, format_args!("broadcast against {so_far}")))?;
    }
    let blocks = TensorType::new(&shape, DType::U32).checked()?.size();
    let keys = words[0].size().max(words[1].size());

    let output = match blocks <= keys.saturating_mul(FEW_BLOCKS) {
        true => op
            .builder()
            .call("randhlo_threefry", Inlining::Never, &words, |words| encrypt(words, &shape)),
        false => encrypt(&words, &shape),
    };
    Ok(results![output[0], output[1]])
}

fn encrypt<'b>(words: &[Tensor<'b>], shape: &[usize]) -> Vec<Tensor<'b>> {
    let is_one_key = words[0].rank() == 0 && words[1].rank() == 0;
    let key = [0, 1].map(|i| if is_one_key { words[i] } else { words[i].broadcast_to(shape) });
    threefry::block(key, [2, 3].map(|i| words[i].broadcast_to(shape))).into()
}

/// The shape that both broadcast to, as in NumPy.
fn broadcast(left: &[usize], right: &[usize]) -> Option<Vec<usize>> {
    let rank = left.len().max(right.len());
    let size = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
    };
    let common = |axis| match (size(left, axis), size(right, axis)) {
        (1, size) | (size, 1) => Some(size),
        (left, right) => (left == right).then_some(left),
    };
    (0..rank).map(common).collect()
}
