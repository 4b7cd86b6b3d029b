//! What the elementwise samplers share: their shape, and parameters that come either way. A bad
//! attribute is an error, and a bad element of an operand gives the invalid value.

use crate::{
    Attribute, AttributeKind, Call, Results, Role, Signature, Value, registry::flushed, results,
};
use randhlo_hlo::{DType, Dim, Error, Result, Tensor, TensorType, quoted};
use randhlo_targets::ops::{Key, Source};
use std::fmt::Display;

/// A parameter of a signature.
pub(super) fn number(name: &'static str, help: &'static str) -> Attribute {
    Attribute::new(name, AttributeKind::Number, help)
}

/// The attribute `dtype`. It defaults to `i32` if that is allowed, else to `f32`.
pub(super) fn dtype_attribute(allowed: &'static [DType]) -> Attribute {
    let default = if allowed.contains(&DType::I32) { DType::I32 } else { DType::F32 };
    Attribute::new("dtype", AttributeKind::DType(allowed), "the element type").with_default(default)
}

impl Signature {
    /// Completes the signature of an elementwise sampler. With no `dtypes` its type is fixed.
    pub(super) fn samples(self, dtypes: &'static [DType], help: &'static str) -> Self {
        let shape = |help| Attribute::new("shape", AttributeKind::Shape, help);
        let shape = match self.parameters().count() {
            0 => shape("the shape of the sample"),
            _ => shape("the shape of the sample, unless operands give it").optional(),
        };
        let shaped = self.attribute(shape);
        let typed =
            if dtypes.is_empty() { shaped } else { shaped.attribute(dtype_attribute(dtypes)) };
        typed.with_method().in_parts().result_as(Role::Sample, "sample", help).any_size().draws()
    }
}

/// A probability p, by the rarer of its two outcomes so that neither is rounded away.
#[derive(Clone, Copy)]
pub(super) struct Probability<'b> {
    /// Whether p > 1/2.
    pub is_likely: Tensor<'b>,
    /// min(p, 1 - p), in the type asked for or in a wider one that p came in.
    pub rarer: Tensor<'b>,
    /// The same in units of 2^-64, as `U64`.
    pub rarer_fixed: Tensor<'b>,
}

/// One call of an elementwise sampler. Each parameter that it gives is a scalar or has the
/// sample's shape.
pub(super) struct Draw<'c, 'b> {
    pub op: &'c Call<'b>,
    shape: Vec<Dim>,
    /// Where every parameter is valid.
    pub is_valid: Tensor<'b>,
}

impl<'c, 'b> Draw<'c, 'b> {
    pub fn new(op: &'c Call<'b>) -> Result<Self> {
        if !op.has("shape") && op.parameter_names().all(|name| op.has(name)) {
            let example = quoted("shape=[4,8]");
            return Err(Error::input(format!(
                "`shape` must be given, as in {example}, unless operands give it"
            )));
        }
        let given = if op.has("shape") { op.shape("shape")? } else { vec![] };
        let shape = op.broadcast(given, op.parameter_names())?;
        TensorType::of(&shape, DType::Bool).check_limits()?;
        Ok(Self { op, shape, is_valid: op.builder().scalar(1, DType::Bool) })
    }

    /// The call, the sample's type, and all the parameters in the type to compute in.
    pub fn of_floats<const N: usize>(op: &'c Call<'b>) -> Result<(Self, DType, [Tensor<'b>; N])> {
        let (mut draw, dtype) = (Self::new(op)?, op.dtype("dtype")?);
        let values = op.each_parameter(|name| draw.real(name, dtype.widened()))?;
        Ok((draw, dtype, values))
    }

    /// A parameter, rounded to `real`.
    pub fn real(&mut self, name: &str, real: DType) -> Result<Tensor<'b>> {
        let (value, is_valid) = self.op.real(name, real)?;
        self.is_valid = self.is_valid & self.spread(is_valid);
        Ok(self.spread(value))
    }

