//! Statistics and a histogram of a result too large to print.

use randhlo::Array;

const BINS: usize = 12;
const BAR_WIDTH: usize = 40;

pub fn summary(array: &Array) -> String {
    let finite = array.numbers().filter(|number| number.is_finite());
    let mut moments = Moments::default();
    finite.clone().for_each(|number| moments.add(number));
    let Moments { count, zeros, mean, squares, min, max } = moments;

    let total = array.ty().size();
    let mut parts = vec![];
    if count > 0 {
        let deviation = (squares / count as f64).sqrt();
        let named = [("min", min), ("max", max), ("mean", mean), ("std", deviation)];
        parts.extend(named.map(|(name, number)| format!("{name} {}", short(number))));
        parts.push(format!("zeros {:.2}%", 100.0 * zeros as f64 / total as f64));
    }
    if count < total {
        parts.push(format!("NaN or infinite {}", total - count));
    }
    let mut text = format!("  {}\n", parts.join(", "));
    // A mask or a constant says nothing more as a histogram.
    if finite.clone().any(|number| min < number && number < max) {
        text += &histogram(finite, min, max, !array.ty().dtype().is_float());
    }
    text
}

/// Welford's running mean and sum of squared deviations.
#[derive(Default)]
struct Moments {
    count: usize,
    zeros: usize,
    mean: f64,
    squares: f64,
    min: f64,
    max: f64,
}

impl Moments {
    fn add(&mut self, number: f64) {
        if self.count == 0 {
            (self.min, self.max) = (number, number);
        }
        (self.min, self.max) = (self.min.min(number), self.max.max(number));
        self.count += 1;
        self.zeros += usize::from(number == 0.0);
        let step = number - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (number - self.mean);
    }
}

/// One line per bin: its lower edge, a bar and the count. Bins of integers hold equally many of them.
fn histogram(numbers: impl Iterator<Item = f64>, min: f64, max: f64, are_integers: bool) -> String {
    let width = max / BINS as f64 - min / BINS as f64;
    let width = if are_integers { width.floor() + 1.0 } else { width };
    let bin = |number: f64| (((number / 2.0 - min / 2.0) / width * 2.0) as usize).min(BINS - 1);
    let mut counts = vec![0usize; bin(max) + 1];
    numbers.for_each(|number| counts[bin(number)] += 1);
    let tallest = counts.iter().copied().max().unwrap_or(1);
    let edge = |index: usize| short(min + width * index as f64);
    let margin = (0..counts.len()).map(|index| edge(index).len()).fold(12, usize::max);
    let line = |(index, &count): (usize, &usize)| {
        let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest));
        format!("  {:>margin$} |{bar:BAR_WIDTH$} {count}\n", edge(index))
    };
    counts.iter().enumerate().map(line).collect()
}

/// An integer in full, anything else to five digits.
fn short(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e20 {
        return format!("{number:.0}");
    }
    let rounded: f64 = format!("{number:.4e}").parse().unwrap_or(number);
    format!("{rounded:?}").trim_end_matches(".0").to_owned()
}
