//! Arithmetic on sizes, static or dynamic.

use super::Assumption;
use crate::{Builder, TensorType};

/// How a size follows from the operands of [`Builder::with_sizes`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Size {
    /// A static size.
    Fixed(usize),
    /// The size of an operand along an axis.
    Axis { operand: usize, axis: usize },
    /// An element of an operand that holds sizes.
    Element { operand: usize, index: usize },
    /// The product of these, none of which is a product.
    Product(Vec<Size>),
    /// A quotient, rounded up.
    DivCeil(Box<Size>, usize),
    /// The smaller of two.
    Min(Box<[Size; 2]>),
    /// What two sizes broadcast to: the second if the first is 1, and else the first.
    Broadcast(Box<[Size; 2]>),
}

impl Builder<'_> {
    /// The formula that a size stands for.
    pub fn formula(self, size: usize) -> Size {
        let Some(index) = size.checked_sub(TensorType::FIRST_SYMBOL) else {
            return Size::Fixed(size);
        };
        self.symbols(|symbols| symbols.formulas.get(index).cloned()).unwrap_or_else(|| {
            self.fail(super::unnamed());
            Size::Fixed(1)
        })
    }

    /// Equal formulas get one symbol.
    pub(super) fn symbol(self, formula: Size) -> usize {
        if let Size::Fixed(size) = formula {
            return size;
        }
        self.symbols(|symbols| {
            let known = symbols.formulas.iter().position(|other| *other == formula);
            TensorType::FIRST_SYMBOL
                + known.unwrap_or_else(|| {
                    symbols.formulas.push(formula);
                    symbols.formulas.len() - 1
                })
        })
    }

    /// The product of `sizes`.
    pub fn product(self, sizes: &[usize]) -> usize {
        let (mut fixed, mut factors) = (1usize, vec![]);
        for &size in sizes {
            let own = match self.formula(size) {
                Size::Product(factors) => factors,
                single => vec![single],
            };
            for factor in own {
                match factor {
                    Size::Fixed(size) => {
                        fixed = fixed.saturating_mul(size).min(TensorType::FIRST_SYMBOL - 1)
                    }
                    other => factors.push(other),
                }
            }
        }
        if fixed == 0 || factors.is_empty() {
            return fixed;
        }
        factors.extend((fixed > 1).then_some(Size::Fixed(fixed)));
        factors.sort();
        self.symbol(if factors.len() == 1 { factors.remove(0) } else { Size::Product(factors) })
    }

    /// `size / divisor`, rounded up, for a static `divisor`.
    pub fn div_ceil(self, size: usize, divisor: usize) -> usize {
        match self.formula(size) {
            Size::Fixed(size) => size.div_ceil(divisor),
            _ if divisor == 1 => size,
            Size::Product(factors) if matches!(factors[0], Size::Fixed(it) if it % divisor == 0) => {
                let mut sizes: Vec<_> =
                    factors.into_iter().map(|factor| self.symbol(factor)).collect();
                sizes[0] /= divisor;
                self.product(&sizes)
            }
            formula => self.symbol(Size::DivCeil(Box::new(formula), divisor)),
        }
    }

    /// The smaller of two sizes.
    pub fn min(self, a: usize, b: usize) -> usize {
        match [a, b].map(|size| self.formula(size)) {
            [Size::Fixed(_), Size::Fixed(_)] => a.min(b),
            _ if a == b => a,
            both => self.symbol(Size::Min(Box::new(both))),
        }
    }

    /// The shape that both broadcast to, as in NumPy, unless their static sizes forbid it.
    pub fn broadcast_shapes(self, left: &[usize], right: &[usize]) -> Option<Vec<usize>> {
        let rank = left.len().max(right.len());
        let size = |shape: &[usize], axis: usize| {
            (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
        };
        let common = |axis| match [size(left, axis), size(right, axis)] {
            [1, size] | [size, 1] => Some(size),
            [a, b] if a == b => Some(a),
            both => match both.map(TensorType::is_dynamic) {
                [true, true] => {
                    Some(self.symbol(Size::Broadcast(Box::new(both.map(|it| self.formula(it))))))
                }
                [false, false] => None,
                _ => {
                    let [fixed, dynamic] = [both[0].min(both[1]), both[0].max(both[1])];
                    self.assume(Assumption::Stretches(dynamic, fixed));
                    Some(fixed)
                }
            },
        };
        (0..rank).map(common).collect()
    }
}
