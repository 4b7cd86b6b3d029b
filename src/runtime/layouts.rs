//! Keeps every buffer in its device's default layout.
//!
//! `mhlo.layout_mode` asks for another order of an argument or a result in memory. XLA's CPU plugin
//! obeys it, but neither checks an argument's order nor converts a result's, and has no call that
//! tells which order a program expects. Without the request the values are the same, and any result
//! can be any program's argument.

use memchr::memmem;

const REQUEST: &[u8] = b"mhlo.layout_mode";
/// Of the same length, so that bytecode's offsets and the columns in errors hold. Parsing the module
/// instead would make the runtime depend on StableHLO's tools.
const IGNORED: &[u8; REQUEST.len()] = b"idle.layout_mode";

/// Renames the attribute in a module's text, or in its bytecode's table of strings.
pub(super) fn ignore_requests(module: &mut [u8]) {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$.@".contains(byte);
    let starts: Vec<_> = memmem::find_iter(module, REQUEST).collect();
    for start in starts {
        let end = start + REQUEST.len();
        if !module[..start].last().is_some_and(is_in_name)
            && !module.get(end).is_some_and(is_in_name)
        {
            module[start..end].copy_from_slice(IGNORED);
        }
    }
}
