//! StableHLO's own parser and printer, in a subprocess: jaxlib's, or those of `stablehlo-opt`.

use super::parse;
use crate::{
    Error, LegalizeOptions,
    legalize::fault::{Fault, Position},
};
use std::{
    io::{self, Seek, Write},
    process::{Command, Output},
};

const SCRIPT: &str = include_str!("convert.py");
/// The script's exit status in a Python without jaxlib, and those of a version manager's shim with
/// no Python behind it.
const ABSENT: [i32; 3] = [69, 126, 127];

#[derive(Clone, Copy, PartialEq)]
pub enum Job<'a> {
    ReadText,
    ReadBytecode,
    Print {
        with_locations: bool,
    },
    WriteHlo,
    /// For this version of StableHLO, or for the default one.
    WriteArtifact(Option<&'a str>),
    /// For each argument of `@main`, `TYPE=` and maybe its values.
    Refine(&'a [String]),
}

impl<'a> Job<'a> {
    /// In the spelling of `stablehlo-opt`, which the script takes too. The last three are the script's own.
    fn flags(self) -> Vec<&'a str> {
        const GENERIC: &str = "--mlir-print-op-generic";
        const LOCATIONS: &str = "--mlir-print-debuginfo";
        let flags: &[_] = match self {
            Self::ReadText => &[GENERIC, LOCATIONS],
            Self::ReadBytecode => &[GENERIC, LOCATIONS, "--stablehlo-deserialize"],
            Self::Print { with_locations: true } => &[LOCATIONS],
            Self::Print { with_locations: false } => &[],
            Self::WriteHlo => &["--hlo"],
            Self::WriteArtifact(version) => {
                return ["--artifact"].into_iter().chain(version).collect();
            }
            Self::Refine(arguments) => {
                let arguments = arguments.iter().map(String::as_str);
                return [GENERIC, "--refine"].into_iter().chain(arguments).collect();
            }
        };
        flags.into()
    }

    fn without_tool(self) -> Error {
        const INSTALL: &str = "run `python3 -m pip install jaxlib`";
        let need = |what| {
            format!("{what} takes StableHLO's own tools; {INSTALL}, or put `stablehlo-opt` on PATH")
        };
        let message = match self {
            Self::ReadText => need("if this is MLIR text in pretty form, reading it"),
            Self::ReadBytecode => {
                need("this is MLIR bytecode or a portable artifact, and reading it")
            }
            Self::Print { .. } => need("printing the pretty form"),
            Self::WriteHlo => format!("writing HLO takes jaxlib; {INSTALL}"),
            Self::WriteArtifact(_) => {
                format!("writing a portable artifact takes jaxlib; {INSTALL}")
            }
            Self::Refine(_) => format!("making dynamic sizes static takes jaxlib; {INSTALL}"),
        };
        Error::unsupported(message)
    }
}

/// Does `job` with the first tool that is there. With none, the error is `Unsupported`.
pub fn run(job: Job, input: &[u8], options: &LegalizeOptions) -> Result<Vec<u8>, Fault> {
    let failed = |error: io::Error| Error::input(format!("cannot write a temporary file: {error}"));
    // A pipe would raise SIGPIPE in a C host whenever a tool leaves early.
    let mut file = tempfile::tempfile().map_err(failed)?;
    file.write_all(input).map_err(failed)?;
    for mut tool in tools(job, options) {
        let stdin = file.rewind().and_then(|()| file.try_clone()).map_err(failed)?;
        match tool.arg("--allow-unregistered-dialect").args(job.flags()).stdin(stdin).output() {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) if output.status.code().is_none_or(|code| !ABSENT.contains(&code)) => {
                return Err(complaint(job, &tool, &output));
            }
            _ => continue,
        }
    }
    Err(job.without_tool().into())
}

/// [`run`] for a job that gives text.
pub fn text(job: Job, input: &[u8], options: &LegalizeOptions) -> Result<String, Fault> {
    let mut text = String::from_utf8_lossy(&run(job, input, options)?).trim_end().to_owned() + "\n";
    if job == Job::ReadText {
        let escaped: String = options.name().bytes().map(|byte| format!("\\{byte:02X}")).collect();
        for nameless in ["loc(\"-\":", "loc(\"<stdin>\":"] {
            text = text.replace(nameless, &format!("loc(\"{escaped}\":"));
        }
    }
    Ok(text)
}

/// An active virtualenv or conda environment is the `python3` on PATH.
fn tools(job: Job, options: &LegalizeOptions) -> impl Iterator<Item = Command> {
    let ours = dirs::data_dir().map(|data| data.join("randhlo/venv/bin/python"));
    let pythons = [options.python.clone(), ours, Some("python3".into())].into_iter().flatten();
    let script = |python| {
        let mut command = Command::new(python);
        command.args(["-c", SCRIPT]);
        command
    };
    let needs_jaxlib = matches!(job, Job::WriteHlo | Job::WriteArtifact(_) | Job::Refine(_));
    pythons.map(script).chain((!needs_jaxlib).then(|| Command::new("stablehlo-opt")))
}

/// The first `file:line:column: error: message` that the tool wrote.
fn complaint(job: Job, tool: &Command, output: &Output) -> Fault {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let reported = stderr.lines().find_map(|line| line.split_once("error: "));
    let Some((place, message)) = reported.filter(|_| output.status.code().is_some()) else {
        let (tool, last) = (tool.get_program().display(), stderr.lines().next_back());
        let detail = last.map(|line| format!(": {line}")).unwrap_or_default();
        let message = format!("StableHLO's tool in {tool} gave up ({}){detail}", output.status);
        return parse::diagnostic(None, &message);
    };
    let position = || {
        let mut parts = place.trim_end_matches([':', ' ']).rsplitn(3, ':');
        let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Position::new(parts.next()?, line, column)).filter(|_| line > 0)
    };
    match job {
        Job::ReadBytecode => parse::diagnostic(None, &format!("invalid bytecode: {message}")),
        Job::Print { .. } => parse::diagnostic(None, &format!("invalid StableHLO: {message}")),
        Job::WriteHlo => parse::diagnostic(None, &format!("XLA cannot convert it: {message}")),
        Job::WriteArtifact(_) => parse::diagnostic(None, message),
        Job::Refine(_) => parse::diagnostic(None, &format!("its sizes do not work out: {message}")),
        Job::ReadText => parse::diagnostic(position(), message),
    }
}
