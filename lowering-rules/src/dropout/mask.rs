//! The forms in which decisions wait for the backward pass.

use super::{Rate, decisions::Decisions, packed::Packed};
use crate::{
    Call, Error, ErrorKind, Result,
    bits::{lanes::Lanes, layouts::Layouts},
};
use randhlo_hlo::{Builder, DType, Tensor, TensorType};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Bytes,
    Bool,
    Packed,
    None,
}

/// The attributes `mask`, `broadcast_dims` and `pack_axis`, for one input.
pub(super) struct Mask<'b> {
    builder: Builder<'b>,
    pack_axis: Option<usize>,
    form: Form,
    shape: Vec<usize>,
}

impl<'b> Mask<'b> {
    /// The values of the attribute `mask`, the default first.
    pub const FORMS: &'static [&'static str] = &["bytes", "bool", "packed", "none"];

    pub fn read(op: &Call<'b>, x: Tensor) -> Result<Self> {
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
        let pack_axis = op.has("pack_axis").then(|| op.axis("pack_axis", x)).transpose()?;
        let mask = Self { builder: op.builder(), pack_axis, form, shape };
        if form == Form::Packed && mask.outer(8).settled().is_none() {
            let message = format!(
                "the static sizes of {} do not settle which axis `mask=packed` packs; give it as `pack_axis`",
                x.ty()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(mask)
    }

    /// Groups of `count` neighbours along the axis that is packed.
    pub fn outer(&self, count: usize) -> Layouts<'b> {
        match self.pack_axis {
            Some(axis) => Lanes::along(self.builder, &self.shape, Some(axis), count).into(),
            None => Layouts::outer(self.builder, &self.shape, count),
        }
    }

    /// The shape of the decisions: the input's, with 1 along `broadcast_dims`.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn form(&self) -> Form {
        self.form
    }

    pub fn is_stored(&self) -> bool {
        self.form != Form::None
    }

    /// The mask that keeps everything.
    pub fn all_kept(&self) -> Option<Tensor<'b>> {
        self.encode(self.builder.full(1, &self.shape, DType::Bool))
    }

    /// Which elements to keep, and the mask result. The first is read back from the second, so that
    /// nothing else has to stay in memory for an op that XLA computes again in the backward pass.
    pub fn store(
        &self,
        decisions: Decisions<'b>,
        rate: &Rate<'b>,
    ) -> (Tensor<'b>, Option<Tensor<'b>>) {
        let (keep, mask) = match (decisions, self.form) {
            (Decisions::Plain(keep), Form::Packed) => {
                let packed = Packed::new(keep, self.packing());
                (packed.flags(), Some(packed.cells))
            }
            (Decisions::Plain(keep), Form::Bytes) => self.through_bytes(keep.cast(DType::U8)),
            (Decisions::Bytes(bytes), _) => self.through_bytes(bytes),
            (Decisions::Plain(keep), _) => (keep, self.encode(keep)),
            (Decisions::Packed(drawn), Form::Bytes) => self.through_bytes(drawn.unpack(DType::U8)),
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

    /// A flat mask cannot be split by columns. Read through it, and XLA's partitioner sees that and
    /// draws it on each device, where else it would gather the pieces.
    fn through_bytes(&self, bytes: Tensor<'b>) -> (Tensor<'b>, Option<Tensor<'b>>) {
        (bytes.flatten().ne(0).reshape(&self.shape), Some(bytes.flatten()))
    }

    /// Which elements to keep, from the operand `mask`.
    pub fn load(&self, op: &Call<'b>) -> Result<Tensor<'b>> {
        let Some(expected) = self.ty() else {
            return Err(Error::input(
                "`mask=none` leaves no mask to read; the gradient of Dropout is then Dropout on dy \
                 with the same key, and that key also draws any other mask again",
            ));
        };
        let (mask, form) = (op.operand("mask")?, op.word("mask")?);
        let expectation = format_args!("be {expected} for this dy with mask={form}");
        op.require(mask.dtype() == expected.dtype(), "mask", expectation)?;
        let mask = op.fitted("mask", expected.shape(), expectation)?;
        Ok(match self.form {
            Form::Bytes => mask.ne(0).reshape(&self.shape),
            Form::Packed => Packed { cells: mask, lanes: self.packing() }.flags(),
            _ => mask,
        })
    }

    fn ty(&self) -> Option<TensorType> {
        match self.form {
            Form::Bytes => Some(TensorType::new(&[self.builder.product(&self.shape)], DType::U8)),
            Form::Bool => Some(TensorType::new(&self.shape, DType::Bool)),
            Form::Packed => Some(TensorType::new(&self.packing().cells(), DType::U8)),
            Form::None => None,
        }
    }

    fn encode(&self, keep: Tensor<'b>) -> Option<Tensor<'b>> {
        match self.form {
            Form::Bytes => Some(keep.flatten().cast(DType::U8)),
            Form::Bool => Some(keep),
            Form::Packed => Some(Packed::new(keep, self.packing()).cells),
            Form::None => None,
        }
    }

    /// Marks where p is `invalid` as every op does: all ones in an unsigned result. A `Bool` one is
    /// false there already.
    fn spoil(&self, mask: Tensor<'b>, invalid: Tensor<'b>) -> Tensor<'b> {
        let each = invalid.broadcast_to(&self.shape);
        match self.form {
            Form::Bytes | Form::Packed if invalid.rank() == 0 => invalid.select(u8::MAX, mask),
            Form::Bytes => each.flatten().select(u8::MAX, mask),
            Form::Packed => mask | Packed::new(each, self.packing()).cells,
            _ => mask,
        }
    }

    pub fn packing(&self) -> Lanes<'b> {
        self.outer(8).settled().expect("`read` has checked it")
    }
}
