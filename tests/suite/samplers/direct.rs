//! `method=direct`, without sampling noise: a generator whose words cover the middle and both tails of
//! (0, 1) feeds the compiled op, and each variate must be its law's quantile at its word.

use super::{draw, numbers};
use crate::support::{CLIENT, Case, REGISTRY};
use randhlo::{Array, Emit, ErrorKind, Registry, hlo::Tensor, rules::Generator};
use std::sync::LazyLock;

const WORDS: usize = 1 << 14;
/// The steps into which a continuous law is cut.
const STEPS: usize = 200_000;

/// Half of the words are spread evenly. The others are spread evenly in the logarithm of either tail.
fn grid<'b>(counter: Tensor<'b>, _: Tensor<'b>) -> Tensor<'b> {
    let even = counter * 0x9e37_79b9_u32;
    let small = even >> (counter >> 2 & 31);
    (counter & 1).eq(0).select(even, (counter & 2).eq(0).select(small, !small))
}

static WITH_GRID: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = REGISTRY.clone();
    registry.register_generator(Generator::of_hash("grid", grid)).unwrap();
    registry
});

fn on_grid(line: &str) -> Vec<f64> {
    let case = Case::new(&format!("{line} shape={WORDS} algorithm=grid"));
    let inputs = [case.inputs(), vec![Array::key(1)]].concat();
    let types = Vec::from_iter(inputs.iter().map(|input| input.ty().clone()));
    let lowered =
        randhlo::lower(&WITH_GRID, &crate::support::for_plugin(&case.op), &types).unwrap();
    assert!(!lowered.text().contains("stablehlo.while"), "{line}");
    numbers(&CLIENT.compile(lowered.text()).unwrap().run(&inputs).unwrap()[0])
}

static POINTS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let words = on_grid("RngBitGenerator dtype=ui32");
    words.iter().map(|word| (word + 0.5) / 2f64.powi(32)).collect()
});

/// A distribution function, as sums over equal steps from `start`. It is linear within a step.
struct Table {
    start: f64,
    step: f64,
    sums: Vec<f64>,
}

impl Table {
    fn new(start: f64, step: f64, log_weights: Vec<f64>) -> Self {
        let greatest = log_weights.iter().copied().fold(f64::MIN, f64::max);
        let mut sums = vec![0.0];
        for weight in log_weights {
            sums.push(sums[sums.len() - 1] + (weight - greatest).exp());
        }
        Self { start, step, sums }
    }

    fn of_density([start, end]: [f64; 2], log_density: impl Fn(f64) -> f64) -> Self {
        let step = (end - start) / STEPS as f64;
        let at = |place| log_density(start + (place as f64 + 0.5) * step);
        Self::new(start, step, (0..STEPS).map(at).collect())
    }

    /// `ratio(k)` is P(k) / P(k - 1). The count k fills the step from k to k + 1.
    fn of_counts(mean: f64, most: f64, ratio: impl Fn(f64) -> f64) -> Self {
        let reach = 8.0 * mean.sqrt() + 30.0;
        let (first, last) = ((mean - reach).floor().max(0.0), (mean + reach).min(most));
        let mut weights = vec![0.0];
        for k in first as u64 + 1..=last as u64 {
            weights.push(weights[weights.len() - 1] + ratio(k as f64).ln());
        }
        Self::new(first, 1.0, weights)
    }

    fn below(&self, x: f64) -> f64 {
        let last = self.sums.len() - 1;
        let place = ((x - self.start) / self.step).clamp(0.0, last as f64);
        let index = (place as usize).min(last - 1);
        let own = self.sums[index + 1] - self.sums[index];
        (self.sums[index] + own * (place - index as f64)) / self.sums[last]
    }
}

/// `cell` gives the part of the table's axis that a variate stands for.
fn assert_quantiles(line: &str, law: &Table, cell: impl Fn(f64) -> [f64; 2]) {
    let sample = on_grid(&format!("{line} method=direct"));
    let excess = |(&x, &point): (&f64, &f64)| {
        assert!(!x.is_nan(), "{line} at {point}");
        let [least, most] = cell(x).map(|end| law.below(end));
        let allowed = (0.01 * point.min(1.0 - point).max(1e-8)).min(2e-6);
        ((least - point).max(point - most) / allowed, point, x)
    };
    let worst = sample.iter().zip(&*POINTS).map(excess).max_by(|a, b| a.0.total_cmp(&b.0));
    let (share, point, x) = worst.unwrap();
    assert!(share <= 1.0, "{line}: {x} at {point} has {share:.2} times the error allowed");
}

