//! The ends of each range: extreme bits, extreme parameters and every float type.

use super::{draw, numbers, repeated, results};
use crate::support::{CLIENT, Case, lower};
use half::{bf16, f16};
use randhlo::{Array, DType, host::ThreeFry};
use statrs::distribution::{ContinuousCDF, Discrete, Normal, Poisson};

const ENDS: [u64; 2] = [0, u64::MAX];

/// The cipher key of the first branch of the cipher key 0, from which small counts are drawn.
const FIRST_BRANCH: u64 = 0xeb3e_3f75_47af_98e9;

/// The counter at which `cipher_key` gives `bits`: ThreeFry, run backwards.
fn counter_for(cipher_key: u64, bits: u64) -> u64 {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let (low, high) = (cipher_key as u32, (cipher_key >> 32) as u32);
    let schedule = [low, high, low ^ high ^ 0x1bd1_1bda];
    let (mut a, mut b) = (bits as u32, (bits >> 32) as u32);
    for group in (1..=5).rev() {
        a = a.wrapping_sub(schedule[group % 3]);
        b = b.wrapping_sub(schedule[(group + 1) % 3].wrapping_add(group as u32));
        for &distance in ROTATIONS[(group - 1) % 2].iter().rev() {
            b = (b ^ a).rotate_right(distance);
            a = a.wrapping_sub(b);
        }
    }
    let counter = u64::from(a.wrapping_sub(low)) | u64::from(b.wrapping_sub(high)) << 32;
    assert_eq!(ThreeFry::block(cipher_key, counter), [bits as u32, (bits >> 32) as u32]);
    counter
}

/// The scalar that a case makes of each of `bits`.
fn from_bits<const N: usize>(line: &str, bits: [u64; N]) -> [f64; N] {
    let case = Case::new(&format!("{line} shape=[]"));
    let cipher_key =
        if matches!(case.op.name(), "Poisson" | "Binomial") { FIRST_BRANCH } else { 0 };
    let key = |bits| Array::new(&[2], &[0, counter_for(cipher_key, bits)]).unwrap();
    let inputs = |bits| [case.inputs(), vec![key(bits)]].concat();
    let executable = CLIENT.compile(lower(&case.op, &inputs(0)).text()).unwrap();
    bits.map(|bits| numbers(&executable.run(&inputs(bits)).unwrap()[0])[0])
}

#[test]
fn uniform_reaches_the_first_and_the_last_value_of_its_range_and_no_other() {
    let below = |x: f32| f64::from(x.next_down());
    for (dtype, [low, high], ends) in [
        ("f32", [2.0, 3.0], [2.0, below(3.0)]),
        ("f32", [-1.0, 0.0], [-1.0, -0.5f64.powi(24)]),
        ("f32", [1.0, 1f32.next_up().into()], [1.0, 1.0]),
        ("f64", [2.0, 3.0], [2.0, 3f64.next_down()]),
        ("bf16", [1.0, 2.0], [1.0, 1.9921875]),
        ("bf16", [-0.7, 0.1], [-0.69921875, 0.099609375]),
        ("bf16", [100.1, 101.1], [100.5, 101.0]),
        ("f16", [-65504.0, 65504.0], [-65504.0, 65472.0]),
        ("f16", [-1e-7, 0.0], [-0.5f64.powi(24); 2]),
    ] {
        let ty = if dtype == "f64" { "f64" } else { "f32" };
        for bounds in [format!("low={low} high={high}"), format!("{ty}={low:e} {ty}={high:e}")] {
            let line = format!("Uniform {bounds} dtype={dtype}");
            assert_eq!(from_bits(&line, ENDS), ends, "{line}");
        }
    }
}

#[test]
fn a_uniform_range_may_be_wider_than_the_type() {
    for (dtype, bound) in [("f32", 3e38), ("bf16", 3e38), ("f64", 1.7e308)] {
        let line = format!("Uniform low=-{bound:e} high={bound:e} dtype={dtype}");
        let quarters = from_bits(&line, [0, 1 << 62, 3 << 62, u64::MAX]);
        for (x, expected) in quarters.into_iter().zip([-1.0, -0.5, 0.5, 1.0]) {
            assert!((x / bound - expected).abs() < 0.01, "{line}: {quarters:?}");
        }
    }
}

