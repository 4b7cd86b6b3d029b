//! RRelu and its gradient.

use super::{gradients::assert_gradient, ramp};
use crate::{
    bits::{
        reference::{draw, word},
        strategies::{keys, shapes},
    },
    support::{array, cases, run, run_both, seeded, snapshot_errors},
};
use num_traits::Float;
use proptest::{prelude::*, sample::select};
use randhlo::{Array, DType, Op};

fn reference(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let [x, second] = inputs else { unreachable!() };
    let narrow =
        |number: f64| if x.ty().dtype() == DType::F64 { number } else { f64::from(number as f32) };
    let like_x = |numbers: Vec<f64>| Array::from_numbers(x.ty().clone(), numbers).unwrap();
    let times = |slopes: &[f64]| {
        like_x(x.numbers().zip(slopes).map(|(x, slope)| narrow(x * slope)).collect())
    };
    if op.name() == "RReluBackward" {
        return vec![times(&second.numbers().collect::<Vec<_>>())];
    }
    let bound = |name, default| op.get(name).map_or(default, |value| value.as_number().unwrap());
    let (lower, upper) = (bound("lower", 0.125), bound("upper", 1.0 / 3.0));
    let (leaks, key): (Vec<f64>, _) = if word(op, "training", "true") == "false" {
        (vec![(lower + upper) / 2.0; x.ty().size()], second.clone())
    } else if x.ty().dtype() == DType::F64 {
        let (words, key) = draw(op, second, x.shape(), 64);
        (words.iter().map(|word| leak::<f64>(word >> 11, 53, lower, upper)).collect(), key)
    } else {
        let (words, key) = draw(op, second, x.shape(), 32);
        (words.iter().map(|word| leak::<f32>(word >> 8, 24, lower, upper)).collect(), key)
    };
    let slope = |(x, leak)| if x >= 0.0 { 1.0 } else { narrow(leak) };
    let slopes: Vec<_> = x.numbers().zip(leaks).map(slope).collect();
    vec![times(&slopes), like_x(slopes), key]
}

fn leak<F: Float>(steps: u64, digits: i32, lower: f64, upper: f64) -> f64 {
    let step = (upper - lower) / 2f64.powi(digits);
    let [steps, first, step, lower, upper] =
        [steps as f64, lower / step, step, lower, upper].map(|number| F::from(number).unwrap());
    let leak = if lower == upper { lower } else { ((first + steps) * step).clamp(lower, upper) };
    leak.to_f64().unwrap()
}

cases! { reference;
    rrelu: "RRelu 6xbf16=-3,-1.7,-0.0,0,2,-inf 2xui64=1,2",
    rrelu_not_training: "RRelu 2xf32=-1,1 2xui64=1,2 training=false",
    rrelu_backward: "RReluBackward 2xf32=3,4 2xf32=0.25,1",
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn fused_native_and_host_agree(
        shape in shapes(),
        dtype in select(DType::FLOATS),
        (algorithm, key) in keys(),
        lower in -1.0..1.0,
        width in prop_oneof![1 => Just(0.0), 7 => 0.0..2.0],
    ) {
        let op = Op::new("RRelu").attr("lower", lower).attr("upper", lower + width).attr("algorithm", algorithm);
        let inputs = [ramp(&shape, dtype), key];
        prop_assert_eq!(run_both(&op, &inputs), reference(&op, &inputs), "{}", op);
    }
}

#[test]
fn each_element_draws_a_uniform_slope_of_its_own() {
    let slopes = run(&Op::new("RRelu"), &[array("100x100xf32=-1"), Array::key(5)]).remove(1);
    let mut fractions: Vec<_> =
        slopes.numbers().map(|slope| (slope - 0.125) / (1.0 / 3.0 - 0.125)).collect();
    fractions.sort_by(f64::total_cmp);
    let gaps =
        fractions.iter().enumerate().map(|(rank, fraction)| (fraction - rank as f64 / 1e4).abs());
    // Kolmogorov and Smirnov's bound at the 0.1% level.
    assert!(gaps.fold(0.0, f64::max) < 1.95 / 100.0);
}

#[test]
fn the_gradient_agrees_with_finite_differences() {
    for training in [true, false] {
        assert_gradient(&Op::new("RRelu").attr("training", training), &Op::new("RReluBackward"));
    }
}

#[test]
fn bad_input_is_named() {
    snapshot_errors(
        "rrelu_errors",
        "RRelu 4xf32 lower=0.5
         RRelu 4xf32 lower=nan
         RRelu 4xf32 upper=inf
         RRelu 4xi8
         RReluBackward 4xf32 4xf16
         RReluBackward 4xf32 2x2xf32",
    );
}
