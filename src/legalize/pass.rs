//! Legalizing a module in the caller's own melior context.

use super::{
    LegalizeOptions, STACK_BYTES,
    ir::{self, Node},
    rewrite, stamp,
};
use crate::{Error, Registry, Result};
use melior::{
    ir::{Module, Operation, OperationRef, operation::OperationLike, r#type::TypeId},
    pass::{ExternalPass, Pass, create_external},
};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

/// [`legalize`](crate::legalize()) for a module in your own context. On an error the module stays as
/// it was. The options about files and text have no effect.
pub fn legalize_module(
    registry: &Registry,
    module: &mut Module,
    options: &LegalizeOptions,
) -> Result<()> {
    in_place(registry, module.as_operation(), options)
}

/// [`legalize_module`] as a pass on `builtin.module`. An error goes to the context's diagnostic
/// handlers. The pass manager verifies what a pass leaves, so this one always sets
/// [`LegalizeOptions::inline_in_unregistered`].
///
/// ```
/// use randhlo::melior::{ir::Module, pass::PassManager};
/// use randhlo::{LegalizeOptions, Registry};
///
/// let context = randhlo::hlo::context();
/// let source = r#"
///     func.func @main() -> tensor<4xui32> {
///       %bits = "randhlo.RngBitGenerator"() {shape = [4]} : () -> tensor<4xui32>
///       return %bits : tensor<4xui32>
///     }"#;
/// let mut module = Module::parse(&context, source).unwrap();
///
/// let passes = PassManager::new(&context);
/// passes.add_pass(randhlo::legalize_pass(Registry::standard(), LegalizeOptions::default()));
/// passes.run(&mut module)?;
/// assert!(!module.as_operation().to_string().contains("randhlo.RngBitGenerator"));
/// # Ok::<_, randhlo::melior::Error>(())
/// ```
pub fn legalize_pass(registry: Registry, options: LegalizeOptions) -> Pass {
    /// MLIR tells passes apart by an address, whose low bits it uses.
    #[repr(align(8))]
    struct Identity(#[expect(dead_code, reason = "with no size it has no address")] u8);
    static IDENTITY: Identity = Identity(0);

    let shared = Arc::new((registry, options.inline_in_unregistered(true)));
    let run = move |module: OperationRef, pass: ExternalPass| {
        // A panic in somebody's rule must not unwind into C++.
        let outcome = catch_unwind(AssertUnwindSafe(|| in_place(&shared.0, module, &shared.1)));
        let panicked = |_| Err(Error::bug("randhlo-legalize panicked"));
        if let Err(error) = outcome.unwrap_or_else(panicked) {
            ir::emit_error(module, &error.to_string());
            pass.signal_failure();
        }
    };
    let (name, flag) = ("RandhloLegalize", "randhlo-legalize");
    let help = "Replaces random placeholders with StableHLO";
    create_external(run, TypeId::create(&IDENTITY), name, flag, help, "builtin.module", &[])
}

fn in_place(registry: &Registry, module: Node, options: &LegalizeOptions) -> Result<()> {
    options.check(registry)?;
    stacker::grow(STACK_BYTES, || {
        let draft = Module::from_operation(Operation::clone(&module)).expect("it is a module");
        let draft = draft.as_operation();
        rewrite(registry, draft, options).map_err(|fault| fault.into_error(None))?;
        module.regions().zip(draft.regions()).for_each(|(old, new)| ir::take_body(old, new));
        for (name, value) in ir::attributes(draft) {
            if name.starts_with("mhlo.") || name == stamp::ATTRIBUTE {
                ir::set_attribute(module, &name, value);
            }
        }
        Ok(())
    })
}
