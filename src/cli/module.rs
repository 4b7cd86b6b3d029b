//! A FILE that holds a module.

use super::{
    arguments::{Format, ModuleOutput},
    output,
};
use anyhow::{Context, Result, bail, ensure};
use randhlo::{LegalizeOptions, Legalized, Registry, Target};
use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const LIMIT: u64 = LegalizeOptions::MAX_BYTES as u64;

pub struct ModuleFile {
    pub name: String,
    source: Vec<u8>,
}

impl ModuleFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = if path == "-" { "<stdin>".into() } else { path.display().to_string() };
        refuse_model(path)?;
        let source = read(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, source })
    }

    pub fn legalize(&self, registry: &Registry, options: LegalizeOptions) -> Result<Legalized> {
        Ok(randhlo::legalize(registry, &self.source, &options.file_name(&self.name))?)
    }
}

pub fn write(module: &Legalized, to: &ModuleOutput) -> Result<()> {
    let (version, options) = (to.stablehlo_version.as_deref(), LegalizeOptions::default());
    let is_artifact = to.format == Format::Artifact;
    ensure!(version.is_none() || is_artifact, "--stablehlo-version is for `--format artifact`");
    ensure!(
        !to.pretty || to.format == Format::Mlir,
        "--pretty is for MLIR text, and this --format is binary"
    );
    let path = to.path.as_deref();
    match to.format {
        Format::Mlir => output::write(path, module.text().as_bytes()),
        Format::Hlo => output::write(path, &module.to_hlo(&options)?),
        Format::Artifact => output::write(path, &module.to_artifact(version, &options)?),
    }
}

/// Ops that are lowered already stay as they are, whatever the target in use.
pub fn warn_of_target(file: &str, lowered_for: Option<Target>, in_use: Target) {
    let mut more_particular = Target::ALL.iter().take_while(|&&target| target != in_use);
    if let Some(target) = more_particular.find(|&&target| Some(target) == lowered_for) {
        output::warn(format!(
            "{file} was already lowered for {target}, and may be slow or fail on {in_use}; \
             lower its source again with `--target {in_use}`"
        ));
    }
}

pub fn warn_of_emit(is_ignored: bool) {
    if is_ignored {
        output::warn(
            "`--emit native` has no effect, since rng_bit_generator is being removed; if your \
             backend has that op, add `--keep rng_bit_generator`",
        );
    }
}

/// A framework's own file needs that framework to read it.
fn refuse_model(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let (what, package) = match extension.as_str() {
        "onnx" => ("an ONNX model", "onnx"),
        "pt2" => ("a program from torch.export", "torch"),
        _ => return Ok(()),
    };
    // The folder keeps a name that starts with a dash from being read as an option.
    let is_dashed = path.to_string_lossy().starts_with('-');
    let path = if is_dashed { Path::new(".").join(path) } else { path.into() };
    let for_shell = |path: &Path| -> Result<String> {
        Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
    };
    bail!(
        "{} is {what}, not an MLIR module. Install randhlo[{package}] and convert it:\n  \
         python -m randhlo.{package} {} -o {}",
        path.display(),
        for_shell(&path)?,
        for_shell(&path.with_extension("mlir"))?,
    )
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let check = |size: u64| {
        ensure!(size <= LIMIT, "it is larger than the limit of {} GiB", LIMIT >> 30);
        Ok(())
    };
    let reader: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => {
            let file = File::open(path)?;
            check(file.metadata()?.len())?;
            Box::new(file)
        }
    };
    // A pipe has no size to ask for, and may have no end.
    let mut source = vec![];
    check(reader.take(LIMIT + 1).read_to_end(&mut source)? as u64)?;
    Ok(source)
}
