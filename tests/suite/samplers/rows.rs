//! Categorical's parameters, row by row at run time.

use super::{
    draw, numbers, repeated, results,
    statistics::{LEVEL, fit_classes},
};
use crate::support::{array, snapshot_errors};
use randhlo::{Array, DType};

/// With many ties, and some impossible classes.
fn logits(rows: usize, classes: usize) -> Array {
    let logit =
        |at: usize| if at % 7 == 3 { f32::NEG_INFINITY } else { (at * 37 % 101) as f32 / 32.0 };
    Array::new(&[rows, classes], &Vec::from_iter((0..rows * classes).map(logit))).unwrap()
}

/// The temperature, `top_k`, `top_p` and `min_p`.
const SETTINGS: [[&str; 4]; 8] = [
    ["1", "0", "1", "0"],
    ["0", "7", "0.5", "0"],
    ["0.5", "1", "1", "0"],
    ["2", "50", "0.75", "0.5"],
    ["0.25", "65", "1", "0.25"],
    ["1", "300", "0.25", "0"],
    ["4", "1100", "0.5", "0.75"],
    ["1", "5000", "0.125", "0"],
];
const WIDTHS: [(usize, &str); 3] = [(1200, "three_fry"), (20, "philox"), (70, "mix32")];

/// Categorical on 64 rows, each with the settings that `choose` picks for it.
fn by_row(logits: &Array, algorithm: &str, choose: impl Fn(usize) -> usize) -> Vec<Array> {
    let column = |at: usize| {
        let values = Vec::from_iter((0..64).map(|row| SETTINGS[choose(row) % 8][at])).join(",");
        format!("64x{}={values}", if at == 1 { "i32" } else { "f32" })
    };
    let operands = [0, 1, 2, 3].map(column).join(" ");
    results(&format!("Categorical {operands} algorithm={algorithm}"), std::slice::from_ref(logits))
}

#[test]
fn a_row_that_top_k_does_not_cut_gives_what_the_attributes_give() {
    for (classes, algorithm) in WIDTHS {
        let logits = [logits(64, classes)];
        let found = numbers(&by_row(&logits[0], algorithm, |row| row)[0]);
        for (first, [t, k, p, m]) in SETTINGS.into_iter().enumerate() {
            if t != "0" && (2..classes).contains(&k.parse().unwrap()) {
                continue;
            }
            let line = format!(
                "Categorical temperature={t} top_k={k} top_p={p} min_p={m} algorithm={algorithm}"
            );
            let expected = numbers(&results(&line, &logits)[0]);
            assert!((first..64).step_by(8).all(|row| found[row] == expected[row]), "{line}");
        }
    }
}

#[test]
fn neither_a_row_nor_the_key_depends_on_another_rows_settings() {
    for (classes, algorithm) in WIDTHS {
        let logits = logits(64, classes);
        let mixed = by_row(&logits, algorithm, |row| row);
        let changed = by_row(&logits, algorithm, |row| if row < 32 { 1 } else { row });
        assert_eq!(numbers(&mixed[0])[32..], numbers(&changed[0])[32..]);
        assert_eq!(mixed[1], by_row(&logits, algorithm, |_| 1)[1]);
    }
}

#[test]
fn each_row_draws_from_its_own_top_k() {
    const COUNTS: [usize; 5] = [3, 64, 65, 1030, 0];
    let weights = Vec::from_iter((1..=1100).map(|rank| f64::from(rank).powf(-0.5)));
    let logits = repeated(&Vec::from_iter(weights.iter().map(|it| it.ln())), 4000, DType::F32);
    let counts = Vec::from_iter((0..4000).map(|row| COUNTS[row % 5] as i32));
    let operands = [logits, Array::new(&[4000], &counts).unwrap()];
    let classes = numbers(&results("Categorical top_k=operand", &operands)[0]);
    for (first, count) in COUNTS.into_iter().enumerate() {
        let kept = if count == 0 { &weights } else { &weights[..count] };
        assert!(fit_classes(classes[first..].iter().step_by(5).copied(), kept) > LEVEL, "{count}");
    }
}

#[test]
fn a_top_k_of_0_or_less_keeps_every_class() {
    let logits = [logits(6, 300)];
    for top_k in ["top_k=-1", "i8=-1 top_k=operand", "6xi64=0,-1,-2,-4294967291,0,-1 top_k=operand"]
    {
        assert_eq!(
            results(&format!("Categorical {top_k}"), &logits),
            results("Categorical", &logits)
        );
    }
}

#[test]
fn one_operand_mixes_with_attributes_and_gives_the_same_key() {
    let logits = [logits(6, 300)];
    for (attributes, mixed) in [
        ("top_p=0.5 top_k=5", "6xf32=0.5 top_p=operand top_k=5"),
        ("top_k=100 temperature=2", "i64=100 top_k=operand temperature=2"),
        ("temperature=0 top_k=100", "f16=0 temperature=operand top_k=100"),
    ] {
        let [expected, found] =
            [attributes, mixed].map(|it| results(&format!("Categorical {it}"), &logits));
        assert_eq!(found, expected, "{mixed}");
    }
    assert_eq!(draw("Normal 3xf32=0 mean=5 std=operand"), [5.0; 3]);
}

/// Noise for `top_k` classes of each row takes more runs than noise for its groups.
#[test]
fn an_operand_top_k_agrees_past_a_run_of_mix32() {
    let rows = (1 << 23) / 64 + 100;
    let [expected, found] = ["top_k=64", "i32=64 top_k=operand"]
        .map(|it| draw(&format!("Categorical {rows}x65xf32=0 {it} algorithm=mix32")));
    assert!(found == expected);
}

#[test]
fn min_p_comes_last() {
    let weights = [8.0, 6.0, 3.0, 2.0, 1.0];
    let logits = [repeated(&weights.map(f64::ln), 20_000, DType::F32)];
    // Had min_p come first, top_p would leave only two classes of the three.
    for (filters, kept) in
        [("min_p=0.3", 3), ("min_p=0.3 top_p=0.8", 3), ("min_p=0.2 top_p=0.6", 2), ("min_p=1", 1)]
    {
        let expected = [&weights[..kept], &[0.0; 5][kept..]].concat();
        let classes = numbers(&results(&format!("Categorical {filters}"), &logits)[0]);
        assert!(fit_classes(classes, &expected) > LEVEL, "{filters}");
    }
}

#[test]
fn a_tiny_temperature_decides_between_16_bit_logits() {
    let logits = [repeated(&[11.0, 30.0], 100, DType::F16)];
    assert_eq!(results("Categorical f32=1e-4 temperature=operand", &logits)[0], array("100xi32=1"));
}

#[test]
fn an_invalid_parameter_spoils_only_its_row() {
    let line = "Categorical 5x1xf32=0 5xf32=-1,1,1,1,1 5xi32=0 5xf32=1,-1,nan,1,1 5xf32=0,0,0,2,0";
    assert_eq!(draw(line), [-1.0, -1.0, -1.0, -1.0, 0.0]);
    snapshot_errors(
        "samplers_row_errors",
        "Categorical 8x9xf32 3xf32 top_p=operand
         Categorical 8x9xf32 8x1xf32 temperature=operand
         Categorical 8x9xf32 8xf32 top_k=operand
         Categorical 8x9xf32 8xf32 2x2xi32 top_p=operand min_p=operand 2x2xi32 2x2xi32
         Categorical 8x9xf32 min_p=1.5
         Categorical 8x9xf32 dtype=operand",
    );
}
