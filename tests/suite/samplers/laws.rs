//! Each elementwise sampler against its exact law, in every branch of its method.

use super::{
    draw, numbers, repeated, results,
    statistics::{LEVEL, fit_cdf, fit_classes},
};
use crate::support::Case;
use randhlo::DType;
use statrs::distribution::*;

const DRAWS: usize = 1 << 20;

type Cdf = Box<dyn Fn(f64) -> f64>;

fn continuous(law: impl ContinuousCDF<f64, f64> + 'static) -> Cdf {
    Box::new(move |x| law.cdf(x))
}

/// A count's law by summing its probabilities. With a huge variance it is normal to within 1e-4.
fn count(law: impl Discrete<u64, f64>, mean: f64, variance: f64) -> Cdf {
    if variance > 1e6 {
        let normal = Normal::new(mean - 0.5, variance.sqrt()).unwrap();
        return Box::new(move |x| normal.cdf(x.floor()));
    }
    let reach = 8.0 * variance.sqrt() + 8.0;
    let first = (mean - reach).max(0.0).floor();
    let masses: Vec<_> = (first as u64..(mean + reach) as u64).map(|k| law.pmf(k)).collect();
    let total: f64 = masses.iter().sum();
    Box::new(move |x| masses.iter().take((x.floor() - first + 1.0) as usize).sum::<f64>() / total)
}

/// The exact law of a case whose parameters are attributes.
fn law(line: &str) -> Cdf {
    let op = Case::new(line).op;
    let get = |name| op.get(name).and_then(|value| value.as_number());
    let of = |name| get(name).unwrap();
    match op.name() {
        "Uniform" => continuous(Uniform::new(of("low"), of("high")).unwrap()),
        "Normal" => continuous(Normal::new(of("mean"), of("std")).unwrap()),
        "Exponential" => continuous(Exp::new(of("rate")).unwrap()),
        "Gumbel" => continuous(Gumbel::new(0.0, 1.0).unwrap()),
        "TruncatedNormal" => {
            let (lower, upper) = (of("lower"), of("upper"));
            // From the nearer tail, where the probabilities have their precision.
            let tail = move |x: f64| Normal::standard().sf(if upper < 0.0 { -x } else { x });
            Box::new(move |x| {
                (tail(lower) - tail(x.clamp(lower, upper))) / (tail(lower) - tail(upper))
            })
        }
        "Gamma" => {
            let (alpha, scale) = (of("alpha"), get("scale").unwrap_or(1.0));
            let exact = Gamma::new(alpha, 1.0).unwrap();
            let gamma = statrs::function::gamma::gamma;
            Box::new(move |x| match x.max(0.0) / scale {
                // statrs takes such an x for 0. This is the first term of the series.
                x if x < 1e-12 && alpha < 1.0 => x.powf(alpha) / gamma(alpha + 1.0),
                x if alpha >= 1e6 => {
                    Normal::standard().cdf(3.0 * alpha.sqrt() * ((x / alpha).cbrt() - 1.0))
                }
                x => exact.cdf(x),
            })
        }
        "Beta" => {
            let (a, b) = (of("alpha"), of("beta"));
            let (exact, beta) = (Beta::new(a, b).unwrap(), statrs::function::beta::beta(a, b));
            Box::new(move |x| match x.max(0.0) {
                x if x < 1e-12 && a < 1.0 => x.powf(a) / (a * beta),
                x => exact.cdf(x),
            })
        }
        "Bernoulli" => {
            let p = of("p");
            Box::new(move |x| {
                if x < 0.0 {
                    0.0
                } else if x < 1.0 {
                    1.0 - p
                } else {
                    1.0
                }
            })
        }
        "RandInt" => {
            let (low, high) = (of("low"), of("high"));
            Box::new(move |x| ((x.floor() + 1.0 - low) / (high - low)).clamp(0.0, 1.0))
        }
        "Poisson" => count(Poisson::new(of("lam")).unwrap(), of("lam"), of("lam")),
        _ => {
            let (n, p) = (of("n"), of("p"));
            // With so many trials, a rare outcome is Poisson to within p.
            if n > 1e11 && p < 1e-9 {
                return count(Poisson::new(n * p).unwrap(), n * p, n * p);
            }
            count(Binomial::new(p, n as u64).unwrap(), n * p, n * p * (1.0 - p))
        }
    }
}

/// The p-value of what `line` draws, under the law of `truth`.
fn p_value(line: &str, truth: &str) -> f64 {
    fit_cdf(&draw(&format!("{line} shape={DRAWS}")), &law(truth))
}

