//! Judges a backend's own kernel, whose values need not be ours.
//!
//! A law is written as points `x:p`: an element of the first result is at most x with probability p. The
//! word `dependent` says that neighbouring elements are so.

use anyhow::{Context, Result, ensure};
use randhlo::Array;

/// How many standard deviations a share may be off. A sound kernel fails a test once in 500 million.
const MOST_DEVIATIONS: f64 = 6.0;

pub struct Law {
    points: Vec<(f64, f64)>,
    has_independent_elements: bool,
}

impl Law {
    pub fn parse(text: &str) -> Result<Self> {
        let points = text.split(' ').filter_map(|word| word.split_once(':'));
        let points = points.map(|(x, p)| Ok((x.parse()?, p.parse()?))).collect::<Result<_>>()?;
        Ok(Self { points, has_independent_elements: !text.contains("dependent") })
    }

    /// Draws with the given key twice, then with the next key and with another seed. The results of `run`
    /// have these `names`.
    pub fn judge(
        &self,
        inputs: &[Array],
        names: &[&str],
        run: impl Fn(&[Array]) -> Result<Vec<Array>>,
    ) -> Result<()> {
        let first = run(inputs)?;
        self.check_shares(&first[0])?;
        if names.get(1) == Some(&"mask") {
            check_mask(&first[0], &first[1])?;
        }
        let (key, others) = inputs.split_last().context("it has a key")?;
        let next = first.last().context("it gives a key")?;
        ensure!(next != key, "its key does not advance");
        // A gradient may draw again in place of keeping the mask.
        ensure!(run(inputs)? == first, "the same key gives other values");

        let low = self.is_low(&first[0]);
        if self.has_independent_elements {
            self.check_independence(&low, &low[1..]).context("neighbouring elements")?;
        }
        for (key, which) in [(next.clone(), "the next key"), (Array::key(7), "another seed")] {
            let again = run(&[others, &[key]].concat())?;
            self.check_shares(&again[0]).with_context(|| format!("with {which}"))?;
            let outcome = self.check_independence(&low, &self.is_low(&again[0]));
            outcome.with_context(|| format!("its draw and that with {which}"))?;
        }
        Ok(())
    }

    fn check_shares(&self, sample: &Array) -> Result<()> {
        ensure!(!sample.numbers().any(f64::is_nan), "it gives a NaN");
        let count = sample.ty().size() as f64;
        for &(x, p) in &self.points {
            let share = sample.numbers().filter(|&it| it <= x).count() as f64 / count;
            let is_likely = (share - p).abs() <= MOST_DEVIATIONS * (p * (1.0 - p) / count).sqrt();
            ensure!(is_likely, "a share of {share:.4} is at most {x}, where the law has {p}");
        }
        Ok(())
    }

    /// The point that parts the law most evenly.
    fn middle(&self) -> (f64, f64) {
        let distance = |point: &&(f64, f64)| (point.1 - 0.5).abs();
        *self
            .points
            .iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .expect("a law has points")
    }

    fn is_low(&self, sample: &Array) -> Vec<bool> {
        sample.numbers().map(|it| it <= self.middle().0).collect()
    }

    fn check_independence(&self, a: &[bool], b: &[bool]) -> Result<()> {
        let (p, count) = (self.middle().1, b.len() as f64);
        let product = |(&a, &b): (&bool, &bool)| (f64::from(a) - p) * (f64::from(b) - p);
        let (covariance, variance) =
            (a.iter().zip(b).map(product).sum::<f64>() / count, p * (1.0 - p));
        let is_likely = covariance.abs() <= MOST_DEVIATIONS * variance / count.sqrt();
        ensure!(is_likely, "they have a correlation of {:.3}", covariance / variance);
        Ok(())
    }
}

/// The backward pass reads the mask. In these cases a kept element is positive, and a dropped one is not.
fn check_mask(y: &Array, mask: &Array) -> Result<()> {
    let wrong = y.numbers().zip(mask.numbers()).position(|(y, flag)| (y > 0.0) != (flag != 0.0));
    wrong.map_or(Ok(()), |index| {
        anyhow::bail!("its mask and its result disagree at element {index}")
    })
}
