//! `randhlo run`.

use super::{
    arguments::Run,
    display,
    input::Input,
    module, npy, output, plugin,
    program::{Program, Subject},
};
use anyhow::{Context, Result, ensure};
use randhlo::{
    Array, Registry, TensorType,
    rules::Key,
    runtime::{self, Buffer, Client, Device},
};

/// XLA follows calls and regions by recursion. The pages are mapped only when touched.
pub const COMPILER_STACK_BYTES: usize = 256 << 20;

pub fn run(registry: &Registry, arguments: &Run) -> Result<()> {
    let mut inputs: Vec<_> =
        arguments.inputs.iter().map(|text| Input::open(text)).collect::<Result<_>>()?;
    let (subject, chosen) = (Subject::open(registry, arguments)?, arguments.options.mode.target);
    // Bad input is the same for every target, and is reported before a plugin is needed.
    let mut program = subject.lower(registry, &mut inputs, chosen.unwrap_or_default())?;
    let given = inputs.len();
    if let Some(key) = program.operands.get(given) {
        inputs.push(Input::Ready(seed_key(arguments.seed.unwrap_or(0), key)?));
    } else if arguments.seed.is_some() {
        ensure!(!program.takes_key, "the key is given both as an input and by --seed");
        output::warn(format!("--seed has no effect, because {} takes no key", arguments.op));
    }
    let extension = arguments.output.as_ref().and_then(|path| path.extension());
    ensure!(extension.is_none_or(|it| it != "npy"), "results are saved as an .npz, not as a .npy");
    if arguments.steps > 1 && program.file.is_some() && !program.returns_key {
        output::warn("--steps has no effect unless @main's last argument and result are a key");
    }

    Footprint::of(&program).check_host()?;
    tensor_types(&program).try_for_each(check_empty)?;

    let client = plugin::client(&arguments.plugin)?;
    let target = chosen.unwrap_or(client.target());
    if target != chosen.unwrap_or_default() {
        program = subject.lower(registry, &mut inputs[..given], target)?;
    }
    drop(subject);
    let name = program.file.as_ref().unwrap_or(&arguments.op);
    module::warn_of_target(name, program.lowered_for, target);
    module::warn_of_emit(arguments.options.mode.legalize_options().target(target).ignores_emit());

    let results = execute(&client, &program, inputs, arguments)?;
    let mut named: Vec<_> =
        program.results.into_iter().map(|(name, _)| name).zip(results).collect();
    if arguments.output.is_some() {
        named = named
            .into_iter()
            .map(|(name, it)| Ok((name, npy::widened(it)?)))
            .collect::<Result<_>>()?;
    }
    match arguments.output.as_deref() {
        Some(path) if path == "-" => {
            let mut archive = vec![];
            npy::write_npz(&mut archive, &named)?;
            output::print(archive)
        }
        Some(path) => output::write_file(path, |file| npy::write_npz(file, &named)),
        None => output::print(
            named.iter().map(|(name, array)| display::result(name, array)).collect::<String>(),
        ),
    }
}

/// The state (key `seed`, counter 0) in any of a key's types. In a batch, the seeds count up.
fn seed_key(seed: u64, ty: &TensorType) -> Result<Array> {
    runtime::check_memory("the keys", ty.bytes() as u64)?;
    let (mut bytes, each) = (vec![0; ty.bytes()], Key::default_type().bytes());
    for (index, key) in bytes.chunks_exact_mut(each).enumerate() {
        key.copy_from_slice(Array::key(seed.wrapping_add(index as u64)).bytes());
    }
    Ok(Array::from_bytes(ty.clone(), bytes)?)
}

fn execute(
    client: &Client,
    program: &Program,
    inputs: Vec<Input>,
    arguments: &Run,
) -> Result<Vec<Array>> {
    let (device, footprint) = (client.default_device(), Footprint::of(program));
    footprint.check_device(&device, 0)?;
    let compiled = stacker::grow(COMPILER_STACK_BYTES, || client.compile(&program.text));
    let executable = compiled.with_context(|| match &program.file {
        Some(file) if program.text.contains("sdy.manual_computation") => {
            format!("cannot compile {file}: the mesh of its shard_map has several devices, and `run` uses one device")
        }
        Some(file) => format!("cannot compile {file}, as `randhlo legalize` prints it"),
        None => format!("cannot compile {}", arguments.op),
    })?;
    // A plugin need not say how much scratch a program takes.
    footprint.check_device(&device, executable.memory_use().map_or(0, |memory| memory.scratch))?;

    let upload = |input: Input| Ok(device.upload(&input.read()?)?);
    let mut operands: Vec<_> = inputs.into_iter().map(upload).collect::<Result<_>>()?;
    // Without a key every step gives the same results.
    for _ in (1..arguments.steps).take_while(|_| program.returns_key) {
        let key = executable.execute(&device, &operands)?.pop();
        operands.pop();
        operands.extend(key);
    }
    let results = executable.execute(&device, operands)?;
    Ok(results.into_iter().map(|buffer| Buffer::download(&buffer)).collect::<Result<_, _>>()?)
}

/// What a run holds in memory, in bytes.
struct Footprint {
    what: String,
    operands: u64,
    results: u64,
    largest: u64,
}

impl Footprint {
    fn of(program: &Program) -> Self {
        let add = |total: u64, ty: &TensorType| total.saturating_add(ty.bytes() as u64);
        let largest = tensor_types(program).max_by_key(|ty| ty.bytes());
        Self {
            what: largest
                .map_or("this run".into(), |ty| format!("this run, with a tensor of `{ty}`,")),
            operands: program.operands.iter().fold(0, add),
            results: program.results.iter().map(|(_, ty)| ty).fold(0, add),
            largest: largest.map_or(0, |ty| ty.bytes() as u64),
        }
    }

    /// Whatever the device, the host holds one operand at a time, and in the end every result.
    fn check_host(&self) -> runtime::Result<()> {
        runtime::check_memory(&self.what, self.results.max(self.largest))
    }

    /// The device holds every tensor: first while the host has a copy of one, then with `scratch`.
    fn check_device(&self, device: &Device, scratch: u64) -> runtime::Result<()> {
        let tensors = self.operands.saturating_add(self.results);
        device.check_memory(&self.what, tensors, self.largest)?;
        device.check_memory(&self.what, tensors.saturating_add(scratch), 0)
    }
}

/// XLA prints an empty tensor while it compiles, with a pair of braces for each of its rows.
fn check_empty(ty: &TensorType) -> Result<()> {
    const MAX_ROWS: usize = 1 << 24;
    let sizes = ty.shape().iter().filter_map(|size| size.known()).take_while(|&size| size > 0);
    let rows = sizes.fold(1, usize::saturating_mul);
    ensure!(ty.size() > 0 || rows <= MAX_ROWS, "`{ty}` has {rows} empty rows; the limit is 2^24");
    Ok(())
}

fn tensor_types(program: &Program) -> impl Iterator<Item = &TensorType> + Clone {
    program.operands.iter().chain(program.results.iter().map(|(_, ty)| ty))
}
