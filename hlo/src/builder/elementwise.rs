//! Ops that work element by element, and Rust's operators for them.

use super::{Operand, Tensor};
use crate::{DType, Function, Op, TensorType, ir::Direction};
use std::ops;

/// The element types that an op accepts.
#[derive(Clone, Copy, Debug)]
enum Domain {
    Any,
    Numeric,
    Signed,
    Float,
    Integer,
    Bits,
}

impl Domain {
    fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Any => DType::ARITHMETIC.contains(&dtype),
            Self::Numeric => DType::NUMBERS.contains(&dtype),
            Self::Signed => dtype.is_signed() || dtype.is_float(),
            Self::Float => dtype.is_float(),
            Self::Integer => dtype.is_integer(),
            Self::Bits => dtype.is_integer() || dtype == DType::Bool,
        }
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident => $op:ident for $domain:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(self) -> Self {
            self.unary(Function::$op, Domain::$domain, self.dtype())
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident => $direction:ident $operator:literal,)*) => {$(
        #[doc = concat!("`self ", $operator, " other`, as `Bool`.")]
        pub fn $method(self, other: impl Operand<'b>) -> Self {
            self.compare(Direction::$direction, other)
        }
    )*};
}

impl<'b> Tensor<'b> {
    unary! {
        /// The absolute value.
        abs => Abs for Signed,
        /// -1, 0 or 1.
        sign => Sign for Signed,
        /// Rounds down.
        floor => Floor for Float,
        /// Rounds up.
        ceil => Ceil for Float,
        /// Rounds to the nearest integer, ties to even.
        round_ties_even => Round for Float,
        /// `e^x`.
        exp => Exp for Float,
        /// `e^x - 1`, accurate near 0.
        exp_m1 => ExpM1 for Float,
        /// The natural logarithm.
        ln => Ln for Float,
        /// `ln(1 + x)`, accurate near 0.
        ln_1p => Ln1p for Float,
        /// The square root.
        sqrt => Sqrt for Float,
        /// The sine.
        sin => Sin for Float,
        /// The cosine.
        cos => Cos for Float,
        /// The hyperbolic tangent.
        tanh => Tanh for Float,
        /// The number of zero bits above the highest one.
        leading_zeros => LeadingZeros for Integer,
        /// The number of bits that are one.
        count_ones => CountOnes for Integer,
    }

    comparisons! {
        eq => Eq "==",
        ne => Ne "!=",
        lt => Lt "<",
        le => Le "<=",
        gt => Gt ">",
        ge => Ge ">=",
    }

    /// Whether an element is neither infinite nor NaN.
    pub fn is_finite(self) -> Self {
        self.unary(Function::IsFinite, Domain::Float, DType::Bool)
    }

