//! Each op against its plain loop, on random shapes, empty ones included.

use super::reference;
use crate::{
    plain::{Dice, agree},
    support::seeded,
};
use proptest::{array::uniform, collection::vec, prelude::*, sample::select};
use rand::seq::IndexedRandom;
use randhlo::{
    Array,
    DType::{self, *},
    Op,
};

const NUMBERS: &[DType] = &[F16, BF16, F32, F64, I32, I64];

fn sizes(largest: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1 => Just(0), 15 => 1..=largest]
}

/// 36 ascending keys from 0 to the top. Many agree in one half, and many as an `f64`.
fn keys() -> Vec<u64> {
    const HALVES: [u64; 6] = [0, 1, 2, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff];
    HALVES.iter().flat_map(|high| HALVES.map(|low| high << 32 | low)).collect()
}

fn table_keys(dice: &mut Dice, count: usize) -> Array {
    let mut chosen: Vec<_> = keys().sample(&mut dice.0, count).copied().collect();
    chosen.sort();
    Array::new(&[count], &chosen).unwrap()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn merge(
        examples in sizes(80), classes in sizes(4), rows in 1..40usize, dtype in select(NUMBERS),
        seed: u64,
    ) {
        agree(&Op::new("MinibatchMerge").attr("batch_size", rows), reference::run, seed, |dice| vec![
            dice.among(&[keys(), vec![0; 3]].concat(), &[examples], U64),
            dice.whole(-200..=200, &[examples, classes], dtype),
            dice.whole(0..=1, &[examples, classes], Bool),
        ]);
    }

    #[test]
    fn arg_maxes(
        batch in sizes(9), classes in prop_oneof![3 => sizes(6), 1 => 30..300usize],
        dtype in select(NUMBERS), seed: u64,
    ) {
        let shape = [batch, classes];
        let mut scores = vec![-2.0, -1.0, -0.0, 0.0, 1.0];
        if dtype.is_float() {
            scores.extend([f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::NAN]);
        }
        agree(&Op::new("ArgMaxValid"), reference::run, seed, |dice| {
            vec![dice.among(&scores, &shape, dtype), dice.whole(0..=1, &shape, Bool)]
        });
        agree(&Op::new("ArgMaxZeroCost"), reference::run, seed, |dice| {
            vec![dice.among(&scores, &shape, dtype), dice.among(&scores, &shape, dtype)]
        });
    }

    #[test]
    fn embed_and_its_gradient(
        height in sizes(36), [batch, features, width] in uniform(sizes(6)),
        dtype in select(DType::FLOATS), seed: u64,
    ) {
        // Positive values, since the sign of a sum of zeros depends on how XLA adds them.
        let values = |dice: &mut Dice| dice.whole(1..=9, &[batch, features], dtype);
        agree(&Op::new("SparseEmbed"), reference::run, seed, |dice| vec![
            table_keys(dice, height),
            dice.whole(-99..=99, &[height, width], dtype),
            dice.whole(-99..=99, &[width], dtype),
            dice.among(&keys(), &[batch, features], U64),
            values(dice),
        ]);
        agree(&Op::new("SparseEmbedBackward"), reference::run, seed, |dice| vec![
            dice.whole(-99..=99, &[batch, width], dtype),
            table_keys(dice, height),
            dice.among(&keys(), &[batch, features], U64),
            values(dice),
        ]);
    }

    #[test]
    fn feature_hash(batch in sizes(6), templates in vec(vec(0..5usize, 0..6), 0..6), seed: u64) {
        agree(&Op::new("FeatureHash").attr("templates", templates), reference::run, seed, |dice| {
            vec![dice.among(&[keys(), vec![0; 36]].concat(), &[batch, 5], U64)]
        });
    }

    #[test]
    fn averaged_update(
        [height, width] in uniform(sizes(4)), updates in sizes(24), dtype in select(NUMBERS),
        wide_totals: bool, clock in select(&[I32, I64, U32, F32][..]),
        index in select(&[I8, I32, I64][..]), seed: u64,
    ) {
        let shape = [height, width];
        let wide_totals = wide_totals || (clock.is_float() && dtype.is_integer());
        agree(&Op::new("AveragedUpdate"), reference::run, seed, |dice| vec![
            dice.whole(-200..=200, &shape, dtype),
            dice.whole(-200..=200, &shape, if wide_totals { F64 } else { dtype }),
            dice.whole(0..=20, &shape, clock),
            dice.whole(-1..=height as i64, &[updates], index),
            dice.whole(-1..=width as i64, &[updates], index),
            dice.whole(-200..=200, &[updates], dtype),
            dice.whole(20..=30, &[], clock),
        ]);
    }
}

/// Sizes at which XLA splits its sorts, running sums and searches into several levels.
#[test]
fn large_inputs_agree_too() {
    let merge = Op::new("MinibatchMerge").attr("batch_size", 1500);
    agree(&merge, reference::run, 1, |dice| {
        let signatures = dice.whole(0..=2000, &[5000], U64);
        vec![signatures, dice.whole(0..=9, &[5000, 2], F32), dice.whole(0..=1, &[5000, 2], Bool)]
    });
    let even: Vec<u64> = (0..1025).map(|half| 2 * half + 2).collect();
    agree(&Op::new("SparseEmbed"), reference::run, 2, |dice| {
        vec![
            Array::new(&[1025], &even).unwrap(),
            dice.whole(1..=99, &[1025, 3], F32),
            dice.whole(1..=99, &[3], F32),
            dice.whole(0..=2060, &[20, 50], U64),
            dice.whole(1..=9, &[20, 50], F32),
        ]
    });
}