/// Each is its law's quantile at (bits + 1/2) / 2^64, out to both ends.
#[test]
fn tails_are_finite_and_accurate_in_every_type() {
    let bits: [u64; 128] = std::array::from_fn(|i| ((3u64 << 61) >> (i / 2)) ^ ENDS[i % 2]);
    let ends = |bits: u64| [bits, !bits].map(|side| (side as f64 + 0.5) / 2f64.powi(64));
    let exponential = |[u, rest]: [f64; 2]| if u < 0.5 { -(-u).ln_1p() } else { -rest.ln() };
    let normal =
        |[u, rest]: [f64; 2]| Normal::standard().inverse_cdf(u.min(rest)).copysign(u - rest);
    let gumbel = |[u, rest]: [f64; 2]| -exponential([rest, u]).ln();
    let laws: [(_, &dyn Fn(_) -> f64); 3] =
        [("Exponential", &exponential), ("Normal", &normal), ("Gumbel", &gumbel)];
    for (op, quantile) in laws {
        for (dtype, precision) in [("f16", 1e-3), ("bf16", 8e-3), ("f32", 4e-6), ("f64", 1e-13)] {
            for (bits, x) in bits.into_iter().zip(from_bits(&format!("{op} dtype={dtype}"), bits)) {
                let exact = quantile(ends(bits));
                let underflow = if dtype == "f16" { 6e-8 } else { 0.0 };
                let is_close = (x - exact).abs() <= precision * exact.abs() + underflow;
                assert!(is_close, "{op} {dtype} of {bits:#x}: {x}, not {exact}");
            }
        }
    }
}

#[test]
fn bernoulli_is_true_to_tiny_probabilities_at_both_ends() {
    let threshold = (1e-10 * 2f64.powi(64)) as u64;
    for line in ["Bernoulli p=1e-10", "Bernoulli f64=1e-10"] {
        assert_eq!(from_bits(line, [threshold - 1, threshold]), [1.0, 0.0], "{line}");
    }
    let nearly_one = format!("Bernoulli f32={}", 1.0 - 0.5f64.powi(24));
    assert_eq!(from_bits(&nearly_one, [!(1 << 40), !(1 << 40) + 1]), [1.0, 0.0]);
    for (p, expected) in [("p=0", 0.0), ("f16=0", 0.0), ("p=1", 1.0), ("bf16=1", 1.0)] {
        assert_eq!(from_bits(&format!("Bernoulli {p}"), ENDS), [expected; 2], "{p}");
    }
}

#[test]
fn small_counts_are_true_to_tiny_probabilities() {
    let around = |tail: f64| [0.999, 1.001].map(|factor| (factor * tail * 2f64.powi(64)) as u64);
    for (line, tail, count) in [
        ("Poisson lam=1e-10", 1e-10, 1.0),
        ("Poisson f32=9", (40..80).map(|k| Poisson::new(9.0).unwrap().pmf(k)).sum(), 40.0),
        ("Binomial n=3 p=1e-11", 3e-11, 1.0),
        ("Binomial n=20 p=0.25", 0.25f64.powi(20), 20.0),
    ] {
        assert_eq!(from_bits(line, around(tail)), [count, count - 1.0], "{line}");
    }
    for line in ["Poisson lam=0", "Binomial n=0 p=0.5", "Binomial n=9 p=0"] {
        assert_eq!(from_bits(line, ENDS), [0.0; 2], "{line}");
    }
    assert_eq!(draw("Binomial 3xui32=0,7,4000000000 f32=1 dtype=ui32"), [0.0, 7.0, 4e9]);
}

#[test]
fn a_float_count_is_never_rounded_past_the_trials() {
    assert_eq!(draw("Binomial 3xi32=3,2051,65504 f32=1 dtype=f16"), [3.0, 2050.0, 65504.0]);
    assert_eq!(draw("Binomial 1xi64=8589934591 f32=1 dtype=f32"), [8589934080.0]);
}

#[test]
fn rand_int_reaches_both_ends_of_every_type() {
    for dtype in DType::INTEGERS.iter().filter(|dtype| dtype.bits() < 64) {
        let (bottom, top) = dtype.range().unwrap().into_inner();
        let line = format!("RandInt low={bottom} high={} dtype={dtype}", top + 1);
        assert_eq!(from_bits(&line, ENDS), [bottom as f64, top as f64], "{line}");
    }
    let mut bytes = draw("RandInt i32=0 i32=256 shape=8192 dtype=ui8");
    bytes.sort_by(f64::total_cmp);
    bytes.dedup();
    assert_eq!(bytes.len(), 256);
}

