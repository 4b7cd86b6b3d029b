//! Sizes that are known only at run time.
//!
//! A shape stays a `&[usize]`. In a type from outside, such a size is [`TensorType::DYNAMIC`].
//! [`Builder::with_sizes`] gives each a *symbol* of its own, a number from 2^63 on that stands for a
//! [`Size`]. Code that passes shapes around then works as it is, and only arithmetic on sizes goes
//! through the builder.

mod explicit;
mod rewrite;
mod size;

pub use size::Size;

use crate::{
    Builder, DType, Error, Target, Tensor, TensorType,
    builder::ids,
    trace::{Captures, Op, ValueId},
};

/// What is known of the sizes inside one [`Builder::with_sizes`].
#[derive(Default)]
pub(crate) struct Symbols {
    formulas: Vec<Size>,
    arguments: Vec<ValueId>,
    assumptions: Vec<Assumption>,
}

/// What must hold at run time, because the ops rely on it.
#[derive(Clone, PartialEq)]
pub(crate) enum Assumption {
    Equal(usize, usize),
    /// The first size is the second, or 1.
    Stretches(usize, usize),
    /// A `U32` can number the elements of this shape.
    Countable(Vec<usize>),
}

impl<'b> Builder<'b> {
    /// Builds `body` for `target`, on `operands` whose sizes may be dynamic. It may use only its
    /// arguments, which stand for them. If at run time the sizes are not what its ops assume, every
    /// result is [invalid](Tensor::invalid_unless).
    pub fn with_sizes<E: From<Error>>(
        self,
        target: Target,
        operands: &[Tensor<'b>],
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>, E>,
    ) -> Result<Vec<Tensor<'b>>, E> {
        if self.0.symbols.borrow().is_some() {
            return body(operands);
        }
        self.0.symbols.replace(Some(Symbols::default()));
        let outer = self.0.target.replace(target);
        let named = |(operand, tensor): (usize, &Tensor)| {
            let name = |(axis, &size)| match size {
                TensorType::DYNAMIC => self.symbol(Size::Axis { operand, axis }),
                size => size,
            };
            tensor.with_shape(&Vec::from_iter(tensor.shape().iter().enumerate().map(name)))
        };
        let types: Vec<_> = operands.iter().enumerate().map(named).collect();
        let block = self.try_region(&types, Captures::Forbidden, |arguments| {
            self.symbols(|symbols| symbols.arguments = ids(arguments));
            let results = body(arguments)?;
            let holds = self.assumptions_hold();
            Ok(results.into_iter().map(|result| result.invalid_unless(holds)).collect())
        });
        let results = block.map(|block| explicit::run(self, &block, operands));
        self.0.symbols.replace(None);
        self.0.target.set(outer);
        results.and_then(|results| Ok(self.check().map(|()| results)?))
    }

    /// A size as a scalar of `I32`, `U32` or a wider type.
    pub fn size(self, size: usize, dtype: DType) -> Tensor<'b> {
        if !TensorType::is_dynamic(size) {
            self.require_countable(size, dtype);
            return self.scalar(size, dtype);
        }
        let value = self.emit(Op::Size(size), &[], TensorType::new(&[], DType::I32));
        // IREE cannot convert a size to an unsigned type.
        if DType::UNSIGNED.contains(&dtype) { value.bitcast(DType::U32) } else { value }.cast(dtype)
    }

    /// Fails unless `dtype` holds the static size or index `count`.
    pub(crate) fn require_countable(self, count: usize, dtype: DType) {
        if let Some(most) = dtype.range().map(|range| *range.end())
            && count as i128 > most
        {
            self.fail(Error::TooLarge(format!(
                "a size or an index of {count} must be counted in {dtype} here, as every size \
                 beside a dynamic one is; the limit is {most}"
            )));
        }
    }

    /// The sizes that `operand` holds: an integer vector of a static length, which
    /// [`Self::with_sizes`] has passed in.
    pub fn sizes_in(self, operand: Tensor<'b>) -> Vec<usize> {
        let place =
            self.symbols(|symbols| symbols.arguments.iter().position(|&id| id == operand.id));
        let detail = || format!("{} is no operand that holds sizes", operand.ty());
        let is_vector = operand.rank() == 1 && operand.size() <= TensorType::MAX_RANK;
        match place.filter(|_| is_vector && operand.dtype().is_integer()) {
            Some(place) => (0..operand.size())
                .map(|index| self.symbol(Size::Element { operand: place, index }))
                .collect(),
            None => {
                self.require(false, "dynamic_reshape", detail);
                vec![]
            }
        }
    }

    /// Notes that a `U32` is to number the elements of a dynamic `shape`.
    pub fn assume_countable(self, shape: &[usize]) {
        self.assume(Assumption::Countable(shape.into()));
    }

    /// Whether the backend will run the ops with dynamic sizes, unrefined.
    pub fn keeps_sizes_dynamic(self) -> bool {
        self.0.symbols.borrow().is_some() && !self.target().is_refined()
    }

    pub(crate) fn assume(self, assumption: Assumption) {
        self.symbols(|symbols| {
            if !symbols.assumptions.contains(&assumption) {
                symbols.assumptions.push(assumption);
            }
        });
    }

    fn assumptions_hold(self) -> Tensor<'b> {
        // Just below 2^32, which leaves room for the rounding of the product.
        const MOST_COUNTED: f64 = 4.2949e9;
        let size = |size: usize| {
            self.size(
                size.min(if TensorType::is_dynamic(size) { size } else { i32::MAX as usize }),
                DType::I32,
            )
        };
        let holds = |assumption| match assumption {
            Assumption::Equal(a, b) => size(a).eq(size(b)),
            Assumption::Stretches(from, to) => size(from).eq(size(to)) | size(from).eq(1),
            Assumption::Countable(shape) => {
                let one = self.scalar(1, DType::F32);
                shape
                    .iter()
                    .fold(one, |count, &size| count * self.size(size, DType::F32))
                    .le(MOST_COUNTED)
            }
        };
        let (assumptions, formulas) =
            self.symbols(|symbols| (symbols.assumptions.clone(), symbols.formulas.clone()));
        let in_range = formulas.into_iter().filter_map(|formula| self.is_in_range(formula));
        let all = assumptions.into_iter().map(holds).chain(in_range);
        all.fold(self.scalar(1, DType::Bool), |all, one| all & one)
    }

    /// Whether an `I32` holds the size. `None` if it must.
    fn is_in_range(self, formula: Size) -> Option<Tensor<'b>> {
        // Just below 2^31, which leaves room for rounding.
        const LARGEST: f64 = 2.147e9;
        let value = |size: Size| self.size(self.symbol(size), DType::F32);
        let value = match formula {
            Size::Element { .. } => value(formula),
            Size::Product(factors) => {
                factors.into_iter().map(value).reduce(|all, one| all * one)?
            }
            _ => return None,
        };
        Some(value.ge(0) & value.le(LARGEST))
    }

    /// Outside [`Self::with_sizes`] that is an error.
    fn symbols<T>(self, work: impl FnOnce(&mut Symbols) -> T) -> T {
        match self.0.symbols.borrow_mut().as_mut() {
            Some(symbols) => work(symbols),
            None => {
                self.fail(unnamed());
                work(&mut Symbols::default())
            }
        }
    }
}

fn unnamed() -> Error {
    Error::UnsupportedType("a dynamic size can be used only inside `Builder::with_sizes`".into())
}
