//! What a signature says about an attribute.

use super::{Domain, Value};
use randhlo_hlo::{DType, Error, Result, alternatives, quoted};
use randhlo_targets::Generator;
use std::{fmt, ops::RangeBounds};

/// The values that an attribute accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttributeKind {
    /// `true` or `false`.
    Flag,
    /// An integer.
    Integer,
    /// An integer or a float.
    Number,
    /// A list of sizes, also written `4,8` or `4x8`. In one named `shape`, `?` is a dynamic size.
    Shape,
    /// A list of integers.
    Integers,
    /// A list of lists of integers.
    IntegerLists,
    /// One of these element types.
    DType(&'static [DType]),
    /// One of these words or integers.
    Choice(&'static [&'static str]),
    /// The name of one of the registry's generators.
    Generator,
}

impl AttributeKind {
    /// `value` in the one form that a rule reads, if it is of this kind.
    fn normalize(self, value: &Value) -> Option<Value> {
        let each = |kind: Self, items: &[Value]| {
            items.iter().map(|item| kind.normalize(item)).collect::<Option<_>>().map(Value::List)
        };
        match (self, value) {
            (Self::Flag, Value::Bool(_))
            | (Self::Number, Value::Int(_) | Value::Float(_))
            | (Self::Generator, _) => Some(value.clone()),
            (Self::Flag, Value::Int(number @ (0 | 1))) => Some(Value::Bool(*number == 1)),
            (Self::Integer, _) => value.as_integer().map(Value::Int),
            (Self::Shape, Value::Word(word)) => {
                self.normalize(&Value::List(word.split('x').map(Value::atom).collect()))
            }
            (Self::Shape, _) => {
                let size = |size: &Value| match size.as_integer() {
                    Some(size) => (size >= 0).then_some(Value::Int(size)),
                    None => (*size == "?".into()).then(|| size.clone()),
                };
                let sizes = value.as_list().unwrap_or(std::slice::from_ref(value));
                sizes.iter().map(size).collect::<Option<_>>().map(Value::List)
            }
            (Self::Integers, Value::List(items)) => each(Self::Integer, items),
            (Self::Integers, _) => each(Self::Integer, std::slice::from_ref(value)),
            (Self::IntegerLists, Value::List(items))
                if items.iter().all(|item| item.as_list().is_some()) =>
            {
                each(Self::Integers, items)
            }
            (Self::DType(allowed), Value::Word(word)) => {
                word.parse().ok().filter(|dtype| allowed.contains(dtype)).map(Value::from)
            }
            (Self::Choice(words), _) => {
                words.contains(&value.to_string().as_str()).then(|| Value::atom(&value.to_string()))
            }
            _ => None,
        }
    }
}

/// Completes "must be ...".
impl fmt::Display for AttributeKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag => f.pad("true or false"),
            Self::Integer => f.pad("an integer"),
            Self::Number => f.pad("a number"),
            Self::Shape => f.pad("a list of sizes"),
            Self::Integers => f.pad("a list of integers"),
            Self::IntegerLists => f.pad("a list of lists of integers"),
            Self::DType(dtypes) => f.pad(&alternatives(dtypes)),
            Self::Choice(words) => f.pad(&alternatives(words)),
            Self::Generator => f.pad(&alternatives(&Generator::STANDARD.map(|it| it.name()))),
        }
    }
}

/// One attribute of a [`Signature`](super::Signature).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attribute {
    /// Its name.
    pub name: &'static str,
    /// The values that it accepts.
    pub kind: AttributeKind,
    /// One line on what it means.
    pub help: &'static str,
    /// Its value when it is left out.
    pub default: Option<Value>,
    /// Whether leaving it out is an error.
    pub is_required: bool,
    /// Whether it may come as an operand instead.
    pub is_parameter: bool,
    /// The values that a parameter may take.
    pub domain: Option<Domain>,
}

impl Attribute {
    /// An attribute that must be given.
    pub fn new(name: &'static str, kind: AttributeKind, help: &'static str) -> Self {
        let (default, domain) = (None, None);
        Self { name, kind, help, default, domain, is_required: true, is_parameter: false }
    }

    /// Gives it a value for when it is left out.
    #[must_use]
    pub fn with_default(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self.optional() }
    }

    /// Declares a parameter's domain, which [`Call::real`](super::Call::real) checks: `0.0..=1.0`, or
    /// `0.0..` for the finite numbers from 0 on.
    #[must_use]
    pub fn within(self, domain: impl RangeBounds<f64>) -> Self {
        Self { domain: Some(Domain::new(domain)), ..self }
    }

    /// Lets it be left out with no value; the rule asks [`Call::has`](super::Call::has).
    #[must_use]
    pub fn optional(self) -> Self {
        Self { is_required: false, ..self }
    }

    pub(super) fn check(&self, value: &Value) -> Result<Value> {
        self.kind.normalize(value).ok_or_else(|| {
            Error::input(format!("`{}` must be {}, got {}", self.name, self.kind, quoted(value)))
        })
    }
}
