//! What cannot be lowered, and where the message points.

use super::{attempt, main_of, mlir, sample};
use crate::support::{REGISTRY, snapshot};
use randhlo::LegalizeOptions;

fn report(cases: &[(&str, String)]) -> String {
    let line = |(name, source): &(&str, String)| {
        let error = attempt(source).map(drop).expect_err(name);
        format!("{name}\n  {:?}: {error}\n", error.kind())
    };
    cases.iter().map(line).collect()
}

#[test]
fn placeholders() {
    let lines = r#"
        "randhlo.Dropuot"(%x) : ($x) -> $x
        "stablehlo.composite"(%x) <{name = "randhlo."}> : ($x) -> $x
        "randhlo.Dropout"(%x) : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) <{drop_prob = 0.5, algoritm = "philox"}> : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = 0x7FC00000 : f32} : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = {}} : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = ""} : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = dense<1> : tensor<99999999xi8>} : ($x) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> ($x, $flag)
        "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> ($x, $mask, $key)
        "randhlo.Dropout"(%x, %key) {drop_prob = 0.5} : ($x, $key) -> ($x, $mask)
        "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> (tensor<?x2xf32>, $mask)
        "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> (f32, $mask)
        "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> ($x, $mask, !stablehlo.token)
        "randhlo.Dropout"(%x) ({}) {drop_prob = 0.5} : ($x) -> ($x, $mask)
        "stablehlo.custom_call"(%x) {call_target_name = "randhlo.Dropout", backend_config = "{\22drop_prob\22: 0.5}"} : ($x) -> $x
        "stablehlo.custom_call"(%x) {call_target_name = "randhlo.Dropout", drop_prob = 0.5} : ($x) -> $x
        "stablehlo.custom_call"(%x) {call_target_name = "randhlo.Dropout", backend_config = {drop_prob = 0.5}, mhlo.backend_config = {drop_prob = 1}} : ($x) -> $x
        "randhlo.Dropout"(%x) {drop_prob = 0.5, mhlo.backend_config = {training = false}} : ($x) -> ($x, $mask)
        "stablehlo.composite"(%x) {name = "randhlo.Dropout", composite_attributes = {drop_prob = 0.5}, backend_config = "{training = false}"} : ($x) -> ($x, $mask)
        stablehlo.custom_call @randhlo.Dropout(%x) {backend_config = {drop_prob = 0.5}} : ($x) -> ($x, $mask)
        randhlo.Dropout %x {drop_prob = 0.5} : ($x) -> ($x, $mask)
        "stablehlo.rng"(%x, %x) : ($x, $x) -> $x
        "stablehlo.rng"(%x, %x, %x) {rng_distribution = #stablehlo<rng_distribution CAUCHY>} : ($x, $x, $x) -> $x
        "stablehlo.rng"(%x, %x, %x) {rng_distribution = #stablehlo<rng_distribution NORMAL>} : ($x, $x, $x) -> tensor<?xf32>"#;
    let case = |line| {
        (line, mlir(&format!("func.func @main(%x: $x, %key: $key) {{\n  {line}\n  return\n}}")))
    };
    let cases: Vec<_> = lines.trim().lines().map(str::trim).map(case).collect();
    snapshot("legalize_placeholder_errors", &report(&cases));
}

#[test]
fn draws_that_no_key_can_reach() {
    let draw = r#"%d = "randhlo.RngBitGenerator"() {shape = [4]} : () -> $bits"#;
    let drawing =
        mlir(&format!("\nfunc.func private @f(%x: $x) -> $x {{\n{draw}\nreturn %x : $x\n}}"));
    let call = r#"%r = "stablehlo.select_and_scatter"() ({}, {
        %c = func.call @f(%x) : ($x) -> $x
        "stablehlo.return"() : () -> ()
    }) : () -> $x"#;
    let around = |op: &str, inner: &str| {
        main_of(&format!(
            "%r = \"{op}\"(%x) ({{\n{inner}\n\"stablehlo.return\"(%x) : ($x) -> ()\n}}) : ($x) -> $x"
        ))
    };
    let to_shard = r#"%s = "stablehlo.custom_call"(%x) {call_target_name = "SPMDFullToShardShape"} : ($x) -> $x
        %r = call @f(%s) : ($x) -> $x"#;
    let from_shard = r#"%s = call @f(%x) : ($x) -> $x
        %r = "stablehlo.custom_call"(%s) {call_target_name = "Sharding", mhlo.sharding = "{manual}"} : ($x) -> $x"#;
    let composite =
        r#"%r = "stablehlo.composite"(%x) <{name = "my.layer", decomposition = @f}> : ($x) -> $x"#;
    let cases = [
        ("in a reduce", around("stablehlo.reduce", draw)),
        ("called from a region", main_of(call) + &drawing),
        ("in a shard_map", around("sdy.manual_computation", draw)),
        ("in a shard_map without Shardy", main_of(to_shard) + &drawing),
        ("in such a shard_map with no sharded operand", main_of(from_shard) + &drawing),
        ("in another composite", main_of(composite) + &drawing),
        ("outside a function", mlir(draw)),
        ("in a loop with one region", around("stablehlo.while", draw)),
        (
            "in a function of two blocks",
            main_of(&format!(
                "{draw}\n\"my.jump\"()[^next] : () -> ()\n^next:\n%r = \"my.op\"() : () -> $x"
            )),
        ),
        (
            "in a function that is in no module",
            format!("\"my.kernel\"() ({{{drawing}\n}}) : () -> ()"),
        ),
    ];
    snapshot("legalize_key_errors", &report(&cases));
}

#[test]
fn sources() {
    let generic = sample("dropout-custom-call.generic.mlir");
    let (pretty, located) = (sample("dropout-custom-call.mlir"), sample("jax-locations.mlir"));
    let bad_rate = |text: &str| text.replace("2.500000e-01", "1.5");
    let hidden_call = r#""func.func"() <{sym_name = "main", function_type = () -> ()}> ({
        "my.op"() ({ "func.call"() <{callee = @missing}> : () -> () }) : () -> ()
        "func.return"() : () -> ()
    }) : () -> ()"#;
    let cases = [
        ("a bad rate in generic text", bad_rate(&generic)),
        ("a bad rate in pretty text", bad_rate(&pretty)),
        ("a bad rate in text with locations", bad_rate(&located)),
        (
            "a bad rate at a location without a file",
            bad_rate(&generic).replacen(
                ">)\n    \"func.return",
                ">) loc(unknown)\n    \"func.return",
                1,
            ),
        ),
        ("generic text cut short", generic[..generic.find("\"func.return").unwrap()].into()),
        ("a slip in pretty text", pretty.replace("return %0#0", "return %1#0")),
        ("a call of a missing function", hidden_call.into()),
        ("nothing", "\n// a comment\n".into()),
        ("HLO", "HloModule jit_f, entry_computation_layout={()->f32[]}".into()),
        ("VHLO text", r#""vhlo.func_v1"() : () -> ()"#.into()),
        ("an array that crashes MLIR", "module attributes {a.b = array<index: 1>} {}".into()),
        ("elements that crash MLIR", r#"#a = dense<("", "")> : tensor<!a.b>"#.into()),
        ("a stray letter", "module {} é".into()),
        ("a NUL", "module {\n \0}".into()),
    ];
    snapshot("legalize_source_errors", &report(&cases));

    let nameless = randhlo::legalize(&REGISTRY, bad_rate(&located), &LegalizeOptions::default());
    assert!(nameless.unwrap_err().to_string().starts_with("export.py:"));
}
