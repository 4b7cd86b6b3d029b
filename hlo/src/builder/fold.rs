//! Computes what is known when building. It folds only what IEEE 754 defines to the last bit, so
//! the result is the one that a backend would give.

use super::{Builder, Tensor};
use crate::Function::{self, *};
use crate::{
    DType, Dim, Op, TensorType,
    ir::{
        Direction,
        Number::{self, Float, Int},
    },
};
use smallvec::SmallVec;

impl<'b> Builder<'b> {
    /// The result of `op`, if it takes no op of its own to compute it.
    pub(super) fn folded(
        self,
        op: &Op,
        operands: &[Tensor<'b>],
        ty: &TensorType,
    ) -> Option<Tensor<'b>> {
        // A constant cannot fill a shape whose sizes have no symbols.
        if ty.shape().contains(&Dim::Unknown) || self.check().is_err() {
            return None;
        }
        let numbers: SmallVec<[_; 3]> = operands.iter().map(|it| it.number()).collect();
        let from = operands.first()?.dtype();
        let number = match (op, &numbers[..]) {
            (Op::Map(Select), &[Some(Int(flag)), ..]) => {
                return Some(operands[if flag == 1 { 1 } else { 2 }]);
            }
            (Op::Map(Select), _) if operands[1].id == operands[2].id => return Some(operands[1]),
            (Op::Map(Sub), _) if from.is_integer() && operands[0].id == operands[1].id => Int(0),
            (&Op::Map(function), &[Some(Int(a)), None]) if is_commutative(function) => {
                return shortcut(function, operands[1], a);
            }
            (&Op::Map(function), &[None, Some(Int(b))]) => {
                return shortcut(function, operands[0], b);
            }
            (&Op::Map(function), &[Some(x)]) => unary(function, x, from, ty.dtype())?,
            (&Op::Map(function), &[Some(a), Some(b)]) => binary(function, a, b, from)?,
            (Op::Bitcast, &[Some(x)]) => bitcast(x, from, ty.dtype())?,
            (Op::Broadcast { .. }, _) if operands[0].rank() == 0 => return None,
            (&Op::Pad { before, .. }, &[Some(x), Some(filling)])
                if is_short_vector(ty) && x != filling =>
            {
                let mut numbers = vec![filling; ty.size()];
                numbers[before..][..operands[0].ty().size()].fill(x);
                return Some(self.constant(numbers, ty.clone()));
            }
            (_, &[Some(x), ref rest @ ..]) if op.only_moves() => {
                rest.iter().all(|other| *other == Some(x)).then_some(x)?
            }
            _ => return None,
        };
        let scalar = TensorType::new(&[], ty.dtype());
        Some(self.constant(vec![number.stored_as(ty.dtype())], scalar).broadcast_to(ty.shape()))
    }
}

fn is_short_vector(ty: &TensorType) -> bool {
    matches!(ty.shape(), [Dim::Static(..=4)])
}

fn is_commutative(function: Function) -> bool {
    matches!(function, Add | Mul | And | Or | Xor)
}

/// `x` with an integer that leaves it as it is, or that decides the result alone.
fn shortcut(function: Function, x: Tensor, other: i128) -> Option<Tensor> {
    let is_all_ones = Int(other) == Int(-1).stored_as(x.dtype());
    let is_unsigned = !x.dtype().is_signed();
    match (function, other) {
        (Add | Sub | Or | Xor | Shl | Shr | Sar, 0) | (Mul | Div, 1) => Some(x),
        (And, _) if is_all_ones => Some(x),
        (Mul | And, 0) => Some(x.full_like(0)),
        (Or, _) if is_all_ones => Some(x.full_like(other)),
        (Compare(direction @ (Direction::Lt | Direction::Ge)), 0) if is_unsigned => {
            Some(x.builder().full(u8::from(direction == Direction::Ge), x.shape(), DType::Bool))
        }
        _ => None,
    }
}

/// Whether Rust has this type's arithmetic.
fn is_exact(dtype: DType) -> bool {
    dtype.range().is_some() || matches!(dtype, DType::F32 | DType::F64)
}

