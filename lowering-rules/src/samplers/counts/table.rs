//! A count whose law is known when lowering, by the alias method (Walker, "An efficient method for
//! generating discrete random variables with general distributions", 1977).
//!
//! The table is part of the format. It takes only arithmetic that IEEE 754 defines to the last bit.

use randhlo_hlo::{DType, Tensor};
use randhlo_targets::ops::Source;

/// Enough for a standard deviation of about 200.
const MOST_COUNTS: usize = 1 << 12;
/// The probability 1, in the units that the table holds.
const CERTAIN: u128 = 1 << 64;
/// A count this much rarer than the likeliest has less than half a unit.
const NEGLIGIBLE: f64 = 0.5 / CERTAIN as f64;

/// The top bits of a draw pick a column. The others decide between its own count and its alias.
pub(super) struct Table {
    first: u32,
    /// A power of two of them: the alias in the top bits, and the own count's share in the others.
    columns: Vec<u64>,
}

impl Table {
    /// For the law with a `mode` and with `ratio(k)` = P(k) / P(k - 1), unless it is too wide.
    pub fn of(mode: f64, ratio: impl Fn(f64) -> f64) -> Option<Self> {
        let outwards = |step: &dyn Fn(f64, f64) -> f64| {
            let mut weight = 1.0;
            let weights = (0..MOST_COUNTS).map(|distance| {
                weight = step(weight, distance as f64);
                weight
            });
            weights.take_while(|&weight| weight > NEGLIGIBLE).collect::<Vec<_>>()
        };
        let mut weights =
            outwards(&|weight, i| if i < mode { weight / ratio(mode - i) } else { 0.0 });
        let at_mode = weights.len();
        weights.reverse();
        weights.push(1.0);
        weights.extend(outwards(&|weight, i| weight * ratio(mode + i + 1.0)));
        (weights.len() <= MOST_COUNTS).then(|| Self {
            first: mode as u32 - at_mode as u32,
            columns: columns(units(&weights, at_mode)),
        })
    }

    /// The counts, as `U32`.
    pub fn draw(self, source: Source) -> Tensor {
        let share_bits = 32 - self.columns.len().ilog2();
        source.once("table", [], |source, []| {
            let bits = source.bits();
            let own = bits.high >> share_bits;
            let [high, low] = [32, 0].map(|shift| {
                let words = self.columns.iter().map(|column| (column >> shift) as u32);
                own.builder().vector(&Vec::from_iter(words), DType::U32).take(own)
            });
            let [drawn, share] = [bits.high, high].map(|word| word & ((1u32 << share_bits) - 1));
            let is_own = drawn.lt(share) | drawn.eq(share) & bits.low.lt(low);
            is_own.select(own, high >> share_bits) + self.first
        })
    }
}

/// Whole numbers in proportion to `weights` that sum to [`CERTAIN`]. The likeliest count takes what
/// rounding leaves over.
fn units(weights: &[f64], at_mode: usize) -> Vec<u128> {
    let scale = CERTAIN as f64 / weights.iter().sum::<f64>();
    let mut units: Vec<_> = weights.iter().map(|weight| (weight * scale).round() as u128).collect();
    units[at_mode] = 0;
    units[at_mode] = CERTAIN - units.iter().sum::<u128>();
    units
}

/// Fills each column that its own count leaves short from a count that has too much.
fn columns(mut units: Vec<u128>) -> Vec<u64> {
    units.resize(units.len().next_power_of_two().max(2), 0);
    let height = CERTAIN / units.len() as u128;
    let column = |alias: usize, share: u128| (alias as u128 * height + share) as u64;
    let mut columns: Vec<_> = (0..units.len()).map(|own| column(own, 0)).collect();
    let (mut short, mut tall): (Vec<_>, Vec<_>) =
        (0..units.len()).partition(|&count| units[count] < height);
    while let (Some(own), Some(&alias)) = (short.pop(), tall.last()) {
        columns[own] = column(alias, units[own]);
        units[alias] -= height - units[own];
        if units[alias] < height {
            short.extend(tall.pop());
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No sample is large enough to show the tails, so this adds up what each count gets.
    #[test]
    fn every_count_has_its_probability_to_one_unit() {
        let Table { first, columns } = Table::of(30.0, |k| 30.0 / k).unwrap();
        let height = CERTAIN / columns.len() as u128;
        let mut units = vec![0; columns.len()];
        for (own, &column) in columns.iter().enumerate() {
            let share = u128::from(column) % height;
            units[own] += share;
            units[(u128::from(column) / height) as usize] += height - share;
        }
        assert_eq!(first, 0);
        for (k, units) in units.into_iter().enumerate() {
            let mass = (1..=k).fold((-30f64).exp(), |mass, i| mass * 30.0 / i as f64);
            let exact = mass * CERTAIN as f64;
            assert!((units as f64 - exact).abs() <= 1.0 + exact * 1e-13, "{k}: {units}, {exact}");
        }
    }
}
