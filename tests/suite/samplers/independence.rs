//! The rows and the elements of one draw are independent, also where their parameters differ.

use super::{numbers, repeated, results, statistics::are_uncorrelated};
use crate::support::{CLIENT, Case, REGISTRY, lower};
use randhlo::{Array, DType};

const DRAWS: usize = 2000;

/// Neighbours have parameters that take different methods, and some have equal ones.
const CASES: [&str; 19] = [
    "Uniform 2x3xf32=0,0,-5,1,1,0 2x3xf32=1,1,5,2,9,1",
    "Normal 2x3xf32=0,1,2,0,0,5 3xf32=1,2,1",
    "Exponential 2x3xf32=1,2,1,0.1,1,7",
    "Gumbel shape=[2,3]",
    "TruncatedNormal 2x3xf32=-2,4,0,-2,4,-9 2x3xf32=2,9,0.25,1,5,-4",
    "Gamma 2x3xf32=0.5,1,30,0.5,2,0.9 f32=1",
    "LogGamma 2x3xf32=0.5,1,30,0.01,2,0.01",
    "Beta 2x3xf32=0.5,2,3,2,0.5,9 2x3xf32=2,0.5,2,3,0.5,9",
    "Bernoulli 2x3xf32=0.5,0.3,0.7,0.5,0.9,0.1",
    "RandInt 2x3xi32=0,0,-9,5,0,0 3xi32=10,1000,7",
    "Poisson 2x3xf32=1,30,5e9,9,10,6e9 dtype=i64",
    "Binomial 2x3xi64=5,100,90000000000,5,200,80000000000 3xf32=0.5,0.75,0.25 dtype=i64",
    "Categorical 6xi32=50,50,50,50,50,40 top_k=operand",
    "Categorical 6xi32=0,100,150,2,64,65 top_k=operand",
    "Categorical 6xf32=1,2,1,0.5,1,1 6xi32=0,0,9,70,9,70 6xf32=0.9,0.8,1,0.9,0.95,1 f32=0",
    "Categorical 6xf32=0.9,0.8,1,0.9,0.95,1 top_p=operand top_k=20",
    "Multinomial",
    "Multinomial num_samples=3 replacement=true",
    "Dirichlet 6x1x2xf32=0.5,1,2,0.5,1,1,30,9,0.5,0.5,2,2",
];

/// Each element's values under many keys.
fn series(line: &str, algorithm: &str) -> Vec<Vec<f64>> {
    let case = Case::new(line);
    let zipf = (1..=200).map(|rank| 1.0 / f64::from(rank));
    let mut inputs = match case.op.name() {
        "Categorical" => vec![repeated(&Vec::from_iter(zipf.map(f64::ln)), 6, DType::F32)],
        "Multinomial" => vec![repeated(&Vec::from_iter(zipf), 6, DType::F32)],
        _ => vec![],
    };
    inputs.extend(case.inputs().into_iter().chain([Array::key(2011)]));
    let op = case.op.attr("algorithm", algorithm);
    let program = CLIENT.compile(lower(&op, &inputs).text()).unwrap();
    let draws = (0..DRAWS).map(|_| {
        let mut results = program.run(&inputs).unwrap();
        *inputs.last_mut().unwrap() = results.pop().unwrap();
        numbers(&results[0])
    });
    let draws: Vec<_> = draws.collect();
    // The two shares of a Dirichlet row sum to 1, so one stands for the row.
    let elements = (0..draws[0].len()).step_by(if op.name() == "Dirichlet" { 2 } else { 1 });
    elements.map(|at| draws.iter().map(|draw| draw[at]).collect()).collect()
}

/// Ranks show any shared noise, however heavy a law's tails are.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    values.iter().map(|x| sorted.partition_point(|other| other < x) as f64).collect()
}

#[test]
fn no_two_elements_share_noise_within_a_draw_or_with_the_next() {
    for (index, line) in CASES.into_iter().enumerate() {
        let algorithm = ["three_fry", "mix32", "philox"][index % 3];
        let elements: Vec<_> = series(line, algorithm).iter().map(|it| ranks(it)).collect();
        for (i, a) in elements.iter().enumerate() {
            for (j, b) in elements.iter().enumerate() {
                assert!(i <= j || are_uncorrelated(a, b), "{line}: elements {j} and {i}");
                assert!(are_uncorrelated(&a[1..], &b[..DRAWS - 1]), "{line}: {j}, then {i}");
            }
        }
    }
}

#[test]
fn rows_drawn_without_replacement_are_independent() {
    let weights = [repeated(&[3.0, 2.0, 1.0, 1.0], 2 * DRAWS, DType::F32)];
    let classes = numbers(&results("Multinomial num_samples=2", &weights)[0]);
    let column = |at: usize| Vec::from_iter(classes[at..].iter().step_by(4).copied());
    for (own, next) in [(0, 2), (0, 3), (1, 2), (1, 3)] {
        assert!(are_uncorrelated(&column(own), &column(next)));
    }
}

#[test]
fn every_sampler_has_a_case() {
    for sampler in REGISTRY.signatures().filter(|it| it.results()[0].name == "sample") {
        assert!(CASES.iter().any(|line| Case::new(line).op.name() == sampler.name()));
    }
}
