//! The ways to write one placeholder.

use super::{legalize, legalize_with, line_with, main_of, mlir, run};
use crate::{
    dropout::reference::dropout,
    support::{REGISTRY, array},
};
use randhlo::{Array, LegalizeOptions, Op, TensorType};

const TYPE: &str = ": ($x, $key) -> ($x, $mask, $key)";

fn inputs() -> [Array; 2] {
    [array("8xf32=1,2,3,4,5,6,7,8"), Array::key(3)]
}

fn expected() -> Vec<Array> {
    dropout(&Op::new("Dropout").attr("drop_prob", 0.5), &inputs())[..1].to_vec()
}

fn dropout_module(name: &str, attributes: &str) -> String {
    main_of(&format!("%r:3 = \"{name}\"(%x, %key) {attributes} {TYPE}"))
}

#[test]
fn every_form_gives_the_same_module() {
    let custom_calls = [
        "mhlo.backend_config = {drop_prob = 0.5 : f32}",
        "backend_config = {drop_prob = 0.5}, api_version = 4 : i32",
        r#"backend_config = "", mhlo.backend_config = {drop_prob = 0.5}, has_side_effect = true"#,
        r#"backend_config = "{drop_prob = 5.0e-01 : f32}""#,
        "backend_config = {drop_prob = 0.5}, mhlo.backend_config = {drop_prob = 0.5 : f32}",
    ];
    let target = |rest| format!(r#"{{call_target_name = "randhlo.Dropout", {rest}}}"#);
    let composite = r#"<{name = "randhlo.Dropout", composite_attributes = {drop_prob = 0.5}}>"#;
    let others = [
        ("mhlo.custom_call", &*target(custom_calls[0])),
        (
            "mhlo.custom_call",
            &target(custom_calls[0]).replace("\"randhlo.Dropout\"", "@randhlo.Dropout"),
        ),
        ("stablehlo.composite", composite),
        ("randhlo.Dropout", "<{drop_prob = 0.5}>"),
        ("randhlo.Dropout", "{drop_prob = 0.5 : bf16}"),
        ("randhlo.Dropout", "{drop_prob = dense<0.5> : tensor<f16>}"),
        ("randhlo.Dropout", r#"{drop_prob = "0.5"}"#),
    ]
    .map(|(name, attributes)| dropout_module(name, attributes));

    let legal = legalize(dropout_module("randhlo.Dropout", "{drop_prob = 0.5}"));
    assert_eq!(run(&legal, &inputs()), expected());
    let custom_calls =
        custom_calls.map(|rest| dropout_module("stablehlo.custom_call", &target(rest)));
    for module in custom_calls.iter().chain(&others) {
        assert_eq!(legalize(module), legal, "{module}");
    }
}

/// A module of one op, with the types that the rule gives for `op`.
fn lone_op(op: &Op, operands: &[&str], attributes: &str) -> String {
    let operands: Vec<TensorType> = operands.iter().map(|ty| ty.parse().unwrap()).collect();
    let lowered = randhlo::lower(&REGISTRY, op, &operands).unwrap();
    let list = |items: Vec<String>| items.join(", ");
    let types = |ports: &[(&str, TensorType)]| {
        list(ports.iter().map(|(_, ty)| format!("tensor<{ty}>")).collect())
    };
    let ports = || lowered.operands().iter();
    let (name, count, results) = (op.name(), lowered.results().len(), types(lowered.results()));
    format!(
        "func.func @main({}) -> ({results}) {{
           %r:{count} = \"randhlo.{name}\"({}) {{{attributes}}} : ({}) -> ({results})
           return {} : {results}
         }}",
        list(ports().map(|(name, ty)| format!("%{name}: tensor<{ty}>")).collect()),
        list(ports().map(|(name, _)| format!("%{name}")).collect()),
        types(lowered.operands()),
        list((0..count).map(|index| format!("%r#{index}")).collect()),
    )
}

