//! Tries each feature that the rules use on a small module, to find what a backend lacks or gets wrong.
//!
//! Each probe is lowered without the features that have failed before it, so one fault is blamed once.

use super::{
    answer::agree,
    probes::{PROBES, Probe, SIZE},
    report::{Report, Verdict},
    runner::{self, Runner},
};
use crate::cli::output;
use anyhow::{Result, bail};
use rand_core::Rng;
use randhlo::{
    Array, Op, Target,
    hlo::{self, ModuleBuilder, Visibility},
    melior::ir::{Location, Module},
    targets::{Backend, WideIntegers},
};
use std::path::Path;

/// A backend that hides no feature from a probe.
const PLAIN: Target =
    Target::new(&Backend { wide_integers: WideIntegers::Fast, is_xla: true, ..Backend::GENERIC });

/// Prints the `--without` that the backend needs, which starts from what it is `known` to lack.
pub fn probe(runner: &Runner, known: &[&str], failures: &Path) -> Result<()> {
    let (mut report, mut without) = (Report::new(PROBES.len(), failures), known.to_vec());
    let mut stream = randhlo::host::ThreeFry::new(0, 0);
    let [x, y] = [(); 2].map(|()| [0; SIZE].map(|_| stream.next_u32().cast_signed()));
    let inputs = [Array::new(&[SIZE], &x)?, Array::new(&[SIZE], &y)?];
    for (place, probe) in PROBES.iter().enumerate() {
        let folder = runner::folder()?;
        let verdict = match probe.lower(&without, &inputs) {
            Err(error) => Verdict::LeftOut(error.to_string()),
            Ok((module, ty)) => match runner
                .run(folder.path(), &module, &inputs, &[ty])
                .and_then(|it| probe.check(&it[0], &x, &y))
            {
                Ok(()) => Verdict::Passed,
                Err(fault) if fault.is::<runner::CannotStart>() => return Err(fault),
                Err(fault) => Verdict::Failed(format!("{fault:#}")),
            },
        };
        let has_failed = matches!(verdict, Verdict::Failed(_));
        report.add(&format!("probe-{}", probe.feature), probe.feature, verdict, folder.path())?;
        if has_failed && place == 0 {
            output::print("the runner cannot even add two vectors, so nothing else was tried\n")?;
            return report.finish();
        }
        without.extend(has_failed.then_some(probe.feature));
    }
    // With `=`, an empty list is still an argument that a shell passes on.
    let separator = if without.is_empty() { '=' } else { ' ' };
    output::print(format!("--without{separator}{}\n", without.join(",")))?;
    report.finish()
}

impl Probe {
    /// The module, and the type of its result.
    fn lower(
        &self,
        without: &[&str],
        inputs: &[Array],
    ) -> randhlo::Result<(String, randhlo::TensorType)> {
        let (context, how) =
            (hlo::context(), Op::new(self.feature).target(PLAIN).without(without.iter().copied()));
        let (location, types) =
            (Location::unknown(&context), [0, 1].map(|it| inputs[it].ty().clone()));
        let (module, mut ty) = (Module::new(location), types[0].clone());
        ModuleBuilder::new(&context, &module).function(
            "main",
            Visibility::Public,
            &types,
            location,
            |builder, x| {
                let results = how.lower(builder, x, |x| Ok(vec![(self.build)(x[0], x[1])]))?;
                ty = results[0].ty().clone();
                Ok(results)
            },
        )?;
        Ok((hlo::print(&module), ty))
    }

    fn check(&self, found: &Array, x: &[i32], y: &[i32]) -> Result<()> {
        for (index, value) in found.values().enumerate() {
            let expected = (self.expect)(x, y, index);
            if !agree(&value, &expected, found.ty().dtype()) {
                bail!("element {index} is {value}, not {expected}");
            }
        }
        Ok(())
    }
}
