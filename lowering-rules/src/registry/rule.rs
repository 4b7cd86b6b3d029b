//! A rule, and the checks on what it returns.

use super::{Call, Derivative, Op, Signature, frame};
use randhlo_hlo::{Builder, Error, Result, Tensor, TensorType};
use randhlo_targets::{Generator, ops::Key};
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
        let (signature, lower) = (Arc::new(signature), Arc::new(lower));
        Self { signature, lower, derivatives: vec![], slope: None }
    }

    /// What the op takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub(super) fn with_slope(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.slope.as_deref())
    }

    pub(super) fn add_common_attributes(&mut self) {
        self.signature = Arc::new(Signature::clone(&self.signature).with_common_attributes());
        self.slope.iter_mut().for_each(|slope| slope.add_common_attributes());
    }

    /// What `read` finds out about a call on these types.
    pub(super) fn ask<T>(
        &self,
        generators: &[Generator],
        op: &Op,
        types: &[TensorType],
        read: impl FnOnce(&Call) -> Result<T>,
    ) -> Result<T> {
        randhlo_hlo::infer(types, |builder, operands| {
            let mut answer = None;
            frame::enter((&self.signature, generators), op, builder, operands, |call| {
                answer = Some(read(call)?);
                Ok(vec![])
            })?;
            Ok(answer.expect("the call has succeeded"))
        })
    }

    pub(super) fn apply<'b>(
        &self,
        generators: &[Generator],
        op: &Op,
        builder: Builder<'b>,
        operands: &[Tensor<'b>],
    ) -> Result<Vec<(&'static str, Tensor<'b>)>> {
        let mut names = vec![];
        let mut lower = |operands: &[Tensor<'b>]| {
            let mut attributes = String::new();
            let results =
                frame::enter((&self.signature, generators), op, builder, operands, |call| {
                    let results = self.checked_results(call)?;
                    for (port, result) in self.signature.results().iter().zip(&results) {
                        if let Some(result) = result {
                            result.ty().check_limits().map_err(|error| error.within(port.name))?;
                            names.push(port.name);
                        }
                    }
                    attributes.extend(op.is_kept().then(|| call.written_out()));
                    Ok(results.into_iter().flatten().collect())
                })?;
            Ok((attributes, results))
        };
        let results = match op.is_kept() {
            true => builder.composite(self.signature.name(), operands, lower)?,
            false => lower(operands)?.1,
        };
        Ok(names.into_iter().zip(results).collect())
    }

    fn checked_results<'b>(&self, call: &Call<'b>) -> Result<Results<'b>> {
        let results = (self.lower)(call)?;
        call.builder().check()?;
        let (given, declared) = (results.len(), self.signature.results().len());
        if given != declared {
            return Err(Error::bug(format!("it gives {given} results for {declared} declared")));
        }
        let last = results.last().copied().flatten().map(Tensor::ty);
        if self.signature.has_key() && last != Some(call.operand("key")?.ty()) {
            return Err(Error::bug("its last result is not the next key"));
        }
        call.confined(results)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.signature.name()).finish()
    }
}
