//! Keyless draws that a backward pass repeats. tests/python/test_checkpoint.py follows the advice.

use super::{attempt, legalize, main_of, mlir, sample};
use randhlo::ErrorKind;

fn assert_refused(source: &str) {
    let error = attempt(source).map(drop).expect_err(source);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("recomputed, as under jax.checkpoint"), "{error}");
}

/// A module from lines such as `y = draw x`.
fn program(lines: &str) -> String {
    let line = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let op = match words[2] {
            "draw" => r#""randhlo.Dropout"(%) {drop_prob = 0.5, mask = "none"}"#,
            "marked" => {
                r#""randhlo.Dropout"(%) {drop_prob = 0.5, mask = "none", has_side_effect = true}"#
            }
            "layer" => "func.call @layer(%)",
            "fenced" => "func.call @fenced(%)",
            _ => r#""stablehlo.optimization_barrier"(%)"#,
        };
        let op = op.replace("(%)", &format!("(%{})", words[3]));
        format!("%{} = {op} : ($x) -> $x {}\n", words[0], words[4..].concat())
    };
    let function = |name, body| {
        mlir(&format!(
            "func.func private @{name}(%x: $x) -> $x {{ {} return %y : $x }}",
            line(body)
        ))
    };
    main_of(&lines.split(';').map(line).collect::<String>())
        + &function("layer", "y = draw x")
        + &function("fenced", "y = barrier x")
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
fn exports_without_locations_are_refused() {
    assert_refused(&sample("keyless-recomputed.mlir"));
    assert_refused(&sample("keyless-recomputed-in-scan.mlir"));
}

#[test]
fn a_barrier_in_the_function_of_a_draw_or_of_its_call_is_refused() {
    for lines in ["y = draw x; r = barrier y", "b = barrier x; r = layer b"] {
        assert_refused(&program(lines));
    }
}

#[test]
fn a_barrier_that_a_loop_calls_is_refused_since_the_draw_may_be_hoisted() {
    let source = sample("keyless-recomputed-in-scan.mlir");
    let (before, inside) = source.rsplit_once("%1 = stablehlo.custom_call").unwrap();
    let rest = inside.split_once('\n').unwrap().1;
    assert_refused(&format!("{before}%1 = stablehlo.constant dense<true> : tensor<16xi1>\n{rest}"));
}

#[test]
fn a_draw_that_is_marked_or_far_from_the_barrier_is_legalized() {
    for lines in ["y = marked x; b = barrier x; r = marked b", "y = fenced x; r = draw y"] {
        assert!(attempt(program(lines)).expect(lines).added_key());
    }
}
