//! The quantile of a gamma or a beta law whose shapes are attributes, as polynomials in the normal
//! deviate z of the same probability. Each fit is checked in `f32` before it is used.

use super::{
    estrin,
    law::{Law, normal_density, normal_tail},
    least_squares::polynomials,
};
use libm::{exp, expm1, log1p};
use randhlo_hlo::{Error, Result, Tensor};
use std::ops::RangeInclusive;

/// The shapes that are fitted. Others take the form for operands. All numbers here are part of the format.
const SHAPES: RangeInclusive<f64> = 1e-3..=1e9;
/// No word gives a deviate past this one.
const REACH: f64 = 6.35;
const NODES: usize = 64;
const MOST_DEGREE: usize = 14;
/// How often the range may be halved. Only a tiny shape needs more than one polynomial.
const MOST_HALVINGS: u32 = 8;
/// What a fit may cost the distribution function, and a tail in proportion. The rest of what the method
/// promises is left to z.
const ABSOLUTE_ERROR: f64 = 1e-6;
const RELATIVE_ERROR: f64 = 0.005;

/// A variate, in the form that suits its law.
pub enum Fitted<'b> {
    /// The variate itself, for a law that keeps its distance from 0 and from 1.
    Value(Tensor<'b>),
    /// The logarithm of a gamma variate over its mean, or of a beta variate's odds over the mean's.
    Log(Tensor<'b>),
}

/// The shape, if it is known and can be fitted.
pub fn fittable(shape: Tensor) -> Option<f64> {
    shape.known().filter(|shape| SHAPES.contains(shape))
}

pub fn gamma(z: Tensor, alpha: f64) -> Result<Fitted> {
    let law = Law::new(|d| alpha * (d - expm1(d)));
    fit(z, &law, alpha, |d| (alpha * expm1(d), alpha * exp(d)))
}

pub fn beta(z: Tensor, a: f64, b: f64) -> Result<Fitted> {
    let (p, q) = (a / (a + b), b / (a + b));
    // The two spellings are equal. Each is taken where its exponential stays below 1, or its terms small.
    let law = Law::new(|d| match d.abs() < 30.0 && p < q || d < -30.0 {
        true => a * d - (a + b) * log1p(p * expm1(d)),
        false => -b * d - (a + b) * log1p(q * expm1(-d)),
    });
    fit(z, &law, p, |d| {
        let total = q + p * exp(d);
        (p * q * expm1(d) / total, p * q * exp(d) / (total * total))
    })
}

/// `offset` gives the variate less its `mean` at a value of the law, and the slope of that.
fn fit<'b>(
    z: Tensor<'b>,
    law: &Law<impl Fn(f64) -> f64>,
    mean: f64,
    offset: impl Fn(f64) -> (f64, f64),
) -> Result<Fitted<'b>> {
    let centre = f64::from(mean as f32);
    let of_value = |z| {
        let (d, slope) = law.quantile(z);
        (offset(d).0 + (mean - centre), offset(d).1 * slope)
    };
    if let Some(whole) = pieces(&of_value, [-REACH, REACH], 0) {
        return Ok(Fitted::Value(evaluate(&whole, z) + centre));
    }
    let pieces = pieces(&|z| law.quantile(z), [-REACH, REACH], MOST_HALVINGS);
    let pieces = pieces.ok_or(Error::unsupported(
        "no fit of this law is as precise as `method=direct` promises",
    ))?;
    Ok(Fitted::Log(evaluate(&pieces, z)))
}

/// A polynomial in z - `middle`, which serves from `start` on.
struct Piece {
    start: f64,
    middle: f32,
    terms: Vec<f32>,
}

/// Polynomials for `curve` between two deviates. `curve` gives a value and its slope.
fn pieces(
    curve: &dyn Fn(f64) -> (f64, f64),
    [start, end]: [f64; 2],
    halvings: u32,
) -> Option<Vec<Piece>> {
    let middle = ((start + end) / 2.0) as f32;
    let point = |node: usize| {
        // Half of the nodes are evenly spaced, and half crowd at the ends, as Chebyshev's do.
        let even = 2.0 * node as f64 / NODES as f64 - 1.0;
        let place = if node.is_multiple_of(2) { even } else { even * (3.0 - even * even) / 2.0 };
        let x = (place * (end - start) / 2.0) as f32;
        let z = f64::from(x) + f64::from(middle);
        let (y, slope) = curve(z);
        let allowed = ABSOLUTE_ERROR.min(RELATIVE_ERROR * normal_tail(z));
        [x.into(), y, allowed / normal_density(z) * slope]
    };
    let points = Vec::from_iter((0..=NODES).map(point));
    let is_precise = |terms: &Vec<f32>| {
        points
            .iter()
            .all(|&[x, y, tolerance]| (f64::from(estrin(x as f32, terms)) - y).abs() <= tolerance)
    };
    let mut rounded =
        polynomials(&points, MOST_DEGREE).map(|terms| terms.iter().map(|&it| it as f32).collect());
    if let Some(terms) = rounded.find(is_precise) {
        return Some(vec![Piece { start, middle, terms }]);
    }
    let half = |range| pieces(curve, range, halvings.checked_sub(1)?);
    Some(half([start, middle.into()])?.into_iter().chain(half([middle.into(), end])?).collect())
}

/// Each element selects its own piece's coefficients, and evaluates one polynomial.
fn evaluate<'b>(pieces: &[Piece], z: Tensor<'b>) -> Tensor<'b> {
    let own = |read: &dyn Fn(&Piece) -> f32| {
        let later = |earlier, piece: &Piece| z.ge(piece.start).select(read(piece), earlier);
        pieces[1..].iter().fold(z.builder().scalar(read(&pieces[0]), z.dtype()), later)
    };
    let count = pieces.iter().map(|piece| piece.terms.len()).max().unwrap_or(1);
    let term = |power: usize| own(&|piece| piece.terms.get(power).copied().unwrap_or(0.0));
    estrin(z - own(&|piece| piece.middle), &Vec::from_iter((0..count).map(term)))
}