    /// The smaller of the two; NaN if either is.
    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Function::Min, Domain::Any, other)
    }

    /// The larger of the two; NaN if either is.
    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(Function::Max, Domain::Any, other)
    }

    /// The greater float, or NaN if either is. Some backends drop a NaN in their own maximum.
    pub fn max_or_nan(self, other: Self) -> Self {
        (other.gt(self) | other.ne(other)).select(other, self)
    }

    /// `self` to the power of `exponent`.
    pub fn pow(self, exponent: impl Operand<'b>) -> Self {
        self.binary(Function::Pow, Domain::Numeric, exponent)
    }

    /// Rotates the bits of an unsigned integer by `0 < distance < width`.
    pub fn rotate_left(self, distance: u32) -> Self {
        let width = self.dtype().bits();
        let is_valid = DType::UNSIGNED.contains(&self.dtype()) && (1..width).contains(&distance);
        self.builder().require(is_valid, "shift_left", || {
            format!("cannot rotate {} by {distance}", self.ty())
        });
        self << distance | self >> width.saturating_sub(distance)
    }

    /// The high half of the product of two unsigned integers. It works on half words, since a wider
    /// type may be missing, or may halve the vectors of the whole kernel.
    pub fn high_product(self, other: Self) -> Self {
        let half = self.dtype().bits().min(64) / 2;
        let halves = |word: Self| [word & ((1u64 << half) - 1), word >> half];
        let ([a_low, a_high], [b_low, b_high]) = (halves(self), halves(other));
        let [middle, upper] = halves(a_high * b_low + ((a_low * b_low) >> half));
        a_high * b_high + upper + ((a_low * b_high + middle) >> half)
    }

    /// `on_true` where `self` is true, `on_false` elsewhere. One of the two must be a tensor.
    pub fn select(self, on_true: impl Operand<'b>, on_false: impl Operand<'b>) -> Self {
        let builder = self.builder();
        let dtype = on_true.own_dtype().or(on_false.own_dtype());
        builder.require(dtype.is_some(), "select", || "neither choice has an element type".into());
        let on_true = on_true.into_tensor(builder, dtype.unwrap_or(DType::F64));
        let (on_true, on_false) = on_true.paired("select", on_false);
        let (on_true, on_false) = (on_true.spread_over(self), on_false.spread_over(self));
        let fits =
            self.dtype() == DType::Bool && (self.rank() == 0 || self.shape() == on_true.shape());
        builder.require(fits, "select", || {
            format!("{} cannot choose among {} (C1)", self.ty(), on_true.ty())
        });
        builder.emit(Op::Map(Function::Select), &[self, on_true, on_false], on_true.ty().clone())
    }

    /// `self` where `is_valid`. Elsewhere NaN, -1, all ones or false.
    pub fn invalid_unless(self, is_valid: Self) -> Self {
        match self.dtype().range() {
            _ if is_valid.known() == Some(1.0) => self,
            _ if self.dtype() == DType::Bool => is_valid & self,
            _ if self.dtype().is_signed() => is_valid.select(self, -1),
            Some(range) => is_valid.select(self, *range.end()),
            None => is_valid.select(self, f64::NAN),
        }
    }

    /// Converts each value. StableHLO leaves the result open for a value that `dtype` cannot hold.
    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        let converted = self.unary(Function::Convert, Domain::Any, dtype);
        converted.require_domain(Function::Convert.name(), Domain::Any);
        converted
    }

    /// Reads the same bits as `dtype`. A narrower type adds a last axis, low bits first; a wider
    /// one takes the last axis away.
    pub fn bitcast(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        let (from, to) = (self.dtype().bits() as usize, dtype.bits() as usize);
        let mut shape = self.shape().to_vec();
        if from > to {
            shape.push((from / to).into());
        }
        let is_real = self.dtype().complex_part().or(dtype.complex_part()).is_none();
        let fits =
            is_real && from.min(to) > 1 && (from >= to || shape.pop() == Some((to / from).into()));
        self.builder().require(fits, "bitcast_convert", || {
            format!("cannot read {} as {dtype} (C1)", self.ty())
        });
        self.builder().emit(Op::Bitcast, &[self], TensorType::of(&shape, dtype))
    }

    fn compare(self, direction: Direction, other: impl Operand<'b>) -> Self {
        self.require_domain("compare", Domain::Any);
        let (left, right) = self.paired("compare", other);
        let ty = left.ty().with_dtype(DType::Bool);
        self.builder().emit(Op::Map(Function::Compare(direction)), &[left, right], ty)
    }

    fn require_domain(self, op: &'static str, domain: Domain) {
        let accepted = domain.contains(self.dtype());
        self.builder().require(accepted, op, || format!("it is not defined on {} (I1)", self.ty()));
    }

    fn unary(self, function: Function, domain: Domain, result: DType) -> Self {
        self.require_domain(function.name(), domain);
        self.builder().emit(Op::Map(function), &[self], self.ty().with_dtype(result))
    }

    fn binary(self, function: Function, domain: Domain, other: impl Operand<'b>) -> Self {
        self.require_domain(function.name(), domain);
        let (left, right) = self.paired(function.name(), other);
        self.builder().emit(Op::Map(function), &[left, right], left.ty().clone())
    }

    /// Both operands as tensors of one type.
    fn paired(self, op: &'static str, other: impl Operand<'b>) -> (Self, Self) {
        let other = other.into_tensor(self.builder(), self.dtype());
        let (left, right) = (self.spread_over(other), other.spread_over(self));
        self.builder().require(left.ty() == right.ty(), op, || {
            format!("the operands must have one type, got {} and {} (C1)", self.ty(), other.ty())
        });
        (left, right)
    }

    fn spread_over(self, other: Self) -> Self {
        if self.rank() == 0 { self.broadcast_to(other.shape()) } else { self }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident => $op:ident for $domain:ident, after $($number:ty)*;)*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Tensor<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Function::$op, Domain::$domain, other)
            }
        }

        $(impl<'b> ops::$trait<Tensor<'b>> for $number {
            type Output = Tensor<'b>;

            fn $method(self, other: Tensor<'b>) -> Tensor<'b> {
                other.full_like(self).binary(Function::$op, Domain::$domain, other)
            }
        })*
    )*};
}

operators! {
    Add add => Add for Numeric, after f64 i64;
    Sub sub => Sub for Numeric, after f64 i64;
    Mul mul => Mul for Numeric, after f64 i64;
    Div div => Div for Numeric, after f64 i64;
    Rem rem => Rem for Numeric, after;
    BitAnd bitand => And for Bits, after;
    BitOr bitor => Or for Bits, after;
    BitXor bitxor => Xor for Bits, after;
    Shl shl => Shl for Integer, after i64;
}

/// Arithmetic for signed types and logical for unsigned ones, as in Rust.
impl<'b, T: Operand<'b>> ops::Shr<T> for Tensor<'b> {
    type Output = Self;

    fn shr(self, distance: T) -> Self {
        let op = if self.dtype().is_signed() { Function::Sar } else { Function::Shr };
        self.binary(op, Domain::Integer, distance)
    }
}

impl ops::Neg for Tensor<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Function::Neg, Domain::Numeric, self.dtype())
    }
}

impl ops::Not for Tensor<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Function::Not, Domain::Bits, self.dtype())
    }
}
