//! A FILE that holds a module.

use anyhow::{Context, Result, ensure};
use randhlo::{LegalizeOptions, Legalized, Registry};
use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const LIMIT: u64 = LegalizeOptions::MAX_BYTES as u64;

pub fn legalize(registry: &Registry, path: &Path, options: LegalizeOptions) -> Result<Legalized> {
    let name = name(path);
    let source = read(path).with_context(|| format!("cannot read {name}"))?;
    Ok(randhlo::legalize(registry, source, &options.file_name(name))?)
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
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
