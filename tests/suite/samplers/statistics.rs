//! Pearson's chi-square test, for samples of any law.

use statrs::distribution::{ChiSquared, ContinuousCDF};

/// A sample fails below this p-value. The seeds are fixed, so the outcome never varies.
pub const LEVEL: f64 = 1e-5;

/// The p-value of `counts` in cells with these `weights`. It is 0 if an impossible cell was hit.
pub fn fit(counts: &[usize], weights: &[f64]) -> f64 {
    assert_eq!(counts.len(), weights.len());
    let scale = counts.iter().sum::<usize>() as f64 / weights.iter().sum::<f64>();
    // The test needs well-filled cells, so a thin one joins the next.
    let (mut cells, mut open) = (vec![], (0.0, 0.0));
    for (&count, weight) in counts.iter().zip(weights) {
        if count > 0 && *weight == 0.0 {
            return 0.0;
        }
        open = (open.0 + count as f64, open.1 + weight * scale);
        if open.1 >= 10.0 {
            cells.push(std::mem::take(&mut open));
        }
    }
    let last = cells.last_mut().expect("the sample is large enough");
    *last = (last.0 + open.0, last.1 + open.1);
    if cells.len() == 1 {
        return 1.0;
    }
    let statistic = cells.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    ChiSquared::new(cells.len() as f64 - 1.0).unwrap().sf(statistic)
}

/// The p-value of whole numbers that should be `i` in proportion to `weights[i]`.
pub fn fit_classes(classes: impl IntoIterator<Item = f64>, weights: &[f64]) -> f64 {
    let mut counts = vec![0; weights.len()];
    for class in classes {
        assert!(class >= 0.0 && class < weights.len() as f64, "{class} is no class");
        counts[class as usize] += 1;
    }
    fit(&counts, weights)
}

/// The p-value of `sample` under the distribution function `cdf`. The cells are sixteenths of the
/// probability, and finer in both tails.
pub fn fit_cdf(sample: &[f64], cdf: &dyn Fn(f64) -> f64) -> f64 {
    let tails = [2e-5, 1e-4, 1e-3, 1e-2];
    let levels = tails.into_iter().chain((1..16).map(|step| f64::from(step) / 16.0));
    let levels = levels.chain(tails.into_iter().rev().map(|tail| 1.0 - tail));
    let mut edges: Vec<_> = levels.map(|level| quantile(cdf, level)).collect();
    edges.dedup();

    let mut counts = vec![0; edges.len() + 1];
    let edge_at = &edges[..];
    for &x in sample {
        assert!(x.is_finite(), "drew {x}");
        let (mut low, mut high) = (0, edge_at.len());
        while low < high {
            let middle = (low + high) / 2;
            if x <= edge_at[middle] { high = middle } else { low = middle + 1 }
        }
        counts[low] += 1;
    }
    let below: Vec<_> =
        [0.0].into_iter().chain(edges.iter().map(|&x| cdf(x))).chain([1.0]).collect();
    fit(&counts, &below.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>())
}

/// The least `f32` at which `cdf` reaches `level`. Just above 0 and just below 1, where a sample
/// may be rounded to that end, it is the nearest safe value instead.
fn quantile(cdf: &dyn Fn(f64) -> f64, level: f64) -> f64 {
    let value =
        |rank: i64| f64::from(f32::from_bits(rank.unsigned_abs() as u32)).copysign(rank as f64);
    let top = i64::from(1e30f32.to_bits());
    let (mut low, mut high) = (-top, top);
    while low < high {
        let middle = (low + high).div_euclid(2);
        if cdf(value(middle)) >= level { high = middle } else { low = middle + 1 }
    }
    match value(low) {
        0.0..1e-35 => 1e-35,
        0.9999..=1.0 if cdf(1.0) == 1.0 => 0.9999,
        x => x,
    }
}

/// Whether the correlation of two samples is within chance.
pub fn are_uncorrelated(x: &[f64], y: &[f64]) -> bool {
    let count = x.len() as f64;
    let centred = |z: &[f64]| {
        let mean = z.iter().sum::<f64>() / count;
        z.iter().map(|z| z - mean).collect::<Vec<_>>()
    };
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let (x, y) = (centred(x), centred(y));
    dot(&x, &y).abs() / (dot(&x, &x) * dot(&y, &y)).sqrt() < 4.5 / count.sqrt()
}
