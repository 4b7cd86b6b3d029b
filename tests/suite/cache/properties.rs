//! Each op against its plain loop, on random shapes, empty ones included.

use super::reference;
use crate::{
    plain::{Dice, agree},
    support::seeded,
};
use proptest::{array::uniform, collection::vec, prelude::*, sample::select};
use randhlo::{
    Array,
    DType::{self, *},
    Op, Target,
};

/// Every float type, and the two that stand for quantized and for raw caches.
const DTYPES: &[DType] = &[F16, BF16, F32, F64, I8, U16];

const INDICES: &[DType] = &[I32, I64];

fn sizes(largest: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1 => Just(0), 15 => 1..=largest]
}

/// A shape, its token axis, and that axis as an attribute, counted from either end.
fn caches() -> impl Strategy<Value = (Vec<usize>, usize, i64)> {
    vec(sizes(6), 1..=4).prop_flat_map(|shape| {
        let rank = shape.len() as i64;
        (-rank..rank).prop_map(move |axis| (shape.clone(), axis.rem_euclid(rank) as usize, axis))
    })
}

fn tokens(dice: &mut Dice, shape: &[usize], dtype: DType) -> Array {
    let mut choices: Vec<_> = (1..=40).map(f64::from).collect();
    if dtype.is_float() {
        choices.extend([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, -0.1]);
    }
    dice.among(&choices, shape, dtype)
}

/// Numbers from just below 0 to just past `limit`, and now and then an end of `i32`, or an `i64`
/// whose low word is in range.
fn around(dice: &mut Dice, limit: usize, shape: &[usize], dtype: DType) -> Array {
    let inside: Vec<_> = (0..=limit as i64).collect();
    let mut outside = vec![-1, limit as i64 + 1, i32::MIN.into(), i32::MAX.into()];
    if dtype == I64 {
        outside.extend([(1 << 32) + 1, 1 - (1 << 32), i64::MIN]);
    }
    dice.among(&[&inside.repeat(3), &outside[..]].concat(), shape, dtype)
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn append(
        (shape, axis, attribute) in caches(), length in sizes(3), dtype in select(DTYPES), seed: u64,
    ) {
        let mut added = shape.clone();
        added[axis] = length;
        agree(&Op::new("CacheAppend").attr("axis", attribute), reference::run, seed, |dice| {
            let size = around(dice, shape[axis], &[], I32);
            vec![tokens(dice, &shape, dtype), tokens(dice, &added, dtype), size]
        });
    }

    #[test]
    fn append_backward(
        (shape, axis, attribute) in caches(), length in sizes(3), dtype in select(DType::FLOATS),
        seed: u64,
    ) {
        let op = Op::new("CacheAppendBackward").attr("axis", attribute).attr("length", length);
        agree(&op, reference::run, seed, |dice| {
            vec![tokens(dice, &shape, dtype), around(dice, shape[axis], &[], I32)]
        });
    }

    #[test]
    fn read((shape, axis, attribute) in caches(), dtype in select(DTYPES), seed: u64) {
        agree(&Op::new("CacheRead").attr("axis", attribute), reference::run, seed, |dice| {
            vec![tokens(dice, &shape, dtype), around(dice, shape[axis], &[], I32)]
        });
    }

    #[test]
    fn sizes_of_each_form_on_each_target(
        (shape, axis, attribute) in caches(), length in sizes(3), dtype in select(DType::FLOATS),
        index in select(INDICES), target in select(Target::ALL), seed: u64,
    ) {
        let (mut added, rows) = (shape.clone(), &shape[..axis.min(1)]);
        added[axis] = length;
        let op = |name| Op::new(name).attr("axis", attribute).target(target);
        let in_use = |dice: &mut Dice| {
            vec![tokens(dice, &shape, dtype), around(dice, shape[axis], rows, index)]
        };
        agree(&op("CacheRead"), reference::run, seed, in_use);
        agree(&op("CacheAppendBackward").attr("length", length), reference::run, seed, in_use);
        agree(&op("CacheAppend"), reference::run, seed, |dice| {
            let mut inputs = in_use(dice);
            inputs.insert(1, tokens(dice, &added, dtype));
            inputs
        });
    }

    #[test]
    fn prune(shape in vec(sizes(6), 1..=3), dtype in select(DTYPES), seed: u64) {
        agree(&Op::new("CachePrune"), reference::run, seed, |dice| {
            vec![tokens(dice, &shape, dtype), dice.whole(0..=1, &shape[..1], Bool)]
        });
    }

    #[test]
    fn paged_write(
        [batch, heads, key_size, value_size, blocks, columns] in uniform(sizes(6)),
        block_size in 1..=4usize, [keys, values] in uniform(select(DTYPES)),
        [ids, lengths] in uniform(select(INDICES)), seed: u64,
    ) {
        agree(&Op::new("PagedCacheWrite"), reference::run, seed, |dice| vec![
            tokens(dice, &[batch, heads, key_size], keys),
            tokens(dice, &[batch, heads, value_size], values),
            tokens(dice, &[blocks, heads, block_size, key_size], keys),
            tokens(dice, &[blocks, heads, block_size, value_size], values),
            around(dice, columns * block_size, &[batch], lengths),
            around(dice, blocks, &[batch, columns], ids),
        ]);
    }

    #[test]
    fn paged_read(
        [batch, heads, width, blocks, columns] in uniform(sizes(6)), block_size in 1..=4usize,
        dtype in select(DTYPES), [ids, lengths] in uniform(select(INDICES)), seed: u64,
    ) {
        agree(&Op::new("PagedCacheRead"), reference::run, seed, |dice| vec![
            tokens(dice, &[blocks, heads, block_size, width], dtype),
            around(dice, columns * block_size, &[batch], lengths),
            around(dice, blocks, &[batch, columns], ids),
        ]);
    }
}
