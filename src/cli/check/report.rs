//! Prints each verdict as it comes, and keeps the files of the cases that fail.

use crate::cli::output;
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};

pub enum Verdict {
    Passed,
    /// A kept op has given values of its own, with the right types and NaNs, and a new key.
    OwnValues,
    /// It needs what the backend is said to lack.
    LeftOut(String),
    Failed(String),
}

/// The error of a check whose report has already said all.
#[derive(Debug, thiserror::Error)]
#[error("some cases failed")]
pub struct SomeFailed;

pub struct Report {
    total: usize,
    passed: usize,
    left_out: usize,
    failed: usize,
    failures: PathBuf,
}

impl Report {
    pub fn new(total: usize, failures: &Path) -> Self {
        Self { total, passed: 0, left_out: 0, failed: 0, failures: failures.into() }
    }

    /// Adds the case `name`, whose files are in `folder`.
    pub fn add(&mut self, name: &str, text: &str, verdict: Verdict, folder: &Path) -> Result<()> {
        let (count, word, note) = match verdict {
            Verdict::Passed => (&mut self.passed, "ok", String::new()),
            Verdict::OwnValues => (&mut self.passed, "ok", ": values of its own".into()),
            Verdict::LeftOut(why) => (&mut self.left_out, "left out", format!(": {why}")),
            Verdict::Failed(cause) => {
                let kept = self.failures.join(name);
                keep(folder, &kept, &cause)
                    .with_context(|| format!("cannot write {}", kept.display()))?;
                (
                    &mut self.failed,
                    "FAILED",
                    format!("\n    {cause}\n    its files are in {}", kept.display()),
                )
            }
        };
        *count += 1;
        let done = self.passed + self.left_out + self.failed;
        output::print(format!("[{done}/{}] {word} {text}{note}\n", self.total))
    }

    pub fn finish(self) -> Result<()> {
        if self.left_out > 0 {
            output::print(format!(
                "{} left out, since they need what the backend lacks\n",
                self.left_out
            ))?;
        }
        output::print(format!("{} passed, {} failed\n", self.passed, self.failed))?;
        if self.failed > 0 {
            return Err(SomeFailed.into());
        }
        ensure!(self.passed > 0, "no case ran, since each needs what the backend lacks");
        Ok(())
    }
}

fn keep(folder: &Path, kept: &Path, cause: &str) -> Result<()> {
    fs::create_dir_all(kept)?;
    // The outputs of an earlier check must not pass for those of a runner that wrote none.
    let _ = fs::remove_file(kept.join(super::runner::OUTPUTS));
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(name) = path.file_name().filter(|_| path.is_file()) {
            fs::copy(&path, kept.join(name))?;
        }
    }
    Ok(fs::write(kept.join("cause.txt"), format!("{cause}\n"))?)
}
