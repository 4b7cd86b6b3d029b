//! Modules that were once HLO, whose own attributes describe the arguments and results of `@main`.

use super::{legalize, line_with, mlir, run};
use crate::support::{REGISTRY, array};
use randhlo::{Array, LegalizeOptions, hlo, melior::ir::Module};

/// `@main` draws without a key, and returns the first `results` of (y, mask).
fn module(attributes: &str, results: usize) -> String {
    let [values, types] = [["%r#0", "%r#1"], ["$x", "$mask"]].map(|it| it[..results].join(", "));
    mlir(&format!(
        r#"module attributes {{{attributes}}} {{
             func.func @main(%x: $x) -> ({types}) {{
               %r:2 = "randhlo.Dropout"(%x) {{drop_prob = 0.5}} : ($x) -> ($x, $mask)
               return {values} : {types}
             }}
           }}"#
    ))
}

fn alias(output_index: &str) -> String {
    let parameter = r#"kind = "may_alias", parameter_index = array<i64>, parameter_number = 0"#;
    format!(
        "mhlo.input_output_alias = [{{alias = {{{parameter}}}, output_index = {output_index}}}]"
    )
}

#[test]
fn xla_still_takes_them_once_main_has_a_key() {
    let layouts = |results: &str, tiles: &str| {
        let attributes = format!(
            "@parameter_layouts = [L], @parameter_tiles = [[]], @result_layout = {results}, \
             @result_tiles = {tiles}"
        );
        let layout = "dense<0> : tensor<1xindex>";
        attributes.replace('@', "mhlo.xla_entry_computation_").replace('L', layout)
    };
    let shardings = |output: &str| {
        format!(
            r#"mhlo.spmd_parameters_shardings = ["{{replicated}}"], mhlo.spmd_output_sharding = "{output}""#
        )
    };
    let cases = [
        (alias("array<i64>"), 1),
        (alias("array<i64: 0>"), 2),
        (layouts("[L]", "[[]]"), 1),
        (layouts("[[L, L]]", "[[[], []]]"), 2),
        (shardings("{replicated}"), 1),
        (shardings("{{replicated}, {replicated}}"), 2),
    ];
    let inputs = [array("8xf32=1"), Array::key(1)];
    for (attributes, results) in cases {
        let expected = run(&legalize(module("", results)), &inputs);
        assert_eq!(run(&legalize(module(&attributes, results)), &inputs), expected);
    }
    let sharded = legalize(module(&shardings("{devices=[2]0,1}"), 1));
    line_with(&sharded, r#"output_sharding = "{{devices=[2]0,1}, {replicated}}""#);
}

#[test]
fn they_change_in_the_callers_own_context_too() {
    let context = hlo::context();
    let mut module = Module::parse(&context, &module(&alias("array<i64>"), 1)).unwrap();
    randhlo::legalize_module(&REGISTRY, &mut module, &LegalizeOptions::default()).unwrap();
    line_with(&hlo::print(&module), "output_index = array<i64: 0>");
}
