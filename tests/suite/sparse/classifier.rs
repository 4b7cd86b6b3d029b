//! The classifier example.

#[path = "../../../examples/classifier/main.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;

use crate::support::CLIENT;
use example::Progress;

fn error_rate(steps: &[Progress]) -> f64 {
    let (mistakes, rows) = (steps.iter().map(|it| it.mistakes), steps.iter().map(|it| it.rows));
    mistakes.sum::<usize>() as f64 / rows.sum::<usize>() as f64
}

#[test]
fn it_learns_from_merged_minibatches() {
    let history = example::train(&CLIENT, 400, 42).unwrap();
    let (before, after) = (error_rate(&history[..5]), error_rate(&history[360..]));
    assert!(before > 0.5 && after < 0.03, "the error rate went from {before} to {after}");

    assert!(history.iter().all(|step| step.rows == 32 && step.consumed >= 32));
    let examples: usize = history.iter().map(|step| step.consumed).sum();
    assert!(examples > 400 * 36, "only {examples} examples fit in the rows");
}
