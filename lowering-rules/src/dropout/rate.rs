//! The probability of dropping an element, and the threshold and the scale that follow from it.

use crate::{Call, Result, registry::names};
use randhlo_hlo::{Builder, DType, Tensor};

/// 2^32: a random word is a fraction of this.
const WORD_RANGE: f32 = 4_294_967_296.0;

/// `drop_prob`, rounded to f32 and then to the grid of `random_bits`.
pub(super) struct Rate<'b> {
    /// `F32`, and NaN where an operand is invalid.
    p: Tensor<'b>,
    random_bits: u32,
}

impl<'b> Rate<'b> {
    /// The rate of an op that makes decisions of `shape`, or `None` if the op is not training.
    pub fn read(op: &Call<'b>, shape: &[usize]) -> Result<Option<Self>> {
        let is_training = op.flag("training")?;
        // Without training no bit is drawn, so no p is off the grid.
        let random_bits = if is_training { op.integer("random_bits")? as u32 } else { 32 };
        let (near, is_valid) = op.real("drop_prob", DType::F32)?;
        // XLA takes a subnormal p for 0, which has another threshold.
        let given = to_normal_f32(fit(op, shape)?);
        let p = is_valid
            .reshape(given.shape())
            .select(near.reshape(given.shape()).max(given.min(1)), f32::NAN);
        let p = on_grid(op, p, random_bits)?;
        Ok(is_training.then_some(Self { p, random_bits }))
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
        self.p.known().filter(|&p| p == 0.0 || p == 1.0).map(|p| p == 0.0)
    }

    /// Where an operand is not a valid p.
    pub fn invalid(&self) -> Tensor<'b> {
        self.p.ne(self.p)
    }

    /// The operands that [`Self::within`] needs in a function of its own.
    pub fn captures(&self) -> Vec<Tensor<'b>> {
        self.p.known().is_none().then_some(self.p).into_iter().collect()
    }

    /// This rate inside a function that was passed [`Self::captures`].
    pub fn within(&self, builder: Builder<'b>, captures: &[Tensor<'b>]) -> Self {
        let p = self.p.known().map_or_else(|| captures[0], |p| builder.scalar(p, DType::F32));
        Self { p, ..*self }
    }

    /// Whether the `U32` `bits` keep their element: bits ≥ ceil(p · 2^32).
    pub fn keeps(&self, bits: Tensor<'b>) -> Tensor<'b> {
        // At p = 1 the threshold does not fit in a word.
        let fits = self.p.lt(1);
        let threshold = fits.select((self.p * WORD_RANGE).ceil(), 0).cast(DType::U32);
        bits.ge(threshold.broadcast_to(bits.shape())) & fits.broadcast_to(bits.shape())
    }

    /// 1 / (1 - p), in the type of `x`.
    pub fn scale(&self, x: Tensor<'b>) -> Tensor<'b> {
        (1.0 / (1.0 - self.p.cast(x.dtype()))).broadcast_to(x.shape())
    }

    /// `y`, but 0 where p is 1 and NaN where p is invalid.
    pub fn settle_extremes(&self, y: Tensor<'b>) -> Tensor<'b> {
        let zero_or_nan = (1.0 - self.p).cast(y.dtype()).broadcast_to(y.shape());
        self.p.lt(1).broadcast_to(y.shape()).select(y, zero_or_nan)
    }
}

/// p in steps of 2^-random_bits. An operand may round to 0 or 1, as a schedule does on its way. For an
/// attribute that is more likely a slip.
fn on_grid<'b>(op: &Call<'b>, p: Tensor<'b>, random_bits: u32) -> Result<Tensor<'b>> {
    if random_bits == 32 {
        return Ok(p);
    }
    let steps = 1u32 << random_bits;
    let rounded = (p * steps).round_ties_even() / steps;
    let end = rounded.known().unwrap_or_default();
    op.check(
        rounded.eq(p) | rounded.gt(0) & rounded.lt(1),
        "drop_prob",
        format_args!("not round to {end} in steps of 1/{steps} (random_bits={random_bits})"),
    )?;
    Ok(rounded)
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

/// p as it came, if that broadcasts to `shape`; a scalar if it has one element.
fn fit<'b>(op: &Call<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let p = op.given("drop_prob")?;
    // Else a key of the wrong type would pass for p.
    op.require(
        p.dtype().is_float(),
        "drop_prob",
        "be an attribute, or an operand of a float type",
    )?;
    let expectation = format_args!(
        "broadcast to {}, the input's shape with 1 along `broadcast_dims`",
        names::shape(shape)
    );
    op.require(p.broadcasts_to(shape), "drop_prob", expectation)?;
    Ok(if p.size() == 1 { p.reshape(&[]) } else { p })
}