/// A test per op. Each of its cases must fit its law. Each case after `but not` is the first one
/// with a parameter off by 1%, and must not fit the first one's law.
macro_rules! laws {
    ($($name:ident: $op:literal [$($case:literal),+] but not [$($wrong:literal),*];)*) => {$(
        #[test]
        fn $name() {
            let cases = [$(concat!($op, " ", $case)),+];
            for case in cases {
                let p = p_value(case, case);
                assert!(p > LEVEL, "{case}: p = {p:e}");
            }
            $(let p = p_value(concat!($op, " ", $wrong), cases[0]);
            assert!(p < LEVEL, "{} passed as {}: p = {p:e}", $wrong, cases[0]);)*
        }
    )*};
}

laws! {
    uniform: "Uniform" [
        "low=0 high=1", "low=-3 high=5 dtype=f64", "low=2 high=3 algorithm=philox",
        "low=0 high=1 algorithm=mix32"
    ] but not ["low=0 high=0.99"];
    normal: "Normal" [
        "mean=1 std=1", "mean=-3 std=0.5 dtype=f64", "mean=0 std=1e20 algorithm=philox",
        "mean=0 std=1 algorithm=mix32"
    ] but not ["mean=1.01 std=1", "mean=1 std=1.01"];
    exponential: "Exponential" ["rate=1", "rate=1e-3 dtype=f64"] but not ["rate=1.01"];
    gumbel: "Gumbel" ["dtype=f32", "dtype=f64 algorithm=philox"] but not [];
    truncated_normal: "TruncatedNormal" [
        "lower=-2 upper=2", "lower=-inf upper=inf", "lower=0 upper=inf", "lower=2.9 upper=3.5",
        "lower=-inf upper=-1 dtype=f64", "lower=-0.25 upper=0.25", "lower=1 upper=1.5",
        "lower=1e-20 upper=3e-7", "lower=3 upper=4 dtype=f64", "lower=5.5 upper=1e6",
        "lower=-inf upper=-30 dtype=f64 algorithm=philox", "lower=-2 upper=2 algorithm=mix32",
        "lower=2.9 upper=3.5 algorithm=mix32", "lower=-inf upper=-1 algorithm=mix32",
        "lower=4 upper=9 algorithm=mix32"
    ] but not ["lower=-2 upper=1.98"];
    gamma: "Gamma" [
        "alpha=2.5", "alpha=0.01", "alpha=0.1 scale=1e20", "alpha=0.999 dtype=f64", "alpha=1",
        "alpha=30 scale=0.1 algorithm=philox", "alpha=1e4 dtype=f64", "alpha=1e8",
        "alpha=2.5 algorithm=mix32", "alpha=0.3 dtype=f64 algorithm=mix32"
    ] but not ["alpha=2.525", "alpha=2.5 scale=1.01"];
    beta: "Beta" [
        "alpha=2 beta=3", "alpha=0.5 beta=0.5 dtype=f64", "alpha=0.2 beta=40",
        "alpha=1e-4 beta=2e-4"
    ] but not ["alpha=2.02 beta=3"];
    bernoulli: "Bernoulli" ["p=0.4", "p=0.999 algorithm=philox", "p=1e-4"] but not ["p=0.404"];
    rand_int: "RandInt" [
        "low=0 high=100 dtype=ui8", "low=-2147483648 high=715827883",
        "low=-5e18 high=7e18 dtype=i64"
    ] but not ["low=0 high=99 dtype=ui8"];
    poisson: "Poisson" [
        "lam=3", "lam=1e-3", "lam=9.99 dtype=f64", "lam=10", "lam=14.05 dtype=f64",
        "lam=30 algorithm=philox", "lam=1000.5 dtype=f32", "lam=1e7", "lam=1000000031",
        "lam=4e9 dtype=ui32", "lam=1e-3 algorithm=mix32", "lam=30 algorithm=mix32",
        "lam=4.29e9 dtype=ui32", "lam=4.1e9 dtype=f64", "lam=1e16 dtype=i64", "lam=1.8e19 dtype=ui64",
        "lam=1e12 dtype=i64 algorithm=mix32", "lam=40000.5 algorithm=mix32", "lam=1e7 algorithm=mix32"
    ] but not ["lam=3.03"];
    binomial: "Binomial" [
        "n=100 p=0.3", "n=1 p=0.5", "n=19 p=0.5 dtype=f64", "n=20 p=0.5", "n=50 p=0.9",
        "n=1000 p=0.98 dtype=f64", "n=2e9 p=1e-9", "n=2e9 p=1e-8 algorithm=philox",
        "n=1999999999 p=0.4999", "n=4e9 p=0.75 dtype=ui32", "n=1 p=0.5 algorithm=mix32",
        "n=4294967295 p=0.5 dtype=ui32", "n=1e10 p=0.1 dtype=i64", "n=1e16 p=0.7 dtype=i64",
        "n=1e12 p=0.5 dtype=f64", "n=1e12 p=3e-12 dtype=i64", "n=3e38 p=1e-37 dtype=f32",
        "n=1e300 p=1e-297 dtype=f64", "n=1e18 p=1e-17 dtype=f32 algorithm=mix32",
        "n=50 p=0.9 algorithm=mix32", "n=2e9 p=1e-8 algorithm=mix32"
    ] but not ["n=101 p=0.3", "n=100 p=0.303"];
}

