//! The attribute `whole` and the operand `origin`, which ask for a part of a larger draw. The key does
//! the work, so a rule only says that it takes them.

use super::{Attribute, AttributeKind, Call, Op, Results, Signature, shape_text};
use randhlo_hlo::{DType, Dim, Error, Result, Tensor};

impl Signature {
    /// Lets a call ask for a part of its draw. Each element of the first result must depend only on its
    /// own element of the key's draw, which has the same shape.
    pub fn in_parts(mut self) -> Self {
        let help = "the shape of the draw that this is the part of, from the operand `origin` on";
        let whole = Attribute::new("whole", AttributeKind::Shape, help).optional();
        self.has_parts = true;
        self.attribute(whole)
    }

    /// Whether a call of `op` has the operand `origin`.
    pub fn takes_origin(&self, op: &Op) -> bool {
        self.has_parts && op.get("whole").is_some()
    }
}

impl<'b> Call<'b> {
    /// `whole` and `origin`, if the call asks for a part.
    pub(super) fn part(&self) -> Result<Option<(Vec<Dim>, Tensor<'b>)>> {
        let Some(origin) = self.find("origin").filter(|_| self.signature.has_parts) else {
            return Ok(None);
        };
        let (whole, is_integer) = (self.shape("whole")?, origin.dtype().is_integer());
        let expectation =
            format_args!("hold an integer for each of the {} axes of `whole`", whole.len());
        self.require(is_integer && origin.shape() == [whole.len()], "origin", expectation)?;
        Ok(Some((whole, origin)))
    }

    /// `results`, all invalid but the key if they are a part that leaves the whole.
    pub(super) fn confined(&self, mut results: Results<'b>) -> Result<Results<'b>> {
        let (Some((whole, origin)), Some(first)) = (self.part()?, results[0]) else {
            return Ok(results);
        };
        let fits = |(whole, &size): (&Dim, &Dim)| whole.may_hold(size);
        if whole.len() != first.rank() || !whole.iter().zip(first.shape()).all(fits) {
            let (part, whole) = (shape_text(first.shape()), shape_text(&whole));
            return Err(Error::input(format!(
                "a part of shape {part} does not fit in `whole`, {whole}"
            )));
        }
        let origin = match whole.iter().all(|size| size.is_below(i32::MAX as usize)) {
            true => origin.saturated_to_i32(),
            // A `U64` that `I64` cannot hold becomes negative.
            false if origin.dtype() == DType::U64 => origin.bitcast(DType::I64),
            false => origin.cast(DType::I64),
        };
        let size = |size: Dim| self.builder().size(size, origin.dtype());
        let is_inside =
            (0..whole.len()).fold(self.builder().scalar(1, DType::Bool), |all, axis| {
                let start = origin.at(0, axis);
                all & start.ge(0) & start.le(size(whole[axis]) - size(first.shape()[axis]))
            });
        let without_key = results.len() - 1;
        for result in results[..without_key].iter_mut().flatten() {
            *result = result.invalid_unless(is_inside);
        }
        Ok(results)
    }
}
