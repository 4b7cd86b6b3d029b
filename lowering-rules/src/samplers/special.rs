//! Special functions on `F32` or `F64`, written so that no two large terms cancel.

use super::interval::Format;
use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::quotient;
use std::f64::consts::TAU;

/// Horner's rule. The constant term comes first.
pub(super) fn polynomial<'b>(x: Tensor<'b>, coefficients: &[f64]) -> Tensor<'b> {
    let (&last, rest) = coefficients.split_last().expect("a polynomial has a term");
    rest.iter().rfold(x.full_like(last), |sum, &coefficient| sum * x + coefficient)
}

/// The power series with the coefficients `term(0)`, `term(1)` and so on. It takes `terms` of them
/// for `F32`, and three times as many for `F64`.
pub(super) fn series(x: Tensor, terms: i32, term: impl Fn(i32) -> f64) -> Tensor {
    let terms = if x.dtype() == DType::F64 { 3 * terms } else { terms };
    polynomial(x, &(0..terms).map(term).collect::<Vec<_>>())
}

/// (e^x - 1) / x for a small `x`, by its [`series`].
pub(super) fn exprel(x: Tensor, terms: i32) -> Tensor {
    series(x, terms, |n| 1.0 / (1..=n + 1).map(f64::from).product::<f64>())
}

/// A numerator and a denominator for each of the centre, the near tail and the far tail.
type Rationals = [[&'static [f64]; 2]; 3];

#[rustfmt::skip]
const PPND7: Rationals = [
    [&[3.3871327179, 50.434271938, 159.29113202, 59.109374720],
     &[1.0, 17.895169469, 78.757757664, 67.187563600]],
    [&[1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103],
     &[1.0, 0.73700164250, 0.12021132975]],
    [&[6.6579051150, 3.0812263860, 0.42868294337, 0.017337203997],
     &[1.0, 0.24197894225, 0.012258202635]],
];

#[rustfmt::skip]
const PPND16: Rationals = [
    [&[3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
       45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227],
     &[1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751,
       21213.794301586597, 39307.89580009271, 28729.085735721943, 5226.495278852854]],
    [&[1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
       1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 7.745450142783414e-4],
     &[1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851,
       0.14810397642748008, 0.015198666563616457, 5.475938084995345e-4, 1.0507500716444169e-9]],
    [&[6.657904643501103, 5.463784911164114, 1.7848265399172913, 0.29656057182850487,
       0.026532189526576124, 1.2426609473880784e-3, 2.7115555687434876e-5, 2.0103343992922881e-7],
     &[1.0, 0.599832206555888, 0.1369298809227358, 0.014875361290850615,
       7.868691311456133e-4, 1.8463183175100548e-5, 1.421511758316446e-7, 2.0442631033899397e-15]],
];

/// The z that a standard normal exceeds with probability `tail`, in (0, 1/2].
///
/// Wichura, "Algorithm AS 241: The percentage points of the normal distribution", 1988.
pub(super) fn normal_quantile(tail: Tensor) -> Tensor {
    let [centre, near, far] = if tail.dtype() == DType::F64 { PPND16 } else { PPND7 };
    let (q, r) = (0.5 - tail, (-tail.ln()).sqrt());
    let part = |part: usize| {
        let outer = r.le(5).select(polynomial(r - 1.6, near[part]), polynomial(r - 5, far[part]));
        q.le(0.425).select(polynomial(0.180625 - q * q, centre[part]), outer)
    };
    quotient(q.le(0.425).select(q, 1) * part(0), part(1))
}

/// The probability that a standard normal exceeds `z >= 0`, to within [`NORMAL_TAIL_ERROR`].
///
/// Börjesson and Sundberg, "Simple approximations of the error function Q(x)", 1979.
pub(super) fn rough_normal_tail(z: Tensor) -> Tensor {
    quotient((z * z * -0.5).exp(), (z * 0.661 + (z * z + 5.51).sqrt() * 0.339) * TAU.sqrt())
}

/// A bound on the relative error of [`rough_normal_tail`].
pub(super) const NORMAL_TAIL_ERROR: f64 = 0.003;

/// The same in `F32`, to the precision of that type. The polynomial is a minimax fit up to 13.5, past
/// which the result underflows; its relative error is 1.3e-7.
pub(super) fn normal_tail(z: Tensor) -> Tensor {
    #[rustfmt::skip]
    const FIT: [f64; 8] = [
        0.119626385, 0.120798425, 0.0996370808, 0.129470558,
        -0.0553964131, 0.2082094, -0.158277628, 0.0359321279,
    ];
    let t = quotient(z.full_like(1), z * 0.3 + 1);
    (z * z * -0.5).exp() * t * polynomial(t, &FIT)
}

/// The probability that a Poisson variate is `k`. `excess` is `k - mean`, computed by the caller
/// without rounding either.
///
/// It is the saddle-point form of Loader, "Fast and accurate computation of binomial
/// probabilities", 2000, taken at `k + 1` so that 0 is no special case.
pub(super) fn poisson_mass<'b>(k: Tensor<'b>, mean: Tensor<'b>, excess: Tensor<'b>) -> Tensor<'b> {
    let x = k + 1;
    (x * (1.0 / TAU)).sqrt() / mean * (-stirling_error(x) - deviance(x, mean, excess + 1)).exp()
}

/// x ln(x / mean) - excess, where excess = x - mean.
fn deviance<'b>(x: Tensor<'b>, mean: Tensor<'b>, excess: Tensor<'b>) -> Tensor<'b> {
    let size = quotient(excess.abs(), x + mean);
    let v = excess.lt(0).select(-size, size);
    let near = v * (excess + x * v * v * series(v * v, 4, |n| 2.0 / f64::from(2 * n + 3)));
    size.lt(0.2).select(near, x * (x / mean).ln() - excess)
}

/// ln(n!) less Stirling's formula for it, for a whole `n >= 1`.
pub(super) fn stirling_error(n: Tensor) -> Tensor {
    const SERIES: [f64; 5] = [1. / 12., -1. / 360., 1. / 1260., -1. / 1680., 1. / 1188.];
    let (terms, tabulated) = if n.dtype() == DType::F64 { (5, 15) } else { (3, 3) };
    let inverse = quotient(n.full_like(1), n);
    let asymptotic = inverse * polynomial(inverse * inverse, &SERIES[..terms]);
    (1..=tabulated).fold(asymptotic, |others, small: u32| {
        let (x, factorial) = (f64::from(small), (1..=small).map(f64::from).product::<f64>());
        n.eq(x).select(factorial.ln() - (x * x.ln() - x + (TAU * x).ln() / 2.0), others)
    })
}

/// ln x - digamma(x), which is positive and near 1 / (2x).
pub(super) fn digamma_gap(x: Tensor) -> Tensor {
    const SERIES: [f64; 5] = [1. / 12., -1. / 120., 1. / 252., -1. / 240., 1. / 132.];
    let steps = if x.dtype() == DType::F64 { 14 } else { 4 };
    let inverse = 1.0 / (x + steps);
    let asymptotic = inverse * (0.5 + inverse * polynomial(inverse * inverse, &SERIES));
    // Where this quotient overflows, its logarithm is nothing beside 1 / x.
    let shift = (f64::from(steps) / x).min(Format::of(x.dtype()).greatest).ln_1p();
    (0..steps).fold(asymptotic - shift, |sum, step| sum + 1.0 / (x + step))
}
