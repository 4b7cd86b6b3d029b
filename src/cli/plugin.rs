//! The PJRT client from `--plugin` and `--plugin-option`.

use super::{arguments::Plugin, output};
use anyhow::{Result, bail};
use randhlo::{
    Value,
    hlo::quoted,
    runtime::{Client, find_plugin},
};

pub fn client(arguments: &Plugin) -> Result<Client> {
    let options = options(&arguments.options)?;
    let path = find_plugin(arguments.path.as_deref())?;
    let guard = OnException;
    let client = Client::with_options(&path, &options);
    std::mem::forget(guard);
    Ok(client?)
}

/// XLA's CPU plugin throws a C++ exception at an option of the wrong type. Rust cannot catch one, and
/// aborts when it has unwound, so this ends the process on the way.
struct OnException;

impl Drop for OnException {
    fn drop(&mut self) {
        output::error(
            "the plugin threw an exception while it started; check that each --plugin-option has \
             the type that it expects, written as 4, 4.0, true, [4] or \"4\"",
        );
        std::process::exit(1);
    }
}

fn options(given: &[String]) -> Result<Vec<(&str, Value)>> {
    let mut options = vec![];
    for option in given {
        let Some((name, text)) = option.split_once('=').filter(|(name, _)| !name.is_empty()) else {
            bail!("--plugin-option takes NAME=VALUE, got {}", quoted(option));
        };
        if options.iter().any(|(other, _)| *other == name) {
            bail!("the plugin option {} is given twice", quoted(name));
        }
        options.push((name, option_value(text)));
    }
    Ok(options)
}

/// A plugin does not say which type an option has, so the spelling must.
fn option_value(text: &str) -> Value {
    let in_quotes = ['"', '\''].iter().find_map(|&it| text.strip_prefix(it)?.strip_suffix(it));
    match (in_quotes, text.parse()) {
        (Some(inner), _) => inner.into(),
        (_, Ok(Value::List(items))) if items.iter().any(|it| it.as_number().is_none()) => {
            text.into()
        }
        (_, Ok(Value::Word(_)) | Err(_)) => text.into(),
        (_, Ok(value)) => value,
    }
}
