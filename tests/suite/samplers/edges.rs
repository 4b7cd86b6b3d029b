//! Parameters on the edges of their domains and of their types.

use super::{
    draw, numbers, repeated, results,
    statistics::{LEVEL, fit_cdf, fit_classes},
};
use crate::support::{CLIENT, Case, REGISTRY, seeded};
use proptest::{prelude::*, sample::select};
use randhlo::{Array, DType, Op, Registry, Target, TensorType, rules::Generator};
use statrs::distribution::{ContinuousCDF, Exp, Normal};

const INF: f64 = f64::INFINITY;

fn share(sample: &[f64], holds: impl Fn(f64) -> bool) -> f64 {
    sample.iter().filter(|&&x| holds(x)).count() as f64 / sample.len() as f64
}

#[test]
fn an_edge_gives_the_laws_limit() {
    for (op, parameters, limit) in [
        ("Uniform", "low=2.5 high=2.5", 2.5),
        ("TruncatedNormal", "lower=-7 upper=-7", -7.0),
        ("Normal", "mean=3 std=0", 3.0),
        ("Exponential", "rate=inf", 0.0),
        ("Gamma", "alpha=0 scale=2", 0.0),
        ("Gamma", "alpha=1e-40 scale=3e38", 0.0),
        ("Gamma", "alpha=2 scale=-0.0", 0.0),
        ("LogGamma", "alpha=-0.0", -INF),
        ("Beta", "alpha=0 beta=0.01", 0.0),
        ("Beta", "alpha=3 beta=1e-40", 1.0),
        ("Beta", "alpha=inf beta=3e38", 1.0),
    ] {
        let operands: Vec<_> =
            parameters.split(' ').map(|it| &it[it.find('=').unwrap()..]).collect();
        for given in [parameters.to_owned(), format!("f32{}", operands.join(" f32"))] {
            for line in ["exact", "direct"].map(|it| format!("{op} {given} shape=50 method={it}")) {
                assert_eq!(draw(&line), [limit; 50], "{line}");
            }
        }
    }
}

#[test]
fn a_probability_that_rounding_carried_past_an_end_is_that_end() {
    assert_eq!(draw("Bernoulli 3xf32=1.0000001,-1e-7,1.01"), [1.0, 0.0, 0.0]);
    assert_eq!(draw("Bernoulli bf16=1.0078125"), [1.0]);
    assert_eq!(draw("Binomial i32=7 3xf64=1.0000001,-1e-7,1.01"), [7.0, 0.0, -1.0]);
    assert_eq!(draw("Dropout 2xf32=3 2xf32=1.0000001,-1e-7"), [0.0, 3.0]);
    assert_eq!(draw("Categorical 2xf32=-inf,0 f32=1.0000001 top_p=operand"), [1.0]);
}

#[test]
fn a_rate_off_the_grid_rounds_to_0_or_1() {
    for (rates, bits) in [("5e-6,0.999999", 16), ("0.001,0.999", 8), ("1e-40,1", 8)] {
        assert_eq!(draw(&format!("Dropout 2xf32=3 2xf32={rates} random_bits={bits}")), [3.0, 0.0]);
    }
}

#[test]
fn a_dirichlet_leaves_out_the_classes_at_0() {
    for zero in [0.0, 1e-40] {
        let rows =
            numbers(&results("Dirichlet", &[repeated(&[zero, 1.0, 1.0], 20_000, DType::F32)])[0]);
        assert!(rows.chunks(3).all(|row| row[0] == 0.0 && (row[1] + row[2] - 1.0).abs() < 1e-6));
        assert!(
            fit_cdf(&Vec::from_iter(rows.chunks(3).map(|row| row[1])), &|x| x.clamp(0.0, 1.0))
                > LEVEL
        );
    }
    let rows = draw("Dirichlet 3x2xf32=inf,3e38,0,0,inf,inf");
    assert!(rows[..2] == [1.0, 0.0] && rows[2..].iter().all(|x| x.is_nan()), "{rows:?}");
}

#[test]
fn no_temperature_overflows() {
    let e = std::f64::consts::E;
    for (logits, temperature, weights) in [
        ([INF, 0.0], "temperature=1e38", [1.0, 0.0]),
        ([INF, 3.4028234e38], "temperature=inf", [1.0, 0.0]),
        ([3e38, -3e38], "temperature=3e38", [e * e, 1.0]),
        ([3e38, -3e38], "f32=3e38 temperature=operand", [e * e, 1.0]),
        ([3e38, 0.0], "temperature=1e300", [1.0, 1.0]),
        ([2e-38, 0.0], "temperature=1e-45", [1.0, 0.0]),
    ] {
        let line = format!("Categorical {temperature}");
        let classes = numbers(&results(&line, &[repeated(&logits, 20_000, DType::F32)])[0]);
        assert!(fit_classes(classes, &weights) > LEVEL, "{line} on {logits:?}");
    }
}