/// The numbers that lie within two steps of the f32 `x`. A subnormal counts as 0.
fn around(x: f64) -> [f64; 2] {
    let reach = (x.abs() * 2.0 * f64::from(f32::EPSILON)).max(2.0 * f64::from(f32::MIN_POSITIVE));
    [x - reach, x + reach]
}

/// The op with its parameters as attributes, and with them as operands.
fn both_ways(op: &str, parameters: &[(&str, f64)]) -> [String; 2] {
    let spell = |form: fn(&str, f64) -> String| {
        let words = Vec::from_iter(parameters.iter().map(|&(name, value)| form(name, value)));
        format!("{op} {}", words.join(" "))
    };
    [spell(|name, value| format!("{name}={value}")), spell(|_, value| format!("f32={value}"))]
}

fn rounded(x: f64) -> f64 {
    f64::from(x as f32)
}

#[test]
fn the_grid_reaches_both_ends() {
    let has = |holds: fn(f64) -> bool| POINTS.iter().filter(|&&point| holds(point)).count() > 100;
    assert!(has(|it| it < 1e-8) && has(|it| it > 1.0 - 1e-8) && has(|it| (it - 0.5).abs() < 0.1));
}

#[test]
fn laws_without_a_shape() {
    assert_quantiles("Uniform", &Table::of_density([0.0, 1.0], |_| 0.0), around);
    assert_quantiles("Normal", &Table::of_density([-8.0, 8.0], |x| -x * x / 2.0), around);
    assert_quantiles("Gumbel", &Table::of_density([-4.0, 30.0], |x| -x - (-x).exp()), around);
    assert_quantiles("Exponential", &log_gamma(1.0), |x| around(x).map(|it| it.max(0.0).ln()));
}

#[test]
fn truncated_normal() {
    let inf = f64::INFINITY;
    let bounds = [
        [-2.0, 2.0],
        [-inf, inf],
        [-0.25, 0.25],
        [-0.75, 9.0],
        [0.0, inf],
        [3.0, 3.001],
        [-inf, -5.0],
        [40.0, inf],
        [1.0, 2.0],
        [-0.501, -0.25],
        [-7.0, 0.001],
        [0.0, 0.08],
        [0.0, 0.3],
        [0.0, 0.248],
        [-0.001, 0.1117],
        [0.0, 4.5],
        [1e-30, 3e-30],
        [-1e-6, 3e-6],
        [-3.0, 5.0],
        [0.3, 0.31],
        [2.5, 2.9],
        [6.0, 6.5],
        [12.0, 14.0],
    ];
    for [lower, upper] in bounds.map(|pair| pair.map(rounded)) {
        let range = [lower.max(upper.min(0.0) - 8.0), upper.min(lower.max(0.0) + 8.0)];
        let law = Table::of_density(range, |x| -x * x / 2.0);
        let lines = both_ways("TruncatedNormal", &[("lower", lower), ("upper", upper)]);
        // Near a bound, the rounding of the interval's mass costs a few more steps. Plain inversion
        // subtracts two tails, which costs it more still.
        let for_attributes = if lower < -0.5 && upper > 0.5 { 4.0 } else { 2.0 };
        for (line, steps) in lines.iter().zip([for_attributes, 2.0]) {
            assert_quantiles(line, &law, |x| around(x).map(|end| x + (end - x) * steps));
        }
    }
}

/// The law of the logarithm of a gamma variate.
fn log_gamma(alpha: f64) -> Table {
    let (centre, spread) = (alpha.ln(), 8.0 / alpha.sqrt());
    let range = [centre - spread - 25.0 / alpha, centre + (spread + 25.0 / alpha).ln_1p()];
    Table::of_density(range, |y| alpha * (y - centre - (y - centre).exp_m1()))
}

