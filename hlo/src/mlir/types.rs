//! [`TensorType`] to and from MLIR's types.

use crate::{DType, Error, ErrorKind, Result, TensorType, quoted};
use melior::{
    Context,
    ir::{
        Type, TypeLike,
        r#type::{IntegerType, RankedTensorType},
    },
};

impl TensorType {
    /// This type in `context`.
    pub fn to_mlir<'c>(&self, context: &'c Context) -> Type<'c> {
        let element = match self.dtype() {
            DType::F16 => Type::float16(context),
            DType::BF16 => Type::bfloat16(context),
            DType::F32 => Type::float32(context),
            DType::F64 => Type::float64(context),
            dtype if !DType::ARITHMETIC.contains(&dtype) => {
                Type::parse(context, dtype.name()).expect("it is a builtin type")
            }
            dtype if DType::UNSIGNED.contains(&dtype) => {
                IntegerType::unsigned(context, dtype.bits()).into()
            }
            dtype => IntegerType::new(context, dtype.bits()).into(),
        };
        const DYNAMIC: u64 = i64::MIN.cast_unsigned();
        let sizes = self.shape().iter().map(|size| size.known().map_or(DYNAMIC, |it| it as u64));
        RankedTensorType::new(&Vec::from_iter(sizes), element, None).into()
    }
}

impl TryFrom<Type<'_>> for TensorType {
    type Error = Error;

    fn try_from(ty: Type) -> Result<Self> {
        let text = ty.to_string();
        // `si32` parses as a spelling of `i32`, but in MLIR it is another type.
        if !ty.is_tensor() || text.contains("<si") || text.contains("xsi") {
            return Err(Error::input(format!("{} is not a StableHLO tensor type", quoted(text))));
        }
        // MLIR has accepted it, so it is a type: one with an encoding, say.
        text.parse().map_err(|error: Error| match error.kind() {
            ErrorKind::Input => {
                Error::unsupported(format!("the type {} is not supported", quoted(&text)))
            }
            _ => error,
        })
    }
}
