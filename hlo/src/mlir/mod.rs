//! Everything that touches melior.

mod edit;
mod emitter;
mod functions;
mod module;
mod types;

pub use module::{ModuleBuilder, Visibility};

use melior::{
    Context,
    dialect::DialectHandle,
    ir::{
        Module,
        operation::{OperationLike, OperationPrintingFlags},
    },
};

/// A context that can hold StableHLO: `func` is loaded, and unregistered ops are allowed.
pub fn context() -> Context {
    let context = Context::new_with_threading(false);
    context.set_allow_unregistered_dialects(true);
    DialectHandle::func().load_dialect(&context);
    context
}

/// A module's text, with each op's location at the end of its line.
pub fn print(module: &Module) -> String {
    let flags = OperationPrintingFlags::new().enable_debug_info(true, false).use_local_scope();
    let text = module.as_operation().to_string_with_flags(flags);
    text.expect("MLIR escapes every byte that is not ASCII") + "\n"
}
