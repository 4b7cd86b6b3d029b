//! Lists in messages.

use randhlo_hlo::{TensorType, quoted};

/// "did you mean ...?", with up to three of `known` that resemble `name`.
pub(super) fn suggestion(name: &str, known: &[&str]) -> Option<String> {
    // The comparison is quadratic, and nothing longer is a slip of the hand.
    let name = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    let mut near: Vec<_> = known.iter().filter(|candidate| likeness(candidate) > 0.8).collect();
    near.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    let near: Vec<_> = near.into_iter().take(3).map(quoted).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", alternatives(&near)))
}

/// "a, b or c".
pub(super) fn alternatives(items: &[impl ToString]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// "[?, 4]"
pub(crate) fn shape(sizes: &[usize]) -> String {
    let size =
        |&size: &usize| if TensorType::is_dynamic(size) { "?".into() } else { size.to_string() };
    format!("[{}]", Vec::from_iter(sizes.iter().map(size)).join(", "))
}
