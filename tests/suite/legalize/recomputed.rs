//! Keyless draws that a backward pass repeats. tests/python/test_checkpoint.py follows the advice.

use super::{attempt, legalize, main_of, mlir, sample};
use randhlo::ErrorKind;

fn assert_refused(source: &str) {
    let error = attempt(source).map(drop).expect_err(source);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("has no key and is recomputed"), "{error}");
}

/// A module from lines such as `y = draw x`.
fn program(lines: &str) -> String {
    let line = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let op = match words[2] {
            "draw" => r#""randhlo.Dropout"(%) {drop_prob = 0.5, mask = "none"}"#,
            "rarely" => r#""randhlo.Dropout"(%) {drop_prob = 0.1, mask = "none"}"#,
            "layer" => "func.call @layer(%)",
            "barrier" => r#""stablehlo.optimization_barrier"(%)"#,
            "flip" => r#""stablehlo.reverse"(%) <{dimensions = array<i64: 0>}>"#,
            "stay" => r#""stablehlo.reverse"(%) <{dimensions = array<i64>}>"#,
            name => &format!(
                r#""stablehlo.map"(%) ({{ ^bb0(%e: tensor<f32>):
                     %f = "stablehlo.{name}"(%e) : (tensor<f32>) -> tensor<f32>
                     "stablehlo.return"(%f) : (tensor<f32>) -> ()
                   }})"#
            ),
        };
        let op = op.replace("(%)", &format!("(%{})", words[3]));
        format!("%{} = {op} : ($x) -> $x {}\n", words[0], words[4..].concat())
    };
    let layer = format!(
        "func.func private @layer(%x: $x) -> $x {{ {} return %y : $x }}",
        line("y = draw x")
    );
    main_of(&lines.split(';').map(line).collect::<String>()) + &mlir(&layer)
}

#[test]
fn the_checkpoint_of_jax_is_refused_with_and_without_its_scope() {
    let source = sample("keyless-under-checkpoint.mlir");
    assert_refused(&source);
    assert_refused(&source.replace("rematted_computation", "other"));
}

#[test]
fn a_location_on_the_draw_or_on_a_call_is_enough() {
    assert_refused(&program(r#"r = draw x loc("checkpoint/rematted_computation/ffi_call")"#));
    assert_refused(&program(r#"r = layer x loc(fused["a","rematted_computation/jit(layer)"])"#));
    legalize(program(r#"r = draw x loc("rematted_computation/train.py":1:1)"#));
}

#[test]
fn the_same_expression_behind_a_barrier_is_refused() {
    for lines in [
        "y = draw x; b = barrier x; r = draw b",
        "b = barrier x; y = layer b; r = layer x",
        "h = flip x; y = draw h; b = barrier x; i = flip b; r = draw i",
        "h = tanh x; y = layer h; b = barrier x; i = tanh b; r = layer i",
    ] {
        assert_refused(&program(lines));
    }
}

#[test]
fn other_draws_around_a_barrier_are_legalized() {
    for lines in [
        "y = draw x; b = barrier y; r = draw b",
        "y = layer x; b = barrier y; r = layer b",
        "b = barrier x; y = draw b; r = draw b",
        "y = draw x; b = barrier x; r = rarely b",
        "y = draw x; z = draw x; w = draw y; b = barrier z; r = draw b",
        "h = flip x; y = draw h; b = barrier x; i = stay b; r = draw i",
        "h = tanh x; y = draw h; b = barrier x; i = sine b; r = draw i",
    ] {
        assert!(attempt(program(lines)).expect(lines).added_key());
    }
}
