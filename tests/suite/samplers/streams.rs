//! Which values a key gives, and what they must not depend on.

use super::{draw, statistics::are_uncorrelated};
use crate::{
    bits::strategies,
    support::{Case, run, run_both, seeded, snapshot, snapshot_ir},
};
use proptest::{prelude::*, sample::select};
use randhlo::{Array, DType, Emit, Op, Value};

/// Every elementwise sampler, in each of its methods.
pub const ELEMENTWISE: &[&str] = &[
    "Uniform low=-1 high=3",
    "Normal mean=1 std=2",
    "TruncatedNormal lower=-1 upper=2",
    "TruncatedNormal lower=4 upper=9",
    "Exponential rate=3",
    "Gumbel",
    "Gamma alpha=0.75 scale=2",
    "Beta alpha=2 beta=3",
    "Bernoulli p=0.375",
    "RandInt low=-5 high=1000",
    "Poisson lam=4",
    "Poisson lam=12.5",
    "Binomial n=9 p=0.75",
    "Binomial n=100 p=0.25",
];

const OTHERS: &[&str] = &[
    "Split count=2 2xui64=1,2",
    "Split count=2 3xui64=1,2,3 algorithm=philox",
    "FoldIn i32=7 2xui64=1,2",
    "FoldIn i32=7 2xui64=1,2 algorithm=philox",
    "Uniform shape=5 2xui64=1,2 algorithm=philox",
    "RandInt low=0 high=1e19 dtype=ui64 shape=3 2xui64=1,2",
    "Gamma alpha=2.5 dtype=f64 shape=3 3xui64=1,2,3 algorithm=philox",
    "Dirichlet 2x2xf32=0.5,1,2,3 2xui64=1,2",
    "Categorical 6x5xf32=0 2xui64=1,2",
    "Categorical 6x300xf32=0 top_k=100 top_p=0.1 2xui64=1,2",
    "Multinomial 1x50xf32=1 num_samples=6 2xui64=1,2",
    "Multinomial 1x50xf32=1 num_samples=6 replacement=true 2xui64=1,2",
    "Permutation n=6 2xui64=1,2",
    "Permutation n=5000 2xui64=1,2",
];

/// The values for a key are public. Floats are cut to the digits that every backend agrees on.
#[test]
fn known_answers() {
    let elementwise = ELEMENTWISE.iter().map(|line| format!("{line} shape=6 2xui64=1,2"));
    // The next test compares the modes of the elementwise ops.
    let elementwise = elementwise.map(|line| {
        let case = Case::new(&line);
        (line, run(&case.op, &case.inputs()))
    });
    let others = OTHERS.iter().map(|&line| (line.to_owned(), Case::new(line).run()));
    let digits = |value| match value {
        Value::Float(x) => format!("{x:.4}"),
        whole => whole.to_string(),
    };
    let shown = |result: &Array| result.values().take(6).map(digits).collect::<Vec<_>>().join(" ");
    let report = elementwise.chain(others).map(|(line, results)| {
        format!("{line}\n  {}\n", results.iter().map(shown).collect::<Vec<_>>().join(" | "))
    });
    snapshot("samplers_known_answers", &report.collect::<String>());
}

/// The shapes cover teams along an axis, padded teams, and no teams, as native mode has.
#[test]
fn an_element_depends_on_neither_the_shape_nor_the_mode() {
    let shapes = ["[3,5,6400]", "[7,9331]", "[999]"].into_iter().cycle();
    let algorithms = ["three_fry", "philox", "mix32", "three_fry", "mix32"].into_iter().cycle();
    for ((line, algorithm), shape) in ELEMENTWISE.iter().zip(algorithms).zip(shapes) {
        let bytes = |shape, emit| {
            let op = Case::new(&format!("{line} shape={shape} algorithm={algorithm}")).op;
            run(&op.emit(emit), &[Array::key(5)])[0].bytes().to_vec()
        };
        let longest = bytes("[100000]", Emit::Native);
        assert!(longest.starts_with(&bytes(shape, Emit::Fused)), "{line} on {shape}");
    }
}