#[test]
fn typed_attributes_mean_what_they_say() {
    let check = |op: Op, operands: &[&str], spellings: &[&str]| {
        let inputs: Vec<_> = operands.iter().map(|literal| array(literal)).collect();
        let types: Vec<_> = operands.iter().map(|it| it.split('=').next().unwrap()).collect();
        let mut modules: Vec<_> =
            spellings.iter().map(|it| legalize(lone_op(&op, &types, it))).collect();
        modules.dedup();
        assert_eq!(modules.len(), 1, "{spellings:?}");
        assert_eq!(run(&modules[0], &inputs), crate::support::run(&op, &inputs), "{op}");
    };
    check(
        Op::new("RngBitGenerator").attr("shape", [3, 3]).attr("dtype", "ui8"),
        &["2xui64=1,2"],
        &[
            "shape = [3, 3], dtype = ui8",
            r#"shape = [3 : i32, 3 : index], dtype = "uint8""#,
            "shape = array<i64: 3, 3>, dtype = ui8",
            "shape = array<ui8: 3, 3>, dtype = ui8",
            "shape = dense<3> : tensor<2xi32>, dtype = ui8",
            "shape = dense<[3, 3]> : tensor<2xindex>, dtype = ui8",
            r#"shape = "3x3", dtype = ui8"#,
        ],
    );
    check(
        Op::new("RandInt")
            .attr("shape", [0; 0])
            .attr("dtype", "ui64")
            .attr("low", 1u64 << 63)
            .attr("high", 1i128 << 64),
        &["2xui64=1,2"],
        &[
            "shape = array<i64>, dtype = ui64, low = 9223372036854775808 : ui64, high = 18446744073709551616 : i128",
            r#"shape = dense<> : tensor<0xi64>, dtype = ui64, low = dense<9223372036854775808> : tensor<ui64>, high = "18446744073709551616""#,
        ],
    );
    check(
        Op::new("Dropout").attr("drop_prob", 0.5).attr("broadcast_dims", [-1]),
        &["4x2xf32=1", "2xui64=1,2"],
        &[
            "drop_prob = 0.5, broadcast_dims = [-1 : i8], training",
            "drop_prob = 0.5, broadcast_dims = dense<-1> : tensor<1xsi16>, training = true",
            "drop_prob = 0.5, broadcast_dims = array<i32: 1>, training = 1",
        ],
    );
    check(
        Op::new("FeatureHash").attr("templates", [[0, 1], [2, 0]]),
        &["1x3xui64=5,6,7"],
        &[
            "templates = [[0, 1], array<i32: 2, 0>]",
            "templates = dense<[[0, 1], [2, 0]]> : tensor<2x2xi64>",
        ],
    );
    check(
        Op::new("Uniform").attr("shape", [2]).attr("dtype", "f64").attr("high", 0.1f32),
        &["2xui64=1,2"],
        &["shape = [2], dtype = f64, high = 0.1 : f32"],
    );
}

#[test]
fn a_parameter_can_be_an_operand_with_or_without_the_key() {
    let p = r#"%p = "stablehlo.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>"#;
    let keyed =
        r#"%r:3 = "randhlo.Dropout"(%x, %p, %key) : ($x, tensor<f32>, $key) -> ($x, $mask, $key)"#;
    assert_eq!(run(&legalize(main_of(&format!("{p}\n{keyed}"))), &inputs()), expected());

    let keyless = r#"%r:2 = "randhlo.Dropout"(%x, %p) : ($x, tensor<f32>) -> ($x, $mask)"#;
    let [x, key] = inputs();
    let results = run(&legalize(main_of(&format!("{p}\n{keyless}"))), &[x, Array::key(0), key]);
    assert_eq!(results[..1], expected());
}

#[test]
fn tokens_pass_through() {
    let legal = legalize(main_of(
        r#"%in = "stablehlo.create_token"() : () -> !stablehlo.token
           %out, %r:3 = "randhlo.Dropout"(%in, %x, %key) {drop_prob = 0.5}
             : (!stablehlo.token, $x, $key) -> (!stablehlo.token, $x, $mask, $key)
           %after = "stablehlo.after_all"(%out) : (!stablehlo.token) -> !stablehlo.token"#,
    ));
    assert!(line_with(&legal, "after_all").contains("(%0)"), "{legal}");
    assert_eq!(run(&legal, &inputs()), expected());
}

#[test]
fn results_can_be_one_tuple() {
    let legal = legalize(main_of(
        r#"%all = "randhlo.Dropout"(%x, %key) {drop_prob = 0.5} : ($x, $key) -> tuple<$x, $mask, $key>
           %r = "stablehlo.get_tuple_element"(%all) {index = 0 : i32} : (tuple<$x, $mask, $key>) -> $x"#,
    ));
    assert_eq!(run(&legal, &inputs()), expected());
}

#[test]
fn the_prefix_decides_what_is_a_placeholder() {
    let call =
        |name| format!(r#""stablehlo.custom_call"() {{call_target_name = "{name}"}} : () -> ()"#);
    let module = |name: &str| {
        let others = ["Sharding", "randhlo.Dropout"].map(call).join("\n");
        main_of(&format!("{others}\n%r:3 = \"{name}\"(%x, %key) {{drop_prob = 0.5}} {TYPE}"))
    };
    for (prefix, name) in [("mge.", "mge.Dropout"), ("", "Dropout"), ("s", "sDropout")] {
        let legal = legalize_with(module(name), &LegalizeOptions::default().prefix(prefix));
        for part in ["call @randhlo_Dropout(", "\"Sharding\"", "\"randhlo.Dropout\""] {
            line_with(legal.text(), part);
        }
    }
}

#[test]
fn an_op_without_a_key_adds_none() {
    let text = mlir(
        r#"func.func @main(%dy: $x, %mask: $mask) -> $x {
             %dx = "randhlo.DropoutBackward"(%dy, %mask) {drop_prob = 0.5} : ($x, $mask) -> $x
             return %dx : $x
           }"#,
    );
    let legalized = legalize_with(text, &LegalizeOptions::default());
    assert!(!legalized.added_key());
    let results = run(legalized.text(), &[array("8xf32=1"), array("8xui8=0,1,0,1,1,1,0,0")]);
    assert_eq!(results, [array("8xf32=0,2,0,2,2,2,0,0")]);
}
