//! An array from text: `TYPE=VALUES`.

use super::{
    Array, element,
    rounding::{self, Format},
};
use crate::{DType, Error, ErrorKind, Result, TensorType, Value, hlo::quoted};

/// Reads `TYPE=VALUES`: one value for every element, all of them in a row, or lists nested as the
/// shape is. A float is rounded once, to the nearest; one that is too large is an error.
impl std::str::FromStr for Array {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let within = |error: Error| error.within(quoted(text));
        let (ty, values) =
            text.split_once('=').ok_or_else(|| within(Error::input("expected TYPE=VALUES")))?;
        parse(ty.parse()?, values).map_err(within)
    }
}

fn parse(ty: TensorType, values: &str) -> Result<Array> {
    element::check(ty.dtype())?;
    if !values.trim().is_empty() {
        check_nesting(&values.parse()?, &ty)?;
    }
    // A `Value` has rounded its numbers to f64, so they are read again from their digits.
    let words = values.split([',', '[', ']', '(', ')']).map(str::trim);
    let mut bytes = vec![];
    for word in words.filter(|word| !word.is_empty()) {
        append(word, ty.dtype(), &mut bytes)?;
    }
    if bytes.len() == ty.dtype().bytes() {
        let element = std::mem::take(&mut bytes);
        let too_large = |_| Error::new(ErrorKind::Limit, "it does not fit in memory");
        bytes.try_reserve_exact(ty.bytes()).map_err(too_large)?;
        bytes.extend(element.iter().cycle().take(ty.bytes()));
    }
    Array::from_bytes(ty, bytes)
}

fn check_nesting(values: &Value, ty: &TensorType) -> Result<()> {
    let is_nested = values.as_list().into_iter().flatten().any(|item| item.as_list().is_some());
    if is_nested && !has_shape(values, ty.shape()) {
        return Err(Error::input(format!("its lists are not nested as the shape of {ty} is")));
    }
    Ok(())
}

fn has_shape(value: &Value, shape: &[usize]) -> bool {
    match (value.as_list(), shape) {
        (Some(items), [size, inner @ ..]) => {
            items.len() == *size && items.iter().all(|item| has_shape(item, inner))
        }
        (items, _) => items.is_none() && shape.is_empty(),
    }
}

fn append(word: &str, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
    let fits = match word.parse()? {
        Value::Bool(flag) => element::encode(&u8::from(flag), dtype, bytes),
        Value::Int(_) | Value::Float(_) if word.contains(|next: char| next.is_ascii_digit()) => {
            match Format::of(dtype) {
                Some(format) => {
                    (format.parse)(word).map(|bits| element::push_bits(bits, dtype, bytes))
                }
                None => rounding::exact_integer(word)
                    .and_then(|integer| element::encode(&integer, dtype, bytes)),
            }
        }
        Value::Float(infinity_or_nan) => element::encode(&infinity_or_nan, dtype, bytes),
        _ => return Err(Error::input(format!("{} is not a number", quoted(word)))),
    };
    let fault = if dtype.is_float() { "is too large for" } else { "is not a value of" };
    fits.ok_or_else(|| Error::input(format!("{} {fault} {dtype}", quoted(word))))
}
