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

#[test]
fn each_row_gives_what_the_attributes_give() {
    let settings = [
        ["1", "0", "1", "0"],
        ["0", "7", "0.5", "0"],
        ["0.5", "1", "1", "0"],
        ["2", "50", "0.75", "0.5"],
        ["0.25", "65", "1", "0.25"],
        ["1", "300", "0.25", "0"],
        ["4", "1100", "0.5", "0.75"],
        ["1", "5000", "0.125", "0"],
    ];
    for (classes, algorithm) in [(1200, "three_fry"), (20, "philox"), (70, "mix32")] {
        let (logits, count) = ([logits(64, classes)], settings.len());
        let column = |at: usize| {
            let values = Vec::from_iter((0..64).map(|row| settings[row % count][at])).join(",");
            format!("64x{}={values}", if at == 1 { "i32" } else { "f32" })
        };
        let operands = [0, 1, 2, 3].map(column).join(" ");
        let by_row =
            numbers(&results(&format!("Categorical {operands} algorithm={algorithm}"), &logits)[0]);
        for (first, [t, k, p, m]) in settings.into_iter().enumerate() {
            let line = format!(
                "Categorical temperature={t} top_k={k} top_p={p} min_p={m} algorithm={algorithm}"
            );
            let expected = numbers(&results(&line, &logits)[0]);
            assert!((first..64).step_by(count).all(|row| by_row[row] == expected[row]), "{line}");
        }
    }
}

#[test]
fn one_operand_mixes_with_attributes_and_gives_the_same_key() {
    let logits = [logits(6, 300)];
    for (attributes, mixed) in [
        ("top_p=0.5 top_k=5", "6xf32=0.5 top_p=operand top_k=5"),
        ("top_k=100 temperature=2", "i64=100 top_k=operand temperature=2"),
        ("temperature=0 top_k=100", "1xf16=0 temperature=operand top_k=100"),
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
    let line =
        "Categorical 5x1xf32=0 5xf32=-1,1,1,1,1 5xi32=0,-1,0,0,0 5xf32=1,1,nan,1,1 5xf32=0,0,0,2,0";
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
