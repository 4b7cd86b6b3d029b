//! Each gradient rule against finite differences of its forward op.

use super::{properties::backward_of, ramp};
use crate::support::{Case, run};
use randhlo::{Array, DType, Op};

const SHAPE: &[usize] = &[8, 5];

/// Each op here is elementwise, so one step in every element gives every derivative.
pub fn assert_gradient(forward: &Op, backward: &Op) {
    const STEP: f64 = 1e-6;
    let x = ramp(SHAPE, DType::F64);
    let at = |step: f64| {
        let moved = Array::from_numbers(x.ty().clone(), x.numbers().map(|value| value + step));
        run(forward, &[moved.unwrap(), Array::key(7)])
    };
    let dy = Array::from_numbers(x.ty().clone(), (1..=x.ty().size()).rev()).unwrap();
    let dx = match forward.get("mask").is_some_and(|form| form.to_string() == "none") {
        true => run(forward, &[dy.clone(), Array::key(7)]).remove(0),
        false => run(backward, &[dy.clone(), at(0.0).remove(1)]).remove(0),
    };
    let (above, below) = (at(STEP).remove(0), at(-STEP).remove(0));
    let slopes =
        above.numbers().zip(below.numbers()).map(|(high, low)| (high - low) / (2.0 * STEP));
    assert!(dx.numbers().any(|value| value != 0.0), "{forward}");
    for ((slope, dy), dx) in slopes.zip(dy.numbers()).zip(dx.numbers()) {
        assert!((slope * dy - dx).abs() < 1e-6, "{forward}: {dx} against {}", slope * dy);
    }
}

#[test]
fn dropout_gradients_agree_with_finite_differences() {
    for line in [
        "Dropout drop_prob=0.3",
        "Dropout drop_prob=0.3 mask=none algorithm=philox",
        "Dropout drop_prob=0.3 mask=none algorithm=mix32",
        "Dropout drop_prob=0.3 mask=packed random_bits=8",
        "Dropout drop_prob=0.3 training=false",
        "AlphaDropout drop_prob=0.3",
        "AlphaDropout drop_prob=0.6 mask=bool broadcast_dims=1 random_bits=16",
    ] {
        let op = Case::new(line).op;
        assert_gradient(&op, &backward_of(&op));
    }
}
