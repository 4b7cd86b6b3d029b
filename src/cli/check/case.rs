//! A call of an op, with what it must give.
//!
//! A line of known_answers.txt or laws.txt is a call as on the command line, then `->` and the
//! [answers](super::answer) or the [law](super::law). An input's values repeat until it is full.

use super::{
    answer::Answer,
    law::Law,
    report::Verdict,
    runner::{self, Runner},
};
use anyhow::{Context, Result, ensure};
use randhlo::{Array, ErrorKind, Lowered, Op, Registry, TensorType, Value};
use std::{fs, path::Path};

const KNOWN_ANSWERS: &str = include_str!("known_answers.txt");
const LAWS: &str = include_str!("laws.txt");

pub struct Case {
    /// The name of its folder.
    pub name: String,
    /// The call.
    pub text: String,
    pub op: Op,
    line: &'static str,
    inputs: Vec<Array>,
    expected: Expected,
}

enum Expected {
    Answers(Vec<Answer>),
    /// The op is kept and draws, so a kernel may give other values. Its laws judge those.
    AnswersOrOwnValues(Vec<Answer>),
    Law(Law),
}

/// The known answers, and the laws of the ops that are kept. `like` says how to lower an op.
pub fn all(registry: &Registry, like: &dyn Fn(&str) -> Op) -> Result<Vec<Case>> {
    let lines =
        |text: &'static str| text.lines().filter(|it| !it.is_empty() && !it.starts_with('#'));
    let op_of = |line: &'static str| line.split(' ').next().unwrap_or_default();
    let laws = Vec::from_iter(lines(LAWS).filter(|line| like(op_of(line)).is_kept()));
    let known = lines(KNOWN_ANSWERS).map(|line| (line, false));
    let parse = |(number, (line, is_law)): (usize, (&'static str, bool))| {
        let (text, outcome) = line.split_once(" -> ").context("a case has a `->`")?;
        let answers = || outcome.split(' ').map(Answer::parse).collect::<Result<Vec<_>>>();
        let expected = match laws.iter().any(|law| op_of(law) == op_of(line)) {
            _ if is_law => Expected::Law(Law::parse(outcome)?),
            true => Expected::AnswersOrOwnValues(answers()?),
            false => Expected::Answers(answers()?),
        };
        let (mut op, mut inputs) = (like(registry.signature(op_of(line))?.name()), vec![]);
        for (name, values) in text.split(' ').filter_map(|word| word.split_once('=')) {
            match name.parse() {
                Ok(ty) => inputs.push(repeated(ty, values)?),
                Err(_) => op = op.attr(name, values.parse::<Value>()?),
            }
        }
        let name = format!("{:03}-{}", number + 1, op.name());
        Ok(Case { name, text: text.into(), op, line, inputs, expected })
    };
    known.chain(laws.iter().map(|&line| (line, true))).enumerate().map(parse).collect()
}

fn repeated(ty: TensorType, values: &str) -> Result<Array> {
    let once: Array = format!("{}x{}={values}", values.split(',').count(), ty.dtype()).parse()?;
    let bytes = once.bytes().iter().cycle().take(ty.bytes()).copied().collect();
    Ok(Array::from_bytes(ty, bytes)?)
}

impl Case {
    pub fn lower(&self, registry: &Registry) -> randhlo::Result<Lowered> {
        let types = Vec::from_iter(self.inputs.iter().map(|input| input.ty().clone()));
        randhlo::lower(registry, &self.op, &types)
    }

    /// Writes what a runner needs, and the line that says what it must give.
    pub fn write(&self, lowered: &Lowered, folder: &Path) -> Result<()> {
        runner::write_files(folder, lowered.text(), &self.inputs)?;
        Ok(fs::write(folder.join("case.txt"), format!("{}\n", self.line))?)
    }

    /// Runs the case in `folder`. `without` is what the backend is said to lack.
    pub fn judge(
        &self,
        registry: &Registry,
        runner: &Runner,
        without: &[&str],
        folder: &Path,
    ) -> Result<Verdict> {
        let lowered = match self.lower(registry) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Ok(Verdict::LeftOut(error.to_string()));
            }
            lowered => lowered?,
        };
        self.write(&lowered, folder)?;
        let types = Vec::from_iter(lowered.results().iter().map(|(_, ty)| ty.clone()));
        let run = |inputs: &[Array]| runner.run(folder, lowered.text(), inputs, &types);
        let names = Vec::from_iter(lowered.results().iter().map(|(name, _)| *name));
        let outcome = match &self.expected {
            Expected::Law(law) => law.judge(&self.inputs, &names, run).map(|()| Verdict::Passed),
            Expected::Answers(answers) => run(&self.inputs)
                .and_then(|found| compare(answers, &names, &found))
                .map(|()| Verdict::Passed),
            Expected::AnswersOrOwnValues(answers) => {
                run(&self.inputs).and_then(|found| match compare(answers, &names, &found) {
                    Ok(()) => Ok(Verdict::Passed),
                    Err(_) => {
                        self.check_own_key(answers, &found)?;
                        answers
                            .iter()
                            .zip(&found)
                            .try_for_each(|(known, own)| known.check_nans(own))?;
                        Ok(Verdict::OwnValues)
                    }
                })
            }
        };
        let lacks = randhlo::targets::Features::parse(without)?;
        let mut own = lowered.operands().iter().chain(lowered.results()).map(|(_, ty)| ty.dtype());
        Ok(match (outcome, own.find(|&dtype| lacks.has_type(dtype))) {
            (Ok(verdict), _) => verdict,
            (Err(fault), _) if fault.is::<runner::CannotStart>() => return Err(fault),
            (Err(_), Some(dtype)) => {
                Verdict::LeftOut(format!("it takes or gives {dtype}, which the backend lacks"))
            }
            (Err(fault), None) => Verdict::Failed(format!("{fault:#}")),
        })
    }

    /// A kernel may advance the key in its own way, wherever ours advances it.
    fn check_own_key(&self, answers: &[Answer], found: &[Array]) -> Result<()> {
        let (given, ours) =
            (self.inputs.last().context("it has a key")?, &answers[answers.len() - 1]);
        ensure!(
            found.last() != Some(given) || ours.check(given).is_ok(),
            "its key does not advance"
        );
        Ok(())
    }
}

fn compare(answers: &[Answer], names: &[&str], found: &[Array]) -> Result<()> {
    let mut results = answers.iter().zip(names).zip(found);
    results.try_for_each(|((answer, name), found)| {
        answer.check(found).with_context(|| format!("`{name}`"))
    })
}
