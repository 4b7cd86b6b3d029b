//! Modules as JAX exports them, in both text forms and both modes, against the host.

use super::{legalize, legalize_with, run, sample, verified};
use crate::{
    bits::reference::draw,
    dropout::reference::{dropout, dropout_backward},
    support::{MODES, array},
};
use randhlo::{Array, LegalizeOptions, Op, host::ThreeFry};

pub const NAMES: [&str; 6] = [
    "dropout-composite",
    "dropout-custom-call",
    "dropout-in-scan-bf16",
    "legacy-rng-uniform",
    "mlp-step-custom-call",
    "native-jax-dropout",
];

fn results(name: &str, inputs: &[Array]) -> Vec<Array> {
    let mut all = vec![];
    for (form, emit) in ["mlir", "generic.mlir"].iter().flat_map(|it| MODES.map(|mode| (it, mode)))
    {
        let options = LegalizeOptions::default().emit(emit);
        let legalized = legalize_with(sample(&format!("{name}.{form}")), &options);
        for leftover in ["randhlo.", "stablehlo.rng\"", "stub"] {
            assert!(!legalized.text().contains(leftover), "{}", legalized.text());
        }
        all.push(run(legalized.text(), inputs));
    }
    all.dedup();
    assert_eq!(all.len(), 1, "the forms or the modes differ");
    all.remove(0)
}

fn key() -> Array {
    array("2x2xi32=1,2,-3,4")
}

fn rate(p: f64) -> Op {
    Op::new("Dropout").attr("drop_prob", p)
}

/// Multiples of 1/8 on both sides of zero.
fn ramp(ty: &str) -> Array {
    let ty: randhlo::TensorType = ty.parse().unwrap();
    let numbers = (0..ty.size()).map(|index| (index * 7 % 11) as f64 / 8.0 - 0.5);
    Array::from_numbers(ty, numbers).unwrap()
}

fn assert_close(got: &Array, expected: &[f64]) {
    assert_eq!(got.ty().size(), expected.len());
    let is_close = |(a, b): (f64, &f64)| (a - b).abs() <= 1e-5 * b.abs().max(1.0);
    assert!(got.numbers().zip(expected).all(is_close), "{got:?} against {expected:?}");
}

#[test]
fn custom_call_and_composite() {
    let inputs = [ramp("2x4xf32"), key()];
    for name in ["dropout-custom-call", "dropout-composite"] {
        assert_eq!(results(name, &inputs), dropout(&rate(0.25), &inputs));
    }
}

#[test]
fn dropout_in_a_scan() {
    let inputs = vec![ramp("3x5xbf16"), key()];
    let step = |state: Vec<Array>, _| {
        let [y, _, key] = dropout(&rate(0.1), &state).try_into().unwrap();
        vec![y, key]
    };
    assert_eq!(results("dropout-in-scan-bf16", &inputs), (0..3).fold(inputs, step));
}

#[test]
fn stateful_uniform() {
    let got = results("legacy-rng-uniform", &[array("f32=2"), array("f32=5"), key()]);
    let mut key = key();
    for sample in &got[..2] {
        let bits;
        (bits, key) = draw(&Op::new("Uniform"), &key, &[2, 3], 64);
        let uniform = bits.iter().map(|&bits| 2.0 + 3.0 * bits as f64 / 2f64.powi(64));
        assert_close(sample, &uniform.collect::<Vec<_>>());
    }
    assert_eq!(got[2], key);
}

/// The matrix with these sizes whose element at (i, j) is `element(i, j)`.
fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f64) -> Array {
    let elements = (0..rows * columns).map(|at| element(at / columns, at % columns) as f32);
    Array::new(&[rows, columns], &elements.collect::<Vec<_>>()).unwrap()
}

fn at(matrix: &Array, row: usize, column: usize) -> f64 {
    matrix.get(row * matrix.shape()[1] + column).unwrap().as_number().unwrap()
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

#[test]
fn training_step() {
    let [w1, w2, x, target] = ["8x16xf32", "16x2xf32", "4x8xf32", "4x2xf32"].map(ramp);
    let got = results("mlp-step-custom-call", &[&w1, &w2, &x, &target, &key()].map(Array::clone));

    let [x, _, key] = dropout(&rate(0.1), &[x, key()]).try_into().unwrap();
    let h = matrix(4, 16, |i, j| sum(8, |k| at(&x, i, k) * at(&w1, k, j)).max(0.0));
    let [a, mask, key] = dropout(&rate(0.5), &[h.clone(), key]).try_into().unwrap();
    let error = matrix(4, 2, |i, j| sum(16, |k| at(&a, i, k) * at(&w2, k, j)) - at(&target, i, j));
    let da = matrix(4, 16, |i, j| sum(2, |k| at(&error, i, k) / 4.0 * at(&w2, j, k)));
    let dh = dropout_backward(&rate(0.5), &[da, mask]).remove(0);
    let dz = |i, j| if at(&h, i, j) > 0.0 { at(&dh, i, j) } else { 0.0 };
    let w1 = matrix(8, 16, |i, j| at(&w1, i, j) - 0.1 * sum(4, |k| at(&x, k, i) * dz(k, j)));
    let dw2 = |i, j| sum(4, |k| at(&a, k, i) * at(&error, k, j) / 4.0);
    let w2 = matrix(16, 2, |i, j| at(&w2, i, j) - 0.1 * dw2(i, j));

    assert_close(&got[0], &[error.numbers().map(|it| it * it / 8.0).sum()]);
    assert_close(&got[1], &w1.numbers().collect::<Vec<_>>());
    assert_close(&got[2], &w2.numbers().collect::<Vec<_>>());
    assert_eq!(got[3], key);
}

#[test]
fn jaxs_own_dropout() {
    let inputs = [array("2x4xf32=9"), array("2xui32=0,7")];
    let element = |index: u64| {
        let [a, b] = ThreeFry::block(7 << 32, index << 32);
        let uniform = f32::from_bits((a ^ b) >> 9 | 1f32.to_bits()) - 1.0;
        if uniform < 0.9 { 10.0 } else { 0.0 }
    };
    let expected: Vec<_> = (0..8).map(element).collect();
    assert_close(&results("native-jax-dropout", &inputs)[0], &expected);
}

#[test]
fn a_module_with_no_placeholder_comes_back_equivalent() {
    // With another constant its cipher is no longer ThreeFry, which `legalize` would replace.
    let altered = |name| sample(name).replace("466688986", "466688987");
    let pretty = altered("native-jax-dropout.mlir");
    for source in [&pretty, &altered("native-jax-dropout.generic.mlir")] {
        assert_eq!(verified(&legalize(source)).trim_end(), pretty.trim_end());
    }
}
