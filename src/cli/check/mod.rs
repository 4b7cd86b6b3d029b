//! `randhlo check`: runs the known answers or the probes on a backend, and reports what it gets wrong.

mod answer;
mod case;
mod law;
mod probe;
mod probes;
mod report;
mod runner;

pub use report::SomeFailed;
pub use runner::run_case;

use super::{arguments::Check, module, output};
use anyhow::{Context, Result, ensure};
use case::Case;
use randhlo::{Registry, Target};
use report::Report;
use runner::Runner;
use std::{ffi::OsString, path::Path, sync::Mutex, thread};

pub fn check(registry: &Registry, arguments: &Check, itself: &[OsString]) -> Result<()> {
    registry.check_options(&arguments.mode.op(""))?;
    arguments.ops.iter().try_for_each(|name| registry.signature(name).map(drop))?;
    let cases = |target: Target| {
        let like =
            |name: &str| arguments.mode.op(name).target(arguments.mode.target.unwrap_or(target));
        module::warn_of_emit(like("").ignores_emit());
        let mut cases = case::all(registry, &like)?;
        cases.retain(|case| {
            arguments.ops.is_empty() || arguments.ops.iter().any(|it| it == case.op.name())
        });
        ensure!(!cases.is_empty(), "these ops have no known answers");
        Ok(cases)
    };
    let without = arguments.mode.without();
    if let Some(folder) = &arguments.export {
        return export(registry, &cases(Target::Portable)?, folder);
    }
    let (runner, target) = Runner::new(arguments, itself)?;
    if arguments.probe {
        return probe::probe(&runner, &without, &arguments.failures);
    }

    let cases = cases(target)?;
    let (report, waiting) =
        (Mutex::new(Report::new(cases.len(), &arguments.failures)), Mutex::new(cases.iter()));
    let work = || -> Result<()> {
        let next = || waiting.lock().expect("no worker panics").next();
        while let Some(case) = next() {
            let folder = runner::folder()?;
            let verdict = case.judge(registry, &runner, &without, folder.path())?;
            report.lock().expect("no worker panics").add(
                &case.name,
                &case.text,
                verdict,
                folder.path(),
            )?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers =
            Vec::from_iter((0..cases.len().min(arguments.jobs.into())).map(|_| scope.spawn(work)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })?;
    report.into_inner().expect("no worker panics").finish()
}

/// Writes a folder for each case that can be lowered.
fn export(registry: &Registry, cases: &[Case], folder: &Path) -> Result<()> {
    let mut written = 0;
    for case in cases {
        match case.lower(registry) {
            Ok(lowered) => {
                let own = folder.join(&case.name);
                case.write(&lowered, &own)
                    .with_context(|| format!("cannot write {}", own.display()))?;
                written += 1;
            }
            Err(error) => output::print(format!("left out  {}: {error}\n", case.text))?,
        }
    }
    output::print(format!("wrote {written} cases to {}\n", folder.display()))
}
