//! The forms in which decisions wait for the backward pass.

use super::{Rate, decisions::Decisions, packed::Packed};
use crate::{Call, Error, Result, bits::lanes::Lanes};
use randhlo_hlo::{Builder, DType, Tensor, TensorType};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bytes,
    Bool,
    Packed,
    None,
}

/// The attributes `mask` and `broadcast_dims`, for one input.
pub(super) struct Mask {
    form: Form,
    shape: Vec<usize>,
}

impl Mask {
    /// The values of the attribute `mask`, the default first.
    pub const FORMS: &[&str] = &["bytes", "bool", "packed", "none"];

    pub fn read(op: &Call, x: Tensor) -> Result<Self> {
        let mut shape = x.shape().to_vec();
        for axis in op.axes("broadcast_dims", x)? {
            shape[axis] = 1;
        }
        let form = match op.word("mask")? {
            "bytes" => Form::Bytes,
            "bool" => Form::Bool,
            "packed" => Form::Packed,
            _ => Form::None,
        };
        Ok(Self { form, shape })
    }

    /// The shape of the decisions: the input's, with 1 along `broadcast_dims`.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn is_stored(&self) -> bool {
        self.form != Form::None
    }

    /// The mask that keeps everything.
    pub fn all_kept<'b>(&self, builder: Builder<'b>) -> Option<Tensor<'b>> {
        self.encode(builder.full(1, &self.shape, DType::Bool))
    }

    /// Which elements to keep, and the mask result. The first is read back from the second, so that
    /// nothing else has to stay in memory for an op that XLA computes again in the backward pass.
    pub fn store<'b>(
        &self,
        decisions: Decisions<'b>,
        rate: &Rate<'b>,
    ) -> (Tensor<'b>, Option<Tensor<'b>>) {
        let (keep, mask) = match (decisions, self.form) {
            (Decisions::Plain(keep), Form::Packed) => {
                let packed = Packed::new(keep, self.packing());
                (packed.flags(), Some(packed.cells))
            }
            (Decisions::Plain(keep), _) => (keep, self.encode(keep)),
            (Decisions::Packed(drawn), Form::Bytes) => {
                // A flat mask cannot be split by columns. Read through it, and XLA's partitioner
                // sees that and draws it on each device, where else it would gather the pieces.
                let bytes = drawn.unpack(DType::U8).flatten();
                (bytes.ne(0).reshape(&self.shape), Some(bytes))
            }
            (Decisions::Packed(drawn), Form::Bool) => {
                let keep = drawn.unpack(DType::Bool);
                (keep, Some(keep))
            }
            (Decisions::Packed(drawn), Form::Packed) => {
                let packed = drawn.repack(self.packing());
                (packed.flags(), Some(packed.cells))
            }
            (Decisions::Packed(drawn), Form::None) => (drawn.flags(), None),
        };
        (keep, mask.map(|mask| self.spoil(mask, rate.invalid())))
    }

    /// Which elements to keep, from the operand `mask`.
    pub fn load<'b>(&self, op: &Call<'b>) -> Result<Tensor<'b>> {
        let Some(expected) = self.ty() else {
            return Err(Error::input(
                "`mask=none` leaves no mask to read; the gradient of Dropout is then Dropout on dy \
                 with the same key, and that key also draws any other mask again",
            ));
        };
        let (mask, form) = (op.operand("mask")?, op.word("mask")?);
        let expectation = format_args!("be {expected} for this dy with mask={form}");
        op.require(*mask.ty() == expected, "mask", expectation)?;
        Ok(match self.form {
            Form::Bytes => mask.ne(0).reshape(&self.shape),
            Form::Packed => Packed { cells: mask, lanes: self.packing() }.flags(),
            _ => mask,
        })
    }

    fn ty(&self) -> Option<TensorType> {
        match self.form {
            Form::Bytes => Some(TensorType::new(&[self.shape.iter().product()], DType::U8)),
            Form::Bool => Some(TensorType::new(&self.shape, DType::Bool)),
            Form::Packed => Some(TensorType::new(&self.packing().cells(), DType::U8)),
            Form::None => None,
        }
    }

    fn encode<'b>(&self, keep: Tensor<'b>) -> Option<Tensor<'b>> {
        match self.form {
            Form::Bytes => Some(keep.flatten().cast(DType::U8)),
            Form::Bool => Some(keep),
            Form::Packed => Some(Packed::new(keep, self.packing()).cells),
            Form::None => None,
        }
    }

    /// Marks where p is `invalid` as every op does: all ones in an unsigned result. A `Bool` one is
    /// false there already.
    fn spoil<'b>(&self, mask: Tensor<'b>, invalid: Tensor<'b>) -> Tensor<'b> {
        let each = invalid.broadcast_to(&self.shape);
        match self.form {
            Form::Bytes | Form::Packed if invalid.rank() == 0 => invalid.select(u8::MAX, mask),
            Form::Bytes => each.flatten().select(u8::MAX, mask),
            Form::Packed => mask | Packed::new(each, self.packing()).cells,
            _ => mask,
        }
    }

    fn packing(&self) -> Lanes {
        Lanes::outer(&self.shape, 8)
    }
}