#[test]
fn a_truncated_normal_keeps_its_far_tail_and_its_bounds() {
    let far = draw("TruncatedNormal lower=5.5 upper=1e6 shape=262144");
    assert!((far.iter().sum::<f64>() / far.len() as f64 - 5.6714).abs() < 0.0015);
    for dtype in DType::FLOATS {
        let bounds =
            [(2.0, 2.03125), (-1e6, -5.5), (1e4, f64::INFINITY), (-1e-3, 0.0), (-3e38, 3e38)];
        let [lower, upper] = [bounds.map(|pair| pair.0), bounds.map(|pair| pair.1)]
            .map(|side| Array::new(&[5], &side).unwrap());
        let line = format!("TruncatedNormal shape=[1000,5] dtype={dtype}");
        for (x, (lower, upper)) in
            numbers(&results(&line, &[lower, upper])[0]).iter().zip(bounds.iter().cycle())
        {
            assert!(lower < x && x < upper, "{dtype}: {x} is outside ({lower}, {upper})");
        }
    }
}

#[test]
fn extreme_shapes_give_no_nan() {
    for (dtype, least, most) in [("f32", "1.2e-38", "3e38"), ("f64", "3e-308", "1e308")] {
        let line = format!(
            "Beta 4xf64={least},1e-4,{most},{most} 4xf64={least},2e-4,{most},{least} \
             shape=[4096,4] dtype={dtype}"
        );
        let sample = draw(&line);
        for (column, mean) in [0.5, 1.0 / 3.0, 0.5, 1.0].into_iter().enumerate() {
            let found = sample[column..].iter().step_by(4).sum::<f64>() / 4096.0;
            assert!((found - mean).abs() < 0.03, "{dtype}, column {column}: {found}");
        }
    }
    let gammas = draw("Gamma 2xf32=1.2e-38,3e38 f32=1");
    assert!(gammas[0] == 0.0 && (gammas[1] / 3e38 - 1.0).abs() < 1e-6, "{gammas:?}");
}

#[test]
fn a_slope_that_overflows_is_infinite_and_none_is_nan() {
    let overflowing = "LogGammaSlope 2xf32=-5e37,-4e37 2xf32=2.4e-38,1.2e-38 of=alpha";
    assert_eq!(draw(overflowing), [f64::INFINITY; 2]);
    for (dtype, least, most) in [("f32", "1.2e-38", "3e38"), ("f64", "3e-308", "1e308")] {
        let shapes = format!("{least},1e-30,1e-3,1,1e30,{most}");
        let (column, row) = (format!("6x1x{dtype}={shapes}"), format!("6x{dtype}={shapes}"));
        for (op, operands, names) in [
            ("LogGamma", row.clone(), &["alpha"][..]),
            ("Gamma", format!("{column} {row}"), &["alpha", "scale"]),
            ("Beta", format!("{column} {row}"), &["alpha", "beta"]),
        ] {
            let call = format!("{operands} shape=[20,6,6] dtype={dtype}");
            let sample = results(&format!("{op} {call}"), &[]);
            for name in names {
                let slopes = results(&format!("{op}Slope {call} of={name}"), &sample[..1]);
                assert!(!slopes[0].numbers().any(f64::is_nan), "{op} in {name}, {dtype}");
            }
        }
    }
    let case = Case::new("DirichletBackward 3xf32=1,2,3 3xf32=1e38,3e38,1 3xf32=0.25,0.75,0");
    assert!(case.run()[0].numbers().all(|slope| slope.abs() < 1e-30));
}

#[test]
fn dirichlet_rows_sum_to_one() {
    for (dtype, alpha, precision) in [
        (DType::F32, [1.2e-38, 1.2e-38, 1e-30], 1e-6),
        (DType::F32, [3e38, 3e38, 1e-4], 1e-6),
        (DType::F64, [1e-300, 1e-300, 1e-300], 1e-15),
        (DType::F16, [1e-4, 1e-4, 6e-8], 1e-3),
        (DType::BF16, [1e-3, 0.5, 100.0], 8e-3),
    ] {
        for row in numbers(&results("Dirichlet", &[repeated(&alpha, 500, dtype)])[0]).chunks(3) {
            let is_fair = row.iter().all(|share| (0.0..=1.0).contains(share));
            assert!(
                is_fair && (row.iter().sum::<f64>() - 1.0).abs() < precision,
                "{alpha:?}: {row:?}"
            );
        }
    }
}

#[test]
fn a_16_bit_sample_is_the_f32_one_rounded_once() {
    for line in [
        "Normal mean=3 std=0.1",
        "Gamma alpha=0.7 scale=3",
        "Beta alpha=2 beta=3",
        "Poisson lam=3000",
    ] {
        let sample = |dtype| draw(&format!("{line} shape=512 dtype={dtype}"));
        let wide = sample("f32").into_iter().map(|x| x as f32);
        assert!(wide.clone().map(|x| f16::from_f32(x).to_f64()).eq(sample("f16")), "{line}");
        assert!(wide.map(|x| bf16::from_f32(x).to_f64()).eq(sample("bf16")), "{line}");
    }
}
