//! Each family of ops on PJRT, with its answers written out.

use super::{build, check};
use crate::support::{CLIENT, array};
use randhlo::hlo::DType::*;

#[test]
fn constants_keep_their_values() {
    check(
        "",
        |b, _| {
            let special = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0, 0.1];
            let floats = [F16, BF16, F32, F64].map(|dtype| b.vector(&special, dtype));
            let ends = [b.scalar(u64::MAX, U64), b.scalar(i64::MIN, I64), b.vector(&[1, 0], Bool)];
            [&floats[..], &ends, &[b.full(7, &[2, 1], I8), b.vector(&[0; 0], I32)]].concat()
        },
        "5xf16=inf,-inf,nan,-0.0,0.1 5xbf16=inf,-inf,nan,-0.0,0.1 5xf32=inf,-inf,nan,-0.0,0.1
         5xf64=inf,-inf,nan,-0.0,0.1 ui64=18446744073709551615 i64=-9223372036854775808 2xi1=1,0
         2x1xi8=7 0xi32=",
    );
}

#[test]
fn arithmetic() {
    check(
        "2xi32=-7,9 i32=2",
        |_, x| {
            let (a, b) = (x[0], x[1]);
            vec![
                a + b,
                1 - a,
                b * a,
                a / b,
                a % b,
                -a,
                a.abs(),
                a.sign(),
                a.min(b),
                a.max(0),
                a.pow(b),
            ]
        },
        "2xi32=-5,11 2xi32=8,-8 2xi32=-14,18 2xi32=-3,4 2xi32=-1,1 2xi32=7,-9 2xi32=7,9 2xi32=-1,1
         2xi32=-7,2 2xi32=0,9 2xi32=49,81",
    );
}

#[test]
fn float_functions_agree_with_the_host() {
    let text = build("f64", |_, x| {
        let x = x[0];
        let rounded = [x.floor(), x.ceil(), x.round_ties_even()];
        let powers = [x.exp(), x.exp_m1(), x.ln(), x.ln_1p(), x.sqrt(), 1.0 / x];
        [&rounded[..], &powers, &[x.sin(), x.cos(), x.tanh()]].concat()
    });
    let x = 2.5f64;
    let powers = [x.exp(), x.exp_m1(), x.ln(), x.ln_1p(), x.sqrt(), 0.4];
    let expected = [&[2.0, 3.0, 2.0][..], &powers, &[x.sin(), x.cos(), x.tanh()]].concat();
    let found = CLIENT.compile(text.unwrap()).unwrap().run(&[array("f64=2.5")]).unwrap();
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().flat_map(|it| it.numbers()).zip(expected) {
        assert!((found - expected).abs() < 1e-13, "{found} is not {expected}");
    }
}

#[test]
fn bits() {
    check(
        "ui8=150 i8=-106 ui32=16909060",
        |_, x| {
            let (u, bytes) = (x[0], x[2].bitcast(U8));
            let logic = [u & 15, u | 1, u ^ 255, !u, u << 1, u >> 1, x[1] >> 1, u.rotate_left(4)];
            [&logic[..], &[x[2].leading_zeros(), u.bitcast(I8), bytes, bytes.bitcast(I32)]].concat()
        },
        "ui8=6 ui8=151 ui8=105 ui8=105 ui8=44 ui8=75 i8=-53 ui8=105
         ui32=7 i8=-106 4xui8=4,3,2,1 i32=16909060",
    );
}

#[test]
fn comparisons_selections_and_casts() {
    check(
        "4xf32=1,2,3,nan ui8=200",
        |_, x| {
            let (a, is_large) = (x[0], x[1].gt(100));
            let compared = [a.eq(2), a.ne(2), a.lt(2), a.le(2), a.gt(2), a.ge(2), a.is_finite()];
            let chosen =
                [a.lt(3).select(a, -2.5).cast(I8), is_large.select(0, a), is_large.cast(F16)];
            [&compared[..], &chosen].concat()
        },
        "4xi1=0,1,0,0 4xi1=1,0,1,1 4xi1=1,0,0,0 4xi1=1,1,0,0 4xi1=0,0,1,0 4xi1=0,1,1,0 4xi1=1,1,1,0
         4xi8=1,2,-2,-2 4xf32=0 f16=1",
    );
}

#[test]
fn shapes() {
    check(
        "2x3xi8=1,2,3,4,5,6 2xi8=7,8",
        |b, x| {
            let (m, v) = (x[0], x[1]);
            let parts = [m.flatten(), m.transpose(&[1, 0]), m.slice(1, 1..3), m.at(0, 1)];
            let filled =
                [v.pad(0, 1, 2, 9), v.broadcast_to(&[2, 2]), v.broadcast_in_dim(&[2, 2], &[0])];
            let joined = [b.concatenate(&[m, v.unsqueeze(1)], 1), b.stack(&[v, -v], 1)];
            [&parts[..], &filled, &joined, &[b.iota(&[2, 2], 0, U8)]].concat()
        },
        "6xi8=1,2,3,4,5,6 3x2xi8=1,4,2,5,3,6 2x2xi8=2,3,5,6 3xi8=4,5,6
         5xi8=9,7,8,9,9 2x2xi8=7,8,7,8 2x2xi8=7,7,8,8
         2x4xi8=1,2,3,7,4,5,6,8 2x2xi8=7,-7,8,-8 2x2xui8=0,0,1,1",
    );
}