/// Both methods of each op in one tensor, as its columns.
#[test]
fn each_element_follows_its_own_parameters() {
    for (line, columns) in [
        (
            "Gamma 3xf32=0.3,1,50 f32=2",
            ["alpha=0.3 scale=2", "alpha=1 scale=2", "alpha=50 scale=2"],
        ),
        ("Poisson 3xf32=0.5,12,1e9", ["lam=0.5", "lam=12", "lam=1e9"]),
        (
            "Binomial 3xi32=5,300,2000000001 3xf32=0.75,0.25,0.3",
            ["n=5 p=0.75", "n=300 p=0.25", "n=2000000001 p=0.30000001192092896"],
        ),
        (
            "TruncatedNormal 3xf32=-1,8,-0.125 3xf32=2,9,0.25",
            ["lower=-1 upper=2", "lower=8 upper=9", "lower=-0.125 upper=0.25"],
        ),
    ] {
        for algorithm in ["three_fry", "mix32"] {
            let sample = draw(&format!("{line} shape=[{},3] algorithm={algorithm}", DRAWS / 2));
            for (column, parameters) in columns.iter().enumerate() {
                let truth = format!("{} {parameters}", line.split(' ').next().unwrap());
                let column: Vec<_> = sample[column..].iter().step_by(3).copied().collect();
                let p = fit_cdf(&column, &law(&truth));
                assert!(p > LEVEL, "{truth} with {algorithm}: p = {p:e}");
            }
        }
    }
}

#[test]
fn huge_counts_are_not_rounded_to_multiples() {
    for line in ["Poisson lam=1e9", "Binomial n=2e9 p=0.6"] {
        let residues = draw(&format!("{line} shape=65536")).into_iter().map(|k| k % 128.0);
        assert!(fit_classes(residues, &[1.0; 128]) > LEVEL, "{line}");
    }
}

#[test]
fn counts_past_what_a_float_tells_apart_are_exact_to_the_unit() {
    let counts = |line: &str| results(line, &[])[0].to_vec::<i64>().unwrap();
    for line in ["Poisson lam=9e18", "Binomial i64=9000000000000000001 f32=0.75"] {
        let counts = counts(&format!("{line} shape=65536 dtype=i64"));
        assert!(
            fit_classes(counts.iter().map(|k| (k % 128) as f64), &[1.0; 128]) > LEVEL,
            "{line}"
        );
    }
    for trials in ["n=9223372036854775807 p=1", "i64=9223372036854775807 f32=1"] {
        assert_eq!(counts(&format!("Binomial {trials} shape=1 dtype=i64")), [i64::MAX]);
    }
}

#[test]
fn a_huge_count_changes_no_other_element() {
    for (small, mixed) in [
        ("Poisson 3xf32=3,500,7", "Poisson 3xf32=3,500,1e12"),
        ("Binomial 3xf32=9,900,7 f32=0.25", "Binomial 3xf32=9,900,1e12 f32=0.25"),
    ] {
        let [small, mixed] =
            [small, mixed].map(|it| draw(&format!("{it} shape=[20000,3] dtype=f32")));
        assert!(small.chunks(3).zip(mixed.chunks(3)).all(|(a, b)| a[..2] == b[..2]));
        let huge: Vec<_> = mixed.chunks(3).map(|row| row[2]).collect();
        let (mean, variance) = if huge[0] > 5e11 { (1e12, 1e12) } else { (2.5e11, 1.875e11) };
        let squares = huge.iter().map(|k| (k - mean).powi(2)).sum::<f64>() / 20000.0;
        assert!((squares / variance - 1.0).abs() < 0.05, "{squares}");
    }
}

/// A component of a Dirichlet, and a sum of components, is a Beta.
#[test]
fn dirichlet() {
    let p_values = |alpha: [f64; 3], truth: [f64; 3]| {
        let rows = numbers(&results("Dirichlet", &[repeated(&alpha, DRAWS / 2, DType::F32)])[0]);
        [0, 1, 2].map(|class| {
            let rest = truth.iter().sum::<f64>() - truth[class];
            let column: Vec<_> = rows[class..].iter().step_by(3).copied().collect();
            fit_cdf(&column, &law(&format!("Beta alpha={} beta={rest}", truth[class])))
        })
    };
    for alpha in [[0.3, 1.0, 7.0], [1e-3, 2e-3, 4e-3]] {
        assert!(p_values(alpha, alpha).iter().all(|&p| p > LEVEL), "{alpha:?}");
    }
    assert!(p_values([4.0, 5.0, 7.07], [4.0, 5.0, 7.0])[2] < LEVEL);
}
