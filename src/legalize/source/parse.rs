//! Text to a module, with stock MLIR.

use crate::{
    Error, hlo,
    legalize::{
        fault::{Fault, Position},
        ir::{self, Node},
        symbols,
    },
};
use melior::{Context, diagnostic::DiagnosticSeverity, ir::Module};
use std::{cell::RefCell, ffi::CString, fmt::Write, rc::Rc};

/// Runs `work` on the module, or tells why there is none.
pub fn with_module<T>(text: &str, name: &str, work: impl FnOnce(Node) -> T) -> Result<T, Fault> {
    let context = hlo::context();
    match parse(&context, text, name) {
        Ok(module) => return Ok(work(module.as_operation())),
        Err(fault) if fault.says("does not reference a valid function") => drop(fault),
        Err(fault) => return Err(fault),
    }
    // MLIR finds no callee from inside an unregistered op with one region. Calls are the last
    // thing that it verifies, so read the text again without `func`, and check them here.
    let context = Context::new_with_threading(false);
    context.set_allow_unregistered_dialects(true);
    let module = parse(&context, text, name)?;
    check_calls(module.as_operation())?;
    Ok(work(module.as_operation()))
}

/// The first line of a message from MLIR, which may go on to quote a whole op.
pub fn diagnostic(position: Option<Position>, message: &str) -> Fault {
    const LONGEST: usize = 300;
    let line = message.lines().next().unwrap_or_default();
    let mut shown: String = line.chars().take(LONGEST).collect();
    if shown.len() < line.len() {
        shown += "...";
    }
    Fault::new(position, Error::input(shown.replace(char::is_control, "?")))
}

fn parse<'c>(context: &'c Context, text: &str, name: &str) -> Result<Module<'c>, Fault> {
    let terminated = CString::new(text).map_err(|_| Error::input("it has a NUL byte"))?;
    let first = Rc::new(RefCell::new(None));
    let reported = Rc::clone(&first);
    let handler = context.attach_diagnostic_handler(move |report| {
        if matches!(report.severity(), DiagnosticSeverity::Error) {
            // Writing stops at the first byte that is not UTF-8.
            let mut message = String::new();
            let _ = write!(message, "{report}");
            let fault = || diagnostic(Position::of(report.location()), &message);
            reported.borrow_mut().get_or_insert_with(fault);
        }
        true
    });
    let module = ir::parse_named(context, &terminated, name).or_else(|| {
        // Only this call puts a module around bare functions.
        first.take();
        Module::parse(context, text)
    });
    context.detach_diagnostic_handler(handler);
    module.ok_or_else(|| first.take().unwrap_or_else(|| diagnostic(None, "it is not valid MLIR")))
}

fn check_calls(module: Node) -> Result<(), Fault> {
    let functions = symbols::functions(module);
    for op in ir::descendants(module) {
        if ir::is_module(op) {
            check_calls(op)?;
        }
        let Some(callee) = symbols::callee(op) else { continue };
        let given = (ir::types(&ir::operands(op)), ir::types(&ir::results(op)));
        let problem = match functions.get(&callee).map(|&function| ir::signature(function)) {
            Some(signature) if signature.as_ref() == Some(&given) => continue,
            Some(_) => "has other types than this call",
            None => "is not a function of this module",
        };
        let callee = hlo::quoted(format!("@{callee}"));
        return Err(Fault::at(op, Error::input(format!("{callee} {problem}"))));
    }
    Ok(())
}
