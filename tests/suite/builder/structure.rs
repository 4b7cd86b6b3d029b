//! MLIR neither merges nor removes ops that it does not know, so the builder must.

use super::{build, check};
use crate::support::snapshot;
use randhlo::{
    hlo::{self, DType::*, ModuleBuilder, Tensor, Visibility},
    melior::ir::{Location, Module, operation::OperationLike},
};

/// The StableHLO ops of a module, in order.
fn ops(text: &str) -> Vec<&str> {
    text.split("\"stablehlo.").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

fn doubled(x: Tensor) -> Tensor {
    x.builder().once("double", &[x], |x| vec![x[0] + x[0]])[0]
}

#[test]
fn repeated_ops_are_merged() {
    let text =
        build("4xf32", |_, x| vec![(x[0] + 1).exp() * (x[0] + 1.0).exp(), x[0] - 1]).unwrap();
    let expected = ["constant", "broadcast_in_dim", "add", "exponential", "multiply", "subtract"];
    assert_eq!(ops(&text), expected);
}

#[test]
fn ops_that_only_look_alike_are_not_merged() {
    check(
        "2xi32=3,4",
        |b, x| {
            let folds = [x[0].sum(&[0]), x[0].reduce(&[0], 0, Tensor::max)];
            [&folds[..], &[b.scalar(0.0, F32), b.scalar(-0.0, F32), b.scalar(0.0, F16)]].concat()
        },
        "i32=7 i32=4 f32=0 f32=-0.0 f16=0",
    );
}

#[test]
fn an_op_that_changes_nothing_is_not_emitted() {
    let text = build("2x3xf32", |b, x| {
        let x = x[0].cast(F32).bitcast(F32).reshape(&[2, 3]).broadcast_to(&[2, 3]);
        vec![b.concatenate(&[x.transpose(&[0, 1]).slice(1, 0..3).pad(0, 0, 0, 9)], 0)]
    });
    assert_eq!(ops(&text.unwrap()), [""; 0]);
}

#[test]
fn dead_ops_go_also_from_regions_and_with_their_functions() {
    let text = build("i32 i1", |_, x| {
        let (_, only_for_a_dead_op) = (doubled(x[0]).abs(), -x[0]);
        let branch = || {
            let _ = only_for_a_dead_op * doubled(x[0]);
            [x[0].sign()]
        };
        x[1].branch(branch, || [x[0]]).into()
    });
    let text = text.unwrap();
    assert_eq!(ops(&text), ["convert", "case", "return", "sign", "return"]);
    assert!(!text.contains("double"), "{text}");
}

/// Equal calls share a function, another type gets its own, and a loop makes its own constants.
#[test]
fn regions_functions_and_locations() {
    let text = build("i32 2xf32", |b, x| {
        let [n] = b.while_loop([x[0] + 1], |[n]| n.lt(x[0]), |[n]| [doubled(n) + 1]);
        vec![doubled(n), doubled(x[1])]
    });
    let text = text.unwrap();
    let ops: Vec<_> = text.lines().filter(|line| line.contains(" -> tensor<")).collect();
    let is_located = |op: &&str| op.ends_with(r#"loc("model.py":12:4)"#) || op.ends_with('{');
    assert!(ops.len() > 8 && ops.iter().all(is_located), "{text}");
    snapshot("builder_structure", &text);
}

#[test]
fn functions_of_one_name_with_other_bodies_stay_apart() {
    check(
        "i32=10",
        |b, x| {
            let add = |n| b.once("add", x, |x| vec![doubled(x[0]) + n])[0];
            vec![add(1), add(2), add(1)]
        },
        "i32=21 i32=22 i32=21",
    );
}

#[test]
fn a_module_keeps_its_symbols_and_a_failed_build_leaves_it_alone() {
    let context = hlo::context();
    let module = Module::parse(&context, "func.func private @double()").unwrap();
    let mut builder = ModuleBuilder::new(&context, &module);
    let mut add = |is_valid: bool| {
        let (types, location) = (["i32".parse().unwrap()], Location::unknown(&context));
        let added = builder.function("main", Visibility::Public, &types, location, |_, x| {
            Ok(vec![if is_valid { doubled(x[0]) } else { doubled(x[0]).exp() }])
        });
        added.map(drop)
    };
    let before = hlo::print(&module);
    assert!(add(false).is_err());
    assert_eq!(hlo::print(&module), before);

    add(true).and_then(|()| add(true)).unwrap();
    let text = hlo::print(&module);
    let definitions = text.lines().filter(|line| line.contains("func.func"));
    let symbols: Vec<_> = definitions.map(|line| line.split(['@', '(']).nth(1).unwrap()).collect();
    assert_eq!(symbols, ["double", "main", "double_1", "main_1"]);
    assert!(module.as_operation().verify());
}
