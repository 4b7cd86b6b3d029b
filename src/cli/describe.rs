//! Signatures as text.

use randhlo::{
    Registry, Result,
    rules::{Attribute, Derivative, Key, Port},
};

pub fn list(registry: &Registry) -> String {
    columns(registry.signatures().map(|it| (it.name(), it.help().to_owned())), "")
}

pub fn op(registry: &Registry, name: &str) -> Result<String> {
    let signature = registry.signature(name)?;
    let operand = |port: &Port| (port.name, format!("{} ({})", port.help, port.dtypes_in_words()));
    let parameter =
        |parameter: &Attribute| (parameter.name, "optional, in place of the attribute".to_owned());
    let key =
        signature.has_key().then(|| ("key", format!("the generator's state ({})", Key::TYPES)));
    let operands = signature.operands().iter().map(operand);
    let operands = operands.chain(signature.parameters().map(parameter)).chain(key);
    let attributes = signature.attributes().iter().map(|attribute| {
        let absent = match &attribute.default {
            Some(value) => format!("default {value}"),
            None if attribute.is_required => "required".into(),
            None => "optional".into(),
        };
        let within = attribute.domain.map(|domain| format!(" in {domain}")).unwrap_or_default();
        (attribute.name, format!("{} ({}{within}; {absent})", attribute.help, attribute.kind))
    });
    let results = signature.results().iter().map(|port| (port.name, port.help.to_owned()));
    let derivatives = registry.derivatives(name)?.iter().map(|&(operand, derivative)| {
        let how = match derivative {
            Derivative::Linear(step) => format!(
                "linear; the gradient is result {} of {} on it as `{}`",
                step.gives, step.op, step.takes
            ),
            Derivative::Through(step) => {
                format!("the tangent is {} on it as `{}`", step.op, step.takes)
            }
            Derivative::Slope(op) => {
                format!("element by element, the slope is {op} with of={operand}")
            }
            _ => "zero".into(),
        };
        (operand, how)
    });
    let aliases = signature.aliases().iter().map(|alias| {
        let remarks = [&alias.arguments_in_words(), alias.note.unwrap_or_default()];
        let remarks = Vec::from_iter(remarks.into_iter().filter(|it| !it.is_empty())).join("; ");
        let colon = if remarks.is_empty() { "" } else { ": " };
        (alias.framework.name(), format!("{}{colon}{remarks}", alias.names.join(", ")))
    });

    let mut text = format!("{}: {}\n", signature.name(), signature.help());
    let sections = [
        ("Operands", columns(operands, "  ")),
        ("Attributes", columns(attributes, "  ")),
        ("Results", columns(results, "  ")),
        ("Derivatives of the first result", columns(derivatives, "  ")),
        ("In other frameworks", columns(aliases, "  ")),
    ];
    for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        text += &format!("\n{title}:\n{rows}");
    }
    Ok(text)
}

fn columns(rows: impl Iterator<Item = (&'static str, String)>, indent: &str) -> String {
    let rows: Vec<_> = rows.collect();
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    rows.iter().map(|(name, help)| format!("{indent}{name:width$}  {help}\n")).collect()
}
