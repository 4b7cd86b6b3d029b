//! Finds valid MLIR on which XLA crashes instead of reporting an error.

use super::{
    LegalizeOptions, constants, draws,
    fault::Fault,
    ir::{self, Node},
    symbols,
};
use crate::{Error, Registry, hlo::quoted};
use melior::ir::operation::OperationLike;
use std::collections::HashMap;

const MAX_DEPTH: usize = LegalizeOptions::MAX_DEPTH;

/// What running a function leads to.
#[derive(Clone, Copy, Default)]
struct Reach {
    /// The longest chain of calls.
    depth: usize,
    draws: bool,
}

struct Walk<'c> {
    registry: &'c Registry,
    functions: HashMap<String, Node<'c>>,
    /// `None` for the functions that the walk is still in.
    seen: HashMap<String, Option<Reach>>,
}

/// Checks `@main`, and the functions that it leads to.
pub fn check<'c>(module: Node<'c>, registry: &'c Registry) -> Result<(), Fault> {
    let functions = symbols::functions(module);
    let Some(&main) = functions.get("main") else { return Ok(()) };
    if symbols::is_private(main) {
        return Err(Fault::at(main, Error::input("@main must be public")));
    }
    Walk { registry, functions, seen: HashMap::new() }.enter(main, "main", 0).map(drop)
}

impl<'c> Walk<'c> {
    /// Follows `call` to the function `name`, below `depth` other calls.
    fn enter(&mut self, call: Node<'c>, name: &str, depth: usize) -> Result<Reach, Fault> {
        let refuse =
            |why| Fault::unsupported(call, format!("{} {why}", quoted(format!("@{name}"))));
        let reach = match self.seen.get(name) {
            Some(&Some(reach)) => reach,
            Some(None) => return Err(refuse("is recursive, and XLA has no recursion")),
            None if depth > MAX_DEPTH => return Err(too_deep(call)),
            None => {
                let Some(&function) = self.functions.get(name) else { return Ok(Reach::default()) };
                if ir::children(function).is_empty() {
                    return Err(refuse("has no body"));
                }
                self.seen.insert(name.to_owned(), None);
                let mut reach = self.body(function, depth)?;
                reach.draws |= draws::is_draw(name, self.registry);
                self.seen.insert(name.to_owned(), Some(reach));
                reach
            }
        };
        if depth + reach.depth > MAX_DEPTH { Err(too_deep(call)) } else { Ok(reach) }
    }

    fn body(&mut self, function: Node<'c>, depth: usize) -> Result<Reach, Fault> {
        let mut reach = Reach::default();
        for op in ir::descendants(function) {
            if let Some(name) = op.attribute("value").ok().and_then(constants::resource)
                && (ir::hlo_name(op) == Some("constant") || ir::name(op) == "arith.constant")
            {
                let message = format!("the module lacks the data of its resource {}", quoted(name));
                return Err(Fault::at(op, Error::input(message)));
            }
            let Some(name) = draws::target(op) else { continue };
            let below = self.enter(op, &name, depth + 1)?;
            if below.draws {
                draws::check_place(op)?;
            }
            reach.depth = reach.depth.max(below.depth + 1);
            reach.draws |= below.draws;
        }
        Ok(reach)
    }
}

fn too_deep(call: Node) -> Fault {
    Fault::at(call, Error::limit(format!("calls nest deeper than the limit of {MAX_DEPTH}")))
}
