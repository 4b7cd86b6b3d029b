//! Categorical and Multinomial.

use super::{
    draw, numbers, repeated, results,
    statistics::{LEVEL, fit_classes},
};
use randhlo::{Array, DType};

const NEVER: f64 = f64::NEG_INFINITY;

/// What `line` draws from `rows` copies of `row`.
fn draw_rows(line: &str, row: &[f64], rows: usize, dtype: DType) -> Vec<f64> {
    numbers(&results(line, &[repeated(row, rows, dtype)])[0])
}

/// Logits with many ties and some impossible classes. Each is exact in every float type.
fn logits(classes: usize) -> Vec<f64> {
    let logit = |class: usize| (class * 37 % 23) as f64 / 4.0 - 2.0;
    (0..classes).map(|class| if class % 7 == 3 { NEVER } else { logit(class) }).collect()
}

/// The weights after temperature, top-k and top-p, by sorting.
fn filtered(logits: &[f64], temperature: f64, top_k: usize, top_p: f64) -> Vec<f64> {
    let mut order: Vec<_> = (0..logits.len()).collect();
    order.sort_by(|&i, &j| logits[j].total_cmp(&logits[i]));
    order.truncate(if top_k == 0 { logits.len() } else { top_k });
    let weight = |class: usize| (logits[class] / temperature).exp();
    let mut left = top_p * order.iter().map(|&class| weight(class)).sum::<f64>();
    let mut weights = vec![0.0; logits.len()];
    for class in order {
        weights[class] = if left > 0.0 || top_p == 1.0 { weight(class) } else { 0.0 };
        left -= weight(class);
    }
    weights
}

#[test]
fn categorical_follows_the_filtered_softmax() {
    for (classes, temperature, top_k, top_p, dtype) in [
        (5, 1.0, 0, 1.0, DType::F32),
        (64, 2.0, 0, 0.7, DType::F16),
        (65, 1.0, 0, 1.0, DType::BF16),
        (256, 0.5, 0, 1.0, DType::F64),
        (301, 1.0, 0, 0.43, DType::F32),
        (301, 1.0, 0, 1e-9, DType::F32),
        (100, 0.7, 9, 1.0, DType::F32),
        (451, 1.0, 7, 1.0, DType::F32),
        (100, 3.0, 80, 0.81, DType::BF16),
        (12, 1.0, 11, 0.9, DType::F64),
        (12, 1.0, 1000, 1.0, DType::F32),
    ] {
        let line = format!("Categorical temperature={temperature} top_k={top_k} top_p={top_p}");
        let sample = draw_rows(&line, &logits(classes), 20000, dtype);
        let p = fit_classes(sample, &filtered(&logits(classes), temperature, top_k, top_p));
        assert!(p > LEVEL, "{line} on {classes} {dtype}: p = {p:e}");
    }
}

#[test]
fn a_weight_that_is_off_by_one_percent_is_noticed() {
    let (rows, weights, wrong) = (1 << 21, [1.0, 1.0], [1.01, 1.0]);
    let with_replacement = format!("Multinomial num_samples={rows} replacement=true");
    for sample in [
        draw_rows("Categorical", &[0.0, 0.0], rows, DType::F32),
        draw_rows("Multinomial", &weights, rows, DType::F32),
        draw_rows(&with_replacement, &weights, 1, DType::F32),
    ] {
        assert!(
            fit_classes(sample.clone(), &weights) > LEVEL && fit_classes(sample, &wrong) < LEVEL
        );
    }
}

#[test]
fn special_rows_of_logits() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    for classes in [4, 200] {
        let rows = [
            [NEVER; 4],
            [0.0, nan, 1.0, 2.0],
            [-nan, 0.0, 1.0, 2.0],
            [NEVER, NEVER, -3e38, NEVER],
            [1.0, inf, 3e38, NEVER],
        ];
        let padded =
            rows.iter().flat_map(|row| row.iter().copied().chain([NEVER].repeat(classes - 4)));
        let logits =
            Array::from_numbers(format!("5x{classes}xf32").parse().unwrap(), padded).unwrap();
        for filter in ["", "top_k=2", "top_p=0.5", "temperature=0", "temperature=1e-60"] {
            let found = numbers(
                &results(&format!("Categorical {filter}"), std::slice::from_ref(&logits))[0],
            );
            assert_eq!(found, [-1.0, -1.0, -1.0, 2.0, 1.0], "{filter} on {classes} classes");
        }
    }
    let shared = draw_rows("Categorical", &[inf, 0.0, inf], 1000, DType::F32);
    assert!(fit_classes(shared, &[1.0, 0.0, 1.0]) > LEVEL);
    let mut last_two = [NEVER; 203];
    last_two[201..].copy_from_slice(&[-0.0, 0.0]);
    let ends = draw_rows("Categorical top_k=3 top_p=0.4", &last_two, 50, DType::F32);
    assert_eq!(ends, [201.0; 50]);
    assert_eq!(draw("Categorical 4xf32=-1,-0.0,0,0 top_k=1"), [1.0]);
    assert_eq!(draw("Categorical 1x2x2xf16=-inf,-inf,-inf,0 dtype=ui8"), [255.0, 1.0]);
}

