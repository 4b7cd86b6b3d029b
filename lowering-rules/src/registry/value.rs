//! An attribute's value, and its text.

use randhlo_hlo::{DType, Dim, Error, Result, quoted};
use std::{fmt, str::FromStr};

/// An attribute's value. It parses from `3`, `0.5`, `true`, `philox`, `4,8`, `(4, 8)` or `[[0],[0,1]]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `true` or `false`.
    Bool(bool),
    /// An integer, wide enough for one past the top of `ui64`.
    Int(i128),
    /// Any other number.
    Float(f64),
    /// Text.
    Word(String),
    /// A list.
    List(Vec<Value>),
}

impl Value {
    /// How deep lists may nest in text.
    pub const MAX_DEPTH: usize = 8;

    /// The number, rounded to `f64` if need be.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    /// The integer, also where it is written as `1e6`.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < 1e38 => Some(value as i128),
            _ => None,
        }
    }

    /// The text of a word.
    pub fn as_word(&self) -> Option<&str> {
        if let Self::Word(word) = self { Some(word) } else { None }
    }

    /// The items of a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub(super) fn atom(text: &str) -> Self {
        match text {
            "true" | "True" => Self::Bool(true),
            "false" | "False" => Self::Bool(false),
            _ => (text.parse().map(Self::Int))
                .or_else(|_| text.parse().map(Self::Float))
                .unwrap_or_else(|_| Self::Word(text.to_owned())),
        }
    }
}

impl FromStr for Value {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { whole: text, rest: text };
        let mut items = parser.items(0)?;
        match items.len() {
            _ if !parser.rest.is_empty() => Err(parser.malformed()),
            0 => Err(parser.malformed()),
            1 => Ok(items.remove(0)),
            _ => Ok(Self::List(items)),
        }
    }
}

struct Parser<'t> {
    whole: &'t str,
    rest: &'t str,
}

impl Parser<'_> {
    /// Values between commas, up to a closing bracket or the end.
    fn items(&mut self, depth: usize) -> Result<Vec<Value>> {
        let mut items = vec![];
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || self.rest.starts_with([']', ')']) {
                return Ok(items);
            }
            items.push(self.value(depth)?);
            if !self.take(',') {
                return Ok(items);
            }
            if let [b'0', b'0'..=b'9', ..] = self.rest.as_bytes() {
                return Err(Error::input(format!(
                    "{} is ambiguous: a comma separates a list's items, but a leading 0 follows one. \
                     Write a number as 1000 or 0.05, and a list as [1,0]",
                    quoted(self.whole)
                )));
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if let Some((_, close)) =
            [('[', ']'), ('(', ')')].into_iter().find(|&(open, _)| self.take(open))
        {
            if depth == Value::MAX_DEPTH {
                let message = format!("{} nests lists deeper than {depth}", quoted(self.whole));
                return Err(Error::limit(message));
            }
            let items = self.items(depth + 1)?;
            return if self.take(close) { Ok(Value::List(items)) } else { Err(self.malformed()) };
        }
        // A bracket that opens within a word belongs to it, so `{4,8}` is no list of two words.
        let mut open = 0;
        let end = self.rest.find(|next| {
            let is_end = matches!(next, ',' | '[' | ']') || next == ')' && open == 0;
            open += i32::from("({".contains(next)) - i32::from(!is_end && ")}".contains(next));
            is_end
        });
        let (atom, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let is_cut = open != 0 && !rest.is_empty();
        if atom.is_empty() || is_cut { Err(self.malformed()) } else { Ok(Value::atom(atom.trim())) }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn malformed(&self) -> Error {
        Error::input(format!("{} is not a number, a word or a list like [4,8]", quoted(self.whole)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Word(word) => f.write_str(word),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(","))
            }
        }
    }
}

macro_rules! conversions {
    ($($($source:ty)|* => |$value:ident| $converted:expr;)*) => {$($(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $converted
            }
        }
    )*)*};
}

conversions! {
    bool => |value| Self::Bool(value);
    i128 => |value| Self::Int(value);
    i32 | i64 | u32 | u64 => |value| Self::Int(value.into());
    usize => |value| Self::Int(value as i128);
    f32 => |value| Self::Float(value.into());
    f64 => |value| Self::Float(value);
    &str | String | DType => |value| Self::Word(value.to_string());
    Dim => |value| value.known().map_or("?".into(), Self::from);
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value> + Clone> From<&[T]> for Value {
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
