use super::{Call, Op, Signature};
use crate::{Error, Key, Result};
use randhlo_hlo::{Builder, Tensor};
use std::{fmt, sync::Arc};

/// What a rule returns: one entry per result of its signature, `None` for one that is switched
/// off. Write it with [`results!`](crate::results).
pub type Results<'b> = Vec<Option<Tensor<'b>>>;

/// Collects tensors, optional tensors and keys into [`Results`].
#[macro_export]
macro_rules! results {
    ($($result:expr),* $(,)?) => {
        vec![$($crate::IntoResult::into_result($result)),*]
    };
}

/// What [`results!`](crate::results) accepts.
pub trait IntoResult<'b> {
    /// The entry of [`Results`].
    fn into_result(self) -> Option<Tensor<'b>>;
}

impl<'b> IntoResult<'b> for Tensor<'b> {
    fn into_result(self) -> Option<Tensor<'b>> {
        Some(self)
    }
}

impl<'b> IntoResult<'b> for Option<Tensor<'b>> {
    fn into_result(self) -> Self {
        self
    }
}

impl<'b> IntoResult<'b> for Key<'b> {
    fn into_result(self) -> Option<Tensor<'b>> {
        Some(self.into_tensor())
    }
}

type Lower = dyn for<'b> Fn(&Call<'b>) -> Result<Results<'b>> + Send + Sync;

/// A signature, and the function that builds the op's IR.
#[derive(Clone)]
pub struct Rule {
    signature: Signature,
    lower: Arc<Lower>,
}

impl Rule {
    /// `lower` runs only on calls that agree with `signature`.
    pub fn new(
        signature: Signature,
        lower: impl for<'b> Fn(&Call<'b>) -> Result<Results<'b>> + Send + Sync + 'static,
    ) -> Self {
        Self { signature, lower: Arc::new(lower) }
    }

    /// What the op takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub(super) fn apply<'b>(
        &self,
        op: &Op,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
    ) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        let mut names = vec![];
        let results = builder.for_target(op.target, operands, |operands| {
            let tensors;
            (names, tensors) = self.build(op, builder, operands)?.into_iter().unzip();
            Result::<_>::Ok(tensors)
        })?;
        Ok(names.into_iter().zip(results).collect())
    }

    fn build<'b>(
        &self,
        op: &Op,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
    ) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        let results = (self.lower)(&Call::bind(&self.signature, op, builder, operands)?)?;
        builder.check()?;
        let declared = self.signature.results();
        if results.len() != declared.len() {
            return Err(Error::bug(format!(
                "it gives {} results for {} declared",
                results.len(),
                declared.len()
            )));
        }
        let last = results.last().copied().flatten().map(Tensor::ty);
        if self.signature.has_key() && last != operands.last().map(|key| key.ty()) {
            return Err(Error::bug("its last result is not the next key"));
        }
        let mut named = vec![];
        for (port, result) in declared.iter().zip(results) {
            if let Some(tensor) = result {
                tensor
                    .ty()
                    .clone()
                    .checked()
                    .map_err(|error| Error::from(error).within(port.name))?;
                named.push((port.name, tensor));
            }
        }
        Ok(named)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.signature.name()).finish()
    }
}
