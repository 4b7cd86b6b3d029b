//! Arithmetic on a value that travels in another type, its *carrier*.
//!
//! | Type | Its carrier holds |
//! |---|---|
//! | an integer of 8 or 16 bits | the value, as `I32` |
//! | `U32` or `U64` | the bits, as `I32` or `I64` |
//! | `F16` or `BF16` | the value, as `F32` |
//! | a float8 type | the bits, as `I32` |

use super::small_floats;
use crate::DType::{self, BF16, Bool, F16, F32, I8, I32, I64, U32, U64};
use crate::Function::{self, *};
use crate::{Op, Tensor, TensorType, ir::Direction};

/// A value of `dtype`. The `tensor` has that type or its carrier.
#[derive(Clone, Copy)]
pub(super) struct Carried<'b> {
    pub tensor: Tensor<'b>,
    pub dtype: DType,
}

impl<'b> Carried<'b> {
    /// Whether a negative number in the carrier stands for a large unsigned one.
    fn is_wrapped(self) -> bool {
        matches!(self.dtype, U32 | U64) && self.tensor.dtype().is_signed()
    }

    /// The tensor as an index. One that the carrier cannot count stays too large.
    pub fn index(self) -> Tensor<'b> {
        let x = self.tensor;
        if self.is_wrapped() { x.lt(0).select(!sign_bit(x), x) } else { x }
    }

    /// The tensor, wrapped or rounded to a value of its type after an op in the carrier.
    pub fn normalized(self) -> Tensor<'b> {
        let (x, spare) = (self.tensor, self.tensor.dtype().bits() - self.dtype.bits());
        match self.dtype {
            _ if spare == 0 => x,
            F16 | BF16 => small_floats::rounded(x, self.dtype),
            dtype if dtype.is_signed() => x << spare >> spare,
            _ => x & (u32::MAX >> spare),
        }
    }

    /// The bits of a value of at most 16, as `I32`.
    pub fn bits(self) -> Tensor<'b> {
        let (x, mask) = (self.tensor, (1 << self.dtype.bits()) - 1);
        match self.dtype {
            F16 | BF16 => small_floats::to_bits(x.cast(F32), self.dtype),
            _ if x.dtype().is_float8() => x.bitcast(I8).cast(I32) & mask,
            _ => x.cast(I32) & mask,
        }
    }

    /// The inverse of [`Self::bits`].
    pub fn from_bits(bits: Tensor<'b>, dtype: DType, carrier: DType) -> Tensor<'b> {
        match dtype {
            F16 | BF16 => small_floats::from_bits(bits, dtype).cast(carrier),
            Bool => bits.ne(0),
            _ if carrier.is_float8() => Self::from_bits(bits, I8, I8).bitcast(carrier),
            _ => Self { tensor: bits, dtype }.normalized().cast(carrier),
        }
    }

    /// The value as `dtype`, in `carrier`.
    pub fn convert(self, dtype: DType, carrier: DType) -> Tensor<'b> {
        let x = self.tensor;
        let wraps = matches!(dtype, U32 | U64) && carrier.is_signed();
        let tensor = match (self.is_wrapped(), dtype.range()) {
            (true, None) => unsigned_to_float(x, carrier.widened()).cast(carrier),
            (true, _) if dtype.bits() > self.dtype.bits() => from_halves(x, carrier),
            _ if wraps && self.dtype.is_float() => float_to_unsigned(x, carrier),
            (_, Some(range)) if self.dtype.is_float() && dtype != carrier => {
                x.cast(carrier).max(*range.start()).min(*range.end())
            }
            // StableHLO leaves the conversion of a value that does not fit open.
            _ if wraps && (x.dtype(), carrier) == (I64, I32) => (x << 32 >> 32).cast(carrier),
            _ => x.cast(carrier),
        };
        Self { tensor, dtype }.normalized()
    }

    /// `function` of `operands`, the first of which is this value. The result has the type `ty`.
    pub fn map(self, function: Function, operands: &[Tensor<'b>], ty: TensorType) -> Tensor<'b> {
        let (x, other) = (self.tensor, operands[operands.len() - 1]);
        let apply = |operands: &[_]| x.builder().emit(Op::Map(function), operands, ty.clone());
        // Flipping the sign bit gives unsigned numbers their order as signed ones.
        let flipped = || apply(&[x ^ sign_bit(x), other ^ sign_bit(x)]);
        let spare = x.dtype().bits() - self.dtype.bits();
        match function {
            Compare(Direction::Eq | Direction::Ne) => apply(operands),
            Compare(_) if self.is_wrapped() => flipped(),
            Min | Max if self.is_wrapped() => flipped() ^ sign_bit(x),
            Div if self.is_wrapped() => unsigned_quotient(x, other),
            Rem if self.is_wrapped() => x - unsigned_quotient(x, other) * other,
            LeadingZeros if spare > 0 => apply(&[self.bits()]) - spare,
            CountOnes if spare > 0 => apply(&[self.bits()]),
            Compare(_) | IsFinite | Select | Min | Max | And | Or | Xor | Shr | Sar => {
                apply(operands)
            }
            _ => Self { tensor: apply(operands), ..self }.normalized(),
        }
    }
}

fn sign_bit(x: Tensor) -> Tensor {
    x.builder().scalar(-1i128 << (x.dtype().bits() - 1), x.dtype())
}

fn shift_in_zeros(x: Tensor, distance: u32) -> Tensor {
    x.builder().emit(Op::Map(Shr), &[x, x.full_like(distance)], x.ty().clone())
}

/// The unsigned value of an `I32`'s bits. A float `dtype` rounds it once, in the sum.
fn from_halves(x: Tensor, dtype: DType) -> Tensor {
    shift_in_zeros(x, 16).cast(dtype) * (1 << 16) + (x & 0xffff).cast(dtype)
}

fn unsigned_to_float(x: Tensor, real: DType) -> Tensor {
    match x.dtype() {
        I32 => from_halves(x, real),
        // Half the number keeps its lowest bit, since that may break a tie.
        _ => x.lt(0).select((shift_in_zeros(x, 1) | x & 1).cast(real) * 2, x.cast(real)),
    }
}

fn float_to_unsigned(x: Tensor, carrier: DType) -> Tensor {
    let (x, half) = (x.cast(x.dtype().widened()).max(0), 2f64.powi(carrier.bits() as i32 - 1));
    let low = x.ge(half).select(x - half, x).cast(carrier);
    x.ge(half).select(low | sign_bit(low), low)
}

/// Half of the dividend is positive, and twice its quotient is short by 1 at most (Warren, "Hacker's
/// Delight", section 9-3).
fn unsigned_quotient<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    let estimate = b.lt(0).select(0, (shift_in_zeros(a, 1) / b) << 1);
    let is_short = ((a - estimate * b) ^ sign_bit(a)).ge(b ^ sign_bit(a));
    estimate + is_short.cast(a.dtype())
}
