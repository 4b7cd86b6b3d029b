//! The forms in which dropout's decisions wait for the backward pass.

use super::{Expansion, abstract_op, packed::Packed};
use crate::layout::{Lanes, Layouts};
use randhlo_hlo::{Builder, DType, Dim, Tensor, TensorType};

/// How a mask is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A flat `U8` for each decision.
    Bytes,
    /// A `Bool` for each decision.
    Bool,
    /// A bit for each decision.
    Packed,
    /// It is not stored.
    None,
}

/// The format of a mask.
#[derive(Clone, Debug)]
pub struct Mask {
    /// The shape of the decisions.
    pub shape: Vec<Dim>,
    /// How they are stored.
    pub form: Form,
    /// The axis whose neighbours share a byte or a random word, unless the shape is to choose it.
    pub pack_axis: Option<usize>,
}

/// True for each element that is kept.
pub(super) enum Decisions<'b> {
    Plain(Tensor<'b>),
    /// The same as `U8`, for a mask of that form.
    Bytes(Tensor<'b>),
    /// The decisions that share a random word share a byte.
    Packed(Packed<'b>),
}

impl Mask {
    /// Whether the static sizes settle its type. They may leave open which axis is packed.
    pub fn has_type(&self, builder: Builder) -> bool {
        self.form != Form::Packed || self.outer(builder, 8).is_settled()
    }

    /// The type of the stored mask, if there is one.
    pub fn ty(&self, builder: Builder) -> Option<TensorType> {
        match self.form {
            Form::Bytes => Some(TensorType::of(&[builder.product(&self.shape)], DType::U8)),
            Form::Bool => Some(TensorType::of(&self.shape, DType::Bool)),
            Form::Packed => Some(TensorType::of(&self.packing(builder).cells(), DType::U8)),
            Form::None => None,
        }
    }

    /// The stored mask for the `Bool` decisions `keep`.
    pub fn encode<'b>(&self, keep: Tensor<'b>) -> Option<Tensor<'b>> {
        match self.form {
            Form::Bytes => Some(keep.flatten().cast(DType::U8)),
            Form::Bool => Some(keep),
            Form::Packed => Some(Packed::new(keep, self.packing(keep.builder())).cells),
            Form::None => None,
        }
    }

    /// The inverse of [`Self::encode`].
    pub fn decode<'b>(&self, stored: Tensor<'b>) -> Tensor<'b> {
        let (mask, flags) = (self.clone(), TensorType::of(&self.shape, DType::Bool));
        match self.form {
            Form::Bytes => stored.ne(0).reshape(&self.shape),
            Form::Packed => abstract_op("unpack", &[stored], [flags], move |how, cells| {
                vec![Packed { cells: cells[0], lanes: mask.packing(cells[0].builder()) }.flags(how)]
            })[0],
            _ => stored,
        }
    }

    /// Groups of `count` neighbours along the axis that is packed.
    pub(super) fn outer<'b>(&self, builder: Builder<'b>, count: usize) -> Layouts<'b> {
        match self.pack_axis {
            Some(axis) => Lanes::along(builder, &self.shape, Some(axis), count).into(),
            None => Layouts::outer(builder, &self.shape, count),
        }
    }

    pub(super) fn packing<'b>(&self, builder: Builder<'b>) -> Lanes<'b> {
        self.outer(builder, 8).first().clone()
    }

    /// Which elements to keep, and the stored mask, which has the invalid marker where p is `invalid`.
    ///
    /// The first is read back from the second. A compiler may then compute dropout's result again in
    /// the backward pass, and nothing but the mask has to stay in memory for that.
    pub(super) fn store<'b>(
        &self,
        how: Expansion,
        decisions: Decisions<'b>,
        invalid: Tensor<'b>,
    ) -> (Tensor<'b>, Option<Tensor<'b>>) {
        let packing = || self.packing(invalid.builder());
        let packed = |packed: Packed<'b>| (packed.flags(how), Some(packed.cells));
        // A flat mask cannot be split by columns. A partitioner sees that only if the decisions are
        // read through it. It then draws the mask on each device, and does not gather the pieces.
        let bytes = |bytes: Tensor<'b>| (self.decode(bytes.flatten()), Some(bytes.flatten()));
        // On IREE the mask and the result each read their own view of the cells. Flags that both read
        // would be stored, at 4 bytes each.
        let (decisions, own_view) = match decisions {
            Decisions::Packed(drawn) if how.backend.may_be_iree => {
                let drawn = drawn.stored();
                (Decisions::Packed(drawn.clone()), Some(drawn.stored().flags(how)))
            }
            _ => (decisions, None),
        };
        let (keep, stored) = match (decisions, self.form) {
            (Decisions::Bytes(drawn), _) => bytes(drawn),
            (Decisions::Plain(keep), Form::Packed) => packed(Packed::new(keep, packing())),
            (Decisions::Plain(keep), Form::Bytes) => bytes(keep.cast(DType::U8)),
            (Decisions::Plain(keep), _) => (keep, self.encode(keep)),
            (Decisions::Packed(drawn), Form::Packed) => packed(drawn.repack(how, packing())),
            (Decisions::Packed(drawn), Form::Bytes) => bytes(drawn.unpack(DType::U8)),
            (Decisions::Packed(drawn), Form::None) => (drawn.flags(how), None),
            (Decisions::Packed(drawn), Form::Bool) => {
                let keep = drawn.unpack(DType::Bool);
                (keep, Some(keep))
            }
        };
        // The marker is all ones in an unsigned result. A `Bool` one is false there already.
        let each = invalid.broadcast_to(&self.shape);
        let mark = |stored| match self.form {
            Form::Bytes | Form::Packed if invalid.rank() == 0 => invalid.select(u8::MAX, stored),
            Form::Bytes => each.flatten().select(u8::MAX, stored),
            Form::Packed => stored | Packed::new(each, packing()).cells,
            _ => stored,
        };
        (own_view.unwrap_or(keep), stored.map(mark))
    }
}
