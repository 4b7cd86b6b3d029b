//! What `randhlo run` compiles: one op, or the `@main` of a file.

use super::{arguments::Run, input::Input, module::ModuleFile};
use anyhow::{Context, Result, ensure};
use randhlo::{
    LegalizeOptions, Legalized, Op, Registry, Target, TensorType, hlo::quoted, rules::Key,
};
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
    pub lowered_for: Option<Target>,
}

/// What the command line names. It is read once, and may be lowered for more than one target.
pub enum Subject {
    Op(Op),
    File(ModuleFile, LegalizeOptions),
}

impl Subject {
    pub fn open(registry: &Registry, arguments: &Run) -> Result<Self> {
        let (name, options) = (&arguments.op, &arguments.options);
        let is_path = name == "-" || name.contains(['.', '/']) || Path::new(name).is_file();
        if !is_path || registry.contains(name) {
            return Ok(Self::Op(options.op(name)?));
        }
        ensure!(
            options.attributes.is_empty(),
            "--attr is for an op; the placeholders in {name} carry their own attributes"
        );
        let options = options.mode.legalize_options().prefix(&arguments.prefix);
        Ok(Self::File(ModuleFile::read(Path::new(name))?, options.inline_shard_maps(true)))
    }

    /// A program that takes `inputs`, and maybe a key after them.
    pub fn lower(
        &self,
        registry: &Registry,
        inputs: &mut [Input],
        target: Target,
    ) -> Result<Program> {
        let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        match self {
            Self::Op(op) => Program::of_op(registry, &op.clone().target(target), &types),
            Self::File(file, options) => {
                let mut legalized = file.legalize(registry, options.clone().target(target))?;
                if !legalized.is_static() {
                    legalized = refined(&legalized, inputs, &types, options)
                        .with_context(|| format!("cannot run {}", file.name))?;
                }
                Program::of_file(file.name.clone(), legalized, &types)
            }
        }
    }
}

impl Program {
    fn of_op(registry: &Registry, op: &Op, inputs: &[TensorType]) -> Result<Self> {
        let lowered = randhlo::lower(registry, op, inputs)?;
        let is_static = lowered.results().iter().all(|(_, ty)| ty.is_static());
        ensure!(is_static, "{}: to run it, write its sizes in `shape`", op.name());
        let has_key = registry.signature(op.name())?.has_key();
        let results = lowered.results().iter().map(|(name, ty)| (name.to_string(), ty.clone()));
        Ok(Self {
            text: lowered.text().to_owned(),
            operands: lowered.operands().iter().map(|(_, ty)| ty.clone()).collect(),
            results: results.collect(),
            takes_key: has_key,
            returns_key: has_key,
            file: None,
            lowered_for: Some(op.chosen_target()),
        })
    }

    fn of_file(file: String, legalized: Legalized, inputs: &[TensorType]) -> Result<Self> {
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
            lowered_for: legalized.target(),
            text: legalized.into_text(),
            file: Some(file),
        })
    }
}

/// The module for inputs of these sizes.
fn refined(
    legalized: &Legalized,
    inputs: &mut [Input],
    types: &[TensorType],
    options: &LegalizeOptions,
) -> Result<Legalized> {
    let operands = legalized.operands()?;
    let takes_key = operands.last().is_some_and(Key::is_type);
    check_inputs(types, operands, takes_key)?;
    let mut known = vec![];
    let without_key = operands.len() - usize::from(takes_key);
    for (place, input) in inputs.iter_mut().enumerate().take(without_key) {
        known.extend(input.sizes()?.map(|sizes| (place, sizes)));
    }
    Ok(legalized.refined(&[types, &operands[types.len()..]].concat(), &known, options)?)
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
        let given = quoted(input);
        ensure!(input.may_equal(operand), "argument {index} of @main is {operand}, got {given}");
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