    /// A parameter as it came.
    pub fn given(&self, name: &str) -> Result<Tensor<'b>> {
        Ok(self.spread(self.op.given(name)?))
    }

    fn spread(&self, x: Tensor<'b>) -> Tensor<'b> {
        if x.rank() == 0 { x } else { x.broadcast_to(&self.shape) }
    }

    /// A parameter in [0, 1], with all the precision that it came in.
    pub fn probability(&mut self, name: &str, real: DType) -> Result<Probability<'b>> {
        let p = self.real(name, self.op.precision(name, real)?)?;
        let rarer = (p.ge(0) & p.le(1)).select(p.min(1.0 - p), 0);
        let rarer_fixed = (rarer * 2f64.powi(64)).cast(DType::U64);
        Ok(Probability { is_likely: p.gt(0.5), rarer, rarer_fixed })
    }

    /// A further condition on the parameter `name`, which completes "must ...".
    pub fn check(
        &mut self,
        holds: Tensor<'b>,
        name: &str,
        expectation: impl Display,
    ) -> Result<()> {
        self.is_valid = self.is_valid & holds;
        self.op.check(holds, name, expectation)
    }

    /// The op's results: the sample that `sampler` draws, converted to `dtype`, and the next key.
    pub fn finish(
        &self,
        dtype: DType,
        sampler: impl FnOnce(Source<'b>) -> Tensor<'b>,
    ) -> Result<Results<'b>> {
        self.try_finish(dtype, |source| Ok(sampler(source)))
    }

    /// The same for a sampler that may fail.
    pub fn try_finish(
        &self,
        dtype: DType,
        sampler: impl FnOnce(Source<'b>) -> Result<Tensor<'b>>,
    ) -> Result<Results<'b>> {
        self.finish_marked(dtype, |source| {
            Ok(sampler(source)?.cast(dtype).invalid_unless(self.is_valid))
        })
    }

    /// The same for a sampler that itself converts its sample, and marks the invalid elements.
    pub fn finish_marked(
        &self,
        dtype: DType,
        sampler: impl FnOnce(Source<'b>) -> Result<Tensor<'b>>,
    ) -> Result<Results<'b>> {
        let (source, key) = self.op.source(&self.shape)?;
        if self.shape.contains(&0.into()) {
            return Ok(results![self.op.builder().full(0, &self.shape, dtype), key]);
        }
        Ok(results![sampler(source)?, key])
    }
}

/// A sampler's rule.
pub(super) type Sampler = for<'b> fn(&Call<'b>) -> Result<Results<'b>>;

impl<'b> Call<'b> {
    /// The bits that the op's method takes for a sample of `shape`, and the next key.
    pub(super) fn source(&self, shape: &[Dim]) -> Result<(Source<'b>, Key<'b>)> {
        let reserve = if self.is_direct() { Source::reserve_words } else { Source::reserve };
        Ok(reserve(self.key()?, shape))
    }

    /// For a slope: the sample, before it was rounded to 16 bits.
    pub(super) fn sample(&self, sampler: Sampler) -> Result<Tensor<'b>> {
        let sample = self.operand("sample")?;
        if sample.dtype().bits() > 16 {
            Ok(flushed(sample))
        } else {
            self.sample_with(sampler, &[])
        }
    }

    /// The same if some parameters had these values.
    pub(super) fn sample_with(
        &self,
        sampler: Sampler,
        fixed: &[(&'static str, i32)],
    ) -> Result<Tensor<'b>> {
        let sample = self.operand("sample")?;
        let like = [("dtype", sample.dtype().widened().into())];
        let fixed = fixed.iter().map(|&(name, value)| (name, Value::from(value)));
        sampler(&self.with(sample.shape(), fixed.chain(like)))?[0]
            .ok_or_else(|| Error::bug("it gives no sample"))
    }
}
