//! The probability of dropping an element, and the threshold and the scale that follow from it.

use crate::{Call, Parameter, Result, shapes::broadcast};
use randhlo_hlo::{Builder, DType, Tensor};

/// 2^32: a random word is a fraction of this.
const WORD_RANGE: f32 = 4_294_967_296.0;

/// `drop_prob`, rounded to f32 and then to the grid of `random_bits`.
pub(super) struct Rate<'b> {
    /// `F32`, and NaN where an operand is invalid.
    p: Tensor<'b>,
    /// The same, if it came as an attribute.
    known: Option<f32>,
    random_bits: u32,
}

impl<'b> Rate<'b> {
    /// The rate of an op that makes decisions of `shape`, or `None` if the op is not training.
    pub fn read(op: &Call<'b>, shape: &[usize]) -> Result<Option<Self>> {
        let is_training = op.flag("training")?;
        // Without training no bit is drawn, so no p is off the grid.
        let random_bits = if is_training { op.integer("random_bits")? as u32 } else { 32 };
        let (p, known) = match op.parameter("drop_prob")? {
            Parameter::Attribute(p) => {
                let p = round_attribute(op, p as f32, random_bits)?;
                (op.builder().scalar(p, DType::F32), Some(p))
            }
            Parameter::Operand(p) => (round_operand(fit(op, p, shape)?, random_bits), None),
        };
        Ok(is_training.then_some(Self { p, known, random_bits }))
    }

    /// p as an `F32` tensor: a scalar, unless elements have rates of their own.
    pub fn p(&self) -> Tensor<'b> {
        self.p
    }

    pub fn random_bits(&self) -> u32 {
        self.random_bits
    }

    /// Whether every element is kept, or every one dropped, if that is known without drawing.
    pub fn certain_fate(&self) -> Option<bool> {
        self.known.filter(|&p| p == 0.0 || p == 1.0).map(|p| p == 0.0)
    }

    /// Where an operand is not a valid p.
    pub fn invalid(&self) -> Option<Tensor<'b>> {
        self.known.is_none().then(|| self.p.ne(self.p))
    }

    /// The operands that [`Self::within`] needs in a function of its own.
    pub fn captures(&self) -> Vec<Tensor<'b>> {
        self.known.is_none().then_some(self.p).into_iter().collect()
    }

    /// This rate inside a function that was passed [`Self::captures`].
    pub fn within(&self, builder: Builder<'b>, captures: &[Tensor<'b>]) -> Self {
        let p = self.known.map_or_else(|| captures[0], |p| builder.scalar(p, DType::F32));
        Self { p, ..*self }
    }

    /// Whether the `U32` `bits` keep their element: bits ≥ ceil(p · 2^32).
    pub fn keeps(&self, bits: Tensor<'b>) -> Tensor<'b> {
        if let Some(p) = self.known {
            return bits.ge((p * WORD_RANGE).ceil());
        }
        // At p = 1 the threshold does not fit in a word.
        let fits = self.p.lt(1);
        let threshold = fits.select((self.p * WORD_RANGE).ceil(), 0).cast(DType::U32);
        bits.ge(threshold.broadcast_to(bits.shape())) & fits.broadcast_to(bits.shape())
    }

    /// 1 / (1 - p), in the type of `x`.
    pub fn scale(&self, x: Tensor<'b>) -> Tensor<'b> {
        match self.known {
            Some(p) if x.dtype() == DType::F64 => x.full_like(1.0 / (1.0 - f64::from(p))),
            Some(p) => x.full_like(1.0 / (1.0 - p)),
            None => (1.0 / (1.0 - self.p.cast(x.dtype()))).broadcast_to(x.shape()),
        }
    }

    /// `y`, but 0 where p is 1 and NaN where p is invalid.
    pub fn settle_extremes(&self, y: Tensor<'b>) -> Tensor<'b> {
        match self.known {
            Some(1.0) => y.full_like(0),
            Some(_) => y,
            None => {
                let zero_or_nan = (1.0 - self.p).cast(y.dtype()).broadcast_to(y.shape());
                self.p.lt(1).broadcast_to(y.shape()).select(y, zero_or_nan)
            }
        }
    }
}

/// The number of steps from 0 to 1, if p is rounded to a grid.
fn grid(random_bits: u32) -> Option<f32> {
    (random_bits < 32).then(|| (1 << random_bits) as f32)
}

fn round_attribute(op: &Call, p: f32, random_bits: u32) -> Result<f32> {
    op.require((0.0..=1.0).contains(&p), "drop_prob", "lie in [0, 1]")?;
    let Some(steps) = grid(random_bits) else { return Ok(p) };
    let rounded = (p * steps).round_ties_even() / steps;
    op.require(
        rounded == p || (rounded > 0.0 && rounded < 1.0),
        "drop_prob",
        format_args!("not round to {rounded} in steps of 1/{steps} (random_bits={random_bits})"),
    )?;
    Ok(rounded)
}

fn round_operand(p: Tensor, random_bits: u32) -> Tensor {
    let p = to_normal_f32(p);
    let is_probability = p.ge(0) & p.le(1);
    let Some(steps) = grid(random_bits) else { return is_probability.select(p, f32::NAN) };
    let rounded = (p * steps).round_ties_even() / steps;
    let is_valid = is_probability & (rounded.eq(p) | rounded.gt(0) & rounded.lt(1));
    is_valid.select(rounded, f32::NAN)
}

/// Rounds to f32, and a subnormal away from zero: that changes neither the threshold nor the
/// scale, whereas the zero that XLA would flush it to changes the threshold.
fn to_normal_f32(p: Tensor) -> Tensor {
    const SIGN: u32 = 1 << 31;
    const LEAST_NORMAL: u32 = f32::MIN_POSITIVE.to_bits();
    let bits = p.cast(DType::F32).bitcast(DType::U32);
    let magnitude = bits & !SIGN;
    let is_zero = match p.dtype() {
        DType::F64 => p.abs().le(f64::from(f32::from_bits(1)) / 2.0),
        _ => magnitude.eq(0),
    };
    is_zero.select(0, bits & SIGN | magnitude.max(LEAST_NORMAL)).bitcast(DType::F32)
}

/// An operand p that broadcasts to `shape`; a scalar if it has one element.
fn fit<'b>(op: &Call, p: Tensor<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let fits = broadcast(shape, p.shape()).is_some_and(|both| both == shape);
    // Else a key of the wrong type would pass for p.
    op.require(
        p.dtype().is_float(),
        "drop_prob",
        "be an attribute, or an operand of a float type",
    )?;
    let expectation =
        format_args!("broadcast to {shape:?}, the input's shape with 1 along `broadcast_dims`");
    op.require(fits, "drop_prob", expectation)?;
    Ok(if p.size() == 1 { p.reshape(&[]) } else { p })
}
