//! What other exporters leave in a module, and XLA's plugin misreads or refuses.

use super::{attempt, legalize, legalize_with, run, sample};
use crate::support::{CLIENT, array};
use randhlo::{Array, LegalizeOptions};
use std::{path::Path, process::Command};

#[test]
fn a_layout_changes_no_value() {
    let x = [array("2x3xf32=1,2,3,4,5,6")];
    for (name, expected) in [
        ("arg", "2x3xf32=1,2,3,4,5,6"),
        ("result", "2x3xf32=1,2,3,4,5,6"),
        ("auto", "3x2xf32=1,4,2,5,3,6"),
        ("from-jax", "2x3xf32=1.5,2.5,3.5,4.5,5.5,6.5"),
    ] {
        let source = sample(&format!("layout-{name}.mlir"));
        let legal = legalize(&source);
        assert!(legal.contains("mhlo.layout_mode"));
        for module in [source, legal] {
            assert_eq!(run(&module, &x), [array(expected)], "{module}");
        }
    }

    let file = super::sample_path("layout-result.mlir");
    let mut write = Command::new(Path::new(env!("MLIR_SYS_220_PREFIX")).join("bin/mlir-opt"));
    let bytecode = write.arg("--emit-bytecode").arg(file).output().unwrap().stdout;
    assert_eq!(CLIENT.compile(bytecode).unwrap().run(&x).unwrap(), x);
}

#[test]
fn a_torch_export_runs_with_its_weights() {
    // From the file's resources. With x = 0 a kept element is twice its bias.
    let bias = [0xBEF491B8, 0xBEA98B52, 0xBE530EE8].map(f32::from_bits);
    let legal = legalize(sample("torch-mlir-linear-dropout.mlir"));
    let y = run(&legal, &[array("2x4xf32=0"), Array::key(1)])[0].to_vec::<f32>().unwrap();
    assert!(y.iter().zip(bias.iter().cycle()).all(|(&y, bias)| y == 0.0 || y == 2.0 * bias));
    assert!(y.contains(&0.0) && y.iter().any(|&y| y != 0.0), "{y:?}");
}

fn with_resource(op: &str, ty: &str, entry: &str) -> String {
    format!(
        r#"func.func @main() -> tensor<{ty}> {{
             %w = "{op}.constant"() <{{value = dense_resource<"a w"> : tensor<{ty}>}}> : () -> tensor<{ty}>
             return %w : tensor<{ty}>
           }}
           {{-# dialect_resources: {{ builtin: {{ {entry} }} }} #-}}"#
    )
}

#[test]
fn a_resource_of_any_type_gives_its_values() {
    for literal in [
        "2xbf16=1,-2",
        "2xf16=3,4",
        "3x3xi1=1,0,0,1,1,0,1,0,1",
        "i64=7",
        "200xi8=-1",
        "1xf64=0.1",
        "0xf32=",
    ] {
        let expected = array(literal);
        let hex: String = expected.bytes().iter().map(|byte| format!("{byte:02X}")).collect();
        let entry = format!(r#""a w": "0x08000000{hex}""#);
        for op in ["stablehlo", "arith"] {
            let legal = legalize(with_resource(op, &expected.ty().to_string(), &entry));
            assert_eq!(run(&legal, &[]), std::slice::from_ref(&expected), "{legal}");
        }
    }
}

#[test]
fn a_resource_without_its_data_is_refused() {
    for (ty, hex) in [("4xf32", "0000803F"), ("1xf32", "0000803F0000803F"), ("9xi1", "0101")] {
        let source = with_resource("stablehlo", ty, &format!(r#""a w": "0x04000000{hex}""#));
        let message = attempt(source).map(drop).unwrap_err().to_string();
        assert!(
            message.contains("m.mlir:2:19") && message.contains("does not fit its type"),
            "{message}"
        );
    }
    let elided = attempt(with_resource("stablehlo", "4xf32", "")).unwrap();
    assert!(elided.check_runnable().unwrap_err().to_string().contains("lacks the data"));
}

#[test]
fn a_constant_of_another_dialects_code_stays() {
    let legal = legalize(
        r#"%0 = "arith.constant"() <{value = dense<1> : tensor<i8>}> : () -> tensor<i8>
           %1 = "arith.addi"(%0, %0) : (tensor<i8>, tensor<i8>) -> tensor<i8>
           %2 = "arith.constant"() <{value = 1 : i8}> : () -> i8"#,
    );
    assert_eq!(legal.matches("arith.constant").count(), 2);
}

#[test]
fn a_shard_map_is_inlined_only_over_one_device() {
    let inline = |source: &str| {
        legalize_with(source, &LegalizeOptions::default().inline_shard_maps(true)).into_text()
    };
    let before_shardy = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        %0 = "stablehlo.custom_call"(%x) {call_target_name = "SPMDFullToShardShape", mhlo.sharding = "{manual}"} : (tensor<2xf32>) -> tensor<2xf32>
        %1 = "stablehlo.negate"(%0) : (tensor<2xf32>) -> tensor<2xf32>
        %2 = "stablehlo.custom_call"(%1) {call_target_name = "SPMDShardToFullShape", mhlo.sharding = "{replicated}"} : (tensor<2xf32>) -> tensor<2xf32>
        return %2 : tensor<2xf32>
    }"#;
    assert_eq!(run(&inline(before_shardy), &[array("2xf32=1,2")]), [array("2xf32=-1,-2")]);

    // The shapes do not tell: every device has the whole tensor here.
    let one = sample("one-device-shard-map.mlir");
    let replicated = one.replace(r#""rows"=1"#, r#""rows"=4"#).replace(r#"{"rows"}, {}"#, "{}, {}");
    assert!(inline(&replicated).contains("sdy.manual_computation"));
    assert!(legalize(one).contains("sdy.manual_computation"));
}