/// A rejection loop merges short rows, but for those of one team or of four.
#[test]
fn a_rejected_element_is_retried_alike_in_rows_of_any_length() {
    for op in ["Gamma alpha=1.25", "Poisson lam=12.5"] {
        let flat = draw(&format!("{op} shape=9600"));
        for shape in ["[1200,8]", "[600,16]", "[30,10,32]", "[4,60,40]", "[3200,3]"] {
            assert!(flat == draw(&format!("{op} shape={shape}")), "{op} on {shape}");
        }
    }
}

/// With 16 values in a vector, each row leaves two for a loop of their own.
#[test]
fn the_end_of_a_row_is_rounded_like_the_rest() {
    for op in ["Exponential", "Normal", "Gumbel", "Gamma alpha=0.5"] {
        let [flat, rows] = ["10800", "[600,18]"].map(|shape| draw(&format!("{op} shape={shape}")));
        assert!(flat == rows, "{op}");
    }
}

#[test]
fn successive_draws_are_independent() {
    for line in ["Normal", "Gamma alpha=0.5", "Poisson lam=20", "Gamma alpha=0.5 algorithm=mix32"] {
        let op = Case::new(&format!("{line} shape=20000")).op;
        let first = run(&op, &[Array::key(0)]);
        let [first, second] =
            [&first, &run(&op, &first[1..])].map(|results| super::numbers(&results[0]));
        assert!(are_uncorrelated(&first, &second), "{line}");
        assert!(are_uncorrelated(&first[1..], &first[..19999]), "{line}");
    }
}

#[test]
fn an_empty_draw_leaves_the_key_alone() {
    let elementwise = ELEMENTWISE.iter().map(|line| format!("{line} shape=[3,0]"));
    let others = [
        "Split count=0",
        "Dirichlet 0x3xf32=",
        "Categorical 0x3xf32=",
        "Multinomial 2x3xf32=1 num_samples=0",
        "Permutation n=0",
        "Shuffle 0x3xf32=",
    ];
    for line in elementwise.chain(others.map(String::from)) {
        let results = super::results(&line, &[]);
        assert_eq!(
            (results[0].ty().size(), results.last()),
            (0, Some(&Array::key(2011))),
            "{line}"
        );
    }
    assert_eq!(draw("Categorical 2x0xf32="), [-1.0; 2]);
}

proptest! {
    #![proptest_config(seeded(16))]

    /// RngBitGenerator is held to the host generators elsewhere.
    #[test]
    fn rand_int_scales_the_ui64_stream_exactly(
        shape in strategies::shapes(),
        dtype in select(DType::INTEGERS),
        ends in any::<[u64; 2]>(),
        (algorithm, key) in strategies::keys(),
    ) {
        let op = |name| Op::new(name).attr("shape", shape.clone()).attr("algorithm", algorithm);
        let stream = run(&op("RngBitGenerator").attr("dtype", "ui64"), std::slice::from_ref(&key));
        let bottom = *dtype.range().unwrap().start();
        let [a, b] = ends.map(|end| bottom + i128::from(end >> (64 - dtype.bits())));
        let (low, high) = (a.min(b), a.max(b) + 1);
        let rand_int = op("RandInt").attr("low", low).attr("high", high).attr("dtype", dtype);
        let found = run_both(&rand_int, &[key]);
        prop_assert_eq!(&found[1], &stream[1]);
        for (value, bits) in found[0].values().zip(stream[0].to_vec::<u64>().unwrap()) {
            let offset = (u128::from(bits) * (high - low) as u128) >> 64;
            // A 64-bit type has a longer fraction, whose further bits may carry.
            let excess = value.as_integer().unwrap() - low - offset as i128;
            prop_assert!(excess == 0 || excess == 1 && dtype.bits() == 64);
        }
    }
}

#[test]
fn the_ir_is_pinned() {
    snapshot_ir("samplers_key_from_seed", "KeyFromSeed i32");
    let native = |line| Case::new(line).lower(Emit::Native).unwrap().text().to_owned();
    snapshot("samplers_uniform_native", &native("Uniform 2xui64 shape=4 low=2 high=3"));
}
