//! One known result, written `TYPE=VALUES`. It shows at most 16 evenly spaced elements and, if it has
//! more, a checksum of them all after `#`.

use anyhow::{Context, Result, ensure};
use randhlo::{Array, DType, Value};

pub struct Answer {
    shown: Vec<Value>,
    checksum: Option<Value>,
}

impl Answer {
    pub fn parse(text: &str) -> Result<Self> {
        let (_, values) = text.split_once('=').context("an answer is TYPE=VALUES")?;
        let (shown, checksum) =
            values.split_once('#').map_or((values, None), |(a, b)| (a, Some(b)));
        let shown = shown.split(',').filter(|it| !it.is_empty()).map(str::parse);
        Ok(Self {
            shown: shown.collect::<Result<_, _>>()?,
            checksum: checksum.map(str::parse).transpose()?,
        })
    }

    /// The index in `found` of each element that is shown, with its known value.
    fn places(&self, found: &Array) -> impl Iterator<Item = (usize, &Value)> {
        let last = found.ty().size().saturating_sub(1);
        let step = last as f64 / self.shown.len().saturating_sub(1).max(1) as f64;
        let index = move |place| match place + 1 == self.shown.len() {
            true => last,
            false => (place as f64 * step) as usize,
        };
        self.shown.iter().enumerate().map(move |(place, known)| (index(place), known))
    }

    /// Other random values must still be NaN where the known ones are, and nowhere else.
    pub fn check_nans(&self, found: &Array) -> Result<()> {
        let is_nan = |value: &Value| value.as_number().is_some_and(f64::is_nan);
        for (index, known) in self.places(found) {
            let value = found.get(index).context("it has too few elements")?;
            ensure!(
                is_nan(&value) == is_nan(known),
                "element {index} is {value}, where ours is {known}"
            );
        }
        Ok(())
    }

    /// Names the first difference in `found`, which has the right type.
    pub fn check(&self, found: &Array) -> Result<()> {
        let dtype = found.ty().dtype();
        for (index, known) in self.places(found) {
            let value = found.get(index).context("it has too few elements")?;
            ensure!(agree(&value, known, dtype), "element {index} is {value}, not {known}");
        }
        let Some(known) = &self.checksum else { return Ok(()) };
        let sum = checksum(found);
        ensure!(agree(&sum, known, dtype), "its checksum is {sum}, not {known}");
        Ok(())
    }
}

/// A weighted sum of integers, or a weighted mean of floats, in which no large element hides the others.
fn checksum(array: &Array) -> Value {
    let weights = (1..=251u64).cycle().take(array.ty().size());
    if !array.ty().dtype().is_float() {
        let words = array.values().filter_map(|value| Some(value.as_integer()? as u64));
        return words
            .zip(weights)
            .fold(0, |sum: u64, (x, w)| sum.wrapping_add(x.wrapping_mul(w)))
            .into();
    }
    // Past this bound `asinh` would overflow on its way, and it equals the logarithm of twice the number.
    let asinh = |x: f64| {
        if x.abs() < 1e150 {
            x.asinh()
        } else {
            (x.abs().min(f64::MAX).ln() + 2f64.ln()).copysign(x)
        }
    };
    let terms = array.numbers().zip(weights.clone()).filter(|(x, _)| !x.is_nan());
    (terms.map(|(x, w)| asinh(x) * w as f64).sum::<f64>() / weights.sum::<u64>() as f64).into()
}

/// A float may differ in its last bits. A 16-bit one is rounded once, from `F32`.
pub fn agree(found: &Value, known: &Value, dtype: DType) -> bool {
    let tolerance = match dtype {
        DType::F16 => 0.5f64.powi(10),
        DType::BF16 => 0.5f64.powi(7),
        DType::F32 => 64.0 * f64::from(f32::EPSILON),
        DType::F64 => 64.0 * f64::EPSILON,
        _ => return found == known,
    };
    let [found, known] = [found, known].map(|it| it.as_number().unwrap_or(f64::NAN));
    let is_close = known.is_finite() && (found - known).abs() <= tolerance * (1.0 + known.abs());
    is_close || found == known || found.is_nan() && known.is_nan()
}