#[test]
fn gamma() {
    for alpha in [0.01, 0.1, 0.5, 0.99, 1.0, 1.3, 2.5, 10.0, 137.0, 1e4, 1e6].map(rounded) {
        let law = log_gamma(alpha);
        // An operand below 1 takes a second word, for a power of a uniform variate.
        let ways = if alpha < 1.0 { 1 } else { 2 };
        for line in &both_ways("Gamma", &[("alpha", alpha), ("scale", 1.0)])[..ways] {
            assert_quantiles(line, &law, |x| around(x).map(|it| it.max(0.0).ln()));
        }
        for line in &both_ways("LogGamma", &[("alpha", alpha)])[..ways] {
            assert_quantiles(line, &law, around);
        }
    }
}

#[test]
fn beta() {
    let shapes = [
        [2.0, 3.0],
        [0.5, 0.5],
        [1.0, 1.0],
        [0.01, 0.01],
        [0.01, 1e6],
        [1e6, 0.5],
        [1e6, 1e6],
        [30.0, 1e4],
        [5.0, 0.1],
        [300.0, 200.0],
    ];
    for [a, b] in shapes.map(|pair| pair.map(rounded)) {
        let (centre, spread) = ((a / b).ln(), 8.0 * (1.0 / a + 1.0 / b).sqrt());
        let range = [centre - spread - 22.0 / a, centre + spread + 22.0 / b];
        let softplus = |y: f64| y.max(0.0) + (-y.abs()).exp().ln_1p();
        let law = Table::of_density(range, |y| -a * softplus(-y) - b * softplus(y));
        let log_odds = |x: f64| (x.max(0.0) / (1.0 - x).max(0.0)).ln();
        assert_quantiles(&format!("Beta alpha={a} beta={b}"), &law, |x| around(x).map(log_odds));
    }
}

#[test]
fn poisson() {
    for lam in [1e-6, 0.3, 3.0, 5.99, 6.0, 9.0, 17.5, 30.0, 1e3, 1e6, 1e9].map(rounded) {
        let law = Table::of_counts(lam, f64::INFINITY, |k| lam / k);
        for line in both_ways("Poisson", &[("lam", lam)]) {
            assert_quantiles(&line, &law, |k| [k, k + 1.0]);
        }
    }
}

#[test]
fn binomial() {
    let trials = [
        [1.0, 0.5],
        [9.0, 0.25],
        [23.0, 0.5],
        [24.0, 0.5],
        [27.0, 0.375],
        [100.0, 0.3],
        [100.0, 0.75],
        [9.0, 0.875],
        [1e6, 1e-6],
        [1e6, 7e-6],
        [1e4, 0.01],
        [2e9, 0.5],
    ];
    for [n, p] in trials.map(|pair| pair.map(rounded)) {
        let law = Table::of_counts(n * p, n, |k| (n - k + 1.0) / k * p / (1.0 - p));
        for line in both_ways("Binomial", &[("n", n), ("p", p)]) {
            assert_quantiles(&line, &law, |k| [k, k + 1.0]);
        }
    }
}

#[test]
fn integers_and_flags() {
    let law = Table::of_density([-5.0, 1000.0], |_| 0.0);
    assert_quantiles("RandInt low=-5 high=1000", &law, |k| [k, k + 1.0]);
    let law = Table::new(0.0, 1.0, vec![0.3f64.ln(), 0.7f64.ln()]);
    assert_quantiles("Bernoulli p=0.3", &law, |flag| [1.0 - flag, 2.0 - flag]);
}

#[test]
fn f64_is_refused() {
    let error = Case::new("Gamma shape=4 alpha=2 dtype=f64 method=direct").lower(Emit::Fused);
    assert_eq!(error.map(drop).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_shape_that_is_too_extreme_to_fit_still_follows_its_law() {
    let mean = |sample: Vec<f64>| sample.iter().sum::<f64>() / sample.len() as f64;
    let tiny = mean(draw("LogGamma shape=10000 alpha=1e-8 method=direct"));
    assert!((tiny * 1e-8 + 1.0).abs() < 0.04, "{tiny}");
    assert!((mean(draw("Gamma shape=100 alpha=1e20 method=direct")) / 1e20 - 1.0).abs() < 1e-6);
}
