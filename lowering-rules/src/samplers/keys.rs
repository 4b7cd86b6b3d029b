//! Making keys, and deriving keys from keys.
//!
//! A derived key's whole state is cipher output, as in Claessen and Pałka, "Splittable pseudorandom
//! number generators using cryptographic hashing", Haskell 2013. Two streams then overlap only if
//! their cipher keys are equal and their counters are near.

use super::integers::widened_bits;
use crate::{Attribute, AttributeKind, Call, Results, Role, Rule, Signature, results};
use randhlo_hlo::{DType, Result, Tensor, dims};
use randhlo_targets::ops::{Key, Source};

/// Labels of branches that no sampler takes, so that a derived key never shows in a sample.
const SPLIT: u64 = u64::from_be_bytes(*b"   Split");
const FOLD_IN: u64 = u64::from_be_bytes(*b"  FoldIn");

pub(super) fn rules() -> Vec<Rule> {
    let from_seed = Signature::new("KeyFromSeed", "The key that `--seed` makes")
        .operand("seed", DType::INTEGERS, "a scalar, widened to 64 bits")
        .result_as(Role::Key, "key", "a 2x2xi32 key, with the counter at 0");
    let splitting = Signature::new("Split", "Derives keys whose streams are independent")
        .attribute(Attribute::new("count", AttributeKind::Integer, "the number of keys"))
        .result("keys", "the derived keys, stacked along a new first axis")
        .draws();
    let folding = Signature::new("FoldIn", "Derives an independent key for each value of `data`")
        .operand("data", DType::INTEGERS, "a scalar, widened to 64 bits")
        .draws();
    vec![
        Rule::new(from_seed, key_from_seed),
        Rule::new(splitting, split),
        Rule::new(folding, fold_in),
    ]
}

fn key_from_seed<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let state = scalar(op, "seed")?.unsqueeze(0).pad(0, 0, 1, 0);
    Ok(results![state.bitcast(Key::default_type().dtype())])
}

fn split<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (count, key, like) = (op.size("count")?, op.key()?.for_deriving(), op.operand("key")?);
    let stacked = like.with_shape(&[&[count.into()], like.shape()].concat());
    stacked.check_limits()?;
    let shape = dims![count, key.state_size()];
    let (source, key) = Source::reserve(key, &shape);
    let states = source.once("split", [], |source, []| source.branch(SPLIT).bits().joined());
    Ok(results![states.bitcast(like.dtype()).reshape(stacked.shape()), key])
}

fn fold_in<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (data, key) = (scalar(op, "data")?, op.key()?.for_deriving());
    let shape = dims![key.state_size()];
    let (source, key) = Source::reserve(key, &shape);
    let state = source.once("fold_in", [data], |source, [data]| {
        source.branch(FOLD_IN).branch(data).bits().joined()
    });
    Ok(results![key.with_state(state)])
}

fn scalar<'b>(op: &Call<'b>, name: &str) -> Result<Tensor<'b>> {
    let operand = op.operand(name)?;
    op.require(operand.rank() == 0, name, "be a scalar")?;
    Ok(widened_bits(operand))
}
