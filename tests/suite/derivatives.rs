//! What the registry says of derivatives, as a backend would use it. tests/python checks their values.

use crate::support::{Case, REGISTRY, array, known_cases, run};
use randhlo::{
    Array, Emit, ErrorKind, Op, TensorType,
    rules::{Input, Plan},
};

fn types(arrays: &[Array]) -> Vec<TensorType> {
    arrays.iter().map(|array| array.ty().clone()).collect()
}

fn operands(plan: &Plan, vector: &Array, operands: &[Array], results: &[Array]) -> Vec<Array> {
    let fetch = |input: &Input| match *input {
        Input::Operand(place) => operands[place].clone(),
        Input::Result(place) => results[place].clone(),
        Input::Zeros(place) => array(&format!("{}=0", operands[place].ty())),
        _ => vector.clone(),
    };
    plan.inputs.iter().map(fetch).collect()
}

#[test]
fn result_types_need_no_ir() {
    for line in REGISTRY.signatures().flat_map(|signature| known_cases(signature.name())) {
        let case = Case::new(&line);
        let types = REGISTRY.result_types(&case.op, &types(&case.inputs())).unwrap();
        assert_eq!(types, case.lower(Emit::Fused).unwrap().results(), "{line}");
    }
}

#[test]
fn every_declared_derivative_lowers_in_both_directions() {
    let mut lowered = 0;
    for name in REGISTRY.signatures().map(|signature| signature.name()) {
        for case in known_cases(name).map(|line| Case::new(&line)) {
            let given = case.inputs();
            let like = |ty: &TensorType| array(&format!("{ty}=0"));
            let results = REGISTRY.result_types(&case.op, &types(&given)).unwrap();
            let results: Vec<_> = results.iter().map(|(_, ty)| like(ty)).collect();
            let is_float = |result: &&Array| result.ty().dtype().range().is_none();
            let first = results.iter().find(is_float).unwrap_or(&results[0]);
            let names = REGISTRY.signature(name).unwrap().bind(&case.op, given.len()).unwrap();
            for (place, (operand, _)) in names.iter().enumerate() {
                if !REGISTRY.derivatives(name).unwrap().iter().any(|(own, _)| own == operand) {
                    continue;
                }
                let Some(plan) = REGISTRY.tangent(&case.op, &types(&given), place).unwrap() else {
                    continue;
                };
                let inner = operands(&plan, &given[place], &given, &results);
                let tangent =
                    &REGISTRY.result_types(&plan.op, &types(&inner)).unwrap()[plan.gives].1;
                assert_eq!(tangent.shape(), first.ty().shape(), "{}", plan.op);
                if let Some(slot) = plan.inputs.iter().position(|&input| input == Input::Vector) {
                    let back = REGISTRY.transposed(&plan.op, &types(&inner), slot).unwrap();
                    let outer = types(&operands(&back, first, &inner, &[]));
                    assert_eq!(
                        REGISTRY.result_types(&back.op, &outer).unwrap()[back.gives].1,
                        *given[place].ty()
                    );
                }
                lowered += 1;
            }
        }
    }
    assert!(lowered > 50, "{lowered}");
}

#[test]
fn a_backend_runs_a_slope_and_the_slope_of_that() {
    let (op, given) = (Op::new("Exponential"), [array("2xf32=2,4"), Array::key(1)]);
    let results = run(&op, &given);
    let plan = REGISTRY.tangent(&op, &types(&given), 0).unwrap().unwrap();
    let inner = operands(&plan, &given[0], &given, &results);
    let x = results[0].to_vec::<f32>().unwrap();
    assert_eq!(run(&plan.op, &inner)[0].to_vec::<f32>().unwrap(), [-x[0] / 2.0, -x[1] / 4.0]);

    let next = REGISTRY.tangent(&plan.op, &types(&inner), 1).unwrap().unwrap();
    assert_eq!(run(&next.op, &inner)[0].to_vec::<f32>().unwrap(), [x[0] / 4.0, x[1] / 16.0]);
}

#[test]
fn what_has_no_derivative_is_named() {
    let case = Case::new("CachePrune 2xf32=1 2xi1=1");
    let error = REGISTRY.tangent(&case.op, &types(&case.inputs()), 0).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Unsupported, "CachePrune has no derivative in `cache`".into())
    );
    assert!(REGISTRY.transposed(&case.op, &types(&case.inputs()), 2).is_err());
}
