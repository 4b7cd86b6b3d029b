//! Seeded checks of what dropout promises on average. Each bound is about five standard errors.

use crate::support::{array, run};
use randhlo::{Array, Op, host::ThreeFry};
use statrs::distribution::{ContinuousCDF, Normal};

const COUNT: usize = 1 << 18;

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[test]
fn fewer_random_bits_leave_y_unbiased() {
    // At 8 bits 0.9785 rounds to 250/256, so a scale from the unrounded p would be 9% off.
    for (random_bits, p) in [(32, 0.1f64), (16, 0.1), (8, 0.1), (8, 0.9785)] {
        let op = Op::new("Dropout").attr("drop_prob", p).attr("random_bits", random_bits);
        let y = run(&op, &[array("1024x1024xf32=1"), Array::key(1)]).remove(0);
        let error = mean(y.numbers()) - 1.0;
        assert!(error.abs() < 5.0 * (p / (1.0 - p)).sqrt() / 1024.0, "{op}: off by {error}");
    }
}

#[test]
fn decisions_are_uncorrelated_at_every_lag() {
    for algorithm in ["three_fry", "philox", "mix32"] {
        for random_bits in [32, 16, 8] {
            let op = Op::new("Dropout").attr("drop_prob", 0.5).attr("algorithm", algorithm);
            let op = op.attr("random_bits", random_bits).attr("mask", "bool");
            // Elements that share a block lie a multiple of 64 apart, and less than 512.
            let mask = run(&op, &[array("4096x64xf32=1"), Array::key(2)]).remove(1);
            let word = |flags: &[u8]| {
                flags.iter().rev().fold(0u64, |word, &flag| word << 1 | u64::from(flag))
            };
            let words: Vec<_> = mask.bytes().chunks(64).map(word).collect();
            for lag in 1..=1024 {
                let shifted = words[lag / 64..].windows(2).map(|pair| {
                    ((u128::from(pair[1]) << 64 | u128::from(pair[0])) >> (lag % 64)) as u64
                });
                let differing =
                    words.iter().zip(shifted).map(|(a, b)| f64::from((a ^ b).count_ones()));
                let correlation = 1.0 - mean(differing) / 32.0;
                let bound = 5.0 / (COUNT as f64).sqrt();
                assert!(correlation.abs() < bound, "{op}: {correlation} at lag {lag}");
            }
        }
    }
}

#[test]
fn alpha_dropout_keeps_a_standard_normals_mean_and_variance() {
    use rand::{SeedableRng, seq::SliceRandom};
    let quantile =
        |index| Normal::standard().inverse_cdf((index as f64 + 0.5) / COUNT as f64) as f32;
    let mut x: Vec<_> = (0..COUNT).map(quantile).collect();
    x.shuffle(&mut ThreeFry::seed_from_u64(3));
    let inputs = [Array::new(&[COUNT], &x).unwrap(), Array::key(4)];
    for (random_bits, p) in [(32, 0.0), (32, 0.05), (16, 0.5), (32, 0.9), (8, 0.9785)] {
        let op = Op::new("AlphaDropout").attr("drop_prob", p).attr("random_bits", random_bits);
        let y = run(&op, &inputs).remove(0);
        let moment = |power| mean(y.numbers().map(|value| value.powi(power)));
        let bound = 5.0 / (COUNT as f64).sqrt();
        assert!(moment(1).abs() < bound, "{op}: the mean is {}", moment(1));
        let bound = bound * (moment(4) - 1.0).sqrt();
        assert!((moment(2) - 1.0).abs() < bound, "{op}: the variance is {}", moment(2));
    }
}
