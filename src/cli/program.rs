//! What `randhlo run` compiles: one op, or the `@main` of a file.

use crate::{arguments::Run, input::Input, module};
use anyhow::{Context, Result, ensure};
use randhlo::{LegalizeOptions, Registry, TensorType, hlo::quoted, rules::Key};
use std::{collections::HashSet, path::Path};

pub struct Program {
    pub text: String,
    pub operands: Vec<TensorType>,
    pub results: Vec<(String, TensorType)>,
    /// Whether the last operand is a key.
    pub takes_key: bool,
    /// Whether the last result is that key's successor.
    pub returns_key: bool,
    /// The file, if it is from one.
    pub file: Option<String>,
}

impl Program {
    /// A program that takes `inputs`, and maybe a key after them.
    pub fn new(registry: &Registry, arguments: &Run, inputs: &[Input]) -> Result<Self> {
        let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let name = &arguments.op;
        let is_path = name == "-" || name.contains(['.', '/']) || Path::new(name).is_file();
        match is_path && !registry.contains(name) {
            true => Self::of_file(registry, arguments, &types),
            false => Self::of_op(registry, arguments, &types),
        }
    }

    fn of_op(registry: &Registry, arguments: &Run, inputs: &[TensorType]) -> Result<Self> {
        let lowered = randhlo::lower(registry, &arguments.options.op(&arguments.op)?, inputs)?;
        let has_key = registry.signature(&arguments.op)?.has_key();
        let results = lowered.results().iter().map(|(name, ty)| (name.to_string(), ty.clone()));
        Ok(Self {
            text: lowered.text().to_owned(),
            operands: lowered.operands().iter().map(|(_, ty)| ty.clone()).collect(),
            results: results.collect(),
            takes_key: has_key,
            returns_key: has_key,
            file: None,
        })
    }

    fn of_file(registry: &Registry, arguments: &Run, inputs: &[TensorType]) -> Result<Self> {
        let (path, file) = (Path::new(&arguments.op), module::name(Path::new(&arguments.op)));
        ensure!(
            arguments.options.attributes.is_empty(),
            "--attr is for an op; the placeholders in {file} carry their own attributes"
        );
        let options = LegalizeOptions::default().emit(arguments.options.mode.emit);
        let legalized = module::legalize(registry, path, options.prefix(&arguments.prefix))?;
        let cannot_run = || format!("cannot run {file}");
        legalized.check_runnable()?;
        let operands = legalized.operands().with_context(cannot_run)?.to_vec();
        let results = legalized.results().with_context(cannot_run)?;

        let key = operands.last().filter(|ty| Key::is_type(ty));
        let returns_key = key.is_some() && key == results.last().map(|(_, ty)| ty);
        check_inputs(inputs, &operands, key.is_some()).with_context(cannot_run)?;
        Ok(Self {
            results: named(results, returns_key),
            takes_key: key.is_some(),
            returns_key,
            operands,
            text: legalized.into_text(),
            file: Some(file),
        })
    }
}

fn check_inputs(inputs: &[TensorType], operands: &[TensorType], takes_key: bool) -> Result<()> {
    let listed: Vec<_> = operands.iter().map(TensorType::to_string).collect();
    ensure!(
        (operands.len() - usize::from(takes_key)..=operands.len()).contains(&inputs.len()),
        "@main takes ({}){}, got {} input{}",
        listed.join(", "),
        if takes_key { ", where --seed can stand for the last" } else { "" },
        inputs.len(),
        if inputs.len() == 1 { "" } else { "s" },
    );
    for (index, (input, operand)) in inputs.iter().zip(operands).enumerate() {
        ensure!(input == operand, "argument {index} of @main is {operand}, got {}", quoted(input));
    }
    Ok(())
}

/// The module's own names if they tell the results apart, else `result0`, `result1`, and so on.
fn named(results: &[(Option<String>, TensorType)], returns_key: bool) -> Vec<(String, TensorType)> {
    let fallback = |index: usize| match returns_key && index + 1 == results.len() {
        true => "key".to_owned(),
        false => format!("result{index}"),
    };
    // A name becomes a file's name in an .npz, and a line on the terminal.
    let is_plain = |name: &String| {
        name.len() <= 200 && !name.contains(|next: char| next.is_control() || "/\\".contains(next))
    };
    let own = results.iter().map(|(name, _)| name.clone().filter(is_plain)).enumerate();
    let mut names: Vec<_> =
        own.map(|(index, name)| name.unwrap_or_else(|| fallback(index))).collect();
    if names.iter().collect::<HashSet<_>>().len() < names.len() {
        names = (0..results.len()).map(fallback).collect();
    }
    names.into_iter().zip(results.iter().map(|(_, ty)| ty.clone())).collect()
}
