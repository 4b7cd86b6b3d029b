//! Parameters as attributes and as operands, valid and not.

use super::{draw, results, streams::ELEMENTWISE};
use crate::support::snapshot_errors;

#[test]
fn an_operand_gives_what_the_attribute_gives() {
    // Unlike 4, this bound has no exact reciprocal.
    let far = ["TruncatedNormal lower=5.5 upper=9"];
    for line in ELEMENTWISE.iter().chain(&far).filter(|line| line.contains('=')) {
        let ty = if line.starts_with("RandInt") { "i16" } else { "f32" };
        let as_operand = |word: &str| {
            word.split_once('=').map_or(word.into(), |(_, value)| format!("2000x{ty}={value}"))
        };
        let operands = line.split(' ').map(as_operand).collect::<Vec<_>>().join(" ");
        assert!(draw(&format!("{line} shape=2000")) == draw(&operands), "{line}");
    }
}

#[test]
fn a_large_count_does_not_depend_on_how_its_parameters_came() {
    for forms in [
        ["Poisson lam=123456789", "Poisson i32=123456789", "Poisson 20000xi32=123456789"],
        [
            "Binomial n=987654321 p=0.375",
            "Binomial i32=987654321 f32=0.375",
            "Binomial 20000xi32=987654321 f32=0.375",
        ],
    ] {
        let [first, others @ ..] = forms.map(|line| draw(&format!("{line} shape=20000")));
        assert!(others.iter().all(|sample| *sample == first), "{}", forms[0]);
    }
}

#[test]
fn operands_broadcast_against_each_other_and_the_shape() {
    let sample = &results("Normal 2x1xi32=100,200 3xf16=0 shape=[2,1,1]", &[])[0];
    assert_eq!(
        *sample,
        "2x2x3xf32=100,100,100,200,200,200,100,100,100,200,200,200".parse().unwrap()
    );
}

/// In each case only the last element is valid.
#[test]
fn an_invalid_element_gives_the_invalid_value_and_spares_the_rest() {
    let nan = f64::NAN;
    for (line, invalid) in [
        ("Uniform 6xf32=inf,2,nan,-inf,0,0 6xf32=inf,1,1,0,inf,1", nan),
        ("Uniform 3xf32=1.0001,0,0 3xf32=1.0002,1e5,1 dtype=f16", nan),
        ("Normal 5xf32=nan,inf,0,0,0 5xf32=1,1,-1,inf,0 dtype=bf16", nan),
        ("TruncatedNormal 7xf32=1,2,nan,0,inf,-inf,0 7xf32=1.0000001,1,1,nan,inf,-inf,1", nan),
        ("Exponential 5xf64=0,-1,nan,-inf,1 dtype=f64", nan),
        ("Gamma 7xf32=1,-1,nan,inf,1,1,1 7xf32=inf,1,1,1,-1,nan,1", nan),
        ("Beta 5xf32=0,nan,1,inf,1 5xf32=0,1,-2,inf,1", nan),
        ("Bernoulli 4xf32=-0.1,1.1,nan,1", 0.0),
        ("RandInt 5xi32=3,4,-129,0,0 5xi64=3,-4,0,129,128 dtype=i8", -1.0),
        ("RandInt 4xi8=-1,5,0,0 4xui64=4,2,18446744073709551615,255 dtype=ui8", 255.0),
        ("Poisson 6xf32=-1,nan,inf,2147483648,1e30,40", -1.0),
        ("Poisson 3xi64=-1,200,100 dtype=ui8", 255.0),
        ("Poisson 3xf64=-1e-300,inf,4e9 dtype=f64", nan),
        ("Binomial 3xf64=5000000000.5,1e39,5e9 f32=0.5 dtype=f32", nan),
        ("Binomial 7xf32=-1,2.5,nan,inf,50,50,50 7xf32=0.5,0.5,0.5,0.5,1.5,nan,0.5", -1.0),
        ("Poisson 2xf64=9.3e18,9.2e18 dtype=i64", -1.0),
        ("Binomial 2xf32=9223372036854775808,9e18 f32=0.5 dtype=i64", -1.0),
        ("Binomial 2xi64=2147483648,2147483647 f32=0.5", -1.0),
    ] {
        let sample = draw(line);
        let is_invalid = |x: &f64| *x == invalid || x.is_nan() && invalid.is_nan();
        let (last, others) = sample.split_last().unwrap();
        assert!(others.iter().all(is_invalid) && !is_invalid(last), "{line}: {sample:?}");
    }
    let rows = draw("Dirichlet 5x2xf32=0,0,-1,1,nan,1,inf,inf,1,1");
    assert!(rows[..8].iter().all(|x| x.is_nan()) && rows[8] + rows[9] > 0.999, "{rows:?}");
}

#[test]
fn bad_input_is_named() {
    snapshot_errors(
        "samplers_errors",
        "KeyFromSeed 2xi32
         KeyFromSeed f32
         Split count=-1
         Split count=72057594037927936
         FoldIn 1xi32
         Uniform
         Uniform shape=4 low=1 high=0
         Uniform shape=4 low=1.001 high=1.002 dtype=bf16
         Uniform shape=4 high=1e5 dtype=f16
         Uniform shape=4 low=nan
         Uniform shape=4 dtype=i32
         Uniform 3xf32 4xf32
         Uniform 3xf32 f32 shape=4
         Uniform i1 f32
         Uniform 4294967296x1xf32 4294967296xf32
         Normal shape=4 std=-1
         TruncatedNormal shape=4 lower=2 upper=-inf
         TruncatedNormal shape=4 lower=1e5 upper=inf dtype=f16
         Exponential shape=4 rate=0
         Gamma shape=4 alpha=1e50
         Gamma shape=4 alpha=1e30 scale=1e-40
         Beta shape=4 alpha=inf beta=inf
         Bernoulli shape=4 p=1.5
         RandInt shape=4 low=5 high=5
         RandInt shape=4 low=-1 high=5 dtype=ui8
         RandInt shape=4 low=0 high=257 dtype=ui8
         RandInt shape=4 low=0.5 high=5
         RandInt f32 f32
         Poisson shape=4 lam=-1
         Poisson shape=4 lam=1e19 dtype=i64
         Poisson shape=4 lam=250 dtype=ui8
         Binomial shape=4 n=2.5 p=0.5
         Binomial shape=4 n=3e9 p=0.5
         Dirichlet f32
         Categorical f32
         Categorical 4xf32 temperature=-1
         Categorical 4xf32 top_k=0.5
         Categorical 4xf32 top_p=1.5
         Categorical 256xf32 dtype=ui8
         Categorical 2000000000xf32
         Multinomial 4xf32
         Multinomial 2x4xf32 num_samples=5
         Permutation n=257 dtype=ui8
         Permutation n=3e9 dtype=i64
         Shuffle f32
         ShuffleBackward 4x2xf32 2xi32",
    );
}