#[test]
fn reads_by_index_clamp() {
    check(
        "2x3xi8=1,2,3,4,5,6 3xi32=1,-1,9",
        |b, x| {
            let (m, at) = (x[0], x[1]);
            let cells = m.gather(&[0, 1], b.stack(&[at, at], 1));
            let corner = m.dynamic_slice(&[at.at(0, 0), at.at(0, 2)], &[1, 2]);
            vec![
                m.take(at),
                m.gather(&[1], at.unsqueeze(1)),
                cells,
                corner,
                m.slice(0, 0..0).take(at),
            ]
        },
        "3x3xi8=4,5,6,1,2,3,4,5,6 3x2xi8=2,5,1,4,3,6 3xi8=5,1,6 1x2xi8=5,6 3x3xi8=0",
    );
}

#[test]
fn a_scatter_skips_and_a_dynamic_update_clamps() {
    check(
        "2x3xi8=1,2,3,4,5,6 4x1xi32=1,-1,1,3 4x2xi8=10,20,1,1,30,40,1,1 2x2xi64=0,2,-1,0 i32=9",
        |_, x| {
            let (m, columns) = (x[0], x[2].slice(0, 0..2).reshape(&[2, 2, 1]));
            vec![
                m.scatter(&[1], x[1], x[2], |sum, term| sum + term),
                m.update_slices(x[3], columns),
                m.dynamic_update_slice(x[2].slice(0, 0..1), &[x[4], x[4]]),
            ]
        },
        "2x3xi8=1,42,3,4,65,6 2x3xi8=1,2,10,4,5,20 2x3xi8=1,2,3,4,10,20",
    );
}

#[test]
fn reductions() {
    check(
        "2x3xi32=1,5,3,4,2,6",
        |b, x| {
            let m = x[0];
            let ends = [b.scalar(i32::MAX, I32), b.scalar(i32::MIN, I32)];
            let range = b.reduce([m, m], ends, &[1], |[a, b], [c, d]| [a.min(c), b.max(d)]);
            let sums =
                [m.sum(&[0]), m.sum(&[1, 0]), m.slice(1, 0..0).sum(&[1]), m.cumsum(0), m.cumsum(1)];
            [&range[..], &sums, &[m.gt(5).any(&[1]), m.gt(1).all(&[1])]].concat()
        },
        "2xi32=1,2 2xi32=5,6 3xi32=5,7,9 i32=21 2xi32=0 2x3xi32=1,5,3,5,7,9 2x3xi32=1,6,9,4,6,12
         2xi1=0,1 2xi1=0,1",
    );
}

#[test]
fn a_sort_is_stable() {
    check(
        "2x4xf32=2,1,2,1,0,3,0,3",
        |b, x| b.sort([x[0], b.iota(&[2, 4], 1, I8)], 1, |[a, _], [b, _]| a.gt(b)).into(),
        "2x4xf32=2,2,1,1,3,3,0,0 2x4xi8=0,2,1,3,1,3,0,2",
    );
}

#[test]
fn products() {
    check(
        "2x3xf32=1,2,3,4,5,6 3x2xf32=1,0,0,1,1,1",
        |_, x| {
            vec![
                x[0].dot_general(x[1], &[], &[(1, 0)]),
                x[0].dot_general(x[1], &[(0, 1)], &[(1, 0)]),
            ]
        },
        "2x2xf32=4,5,10,11 2xf32=4,11",
    );
}

#[test]
fn nested_loops_see_the_values_around_them() {
    check(
        "i32=4",
        |b, x| {
            let zero = b.scalar(0, I32);
            let add_up = |i, sum| {
                b.while_loop([zero, sum], |[j, _]| j.lt(i), |[j, sum]| [j + 1, sum + x[0]])[1]
            };
            b.while_loop([zero, zero], |[i, _]| i.lt(x[0]), |[i, sum]| [i + 1, add_up(i, sum)])
                .into()
        },
        "i32=4 i32=24",
    );
}

#[test]
fn branches_and_calls() {
    check(
        "i32=1 i32=-1",
        |b, x| {
            let branch = |at: usize| x[at].gt(0).branch(|| [x[at] * 5], || [x[at] * 7])[0];
            let called = b.once("both", x, |x| vec![x[1], x[0] - x[1]]);
            [vec![branch(0), branch(1)], called].concat()
        },
        "i32=5 i32=-7 i32=-1 i32=2",
    );
}
