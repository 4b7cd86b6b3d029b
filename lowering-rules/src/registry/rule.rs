use super::{Call, Derivative, Op, Registry, Signature, frame};
use crate::{Error, Key, Result};
use randhlo_hlo::{Builder, Tensor, TensorType};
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

/// All that is true of an op: its signature, the function that builds its IR, and its derivatives.
#[derive(Clone)]
pub struct Rule {
    signature: Arc<Signature>,
    lower: Arc<Lower>,
    pub(super) derivatives: Vec<(&'static str, Derivative)>,
    /// The op that gives its slopes.
    pub(super) slope: Option<Box<Rule>>,
}

impl Rule {
    /// `lower` runs only on calls that agree with `signature`.
    pub fn new(
        signature: Signature,
        lower: impl for<'b> Fn(&Call<'b>) -> Result<Results<'b>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            signature: Arc::new(signature),
            lower: Arc::new(lower),
            derivatives: vec![],
            slope: None,
        }
    }

    /// What the op takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub(super) fn with_slope(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.slope.as_deref())
    }

    pub(super) fn offer_generators(&mut self, names: &'static [&'static str]) {
        Arc::make_mut(&mut self.signature).offer_generators(names);
        self.slope.iter_mut().for_each(|slope| slope.offer_generators(names));
    }

    pub(super) fn offer_batches(&mut self) {
        self.signature = Arc::new(Signature::clone(&self.signature).batchable());
        self.slope.iter_mut().for_each(|slope| slope.offer_batches());
    }

    /// What `read` finds out about a call on these types.
    pub(super) fn ask<T>(
        &self,
        registry: &Registry,
        op: &Op,
        types: &[TensorType],
        read: impl FnOnce(&Call) -> Result<T>,
    ) -> Result<T> {
        let mut answer = None;
        randhlo_hlo::infer(types, |builder, operands| {
            let rule = |call: &Call| read(call).map(|found| answer = Some(found)).map(|()| vec![]);
            frame::enter(
                (&self.signature, &registry.generators),
                op,
                builder,
                operands,
                rule,
                |_| {},
            )
            .map(drop)
        })?;
        Ok(answer.expect("the rule has run"))
    }

    pub(super) fn apply<'b>(
        &self,
        registry: &Registry,
        op: &Op,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
        observe: impl FnOnce(&[Tensor<'b>]),
    ) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        let mut names = vec![];
        let rule = |call: &Call<'b>| {
            let tensors;
            (names, tensors) = self.build(call)?.into_iter().unzip();
            Ok(tensors)
        };
        let results = frame::enter(
            (&self.signature, &registry.generators),
            op,
            builder,
            operands,
            rule,
            observe,
        )?;
        Ok(names.into_iter().zip(results).collect())
    }

    fn build<'b>(&self, call: &Call<'b>) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        let results = (self.lower)(call)?;
        call.builder().check()?;
        let declared = self.signature.results();
        if results.len() != declared.len() {
            return Err(Error::bug(format!(
                "it gives {} results for {} declared",
                results.len(),
                declared.len()
            )));
        }
        let last = results.last().copied().flatten().map(Tensor::ty);
        if self.signature.has_key() && last != Some(call.operand("key")?.ty()) {
            return Err(Error::bug("its last result is not the next key"));
        }
        let mut named = vec![];
        for (port, result) in declared.iter().zip(results) {
            if let Some(tensor) = result {
                tensor
                    .ty()
                    .clone()
                    .bounded()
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
