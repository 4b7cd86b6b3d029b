//! The typed builder: what it refuses, the IR that it leaves, and what its ops compute.

mod errors;
mod narrow;
mod ops;
mod structure;
mod types;

use crate::support::{CLIENT, array};
use randhlo::{
    TensorType,
    hlo::{self, Builder, ModuleBuilder, Tensor, Visibility},
    melior::ir::{Location, Module},
};

type Body = for<'b> fn(Builder<'b>, &[Tensor<'b>]) -> Vec<Tensor<'b>>;

/// A module whose `@main` is `body`, on arguments written as types or as literals.
fn build(arguments: &str, body: Body) -> randhlo::Result<String> {
    let ty = |word: &str| word.split('=').next().unwrap().parse().unwrap();
    let types: Vec<TensorType> = arguments.split_whitespace().map(ty).collect();
    let context = hlo::context();
    let location = Location::new(&context, "model.py", 12, 4);
    let module = Module::new(location);
    let mut builder = ModuleBuilder::new(&context, &module);
    builder.function("main", Visibility::Public, &types, location, |b, x| Ok(body(b, x)))?;
    Ok(hlo::print(&module))
}

/// Runs `body` on PJRT, whose verifier also checks the types that the builder inferred.
#[track_caller]
fn check(inputs: &str, body: Body, results: &str) {
    let arrays = |text: &str| text.split_whitespace().map(array).collect::<Vec<_>>();
    let executable = CLIENT.compile(build(inputs, body).unwrap()).unwrap();
    assert_eq!(executable.run(&arrays(inputs)).unwrap(), arrays(results));
}
