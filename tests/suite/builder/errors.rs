//! Stock MLIR verifies no StableHLO op, so each of these would otherwise reach a backend.

use super::{Body, build};
use crate::support::snapshot;
use randhlo::hlo::DType::*;

const ARGUMENTS: &str = "2x3xf32 3xi32 i32 i1";

/// Each expression with its error. It sees the builder and the four [`ARGUMENTS`].
macro_rules! errors {
    (|$builder:ident, $arguments:tt| $($expression:expr;)*) => {[$({
        #[allow(unused_variables)]
        let body: Body = |$builder, arguments| {
            let &$arguments = arguments else { unreachable!() };
            vec![$expression]
        };
        let code = stringify!($expression).split_whitespace().collect::<Vec<_>>().join(" ");
        format!("{code}\n  {}\n", build(ARGUMENTS, body).expect_err(&code))
    }),*]};
}

#[test]
fn an_ill_typed_op_is_named() {
    let errors = errors! { |b, [x, ints, n, flag]|
        b.scalar(256, U8);
        b.vector(&[1.0, 0.5], I32);
        x + ints;
        x * x.at(0, 0);
        x.lt(x.cast(F16));
        x & x;
        ints.exp();
        ints.cast(U32).abs();
        flag + flag;
        ints.rotate_left(1);
        x.select(x, 0);
        flag.select(1, 0);
        ints.gt(0).select(x, 0);
        x.bitcast(F64);
        b.iota(&[2], 1, I32);
        b.concatenate(&[], 0);
        b.concatenate(&[x, x.transpose(&[1, 0])], 0);
        x.reshape(&[5]);
        x.unsqueeze(3);
        x.broadcast_to(&[3]);
        x.broadcast_in_dim(&[3, 2], &[0, 1]);
        x.transpose(&[0, 0]);
        x.slice(1, 2..4);
        x.at(2, 0);
        x.pad(2, 1, 1, 0);
        x.pad(0, 1, 1, n);
        x.dynamic_slice(&[n], &[1, 1]);
        x.dynamic_slice(&[n, n], &[3, 1]);
        x.dynamic_update_slice(x.cast(F16), &[n, n]);
        x.gather(&[0], ints);
        x.slice(0, 0..0).gather(&[0], ints.unsqueeze(1));
        x.take(x);
        n.take(ints);
        x.scatter(&[0], ints.unsqueeze(1), x, |_, new| new);
        ints.scatter(&[0], ints.unsqueeze(1), ints, |old, new| old.lt(new));
        ints.update_slices(ints.unsqueeze(1), ints);
        x.sum(&[2]);
        x.sum(&[0, 0]);
        x.reduce(&[0], n, |a, b| a + b);
        x.reduce(&[0], 0, |a, b| a.lt(b));
        x.cumsum(2);
        b.sort([x, ints], 0, |[a, _], [b, _]| a.lt(b))[0];
        b.sort([x], 0, |[a], [b]| a - b)[0];
        x.dot_general(x, &[], &[(0, 1)]);
        b.while_loop([n], |[n]| n, |[n]| [n])[0];
        b.while_loop([n], |_| flag, |_| [ints])[0];
        ints.gt(0).branch(|| [n], || [n])[0];
        flag.branch(|| [n], || [x])[0];
        n.branch(|| [n], || [n])[0];
        b.once("no good", &[n], |n| n.to_vec())[0];
        b.once("f", &[n], |inner| vec![inner[0] + n])[0];
        ints.reduce(&[0], 0, |a, b| a + b + n);
    };
    snapshot("builder_errors", &errors.concat());
}

#[test]
fn the_first_error_is_the_one_reported_even_from_a_dead_op() {
    let error = build(ARGUMENTS, |_, x| {
        let _ = (x[0].reshape(&[5]) + x[1]).sum(&[7]);
        vec![x[0]]
    });
    assert!(error.unwrap_err().to_string().starts_with("stablehlo.reshape:"));
}

#[test]
fn a_value_cannot_leave_its_region() {
    let error = build(ARGUMENTS, |_, x| {
        let mut inner = x[2];
        let leak = || {
            inner = x[2] + 1;
            [inner]
        };
        let _ = x[3].branch(leak, || [x[2]]);
        vec![inner]
    });
    assert!(error.unwrap_err().to_string().ends_with("belongs to another region or function"));
}

#[test]
fn float8_and_complex_have_no_arithmetic() {
    let bodies: [Body; 7] = [
        |_, x| vec![x[0] + x[0]],
        |_, x| vec![-x[0]],
        |_, x| vec![x[0] & x[0]],
        |_, x| vec![x[0].max(0)],
        |_, x| vec![x[0].lt(0)],
        |_, x| vec![x[0].cast(F32)],
        |_, x| vec![x[1].cast(x[0].dtype())],
    ];
    for arguments in ["2xf8E4M3FN 2xf32", "2xcomplex<f32> 2xf32"] {
        for body in bodies {
            let error = build(arguments, body).unwrap_err();
            assert!(error.to_string().contains("is not defined on"), "{error}");
        }
    }
}
