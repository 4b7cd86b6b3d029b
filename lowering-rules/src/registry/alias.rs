//! What other frameworks call an op.

use super::Value;

/// A framework whose ops have [aliases](Alias).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framework {
    /// MegEngine.
    MegEngine,
    /// ONNX.
    Onnx,
    /// PyTorch's ATen.
    Aten,
}

impl Framework {
    /// Its ops `names`, which take the same arguments.
    pub fn calls(self, names: &'static [&'static str]) -> Alias {
        Alias { framework: self, names, arguments: vec![], fixed: vec![], note: None }
    }

    /// Its name, as it spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::MegEngine => "MegEngine",
            Self::Onnx => "ONNX",
            Self::Aten => "ATen",
        }
    }
}

/// Ops of another framework that lower to one of ours. The front doors for PyTorch and ONNX translate
/// a call by it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Alias {
    /// Whose ops they are.
    pub framework: Framework,
    /// Their names there.
    pub names: &'static [&'static str],
    /// Each argument's name there, our operand or attribute for it, and its default there.
    pub arguments: Vec<(&'static str, &'static str, Option<Value>)>,
    /// Our attributes that always have one value.
    pub fixed: Vec<(&'static str, Value)>,
    /// What else differs.
    pub note: Option<&'static str>,
}

impl Alias {
    /// Their argument `theirs` is our operand or attribute `ours`.
    pub fn with(mut self, theirs: &'static str, ours: &'static str) -> Self {
        self.arguments.push((theirs, ours, None));
        self
    }

    /// The same for an argument that they may leave out.
    pub fn with_default(
        mut self,
        theirs: &'static str,
        ours: &'static str,
        default: impl Into<Value>,
    ) -> Self {
        self.arguments.push((theirs, ours, Some(default.into())));
        self
    }

    /// Our attribute `ours` always has this value.
    pub fn fixing(mut self, ours: &'static str, value: impl Into<Value>) -> Self {
        self.fixed.push((ours, value.into()));
        self
    }

    /// Says what else differs.
    pub fn noting(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }

    /// The arguments in words, as in "`lambd` (1) is `rate`".
    pub fn arguments_in_words(&self) -> String {
        let arguments = self.arguments.iter().map(|(theirs, ours, default)| {
            let default = default.as_ref().map(|value| format!(" ({value})")).unwrap_or_default();
            let renamed = if theirs == ours { String::new() } else { format!(" is `{ours}`") };
            format!("`{theirs}`{default}{renamed}")
        });
        let fixed = self.fixed.iter().map(|(name, value)| format!("`{name}={value}`"));
        Vec::from_iter(arguments.chain(fixed)).join(", ")
    }

    /// The operands and attributes of ours that it names.
    pub(super) fn ours(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.iter().map(|it| it.1).chain(self.fixed.iter().map(|it| it.0))
    }
}
