//! Arithmetic on a value that travels in another type, its *carrier*.
//!
//! | Type | Its carrier holds |
//! |---|---|
//! | `Bool` | a mask: all ones or 0, as `I32` |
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

    fn is_mask(self) -> bool {
        self.dtype == Bool && self.tensor.dtype() != Bool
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
            Bool => mask(x.ne(0)),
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
            Bool if carrier == Bool => bits.ne(0),
            Bool => 0 - bits,
            _ if carrier.is_float8() => Self::from_bits(bits, I8, I8).bitcast(carrier),
            _ => Self { tensor: bits, dtype }.normalized().cast(carrier),
        }
    }

    /// The value as `dtype`, in `carrier`.
    pub fn convert(self, dtype: DType, carrier: DType) -> Tensor<'b> {
        if dtype == Bool && carrier != Bool {
            return mask(self.tensor.ne(0));
        }
        let x = if self.is_mask() { self.tensor & 1 } else { self.tensor };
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
        if matches!(function, Compare(_) | IsFinite) && ty.dtype() != Bool {
            return mask(self.map(function, operands, ty.with_dtype(Bool)));
        }
        let apply = |operands: &[_]| x.builder().emit(Op::Map(function), operands, ty.clone());
        // Flipping the sign bit gives unsigned numbers their order as signed ones.
        let flipped = || apply(&[x ^ sign_bit(x), other ^ sign_bit(x)]);
        let spare = x.dtype().bits() - self.dtype.bits();
        match function {
            Select if self.is_mask() => select_by_mask(x, operands[1], other),
            Not if self.is_mask() => !x,
            // A mask that is true is the smaller number.
            Min if self.is_mask() => x & other,
            Max if self.is_mask() => x | other,
            Compare(Direction::Eq | Direction::Ne) => apply(operands),
            Compare(_) if self.is_mask() => apply(&[other, x]),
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

/// The mask that stands for a `Bool`.
pub(super) fn mask(flags: Tensor) -> Tensor {
    0 - flags.cast(I32)
}

/// A `select` would need the flags again, and several would share them. This form needs no negated mask
/// either: IREE ends a kernel once too many values are shared.
fn select_by_mask<'b>(mask: Tensor<'b>, on_true: Tensor<'b>, on_false: Tensor<'b>) -> Tensor<'b> {
    if on_true.dtype().bits() != 32 {
        return mask.ne(0).select(on_true, on_false);
    }
    let [yes, no] = [on_true, on_false].map(|it| it.bitcast(I32));
    (no ^ (yes ^ no) & mask).bitcast(on_true.dtype())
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
