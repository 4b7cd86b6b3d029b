//! What the registry finds out without MLIR. tests/suite runs the rules for their values.

use crate::{Op, Registry, Role};
use randhlo_hlo::{DType, TensorType, listing};
use randhlo_targets::{Generator, Target};

fn types(text: &str) -> Vec<TensorType> {
    text.split(' ').map(|ty| ty.parse().unwrap()).collect()
}

#[test]
fn operands_are_bound_by_their_places_and_marks() {
    let registry = Registry::standard();
    let bind = |op: Op, count| registry.signature(op.name()).unwrap().bind(&op, count);
    let (low, high, key) =
        (("low", Role::Parameter), ("high", Role::Parameter), ("key", Role::Key));
    let uniform = || Op::new("Uniform");
    assert_eq!(bind(uniform(), 1).unwrap(), [key]);
    assert_eq!(bind(uniform(), 3).unwrap(), [low, high, key]);
    assert_eq!(bind(uniform().attr("high", "operand"), 2).unwrap(), [high, key]);
    assert_eq!(bind(uniform().attr("shape", ["?"]), 2).unwrap(), [("sizes", Role::Sizes), key]);
    let error = bind(uniform(), 2).unwrap_err().to_string();
    assert_eq!(error, "it takes (key) or (low, high, key), got 2 operands");
}

#[test]
fn a_batch_comes_before_the_axes_of_every_result() {
    let op = Op::new("Dropout").attr("drop_prob", 0.5).attr("mask", "packed").attr("batch_dims", 1);
    let results = Registry::standard().result_types(&op, &types("5x4x16xf32 5x2x2xi32")).unwrap();
    let found = Vec::from_iter(results.into_iter().map(|(_, ty)| ty));
    assert_eq!(found, types("5x4x16xf32 5x4x2xui8 5x2x2xi32"));
}

/// A target changes how an op is computed, and never what it gives.
#[test]
fn every_target_gives_the_same_types_from_another_graph() {
    let registry = Registry::standard();
    let cases = [
        (Op::new("Dropout").attr("drop_prob", 0.1), "64x33xbf16 2x2xi32"),
        (Op::new("Gamma").attr("scale", 2).attr("alpha", "operand"), "?x3xf32 2x2xi32"),
        (Op::new("Categorical").attr("top_k", 5), "4x100xf32 2x2xi32"),
    ];
    for (op, operands) in cases {
        let [cpu, portable] = [Target::XlaCpu, Target::Portable].map(|target| {
            let (op, operands) = (op.clone().target(target), types(operands));
            let graph = listing(&operands, |builder, x| {
                Ok(registry.apply(&op, builder, x)?.into_iter().map(|(_, y)| y).collect())
            });
            (registry.result_types(&op, &operands).unwrap(), graph.unwrap())
        });
        assert_eq!(cpu.0, portable.0, "{op}");
        assert_ne!(cpu.1, portable.1, "{op}");
    }
}

#[test]
fn a_hash_of_the_wrong_type_is_refused() {
    let wide = Generator::of_hash("wide", |counter, key| (counter ^ key).cast(DType::U64));
    let error = Registry::new().register_generator(wide).unwrap_err();
    assert_eq!(error.to_string(), "wide: it must give a ui32 for each counter");
}
