//! A client's options, as PJRT's named values.

use super::ffi;
use crate::{Error, Result, Value, hlo::quoted};

/// Owns what its [`ffi::NamedValue`] points to.
pub(super) struct ClientOption<'o> {
    name: &'o str,
    value: Typed<'o>,
}

enum Typed<'o> {
    Text(&'o str),
    Integer(i64),
    Integers(Vec<i64>),
    Float(f32),
    Flag(bool),
}

impl<'o> ClientOption<'o> {
    pub fn new(name: &'o str, value: &'o Value) -> Result<Self> {
        let integer = |value: &Value| match *value {
            Value::Int(integer) => i64::try_from(integer).ok(),
            _ => None,
        };
        let typed = match value {
            Value::Word(text) => Some(Typed::Text(text)),
            Value::Bool(flag) => Some(Typed::Flag(*flag)),
            Value::Float(float) => ((*float as f32).is_finite() == float.is_finite())
                .then_some(Typed::Float(*float as f32)),
            Value::List(items) => {
                items.iter().map(integer).collect::<Option<_>>().map(Typed::Integers)
            }
            _ => integer(value).map(Typed::Integer),
        };
        typed.map(|value| Self { name, value }).ok_or_else(|| {
            Error::input(format!(
                "the plugin option {} must be a string, a bool, an f32, an i64 or a list of i64, got {}",
                quoted(name),
                quoted(value)
            ))
        })
    }

    pub fn as_ffi(&self) -> ffi::NamedValue {
        use ffi::{NamedValueType::*, OptionValue};
        let (r#type, value, value_size) = match self.value {
            Typed::Text(text) => (String, OptionValue { string: text.as_ptr() }, text.len()),
            Typed::Integer(int64) => (Int64, OptionValue { int64 }, 1),
            Typed::Integers(ref items) => {
                (Int64List, OptionValue { int64_array: items.as_ptr() }, items.len())
            }
            Typed::Float(float) => (Float, OptionValue { float }, 1),
            Typed::Flag(bool) => (Bool, OptionValue { bool }, 1),
        };
        args!(NamedValue {
            name: self.name.as_ptr(),
            name_size: self.name.len(),
            r#type: r#type as _,
            int64_value: value,
            value_size
        })
    }
}
