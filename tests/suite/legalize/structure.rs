//! What happens to the rest of the module.

use super::{legalize, legalize_with, line_with, main_of, mlir, run, sample, verified};
use crate::support::{array, snapshot};
use randhlo::{Array, Emit, LegalizeOptions};

fn dropout(results: &str, p: f64) -> String {
    let ty = "($x, $key) -> ($x, $mask, $key)";
    format!("%{results}:3 = \"randhlo.Dropout\"(%x, %key) {{drop_prob = {p:?}}} : {ty}\n")
}

fn functions(module: &str) -> Vec<&str> {
    let headers = module.lines().filter(|line| line.contains("func.func"));
    headers.map(|line| line.split(['@', '(']).nth(1).unwrap()).collect()
}

#[test]
fn a_whole_module_is_pinned() {
    let options = LegalizeOptions::default().emit(Emit::Native);
    let legalized = legalize_with(sample("one-branch-case.mlir"), &options.pretty(true));
    let main = legalized.text().split("  func.func private").next().unwrap();
    snapshot("legalize_one_branch_case", main);
}

#[test]
fn equal_placeholders_share_a_function() {
    let legal =
        legalize(main_of(&[dropout("a", 0.5), dropout("b", 0.25), dropout("r", 0.5)].concat()));
    assert_eq!(legal.matches("call @randhlo_Dropout(").count(), 2);
    assert_eq!(legal.matches("call @randhlo_Dropout_1(").count(), 1);
    assert_eq!(legal.matches("private @randhlo_Dropout").count(), 2);
}

#[test]
fn our_names_avoid_the_modules_own() {
    let plain = legalize(main_of(&dropout("r", 0.5)));
    let taken = functions(&plain).into_iter().skip(1);
    let clashes: String =
        taken.map(|name| format!("\nfunc.func private @{name}() {{ return }}")).collect();
    let legal = legalize(main_of(&dropout("r", 0.5)) + &clashes);
    assert_eq!(functions(&legal).len(), 2 * functions(&plain).len() - 1);
    let inputs = [array("8xf32=1"), Array::key(1)];
    assert_eq!(run(&legal, &inputs), run(&plain, &inputs));
}

#[test]
fn attributes_locations_and_resources_stay() {
    let legal = legalize(mlir(
        r#"module @model attributes {my.tag = "é\22"} {
             func.func @main(%x: $x {mhlo.sharding = "{replicated}"} loc("input"), %key: $key) {
               %w = "other.weights"() <{value = dense_resource<weights> : tensor<i32>}> : () -> $int
               %r:3 = "stablehlo.custom_call"(%x, %key) <{call_target_name = "randhlo.Dropout"}>
                 {mhlo.backend_config = {drop_prob = 0.5}, mhlo.sharding = "{maximal device=1}", note = 3}
                 : ($x, $key) -> ($x, $mask, $key) loc("model.py":7:3)
               "other.op"(%r#0) <{setting = #other<"x">}> : ($x) -> ()
               return
             }
           }
           {-# dialect_resources: { builtin: { weights: "0x0400000007000000" } } #-}"#,
    ));
    for part in [
        r#"module @model attributes {lowering.target = "xla-cpu", my.tag = "\C3\A9\22"}"#,
        r#"{mhlo.sharding = "{replicated}"} loc("input")"#,
        r#""other.op"(%1#0) <{setting = #other<"x">}>"#,
        r#"weights: "0x0400000007000000""#,
    ] {
        line_with(&legal, part);
    }
    let call = line_with(&legal, "call @randhlo_Dropout(");
    assert!(call.contains(r#"{mhlo.sharding = "{maximal device=1}", note = 3 : i64} :"#), "{call}");
    let (alias, _) = line_with(&legal, r#"= loc("model.py":7:3)"#).split_once(' ').unwrap();
    assert!(call.ends_with(&format!("loc({alias})")), "{call}");
}

#[test]
fn only_decompositions_that_nothing_needs_are_removed() {
    let composite = |stub: &str| {
        format!(
            r#""stablehlo.composite"() <{{name = "randhlo.RngBitGenerator", decomposition = @{stub},
                 composite_attributes = {{shape = [4]}}}}> : () -> $bits"#
        )
    };
    let composites = ["dead", "dead", "called", "named", "exported"].map(composite).join("\n");
    let legal = legalize(mlir(&format!(
        r#"func.func @main() {{
             {composites}
             call @called() : () -> ()
             "other.op"() <{{handlers = [@named]}}> : () -> ()
             return
           }}
           func.func private @dead() {{
             call @helper() : () -> ()
             call @shared() : () -> ()
             "randhlo.NotAnOp"() : () -> ()
             return
           }}
           func.func private @helper() {{ call @dead() : () -> () return }}
           func.func private @shared() {{ return }}
           func.func private @called() {{ call @shared() : () -> () return }}
           func.func private @named() {{ return }}
           func.func @exported() {{ return }}
           func.func private @unrelated() {{ return }}"#
    )));
    let mut theirs = functions(&legal);
    theirs.retain(|name| !name.starts_with("randhlo_"));
    assert_eq!(theirs, ["main", "shared", "called", "named", "exported", "unrelated"]);
}

#[test]
fn a_placeholder_inside_another_composite_is_lowered() {
    let outer = main_of(
        r#"%r = "stablehlo.composite"(%x, %key) <{name = "my.layer", decomposition = @layer}> : ($x, $key) -> $x"#,
    );
    let layer = main_of(&dropout("r", 0.5));
    let legal = legalize(outer + &layer.replace("@main", "private @layer"));
    line_with(&legal, "my.layer");
    let inputs = [array("8xf32=1"), Array::key(1)];
    assert_eq!(run(&legal, &inputs), run(&legalize(layer), &inputs));
}

#[test]
fn each_nested_module_gets_functions_and_keys_of_its_own() {
    let keyless =
        main_of(r#"%r:2 = "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> ($x, $mask)"#);
    let keyed = main_of(&dropout("r", 0.5));
    let text = format!("module {{ {keyed} module @a {{ module @b {{ {keyless} }} {keyed} }} }}");
    let legalized = legalize_with(text, &LegalizeOptions::default());
    assert!(!legalized.added_key());
    let legal = verified(legalized.text());
    assert_eq!(legal.matches("private @randhlo_Dropout(").count(), 3);
    line_with(&legal, "%arg2: tensor<2x2xi32>");
}

#[test]
fn a_shard_map_with_calls_in_it_keeps_its_shardings() {
    let source = sample("jax-shard-map.mlir");
    let legal = verified(&legalize(&source));
    for part in ["sdy.mesh", "sdy.manual_computation", "call @relu"] {
        assert_eq!(line_with(&legal, part), line_with(&source, part));
    }
    line_with(&legal, "call @randhlo_Dropout(%arg2, %arg3)");
}
