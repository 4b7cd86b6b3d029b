//! `method=direct`: each variate is its law's quantile at one random word. That takes one pass, with no
//! loop and no branch, and is differentiable to any order.
//!
//! A law whose parameters are attributes gets a [quantile that is fitted](fitted) when lowering. Operands
//! get the [fixed approximations](quantiles).

mod fits;
pub(super) mod fitted;
mod law;
mod least_squares;
pub(super) mod quantiles;
mod tails;
pub(super) mod truncated;

use super::{parameters::Sampler, rows::NARROWEST_LOOP};
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, results};
use randhlo_hlo::{DType, Error, Result, Tensor};
use randhlo_targets::ops::{Source, in_long_rows};
use std::ops::{Add, Mul};

impl Signature {
    /// Adds the attribute `method`.
    pub(super) fn with_method(self) -> Self {
        let help = "`direct` is faster and has no loop; its distribution function is within 2e-6";
        self.attribute(
            Attribute::new("method", AttributeKind::Choice(&["exact", "direct"]), help)
                .with_default("exact"),
        )
    }
}

impl Rule {
    /// The rule of a sampler that has the attribute `method`.
    pub(super) fn sampler(signature: Signature, sampler: Sampler) -> Self {
        Self::new(
            signature,
            move |op| if op.is_direct() { in_one_kernel(op, sampler) } else { sampler(op) },
        )
    }
}

fn in_one_kernel<'b>(op: &Call<'b>, sampler: Sampler) -> Result<Results<'b>> {
    let mut shape = vec![];
    let merged = op.once("randhlo_direct", |op| {
        let sample = sampler(op)?[0].ok_or(Error::bug("it gives no sample"))?;
        shape = sample.shape().to_vec();
        Ok(in_long_rows(sample, NARROWEST_LOOP))
    })?;
    let sample = merged.reshape(&shape);
    if sample.dtype() == DType::F64 {
        return Err(Error::unsupported("`method=direct` is not precise enough for f64"));
    }
    Ok(results![sample, Source::reserve_words(op.key()?, sample.shape()).1])
}

impl<'b> Call<'b> {
    pub(super) fn is_direct(&self) -> bool {
        self.word("method") == Ok("direct")
    }

    /// For a slope: the derivative of a direct sampler's own formula. It is NaN where the sample is.
    pub(super) fn direct_slope(&self, sampler: Sampler) -> Result<Tensor<'b>> {
        let slope = self.differentiated(self.word("of")?, |op| op.sample_with(sampler, &[]))?;
        let sample = self.operand("sample")?;
        Ok(slope.invalid_unless(sample.eq(sample)))
    }
}

/// A polynomial by Estrin's scheme, whose products do not wait for each other. The constant term comes
/// first. It serves tensors, and numbers on the host that must round as they do.
fn estrin<T: Copy + Add<Output = T> + Mul<Output = T>>(x: T, terms: &[T]) -> T {
    let pair = |pair: &[T]| pair.get(1).map_or(pair[0], |&next| pair[0] + next * x);
    match terms {
        [only] => *only,
        _ => estrin(x * x, &Vec::from_iter(terms.chunks(2).map(pair))),
    }
}
