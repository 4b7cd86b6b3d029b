//! `randhlo run`.

use crate::{arguments::Run, display, input::Input, npy, output};
use anyhow::{Result, ensure};
use randhlo::{
    Array, Registry, TensorType,
    runtime::{self, Buffer, Client},
};

/// A module ready to compile.
struct Program {
    text: String,
    operands: Vec<TensorType>,
    results: Vec<(String, TensorType)>,
    /// Whether the last operand and the last result are a key.
    has_key: bool,
}

pub fn run(registry: &Registry, arguments: &Run) -> Result<()> {
    let mut inputs: Vec<_> =
        arguments.inputs.iter().map(|text| Input::open(text)).collect::<Result<_>>()?;
    let program = lower_op(registry, arguments, &inputs)?;
    if inputs.len() < program.operands.len() {
        inputs.push(Input::Ready(Array::key(arguments.seed.unwrap_or(0))));
    } else if arguments.seed.is_some() {
        ensure!(!program.has_key, "the key is given both as an input and by --seed");
        eprintln!("warning: --seed has no effect, because {} takes no key", arguments.op);
    }

    let results = execute(&program, inputs, arguments)?;
    let named: Vec<_> = program.results.into_iter().map(|(name, _)| name).zip(results).collect();
    match &arguments.output {
        Some(path) => output::write_file(path, |file| npy::write_npz(file, &named)),
        None => output::print(
            named.iter().map(|(name, array)| display::result(name, array)).collect::<String>(),
        ),
    }
}

fn lower_op(registry: &Registry, arguments: &Run, inputs: &[Input]) -> Result<Program> {
    let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
    let lowered = randhlo::lower(registry, &arguments.options.op(&arguments.op)?, &types)?;
    Ok(Program {
        text: lowered.text().to_owned(),
        operands: lowered.operands().iter().map(|(_, ty)| ty.clone()).collect(),
        results: lowered
            .results()
            .iter()
            .map(|(name, ty)| (name.to_string(), ty.clone()))
            .collect(),
        has_key: registry.signature(&arguments.op)?.has_key(),
    })
}

fn execute(program: &Program, inputs: Vec<Input>, arguments: &Run) -> Result<Vec<Array>> {
    check_memory(program, 0)?;
    let client = Client::with_plugin(&runtime::find_plugin(arguments.plugin.as_deref())?, &[])?;
    let executable = client.compile(&program.text)?;
    check_memory(program, executable.memory_use()?.scratch)?;

    let device = client.default_device();
    let upload = |input: Input| Ok(device.upload(&input.read()?)?);
    let mut operands: Vec<_> = inputs.into_iter().map(upload).collect::<Result<_>>()?;
    // Without a key every step gives the same results.
    for _ in (1..arguments.steps).take_while(|_| program.has_key) {
        let key = executable.execute(&device, &operands)?.pop();
        operands.pop();
        operands.extend(key);
    }
    let results = executable.execute(&device, operands)?;
    Ok(results.into_iter().map(|buffer| Buffer::download(&buffer)).collect::<Result<_, _>>()?)
}

/// On the CPU the device's memory is the host's. It holds every tensor, and one more while copying.
fn check_memory(program: &Program, scratch: u64) -> Result<()> {
    let types = program.operands.iter().chain(program.results.iter().map(|(_, ty)| ty));
    let Some(largest) = types.clone().max_by_key(|ty| ty.bytes()) else { return Ok(()) };
    let tensors = types.fold(0u64, |total, ty| total.saturating_add(ty.bytes() as u64));
    let needed = tensors.saturating_add(scratch.max(largest.bytes() as u64));
    Ok(runtime::check_memory(&format!("this run, with a tensor of `{largest}`,"), needed)?)
}
