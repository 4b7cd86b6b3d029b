//! Dynamic sizes and batches at the front doors. tests/python/test_dynamic.py and test_batch.py hold
//! every op's values to the static op's.

use crate::{
    cli::{command, stdout},
    support::{Case, snapshot_errors, snapshot_ir},
};
use randhlo::Emit;
use std::fs;

/// What `randhlo run` prints for each result, without the result's name.
fn values(line: &str) -> Vec<String> {
    let nameless = |line: &str| line.rsplit(": ").next().unwrap().to_owned();
    stdout(line).lines().map(nameless).collect()
}

fn values_of_module(module: &str, inputs: &str) -> Vec<String> {
    let file = tempfile::Builder::new().suffix(".mlir").tempfile().unwrap();
    fs::write(&file, module).unwrap();
    values(&format!("run {} {inputs}", file.path().display()))
}

#[test]
fn the_ir_is_pinned() {
    snapshot_ir("dynamic_backward", "DropoutBackward ?x4xf32 ?xui8 drop_prob=0.5");
    snapshot_ir("batch_cache_read", "CacheRead 3x2x4xf32 3xi32 batch_dims=1");
}

#[test]
fn bad_input_is_named() {
    snapshot_errors(
        "dynamic_errors",
        "Shuffle 4x?xf32 axis=1
         Categorical 4x?xf32
         Categorical 5x4x?xf32 batch_dims=1
         PagedCacheRead ?x1x2x2xf32 2xi32 2x2xi32
         Dropout 4xf32 ?x2xi32 drop_prob=0.5
         Dropout ?x?xf32 drop_prob=0.5 mask=packed
         DropoutBackward ?x3xf32 ?x4xi1 drop_prob=0.5 mask=bool
         Normal shape=?x4
         Normal 3xi32 2x2xi32 shape=?x4
         Normal 2x2xi32 shape=3 batch_dims=-1
         Normal 2x2xi32 shape=3 batch_dims=3
         Dropout 3x4xf32 5x2x2xi32 drop_prob=0.5 batch_dims=1
         Normal ?xf32 2147483648xf32
         DropoutBackward 8589934593x3xf32 ?xui8 drop_prob=0.5",
    );
}

#[test]
fn hlo_is_refused_for_a_dynamic_size() {
    let output = command("lower Normal ?xf32 f32 --format hlo").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("HLO has only static sizes"));
}

#[test]
fn a_batch_leads_every_result() {
    let lowered = Case::new("Normal 5x2x2xi32 batch_dims=1 shape=[3]").lower(Emit::Fused).unwrap();
    assert!(lowered.text().contains("-> (tensor<5x3xf32>, tensor<5x2x2xi32>)"));
}

#[test]
fn run_refines_jaxs_export_to_its_inputs() {
    for x in ["1x6xf32=2", "5x6xf32=2"] {
        assert_eq!(
            values(&format!("run tests/data/modules/dropout-any-batch.mlir {x} --seed 3")),
            values(&format!("run Dropout {x} --attr drop_prob=0.1 --attr mask=bool --seed 3"))
        );
    }
}

#[test]
fn a_composite_and_stablehlo_rng_take_dynamic_sizes() {
    let composite = r#"func.func @main(%x: tensor<?x3xf32>, %key: tensor<2x2xi32>) -> (tensor<?x3xf32>, tensor<2x2xi32>) {
        %r:2 = "stablehlo.composite"(%x, %key) {name = "randhlo.Dropout", composite_attributes = {drop_prob = 0.5, mask = "none"}}
          : (tensor<?x3xf32>, tensor<2x2xi32>) -> (tensor<?x3xf32>, tensor<2x2xi32>)
        return %r#0, %r#1 : tensor<?x3xf32>, tensor<2x2xi32>
    }"#;
    assert_eq!(
        values_of_module(composite, "5x3xf32=1"),
        values("run Dropout 5x3xf32=1 --attr drop_prob=0.5 --attr mask=none")
    );

    let rng = r#"func.func @main(%a: tensor<f32>, %b: tensor<f32>, %shape: tensor<2xi64>) -> tensor<?x3xf32> {
        %r = "stablehlo.rng"(%a, %b, %shape) {rng_distribution = #stablehlo<rng_distribution NORMAL>}
          : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<?x3xf32>
        return %r : tensor<?x3xf32>
    }"#;
    let inputs = "f32=1 f32=2 2xi64=5,3";
    assert_eq!(values_of_module(rng, inputs), values_of_module(&rng.replace('?', "5"), inputs));
}
