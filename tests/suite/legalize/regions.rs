//! Draws that have a key, inside ops that work on scalars.

use super::mlir;
use crate::support::REGISTRY;
use randhlo::{ErrorKind, LegalizeOptions, Target, melior::ir::Module};

const DRAW: &str = r#""randhlo.Uniform"(%key) {shape = []}"#;

fn reduce_with(draw: &str) -> String {
    let types = ": ($key) -> (tensor<f32>, $key)";
    mlir(&format!(
        r#"func.func @main(%x: $x, %zero: tensor<f32>, %key: $key) -> tensor<f32> {{
             %r = "stablehlo.reduce"(%x, %zero) ({{ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
               %u:2 = {draw} {types}
               "stablehlo.return"(%u#0) : (tensor<f32>) -> ()
             }}) {{dimensions = array<i64: 0>}} : ($x, tensor<f32>) -> tensor<f32>
             return %r : tensor<f32>
           }}
           func.func private @outer(%key: $key) -> (tensor<f32>, $key) {{
             %u:2 = func.call @inner(%key) {types}
             return %u#0, %u#1 : tensor<f32>, $key
           }}
           func.func private @inner(%key: $key) -> (tensor<f32>, $key) {{
             %u:2 = {DRAW} {types}
             return %u#0, %u#1 : tensor<f32>, $key
           }}"#
    ))
}

#[test]
fn xla_targets_refuse_them_and_portable_keeps_them() {
    const MESSAGE: &str = "XLA cannot draw inside `stablehlo.reduce`; draw before it";
    for source in [DRAW, "func.call @outer(%key)"].map(reduce_with) {
        let attempt = |target, inline| {
            let options = LegalizeOptions::default().target(target).inline_in_unregistered(inline);
            randhlo::legalize(&REGISTRY, &source, &options)
        };
        for (target, inline) in [(Target::XlaCpu, false), (Target::XlaGpu, true)] {
            let error = attempt(target, inline).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert_eq!(error.to_string(), format!("<input>:3:23: {MESSAGE}"));
        }
        let error = attempt(Target::Portable, false).unwrap().check_runnable().unwrap_err();
        assert!(error.to_string().contains(MESSAGE), "{error}");
    }
    let context = randhlo::hlo::context();
    let mut module = Module::parse(&context, &reduce_with(DRAW)).unwrap();
    let outcome = randhlo::legalize_module(&REGISTRY, &mut module, &LegalizeOptions::default());
    assert!(outcome.unwrap_err().to_string().contains(MESSAGE));
}