/// A running sum in `f32` would stop growing long before the end of these rows.
#[test]
fn among_millions_of_classes_small_weights_count_and_zeros_do_not() {
    let classes = 3_000_000;
    let mut weights = [1e-7f32, 0.0].repeat(classes / 2);
    weights[0] = 0.15;
    weights[classes - 1000..].fill(0.0);
    let cell = |&class: &f64| {
        if class == 0.0 { 0.0 } else { 1.0 + f64::from(weights[class as usize] == 0.0) }
    };
    let input = Array::new(&[1, classes], &weights).unwrap();
    let drawn = numbers(&results("Multinomial num_samples=50000 replacement=true", &[input])[0]);
    assert!(fit_classes(drawn.iter().map(cell), &[0.15, 0.14995, 0.0]) > LEVEL);

    let mut logits = vec![f32::NEG_INFINITY; classes];
    logits[classes - 2] = -1e30;
    let index = &results("Categorical", &[Array::new(&[classes], &logits).unwrap()])[0];
    assert_eq!(numbers(index), [classes as f64 - 2.0]);
}

#[test]
fn multinomial_follows_the_weights_at_any_scale() {
    for (classes, scale, dtype) in [
        (1, 1.0, DType::F16),
        (5, 7e37, DType::F32),
        (100, 1e-30, DType::BF16),
        (129, 1e300, DType::F64),
    ] {
        let row: Vec<_> = (0..classes).map(|class| f64::from((class + 1) % 5) * scale).collect();
        let weights = numbers(&repeated(&row, 1, dtype));
        for (line, rows) in
            [("Multinomial", 20000), ("Multinomial num_samples=5000 replacement=true", 4)]
        {
            let p = fit_classes(draw_rows(line, &row, rows, dtype), &weights);
            assert!(p > LEVEL, "{line} on {classes} {dtype}: p = {p:e}");
        }
    }
}

/// 4 classes are sorted whole, and 30 are first cut to a shortlist.
#[test]
fn ordered_pairs_have_their_exact_probabilities() {
    for (classes, replacement) in [(4, false), (30, false), (4, true)] {
        let weights: Vec<_> = (0..classes).map(|class| (class % 4) as f64).collect();
        let total: f64 = weights.iter().sum();
        let pair = |cell: usize| match (weights[cell / classes], weights[cell % classes]) {
            (first, second) if replacement => first * second,
            _ if cell / classes == cell % classes => 0.0,
            (first, second) => first * second / (total - first),
        };
        let line = format!("Multinomial num_samples=2 replacement={replacement}");
        let sample = draw_rows(&line, &weights, 30000, DType::F32);
        let cells = sample.chunks(2).map(|pair| pair[0] * classes as f64 + pair[1]);
        let expected: Vec<_> = (0..classes * classes).map(pair).collect();
        assert!(fit_classes(cells, &expected) > LEVEL, "{line} on {classes}");
    }
}

/// Tiny weights have logarithms so coarse that most neighbours in the order tie.
#[test]
fn tied_scores_do_not_favour_the_lower_class() {
    let mut weights = vec![1e-37; 300_000];
    weights[0] = 1e38;
    let order = draw_rows("Multinomial num_samples=300000", &weights, 1, DType::F32);
    let ascents = order.windows(2).filter(|pair| pair[0] < pair[1]).count() as f64;
    assert!((ascents - 150_000.0).abs() < 4.5 * (300_000f64 / 12.0).sqrt(), "{ascents} ascents");
}

#[test]
fn special_rows_of_weights() {
    let rows = "5x3xf32=0,0,0,1,-1,1,1,nan,1,1,inf,1,0,0,5";
    for (attributes, last_row) in [
        ("num_samples=1", &[2.0][..]),
        ("num_samples=2 replacement=true", &[2.0, 2.0]),
        ("num_samples=3", &[2.0, -1.0, -1.0]),
    ] {
        let expected = [&vec![-1.0; 4 * last_row.len()], last_row].concat();
        assert_eq!(draw(&format!("Multinomial {rows} {attributes}")), expected, "{attributes}");
    }
}
