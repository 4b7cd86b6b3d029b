//! StableHLO's own parser and printer, in a subprocess: jaxlib's, or those of `stablehlo-opt`.

use super::parse;
use crate::{
    Error, ErrorKind, LegalizeOptions,
    legalize::fault::{Fault, Position},
};
use std::{
    env,
    fs::File,
    io::{self, Seek, Write},
    path::PathBuf,
    process::{Command, Output},
};

const SCRIPT: &str = include_str!("convert.py");
/// The script's exit status in a Python without jaxlib.
const NO_JAXLIB: i32 = 69;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    ReadPretty,
    ReadBytecode,
    Print { with_locations: bool },
}

impl Job {
    /// In the spelling of `stablehlo-opt`, which the script takes too.
    fn flags(self, input: &[u8]) -> Vec<&'static str> {
        let mut flags = vec!["--allow-unregistered-dialect"];
        if !matches!(self, Self::Print { .. }) {
            flags.push("--mlir-print-op-generic");
        }
        if self != (Self::Print { with_locations: false }) {
            flags.push("--mlir-print-debuginfo");
        }
        let names_vhlo = || input.windows(5).any(|window| window == b"vhlo\0");
        if self == Self::ReadBytecode && names_vhlo() {
            flags.push("--stablehlo-deserialize");
        }
        flags
    }

    fn without_tool(self) -> Error {
        let need = match self {
            Self::ReadPretty => "this is MLIR text in pretty form, and reading it",
            Self::ReadBytecode => "this is MLIR bytecode or a portable artifact, and reading it",
            Self::Print { .. } => "printing the pretty form",
        };
        let advice = "run `python3 -m pip install jaxlib`, or put `stablehlo-opt` on PATH";
        Error::new(ErrorKind::Unsupported, format!("{need} takes StableHLO's own tools; {advice}"))
    }
}

/// Does `job` with the first tool that is there.
pub fn run(job: Job, input: &[u8], options: &LegalizeOptions) -> Result<String, Fault> {
    let failed = |error: io::Error| Error::input(format!("cannot write a temporary file: {error}"));
    // A pipe would raise SIGPIPE in a C host whenever a tool leaves early.
    let mut file = tempfile::tempfile().map_err(failed)?;
    file.write_all(input).map_err(failed)?;
    let flags = job.flags(input);
    let mut start = |tool: &mut Command| -> Result<_, Error> {
        let stdin = file.rewind().and_then(|()| File::try_clone(&file)).map_err(failed)?;
        Ok(tool.args(&flags).stdin(stdin).output().ok())
    };
    for mut tool in tools(options) {
        match start(&mut tool)? {
            Some(output) if output.status.success() => {
                return Ok(text(job, output, options.name()));
            }
            Some(output) if !is_absent(&output) => return Err(complaint(job, &tool, &output)),
            _ => continue,
        }
    }
    // Stock MLIR can read the bytecode that it wrote. Ours does not try: damaged bytecode crashes it.
    if job == Job::ReadBytecode {
        for stock in ["mlir-opt-22", "mlir-opt"] {
            if let Some(output) = start(&mut Command::new(stock))?.filter(|it| it.status.success())
            {
                return Ok(text(job, output, options.name()));
            }
        }
    }
    Err(job.without_tool().into())
}

fn tools(options: &LegalizeOptions) -> impl Iterator<Item = Command> {
    let ours = dirs::data_dir().map(|data| data.join("randhlo/venv"));
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let environments = ours.into_iter().chain(active.map(PathBuf::from));
    let pythons = (options.python.clone().into_iter())
        .chain(environments.filter(|root| root.is_absolute()).map(|root| root.join("bin/python")))
        .chain(["python3", "python"].map(PathBuf::from));
    let script = |python| {
        let mut command = Command::new(python);
        command.args(["-c", SCRIPT]);
        command
    };
    pythons.map(script).chain([Command::new("stablehlo-opt")])
}

/// 126 and 127 come from a version manager's shim with no Python behind it.
fn is_absent(output: &Output) -> bool {
    matches!(output.status.code(), Some(NO_JAXLIB | 126 | 127))
}

fn text(job: Job, output: Output, name: &str) -> String {
    let mut text = String::from_utf8_lossy(&output.stdout).trim_end().to_owned() + "\n";
    if job == Job::ReadPretty {
        let escaped: String = name.bytes().map(|byte| format!("\\{byte:02X}")).collect();
        for nameless in ["loc(\"-\":", "loc(\"<stdin>\":"] {
            text = text.replace(nameless, &format!("loc(\"{escaped}\":"));
        }
    }
    text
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
        Job::ReadPretty => parse::diagnostic(position(), message),
    }
}
