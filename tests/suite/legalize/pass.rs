//! Legalizing in the caller's own context.

#[path = "../../../examples/legalize.rs"]
mod example;

use super::{legalize, main_of, run, sample};
use crate::support::{REGISTRY, array};
use randhlo::{
    Array, DType, LegalizeOptions, Registry, hlo,
    melior::{
        Context,
        ir::{Module, operation::OperationLike},
        pass::PassManager,
    },
    rules::{Rule, Signature},
};
use std::{cell::RefCell, rc::Rc};

/// Runs the pass, and returns the diagnostics if it fails.
fn run_pass(registry: Registry, context: &Context, module: &mut Module) -> Result<(), String> {
    let messages = Rc::new(RefCell::new(String::new()));
    let collected = Rc::clone(&messages);
    context.attach_diagnostic_handler(move |diagnostic| {
        *collected.borrow_mut() += &diagnostic.to_string();
        true
    });
    let passes = PassManager::new(context);
    passes.add_pass(randhlo::legalize_pass(registry, LegalizeOptions::default()));
    passes.run(module).map_err(|_| messages.take())
}

#[test]
fn the_pass_and_the_function_give_what_the_text_api_gives() {
    let (context, source) = (hlo::context(), sample("mlp-step-custom-call.generic.mlir"));
    let [mut first, mut second] = [(); 2].map(|()| Module::parse(&context, &source).unwrap());
    run_pass(Registry::standard(), &context, &mut first).unwrap();
    randhlo::legalize_module(&REGISTRY, &mut second, &LegalizeOptions::default()).unwrap();
    for module in [first, second] {
        assert_eq!(module.as_operation().to_string().trim_end(), legalize(&source).trim_end());
    }
}

#[test]
fn the_pass_leaves_a_one_branch_case_that_stock_mlir_verifies() {
    let (context, source) = (hlo::context(), sample("one-branch-case.mlir"));
    let mut module = Module::parse(&context, &source).unwrap();
    run_pass(Registry::standard(), &context, &mut module).unwrap();
    assert!(module.as_operation().verify());
    let (inlined, inputs) = (hlo::print(&module), [array("8xf32=1"), Array::key(1)]);
    assert!(!inlined.contains("@randhlo_"), "{inlined}");
    assert_eq!(run(&inlined, &inputs), run(&legalize(source), &inputs));
}

#[test]
fn a_failure_is_reported_and_changes_nothing() {
    let source = main_of(
        r#"%r:2 = "randhlo.Dropout"(%x) {drop_prob = 0.5} : ($x) -> ($x, $mask)
           %s:2 = "randhlo.Dropout"(%x) {drop_prob = 2.0} : ($x) -> ($x, $mask) loc("model.py":7:3)"#,
    );
    let context = hlo::context();
    let mut module = Module::parse(&context, &source).unwrap();
    let before = hlo::print(&module);
    let message = run_pass(Registry::standard(), &context, &mut module).unwrap_err();
    assert!(message.starts_with("model.py:7:3: Dropout: `drop_prob` must"), "{message}");
    assert_eq!(hlo::print(&module), before);
}

#[test]
fn a_rule_that_panics_fails_the_pass() {
    let mut registry = Registry::new();
    let signature =
        Signature::new("Broken", "").operand("x", DType::ARITHMETIC, "").result("y", "");
    registry.register(Rule::new(signature, |_| panic!("on purpose"))).unwrap();
    let context = hlo::context();
    let source = main_of(r#"%r = "randhlo.Broken"(%x) : ($x) -> $x"#);
    let mut module = Module::parse(&context, &source).unwrap();
    assert_eq!(run_pass(registry, &context, &mut module).unwrap_err(), "randhlo-legalize panicked");
}

#[test]
fn the_example_runs() {
    assert_eq!(example::main().map_err(|error| error.to_string()), Ok(()));
}
