//! Arithmetic on sizes, static or dynamic. A dynamic one is a symbol, which stands for a formula.

use super::{Builder, Tensor};
use crate::{DType, Dim, Error, Op, Size, TensorType, ir::ValueId};

/// What is known of the sizes inside one [`Builder::compile`].
#[derive(Default)]
pub(crate) struct Symbols {
    pub formulas: Vec<Size>,
    pub arguments: Vec<ValueId>,
    pub assumptions: Vec<Assumption>,
}

/// What must hold at run time, because the ops rely on it.
#[derive(Clone, PartialEq)]
pub(crate) enum Assumption {
    Equal(Dim, Dim),
    /// The first size is the second, or 1.
    Stretches(Dim, Dim),
    /// A `U32` can number the elements of this shape.
    Countable(Vec<Dim>),
}

impl<'b> Builder<'b> {
    /// A size as a scalar of `I32`, `U32` or a wider type.
    pub fn size(self, size: impl Into<Dim>, dtype: DType) -> Tensor<'b> {
        let size = size.into();
        if let Dim::Static(size) = size {
            self.require_countable(size, dtype);
            return self.scalar(size, dtype);
        }
        let value = self.emit(Op::Size(size), &[], TensorType::new(&[], DType::I32));
        // A size is never negative, so its bits are also its unsigned value.
        if DType::UNSIGNED.contains(&dtype) { value.bitcast(DType::U32) } else { value }.cast(dtype)
    }

    /// The sizes that `operand` holds. It is an integer vector that [`Self::compile`] has passed in.
    pub fn sizes_in(self, operand: Tensor<'b>) -> Vec<Dim> {
        let place = self.symbols(|it| it.arguments.iter().position(|&id| id == operand.id));
        let detail = || format!("{} is no operand that holds sizes", operand.ty());
        self.require(place.is_some(), "dynamic_reshape", detail);
        let size = |index| self.symbol(Size::Element { operand: place.unwrap_or(0), index });
        (0..operand.static_size(0)).map(size).collect()
    }

    /// Notes that a `U32` is to number the elements of a dynamic `shape`.
    pub fn assume_countable(self, shape: &[Dim]) {
        self.assume(Assumption::Countable(shape.into()));
    }

    /// The formula that a size stands for.
    pub fn formula(self, size: Dim) -> Size {
        match size {
            Dim::Static(size) => Size::Fixed(size),
            Dim::Symbol(index) => self.symbols(|symbols| symbols.formulas[index].clone()),
            Dim::Unknown => {
                self.fail(outside_a_rule());
                Size::Fixed(1)
            }
        }
    }

    /// The product of `sizes`.
    pub fn product(self, sizes: &[Dim]) -> Dim {
        let factors_of = |&size: &Dim| match self.formula(size) {
            Size::Product(factors) => factors,
            single => vec![single],
        };
        let (mut fixed, mut factors) = (1usize, vec![]);
        for factor in sizes.iter().flat_map(factors_of) {
            match factor {
                Size::Fixed(size) => fixed = fixed.saturating_mul(size),
                other => factors.push(other),
            }
        }
        if fixed == 0 || factors.is_empty() {
            return Dim::Static(fixed);
        }
        factors.extend((fixed > 1).then_some(Size::Fixed(fixed)));
        factors.sort();
        self.symbol(if factors.len() == 1 { factors.remove(0) } else { Size::Product(factors) })
    }

    /// `size / divisor`, rounded up.
    pub fn div_ceil(self, size: Dim, divisor: usize) -> Dim {
        match self.formula(size) {
            Size::Fixed(size) => Dim::Static(size.div_ceil(divisor)),
            _ if divisor == 1 => size,
            Size::Product(factors) if matches!(factors[0], Size::Fixed(it) if it % divisor == 0) => {
                let mut sizes = Vec::from_iter(factors.into_iter().map(|it| self.symbol(it)));
                sizes[0] = self.div_ceil(sizes[0], divisor);
                self.product(&sizes)
            }
            formula => self.symbol(Size::DivCeil(Box::new(formula), divisor)),
        }
    }

    /// `size + more`.
    pub fn plus(self, size: Dim, more: usize) -> Dim {
        match self.formula(size) {
            Size::Fixed(size) => Dim::Static(size + more),
            formula => self.symbol(Size::Plus(Box::new(formula), more)),
        }
    }

    /// The smaller of two sizes.
    pub fn min(self, a: Dim, b: Dim) -> Dim {
        match [a, b].map(|size| self.formula(size)) {
            [Size::Fixed(a), Size::Fixed(b)] => Dim::Static(a.min(b)),
            _ if a == b => a,
            both => self.symbol(Size::Min(Box::new(both))),
        }
    }

    /// `size`, or 1 in place of 0.
    pub fn at_least_one(self, size: Dim) -> Dim {
        match self.formula(size) {
            Size::Fixed(size) => Dim::Static(size.max(1)),
            Size::AtLeastOne(_) => size,
            formula => self.symbol(Size::AtLeastOne(Box::new(formula))),
        }
    }

    /// The shape that both broadcast to, as in NumPy, unless their static sizes forbid it.
    pub fn broadcast_shapes(self, left: &[Dim], right: &[Dim]) -> Option<Vec<Dim>> {
        use Dim::Static;
        let rank = left.len().max(right.len());
        let size = |shape: &[Dim], axis: usize| {
            (axis + shape.len()).checked_sub(rank).map_or(Static(1), |axis| shape[axis])
        };
        let common = |axis| match [size(left, axis), size(right, axis)] {
            [Static(1), size] | [size, Static(1)] => Some(size),
            [a, b] if a == b => Some(a),
            [Static(_), Static(_)] => None,
            [fixed @ Static(_), dynamic] | [dynamic, fixed @ Static(_)] => {
                self.assume(Assumption::Stretches(dynamic, fixed));
                Some(fixed)
            }
            both => Some(self.symbol(Size::Broadcast(Box::new(both.map(|it| self.formula(it)))))),
        };
        (0..rank).map(common).collect()
    }

    /// Equal formulas get one symbol.
    pub(crate) fn symbol(self, formula: Size) -> Dim {
        match formula {
            Size::Fixed(size) => Dim::Static(size),
            _ => Dim::Symbol(self.symbols(|symbols| place_of(formula, &mut symbols.formulas))),
        }
    }

    pub(super) fn assume(self, assumption: Assumption) {
        self.symbols(|symbols| place_of(assumption, &mut symbols.assumptions));
    }

    /// Fails unless `dtype` holds the static size or index `count`.
    pub(super) fn require_countable(self, count: usize, dtype: DType) {
        if let Some(most) = dtype.range().map(|range| *range.end())
            && count as i128 > most
        {
            self.fail(Error::limit(format!(
                "a size or an index of {count} must be counted in {dtype} here, as every size \
                 beside a dynamic one is; the limit is {most}"
            )));
        }
    }

    /// Runs `work` on the symbols. Outside [`Self::compile`] there are none, and the build fails.
    pub(crate) fn symbols<T>(self, work: impl FnOnce(&mut Symbols) -> T) -> T {
        match self.0.symbols.borrow_mut().as_mut() {
            Some(symbols) => work(symbols),
            None => {
                self.fail(outside_a_rule());
                work(&mut Symbols::default())
            }
        }
    }
}

/// The place of `item` among `items`, to which it is added if it is new.
fn place_of<T: PartialEq>(item: T, items: &mut Vec<T>) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

pub(super) fn outside_a_rule() -> Error {
    Error::unsupported("only a rule can compute with a dynamic size")
}
