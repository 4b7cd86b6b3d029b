//! An array from text: `TYPE=VALUES`.

use super::{
    Array, element,
    float8::Float8,
    rounding::{self, Format},
};
use crate::{DType, Error, Result, TensorType, Value, hlo::quoted};

/// Reads `TYPE=VALUES`: one value for every element, all of them in a row, or lists nested as the
/// shape is. A float is rounded once, to the nearest; one that is too large is an error. A
/// complex number is written as `1.5-2j`.
impl std::str::FromStr for Array {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let within = |error: Error| error.within(quoted(text));
        let (ty, values) =
            text.split_once('=').ok_or_else(|| within(Error::input("expected TYPE=VALUES")))?;
        let ty: TensorType = ty.parse()?;
        let shape = ty.static_shape()?;
        parse(ty, &shape, values).map_err(within)
    }
}

fn parse(ty: TensorType, shape: &[usize], values: &str) -> Result<Array> {
    element::check(ty.dtype())?;
    if !values.trim().is_empty() {
        let values: Value = values.parse()?;
        let is_nested = values.as_list().into_iter().flatten().any(|it| it.as_list().is_some());
        if is_nested && !has_shape(&values, shape) {
            return Err(Error::input(format!("its lists are not nested as the shape of {ty} is")));
        }
    }
    // A `Value` has rounded its numbers to f64, so they are read again from their digits.
    let words = values.split([',', '[', ']', '(', ')']).map(str::trim);
    let mut bytes = vec![];
    for word in words.filter(|word| !word.is_empty()) {
        append(word, ty.dtype(), &mut bytes)?;
    }
    if bytes.len() == ty.dtype().bytes() {
        let element = std::mem::take(&mut bytes);
        let too_large = |_| Error::limit("it does not fit in memory");
        bytes.try_reserve_exact(ty.bytes()).map_err(too_large)?;
        bytes.extend(element.iter().cycle().take(ty.bytes()));
    }
    Array::from_bytes(ty, bytes)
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
    if let Some(part) = dtype.complex_part() {
        return complex_parts(word).iter().try_for_each(|word| append(word, part, bytes));
    }
    let float8 = Float8::of(dtype);
    let fits = match word.parse()? {
        Value::Bool(flag) => element::encode(&u8::from(flag), dtype, bytes),
        Value::Int(_) | Value::Float(_) if word.contains(|next: char| next.is_ascii_digit()) => {
            match (Format::of(dtype), float8) {
                (_, Some(format)) => format.parse(word).map(|bits| bytes.push(bits)),
                (Some(format), _) => {
                    (format.parse)(word).map(|bits| element::push_bits(bits, dtype, bytes))
                }
                _ => rounding::exact_integer(word)
                    .and_then(|integer| element::encode(&integer, dtype, bytes)),
            }
        }
        Value::Float(x)
            if x.is_infinite() && float8.is_some_and(|it| it.decode(it.round(x)) != x) =>
        {
            None
        }
        Value::Float(infinity_or_nan) => element::encode(&infinity_or_nan, dtype, bytes),
        _ => return Err(Error::input(format!("{} is not a number", quoted(word)))),
    };
    let fault = if dtype.range().is_none() { "is too large for" } else { "is not a value of" };
    fits.ok_or_else(|| Error::input(format!("{} {fault} {dtype}", quoted(word))))
}

/// The real and the imaginary part of `1.5`, `2j` or `1e-3-2j`.
fn complex_parts(word: &str) -> [&str; 2] {
    let Some(both) = word.strip_suffix('j').filter(|both| !both.is_empty()) else {
        return [word, "0"];
    };
    let mut signs = both.rmatch_indices(['+', '-']).map(|(at, _)| both.split_at(at));
    let parts = signs.find(|(real, _)| !real.is_empty() && !real.ends_with(['e', 'E']));
    parts.map_or(["0", both], |(real, imaginary)| [real.trim_end(), imaginary])
}