#[test]
fn a_law_holds_at_both_ends_of_its_type() {
    let exponential = Exp::new(1.0).unwrap();
    let fits = |line: &str, cdf: &dyn Fn(f64) -> f64| {
        assert!(fit_cdf(&draw(&format!("{line} shape=20000")), cdf) > LEVEL, "{line}");
    };
    // What is less than the least normal number may come as 0.
    for rate in ["rate=1e38", "f32=1e38"] {
        let sample = draw(&format!("Exponential {rate} shape=20000"));
        assert!((share(&sample, |x| x > 2e-38) - exponential.sf(2.0)).abs() < 0.01);
    }
    fits("Uniform low=2e-38 high=3e-38", &|x| (x * 1e38 - 2.0).clamp(0.0, 1.0));
    fits("TruncatedNormal lower=2e-38 upper=3e-38", &|x| (x * 1e38 - 2.0).clamp(0.0, 1.0));
    let sample = draw("Normal mean=-3e38 std=2e38 shape=20000");
    let expected = Normal::standard().cdf(3.2) - Normal::standard().cdf(1.75);
    assert!((share(&sample, |x| x > 0.5e38 && x < INF) - expected).abs() < 0.005);
}

/// 1 - x is exponential with the rate 1e7, and x is 1 if that is below 2^-25.
#[test]
fn a_share_near_1_is_rounded_once() {
    let rows = numbers(&results("Dirichlet", &[repeated(&[1e7, 1.0], 50_000, DType::F32)])[0]);
    for sample in [draw("Beta alpha=1e7 beta=1 shape=50000"), rows.into_iter().step_by(2).collect()]
    {
        let steps = sample.iter().map(|x| ((1.0 - x) * 2f64.powi(24)).min(9.0));
        let above = |step: f64| (-1e7 * (step - 0.5).max(0.0) * 0.5f64.powi(24)).exp();
        let weight = |step: i32| {
            above(step.into()) - if step == 9 { 0.0 } else { above(f64::from(step + 1)) }
        };
        assert!(fit_classes(steps, &Vec::from_iter((0..10).map(weight))) > LEVEL);
    }
}

#[test]
fn a_loop_that_runs_out_of_tries_gives_the_invalid_value() {
    let mut registry = Registry::standard();
    let stuck =
        Generator::of_two_words("stuck", |_, [low, _]| [low.full_like(u32::MAX), low.full_like(0)]);
    registry.register_generator(stuck).unwrap();
    for line in [
        "Gamma alpha=1 shape=3",
        "Beta alpha=1 beta=1 shape=1030",
        "TruncatedNormal lower=-1 upper=1 shape=3",
        "Poisson lam=20 shape=3",
        "Binomial n=100 p=0.75 shape=3",
    ] {
        let lowered =
            randhlo::lower(&registry, &Case::new(line).op.attr("algorithm", "stuck"), &[]);
        let results =
            CLIENT.compile(lowered.unwrap().text()).unwrap().run(&[Array::key(1)]).unwrap();
        assert!(results[0].numbers().all(|x| x.is_nan() || x == -1.0), "{line}: {:?}", results[0]);
    }
}

/// The next value that is not subnormal, in the type whose greatest is `most`.
fn next_up(x: f64, most: f64) -> f64 {
    let (next, least) = match most {
        f64::MAX => (x.next_up(), f64::MIN_POSITIVE),
        _ => ((x as f32).next_up().into(), f32::MIN_POSITIVE.into()),
    };
    if next.abs() < least { x + least } else { next }
}

/// From the parameters: the least and the greatest sample, or `None` if they are invalid.
type Support = fn(&[f64], f64) -> Option<[f64; 2]>;

