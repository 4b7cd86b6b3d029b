//! What the elementwise samplers share: their shape, and parameters that come either way. A bad
//! attribute is an error, and a bad element of an operand gives the invalid value.

use super::{interval::Format, source::Source};
use crate::{
    Attribute, AttributeKind, Call, Error, Parameter, Result, Results, Signature, results,
    shapes::broadcast,
};
use randhlo_hlo::{DType, Tensor, TensorType, quoted};
use std::ops::RangeInclusive;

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
        typed.result("sample", help).draws()
    }
}

/// The values that a real parameter may take.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    NotNan,
    /// Finite in this type.
    Finite(DType),
    NotNegative,
    Positive,
}

impl Domain {
    fn range(self, real: DType) -> RangeInclusive<f64> {
        let Format { least, greatest, .. } = Format::of(real);
        match self {
            Self::NotNan => f64::NEG_INFINITY..=f64::INFINITY,
            Self::Finite(dtype) => -Format::of(dtype).greatest..=Format::of(dtype).greatest,
            Self::NotNegative => 0.0..=greatest,
            Self::Positive => least..=greatest,
        }
    }

    fn expectation(self, real: DType) -> String {
        match self {
            Self::NotNan => "be a number".into(),
            Self::Finite(dtype) => format!("be finite in {dtype}"),
            Self::NotNegative => format!("be at least 0 and finite in {real}"),
            Self::Positive => format!("be positive and finite in {real}"),
        }
    }

    pub fn contains(self, x: Tensor) -> Tensor {
        let range = self.range(x.dtype());
        x.ge(*range.start()) & x.le(*range.end())
    }
}

/// A probability p, by the rarer of its two outcomes so that neither is rounded away.
#[derive(Clone, Copy)]
pub(super) struct Probability<'b> {
    /// Whether p > 1/2.
    pub is_likely: Tensor<'b>,
    /// min(p, 1 - p), in the type asked for.
    pub rarer: Tensor<'b>,
    /// The same in units of 2^-64, as `U64`.
    pub rarer_fixed: Tensor<'b>,
}

/// One call of an elementwise sampler. Each parameter that it gives is a scalar or has the
/// sample's shape.
pub(super) struct Draw<'c, 'b> {
    pub op: &'c Call<'b>,
    shape: Vec<usize>,
    /// Where every operand is valid.
    is_valid: Option<Tensor<'b>>,
}

impl<'c, 'b> Draw<'c, 'b> {
    pub fn new(op: &'c Call<'b>, parameters: &[&str]) -> Result<Self> {
        let mut shape = op.has("shape").then(|| op.shape("shape")).transpose()?;
        for name in parameters {
            if let Parameter::Operand(operand) = op.parameter(name)? {
                op.require(operand.dtype() != DType::Bool, name, "hold numbers")?;
                let so_far = shape.unwrap_or_default();
                let mismatch = || op.invalid(name, format_args!("broadcast against {so_far:?}"));
                shape = Some(broadcast(&so_far, operand.shape()).ok_or_else(mismatch)?);
            }
        }
        let shape = shape.ok_or_else(|| {
            let example = quoted("shape=[4,8]");
            Error::input(format!("`shape` must be given, as in {example}, unless operands give it"))
        })?;
        TensorType::new(&shape, DType::Bool).checked()?;
        Ok(Self { op, shape, is_valid: None })
    }

    /// A parameter that came as an operand.
    pub fn operand(&self, name: &str) -> Result<Tensor<'b>> {
        let operand = self.op.operand(name)?;
        Ok(if operand.rank() == 0 { operand } else { operand.broadcast_to(&self.shape) })
    }

    /// The same in a float type that is at least as precise as `real` and as the operand's own.
    pub fn float_operand(&self, name: &str, real: DType) -> Result<Tensor<'b>> {
        let operand = self.operand(name)?;
        Ok(if operand.dtype() == DType::F64 { operand } else { operand.cast(real) })
    }

    /// A parameter's value, if it came as an attribute.
    pub fn known(&self, name: &str) -> Option<f64> {
        self.op.number(name).ok()
    }

    /// A parameter, rounded to `real`.
    pub fn real(&mut self, name: &str, domain: Domain, real: DType) -> Result<Tensor<'b>> {
        if let Some(value) = self.known(name).map(|value| rounded(value, real)) {
            self.op.require(domain.range(real).contains(&value), name, domain.expectation(real))?;
            return Ok(self.op.builder().scalar(value, real));
        }
        let value = self.operand(name)?.cast(real);
        self.check(domain.contains(value));
        Ok(value)
    }

    /// A parameter in [0, 1], with all the precision that it came in.
    pub fn probability(&mut self, name: &str, real: DType) -> Result<Probability<'b>> {
        let (builder, unit) = (self.op.builder(), 2f64.powi(64));
        if let Some(p) = self.known(name) {
            self.op.require((0.0..=1.0).contains(&p), name, "lie in [0, 1]")?;
            let rarer = p.min(1.0 - p);
            return Ok(Probability {
                is_likely: builder.scalar(u8::from(p > 0.5), DType::Bool),
                rarer: builder.scalar(rarer, real),
                rarer_fixed: builder.scalar((rarer * unit) as u64, DType::U64),
            });
        }
        let p = self.float_operand(name, real)?;
        let is_valid = p.ge(0) & p.le(1);
        self.check(is_valid);
        let rarer = is_valid.select(p.min(1.0 - p), 0);
        let rarer_fixed = (rarer * unit).cast(DType::U64);
        Ok(Probability { is_likely: p.gt(0.5), rarer: rarer.cast(real), rarer_fixed })
    }

    /// Makes the elements invalid where `holds` is false.
    pub fn check(&mut self, holds: Tensor<'b>) {
        self.is_valid = Some(self.is_valid.map_or(holds, |so_far| so_far & holds));
    }

    pub fn is_valid(&self) -> Tensor<'b> {
        self.is_valid.unwrap_or_else(|| self.op.builder().scalar(1, DType::Bool))
    }

    /// The op's results: the sample that `sampler` draws, converted to `dtype`, and the next key.
    pub fn finish(
        &self,
        dtype: DType,
        sampler: impl FnOnce(Source<'b>) -> Tensor<'b>,
    ) -> Result<Results<'b>> {
        let (source, key) = Source::reserve(self.op.key()?, &self.shape);
        if self.shape.contains(&0) {
            return Ok(results![self.op.builder().full(0, &self.shape, dtype), key]);
        }
        let sample = sampler(source).cast(dtype);
        Ok(results![self.is_valid.map_or(sample, |is_valid| or_invalid(is_valid, sample)), key])
    }
}

/// `sample` where `is_valid`. Elsewhere NaN, -1, all ones or false.
pub(super) fn or_invalid<'b>(is_valid: Tensor<'b>, sample: Tensor<'b>) -> Tensor<'b> {
    match (sample.dtype(), sample.dtype().range()) {
        (DType::Bool, _) => is_valid & sample,
        (_, None) => is_valid.select(sample, f64::NAN),
        (dtype, _) if dtype.is_signed() => is_valid.select(sample, -1),
        (_, Some(range)) => is_valid.select(sample, *range.end()),
    }
}

/// The nearest `F32` or `F64`.
pub(super) fn rounded(value: f64, real: DType) -> f64 {
    if real == DType::F64 { value } else { f64::from(value as f32) }
}
