//! Everything that touches melior.

mod emitter;
mod functions;
mod module;
mod spelling;
mod types;

pub use module::{ModuleBuilder, Visibility};

use melior::{Context, dialect::DialectHandle};

/// A context that can hold StableHLO: `func` is loaded, and unregistered ops are allowed.
pub fn context() -> Context {
    let context = Context::new_with_threading(false);
    context.set_allow_unregistered_dialects(true);
    DialectHandle::func().load_dialect(&context);
    context
}
