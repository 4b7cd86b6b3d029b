//! The attribute by which a module says which target it is for.

use super::ir::{self, Node};
use crate::Target;

/// It is outside the prefix `randhlo.`, so that a search for placeholders does not find it.
pub const ATTRIBUTE: &str = "lowering.target";

pub fn read(module: Node) -> Option<Target> {
    ir::string_attribute(module, ATTRIBUTE)?.parse().ok()
}

/// Notes that `module` has ops for `target`, unless it has some for a more particular one. A user's
/// own target is not noted, since no reader would know its name.
pub fn write(module: Node, target: Target) {
    let present = [Some(target), read(module)];
    if let Some(name) = Target::ALL.iter().find(|&&it| present.contains(&Some(it))) {
        ir::set_attribute(module, ATTRIBUTE, ir::string_of(module, name.name()));
    }
}