fn unary(function: Function, x: Number, from: DType, to: DType) -> Option<Number> {
    if !is_exact(from) || !is_exact(to) {
        return None;
    }
    Some(match (function, x) {
        (Convert, _) => return convert(x, to),
        (Neg, Int(x)) => Int(-x),
        (Abs, Int(x)) => Int(x.abs()),
        (Not, Int(x)) => Int(!x),
        (LeadingZeros, Int(x @ 0..)) => Int((x.leading_zeros() + from.bits() - 128).into()),
        (Neg, Float(x)) => Float(-x),
        (Abs, Float(x)) => Float(x.abs()),
        (Floor, Float(x)) => Float(x.floor()),
        (Ceil, Float(x)) => Float(x.ceil()),
        (Round, Float(x)) => Float(x.round_ties_even()),
        (Sqrt, Float(x)) => Float(x.sqrt()),
        (IsFinite, Float(x)) => Int(x.is_finite().into()),
        _ => return None,
    })
}

/// StableHLO leaves the result open for a value that an integer type cannot hold.
fn convert(x: Number, to: DType) -> Option<Number> {
    let integer = match (x, to) {
        (_, DType::Bool) => return Some(Int((x.to_f64() != 0.0).into())),
        (Int(x), DType::F32) => return Some(Float((x as f32).into())),
        _ if to.is_float() => return Some(Float(x.to_f64())),
        (Int(x), _) => x,
        (Float(x), _) => x.is_finite().then_some(x as i128)?,
    };
    to.range()?.contains(&integer).then_some(Int(integer))
}

/// An `f64` result rounds to the same `f32` as the exact one does.
fn binary(function: Function, a: Number, b: Number, dtype: DType) -> Option<Number> {
    if !is_exact(dtype) {
        return None;
    }
    let is_distance = |distance| (0..dtype.bits().into()).contains(&distance);
    Some(match (function, a, b) {
        (Compare(direction), Int(a), Int(b)) => compare(direction, a, b),
        (Compare(direction), Float(a), Float(b)) => compare(direction, a, b),
        (Add, Int(a), Int(b)) => Int(a + b),
        (Sub, Int(a), Int(b)) => Int(a - b),
        (Mul, Int(a), Int(b)) => Int(a.wrapping_mul(b)),
        (Div, Int(a), Int(b)) => Int(a.checked_div(b)?),
        (Rem, Int(a), Int(b)) => Int(a.checked_rem(b)?),
        (Min, Int(a), Int(b)) => Int(a.min(b)),
        (Max, Int(a), Int(b)) => Int(a.max(b)),
        (And, Int(a), Int(b)) => Int(a & b),
        (Or, Int(a), Int(b)) => Int(a | b),
        (Xor, Int(a), Int(b)) => Int(a ^ b),
        (Shl, Int(a), Int(b)) if is_distance(b) => Int(a << b),
        (Shr | Sar, Int(a), Int(b)) if is_distance(b) => Int(a >> b),
        (Add, Float(a), Float(b)) => Float(a + b),
        (Sub, Float(a), Float(b)) => Float(a - b),
        (Mul, Float(a), Float(b)) => Float(a * b),
        (Div, Float(a), Float(b)) => Float(a / b),
        (Min | Max, Float(a), Float(b)) if a.is_nan() || b.is_nan() => Float(f64::NAN),
        (Min, Float(a), Float(b)) => Float(std::cmp::min_by(a, b, f64::total_cmp)),
        (Max, Float(a), Float(b)) => Float(std::cmp::max_by(a, b, f64::total_cmp)),
        _ => return None,
    })
}

fn compare<T: PartialOrd>(direction: Direction, a: T, b: T) -> Number {
    Int(i128::from(match direction {
        Direction::Eq => a == b,
        Direction::Ne => a != b,
        Direction::Lt => a < b,
        Direction::Le => a <= b,
        Direction::Gt => a > b,
        Direction::Ge => a >= b,
    }))
}

fn bitcast(x: Number, from: DType, to: DType) -> Option<Number> {
    let bits = match (x, from) {
        _ if from.bits() != to.bits() || !is_exact(from) || !is_exact(to) => return None,
        (Int(x), _) => x as u64,
        (Float(x), DType::F32) => (x as f32).to_bits().into(),
        (Float(x), _) => x.to_bits(),
    };
    Some(match to {
        DType::F32 => Float(f32::from_bits(bits as u32).into()),
        DType::F64 => Float(f64::from_bits(bits)),
        _ => Int(bits.into()),
    })
}