const SUPPORTS: [(&str, Support); 10] = [
    ("Uniform", |p, most| (-most <= p[0] && p[0] <= p[1] && p[1] <= most).then_some([p[0], p[1]])),
    ("Normal", |p, most| {
        (p[0].abs() <= most && (0.0..=most).contains(&p[1]))
            .then_some([p[0] - 9.2 * p[1], p[0] + 9.2 * p[1]])
    }),
    ("TruncatedNormal", |p, most| {
        let has_room = next_up(p[0], most) < p[1];
        (has_room || p[0] == p[1] && p[0].is_finite()).then_some([p[0], p[1]])
    }),
    ("Exponential", |p, _| (p[0] > 0.0).then_some([0.0, 45.1 / p[0]])),
    ("Gamma", |p, most| {
        let top =
            if p[0] * p[1] == 0.0 && p.contains(&0.0) { 0.0 } else { (p[0] * 2.0 + 99.0) * p[1] };
        p.iter()
            .all(|x| (0.0..=most).contains(x))
            .then_some([(p[0] / 2.0 - 99.0).max(0.0) * p[1], top])
    }),
    ("LogGamma", |p, most| {
        (0.0..=most)
            .contains(&p[0])
            .then_some([(p[0] / 2.0 - 99.0).max(0.0).ln(), (p[0] + 99.0).ln() + 1.0])
    }),
    ("Beta", |p, _| {
        let ends = [p[1] == 0.0 || p[0] == INF, p[0] != 0.0 && p[1] != INF].map(f64::from);
        (p[0] >= 0.0 && p[1] >= 0.0 && p[0].max(p[1]) > 0.0 && p[0].min(p[1]) < INF).then_some(ends)
    }),
    ("Bernoulli", |p, _| {
        Some([f64::from((1.0..1.0001).contains(&p[0])), f64::from(p[0] > 0.0 && p[0] < 1.0001)])
    }),
    ("Poisson", |p, most| {
        (0.0..=most)
            .contains(&p[0])
            .then_some([p[0] - 9.0 * p[0].sqrt(), p[0] + 50.0 * p[0].sqrt()])
    }),
    ("Binomial", |p, most| {
        let is_valid =
            (0.0..=most).contains(&p[0]) && p[0].fract() == 0.0 && (-1e-4..1.0001).contains(&p[1]);
        is_valid
            .then_some([if p[1] >= 1.0 { p[0] } else { 0.0 }, if p[1] <= 0.0 { 0.0 } else { p[0] }])
    }),
];

/// Each sampler gets every pair of edges as operands, and attributes agree with them on what is valid.
#[test]
fn every_edge_gives_the_invalid_value_or_one_in_the_laws_range() {
    let with_parameters = REGISTRY.signatures().filter(|it| {
        it.results()[0].name == "sample" && it.parameters().any(|it| it.domain.is_some())
    });
    assert!(
        with_parameters
            .map(|it| it.name())
            .all(|name| SUPPORTS.iter().any(|(own, _)| *own == name))
    );
    let ways = [(DType::F32, "exact"), (DType::F32, "direct"), (DType::F64, "exact")];
    for ((name, support), (dtype, method)) in
        SUPPORTS.iter().flat_map(|it| ways.map(|way| (it, way)))
    {
        let (least, most) = if dtype == DType::F32 {
            (f32::MIN_POSITIVE.into(), f32::MAX.into())
        } else {
            (f64::MIN_POSITIVE, f64::MAX)
        };
        let positive = [
            0.0,
            least,
            least * 1e6,
            0.5,
            1.0,
            1.0 + 0.5f64.powi(23),
            3.0,
            1e9,
            most / 4.0,
            most,
            INF,
        ];
        let edges = [&positive[..], &positive.map(|x| -x), &[f64::NAN]].concat();
        let parameters: Vec<_> =
            REGISTRY.signature(name).unwrap().parameters().map(|it| it.name).collect();
        let rows: Vec<_> =
            edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b][..].to_vec())).collect();
        let ty = TensorType::new(&[rows.len()], dtype);
        let column =
            |at: usize| Array::from_numbers(ty.clone(), rows.iter().map(|row| row[at])).unwrap();
        let columns: Vec<_> = (0..parameters.len()).map(column).collect();
        let op =
            if *name == "Bernoulli" { Op::new(*name) } else { Op::new(*name).attr("dtype", dtype) };
        let op = op.attr("method", method);
        let program = CLIENT.compile(crate::support::lower(&op, &columns).text()).unwrap();

        proptest!(seeded(12), |(seed: u64, row in select(rows.clone()))| {
            let sample = numbers(&program.run(&[&columns[..], &[Array::key(seed)]].concat()).unwrap()[0]);
            for (index, x) in sample.into_iter().enumerate() {
                let given: Vec<_> = columns.iter().map(|column| column.get(index).unwrap().as_number().unwrap()).collect();
                // Past the type's range a sample is infinite, and below it 0.
                let is_right = support(&given, most).map_or(x.is_nan(), |[low, high]| {
                    (x >= low.min(most) - least || low.is_nan() || low <= -most)
                        && (x <= high.max(-most) + least || high >= most)
                        && !x.is_nan()
                });
                prop_assert!(is_right, "{op} on {given:?} gave {x}");
            }
            let attributes = parameters.iter().zip(&row).fold(op.clone(), |op, (name, &x)| op.attr(*name, x));
            let lowered = randhlo::lower(&REGISTRY, &attributes.attr("shape", 2).target(Target::Portable), &[]);
            let row = &row[..parameters.len()];
            let is_probability = parameters.last() != Some(&"p") || (0.0..=1.0).contains(&row[row.len() - 1]);
            // The attribute of a huge count is an f64, which the portable target lacks.
            let needs_f64 = ["Poisson", "Binomial"].contains(name) && row[0] > 4e9;
            let is_valid = lowered.map_or_else(|it| needs_f64 && it.kind() == randhlo::ErrorKind::Unsupported, |_| true);
            prop_assert_eq!(is_valid, support(row, most).is_some() && is_probability, "{} on {:?}", name, row);
        });
    }
}
