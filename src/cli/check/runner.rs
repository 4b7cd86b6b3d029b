//! Runs a module in another process, so that a crash or a hang fails only its own case.

use crate::cli::{
    arguments::{Check, RunCase},
    npy, plugin,
    run::COMPILER_STACK_BYTES,
};
use anyhow::{Context, Result, bail, ensure};
use randhlo::{Array, Target, TensorType, hlo::quoted};
use std::{
    ffi::OsString,
    fs::{self, File},
    io::Read,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;

const MODULE: &str = "module.mlir";
const INPUTS: &str = "inputs.npz";
pub const OUTPUTS: &str = "outputs.npz";
const LOG: &str = "log.txt";

/// No case can run, so the check ends.
#[derive(Debug, thiserror::Error)]
#[error("cannot start the runner {0}")]
pub struct CannotStart(String);

pub struct Runner {
    command: Vec<OsString>,
    timeout: Duration,
}

impl Runner {
    /// The user's runner or the one for a plugin, and the target that suits it by default.
    pub fn new(arguments: &Check, itself: &[OsString]) -> Result<(Self, Target)> {
        let timeout = Duration::from_secs(arguments.timeout);
        if let Some(line) = &arguments.runner {
            let words = shlex::split(line).filter(|words| !words.is_empty());
            let words =
                words.with_context(|| format!("--runner takes a command, got {}", quoted(line)))?;
            return Ok((
                Self { command: words.into_iter().map(Into::into).collect(), timeout },
                Target::Portable,
            ));
        }
        let target = plugin::client(&arguments.plugin)?.target();
        let mut command = [itself, &["run-case".into()]].concat();
        command
            .extend(arguments.plugin.path.iter().flat_map(|path| ["--plugin".into(), path.into()]));
        command.extend(
            arguments.plugin.options.iter().map(|it| format!("--plugin-option={it}").into()),
        );
        Ok((Self { command, timeout }, target))
    }

    /// The results of `module`, which must have these `types`. The error is the cause of a failed case.
    pub fn run(
        &self,
        folder: &Path,
        module: &str,
        inputs: &[Array],
        types: &[TensorType],
    ) -> Result<Vec<Array>> {
        write_files(folder, module, inputs)?;
        let _ = fs::remove_file(folder.join(OUTPUTS));
        let log = File::create(folder.join(LOG))?;
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .args([MODULE, INPUTS, OUTPUTS].map(|name| folder.join(name)));
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.context(CannotStart(quoted(self.command[0].display())))?;
        match wait(child, self.timeout)? {
            None => bail!(
                "the runner timed out after {} s; --timeout sets the limit",
                self.timeout.as_secs()
            ),
            Some(status) if status.success() => {}
            Some(status) => {
                let verb = if status.code().is_some() { "failed" } else { "crashed" };
                bail!("the runner {verb} ({status}){}", complaint(&folder.join(LOG)))
            }
        }
        ensure!(folder.join(OUTPUTS).exists(), "the runner wrote no outputs");
        let check = |place: usize, found: &TensorType| match types.get(place) {
            Some(ty) if ty != found => bail!("result {place} has the type {found}, not {ty}"),
            Some(_) => Ok(()),
            None => bail!("they hold more than {} results", types.len()),
        };
        let results =
            npy::read_numbered(&folder.join(OUTPUTS), check).context("the runner's outputs")?;
        ensure!(
            results.len() == types.len(),
            "the runner wrote {} results, not {}",
            results.len(),
            types.len()
        );
        Ok(results)
    }
}

/// A place for the files of one case.
pub fn folder() -> Result<TempDir> {
    tempfile::tempdir().context("cannot make a temporary folder")
}

pub fn write_files(folder: &Path, module: &str, inputs: &[Array]) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(MODULE), module)?;
    npy::write_numbered(&folder.join(INPUTS), inputs)
}

/// It is `None` if the time has run out.
fn wait(mut child: Child, timeout: Duration) -> Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(5));
    }
    // What hangs is mostly a compiler that the runner has started. A process group would reach that
    // too, but would hide the runner from a Ctrl-C.
    let mut system = System::new()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    let mut family = vec![Pid::from_u32(child.id())];
    while let Some(parent) = family.pop() {
        let children = system.processes().values().filter(|it| it.parent() == Some(parent));
        family.extend(children.map(|it| it.pid()));
        system.process(parent).map(sysinfo::Process::kill);
    }
    child.wait()?;
    Ok(None)
}

/// The line of a log that most likely names the cause.
fn complaint(log: &Path) -> String {
    const MOST_READ: u64 = 1 << 20;
    const LONGEST: usize = 300;
    let mut bytes = vec![];
    let _ = File::open(log).and_then(|file| file.take(MOST_READ).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let line = text.lines().find(|line| line.contains("error: "));
    let line = line.or_else(|| text.lines().rfind(|line| !line.trim().is_empty()));
    let shown =
        |line: &str| String::from_iter(line.chars().filter(|it| !it.is_control()).take(LONGEST));
    line.map(|line| format!(": {}", shown(line))).unwrap_or_default()
}

/// `randhlo run-case`, the runner for a PJRT plugin.
pub fn run_case(arguments: &RunCase) -> Result<()> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let module = fs::read(&arguments.module).with_context(|| cannot_read(&arguments.module))?;
    let inputs = npy::read_numbered(&arguments.inputs, |_, _| Ok(()))
        .with_context(|| cannot_read(&arguments.inputs))?;
    let client = plugin::client(&arguments.plugin)?;
    let results = stacker::grow(COMPILER_STACK_BYTES, || client.compile(&module))?.run(&inputs)?;
    npy::write_numbered(&arguments.outputs, &results)
        .with_context(|| format!("cannot write {}", arguments.outputs.display()))
}
