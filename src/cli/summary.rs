//! Statistics and a histogram of a result too large to print.

use randhlo::Array;

const BINS: usize = 12;
const BAR_WIDTH: usize = 40;
const DIGITS: usize = 5;

pub fn summary(array: &Array) -> String {
    let axis = Axis::of(array);
    let points = array.values().filter_map(|value| match axis {
        Axis::Integers { least } => Some((value.as_integer()? - least) as f64),
        Axis::Floats { unit } => value.as_number().filter(|it| it.is_finite()).map(|it| it / unit),
    });
    let (count, total) = (points.clone().count(), array.ty().size());
    let min = points.clone().fold(f64::INFINITY, f64::min);
    let max = points.clone().fold(f64::NEG_INFINITY, f64::max);
    let digits = axis.digits(min, max);

    let mut parts = vec![];
    if count > 0 {
        let mean = (points.clone().sum::<f64>() / count as f64).clamp(min, max);
        let squares: f64 = points.clone().map(|point| (point - mean).powi(2)).sum();
        let zeros = array.numbers().filter(|&number| number == 0.0).count();
        let largest = match axis {
            Axis::Integers { .. } => integers(array).max().unwrap_or(0).to_string(),
            Axis::Floats { .. } => axis.show(max, digits),
        };
        parts.extend([
            format!("min {}, max {largest}", axis.show(min, digits)),
            format!("mean {}", axis.show(mean, digits)),
            format!("std {}", short((squares / count as f64).sqrt() * axis.unit(), DIGITS)),
            format!("zeros {:.2}%", 100.0 * zeros as f64 / total as f64),
        ]);
    }
    if count < total {
        parts.push(format!("NaN or infinite {}", total - count));
    }
    let mut text = format!("  {}\n", parts.join(", "));
    // A mask or a constant says nothing more as a histogram.
    if points.clone().any(|point| min < point && point < max) {
        text += &histogram(points, min, max, axis);
    }
    text
}

/// Maps the elements to points on which f64 arithmetic neither overflows nor loses what tells them
/// apart.
#[derive(Clone, Copy)]
enum Axis {
    /// A point is the distance from the least element.
    Integers { least: i128 },
    /// A point is an element over a power of two that is near the largest.
    Floats { unit: f64 },
}

impl Axis {
    fn of(array: &Array) -> Self {
        const EXPONENT: u64 = f64::INFINITY.to_bits();
        let dtype = array.ty().dtype();
        if dtype.is_integer() || dtype == randhlo::DType::Bool {
            return Self::Integers { least: integers(array).min().unwrap_or(0) };
        }
        let sizes = array.numbers().filter(|number| number.is_finite()).map(f64::abs);
        let largest = sizes.fold(f64::MIN_POSITIVE, f64::max);
        Self::Floats { unit: f64::from_bits(largest.to_bits() & EXPONENT) }
    }

    fn unit(self) -> f64 {
        match self {
            Self::Integers { .. } => 1.0,
            Self::Floats { unit } => unit,
        }
    }

    /// Enough digits to tell the bins between `min` and `max` apart.
    fn digits(self, min: f64, max: f64) -> usize {
        let origin = if let Self::Integers { least } = self { least as f64 } else { 0.0 };
        let size = (origin + min).abs().max((origin + max).abs());
        let needed = (size / (max - min) * BINS as f64).log10().ceil() + 1.0;
        if min < max { (needed as usize).clamp(DIGITS, 17) } else { DIGITS }
    }

    /// The element at `point`.
    fn show(self, point: f64, digits: usize) -> String {
        const HOLDS_FRACTIONS: u128 = 1 << 48;
        match self {
            Self::Integers { least }
                if point.fract() == 0.0 || least.unsigned_abs() > HOLDS_FRACTIONS =>
            {
                (least + point.round() as i128).to_string()
            }
            Self::Integers { least } => short(least as f64 + point, digits),
            Self::Floats { unit } => short(point * unit, digits),
        }
    }
}

fn integers(array: &Array) -> impl Iterator<Item = i128> {
    array.values().filter_map(|value| value.as_integer())
}

/// One line per bin: its lower edge, a bar and the count. Bins of integers hold equally many of them.
fn histogram(points: impl Iterator<Item = f64>, min: f64, max: f64, axis: Axis) -> String {
    let width = (max - min) / BINS as f64;
    let width = if matches!(axis, Axis::Integers { .. }) { width.floor() + 1.0 } else { width };
    let bin = |point: f64| (((point - min) / width) as usize).min(BINS - 1);
    let mut counts = vec![0usize; bin(max) + 1];
    points.for_each(|point| counts[bin(point)] += 1);
    let tallest = counts.iter().copied().max().unwrap_or(1);
    let edge = |index: usize| axis.show(min + width * index as f64, axis.digits(min, max));
    let margin = (0..counts.len()).map(|index| edge(index).len()).fold(12, usize::max);
    let line = |(index, &count): (usize, &usize)| {
        let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest));
        format!("  {:>margin$} |{bar:BAR_WIDTH$} {count}\n", edge(index))
    };
    counts.iter().enumerate().map(line).collect()
}

/// An integer in full, anything else to `digits`.
fn short(number: f64, digits: usize) -> String {
    if number.fract() == 0.0 && number.abs() < 1e20 {
        return format!("{number:.0}");
    }
    // The largest f64 rounds up to a number that is none.
    let rounded =
        format!("{number:.0$e}", digits - 1).parse().ok().filter(|it: &f64| it.is_finite());
    format!("{:?}", rounded.unwrap_or(number)).trim_end_matches(".0").to_owned()
}
