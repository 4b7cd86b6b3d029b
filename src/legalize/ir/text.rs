//! IR to text and back. A string in MLIR may be empty or hold any bytes.

use super::Node;
use melior::{
    Context, StringRef,
    ir::{
        Attribute, AttributeLike, Identifier, Module, Operation,
        operation::{OperationLike, OperationPrintingFlags},
    },
};
use mlir_sys::{MlirAsmState, MlirStringCallback, MlirStringRef};
use std::{
    borrow::Cow,
    ffi::{CStr, c_void},
    marker::PhantomData,
};

/// # Safety
///
/// The string must live for `'s`.
unsafe fn bytes<'s>(string: MlirStringRef) -> &'s [u8] {
    match string.length {
        0 => &[],
        // SAFETY: a string that is not empty points to its bytes.
        length => unsafe { std::slice::from_raw_parts(string.data.cast(), length) },
    }
}

fn identifier_bytes<'c>(identifier: Identifier<'c>) -> &'c [u8] {
    // SAFETY: the context owns the string.
    unsafe { bytes(mlir_sys::mlirIdentifierStr(identifier.to_raw())) }
}

pub fn identifier<'c>(identifier: Identifier<'c>) -> Cow<'c, str> {
    String::from_utf8_lossy(identifier_bytes(identifier))
}

/// An op's name, up to the first byte that is not UTF-8.
pub fn name<'c>(op: Node<'c>) -> &'c str {
    identifier_bytes(op.name()).utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

pub fn string<'c>(attribute: Attribute<'c>) -> Option<Cow<'c, str>> {
    // SAFETY: it is a string attribute, whose bytes the context owns.
    let value = || unsafe { bytes(mlir_sys::mlirStringAttrGetValue(attribute.to_raw())) };
    attribute.is_string().then(|| String::from_utf8_lossy(value()))
}

/// The attribute or property `name` of `op`, if it is a string.
pub fn string_attribute<'c>(op: Node<'c>, name: &str) -> Option<Cow<'c, str>> {
    op.attribute(name).ok().and_then(string)
}

/// The text that `print` hands to its callback. MLIR calls that for nearly every character, and
/// melior's own checks each piece for UTF-8, which takes a tenth of a whole lowering.
fn printed(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    unsafe extern "C" fn append(chunk: MlirStringRef, text: *mut c_void) {
        // SAFETY: `text` is the vector below, and the chunk lives during the call.
        unsafe { (*text.cast::<Vec<u8>>()).extend_from_slice(bytes(chunk)) }
    }
    let mut text = Vec::<u8>::new();
    print(Some(append), (&raw mut text).cast());
    String::from_utf8(text).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
}

fn print_with(module: Node, flags: OperationPrintingFlags) -> String {
    // SAFETY: the op and the flags are live, and the callback matches its data.
    let mut text = printed(|callback, data| unsafe {
        mlir_sys::mlirOperationPrintWithFlags(module.to_raw(), flags.to_raw(), callback, data)
    });
    text.truncate(text.trim_end().len());
    text + "\n"
}

/// A module's text, with each op's location at the end of its line.
pub fn print(module: &Module) -> String {
    print_with(module.as_operation(), inline_locations())
}

/// The same for a module that holds only what the builder made and checked. MLIR's printer would
/// verify it again.
pub fn print_built(module: &Module) -> String {
    let flags = inline_locations();
    // SAFETY: the flags are live.
    unsafe { mlir_sys::mlirOpPrintingFlagsAssumeVerified(flags.to_raw()) };
    print_with(module.as_operation(), flags)
}

fn inline_locations() -> OperationPrintingFlags {
    OperationPrintingFlags::new().enable_debug_info(true, false).use_local_scope()
}

/// Unlike [`print()`], this keeps aliases and resources, which real modules have.
pub fn print_module(module: Node, with_locations: bool) -> String {
    let flags = OperationPrintingFlags::new().enable_debug_info(with_locations, false);
    // Stock MLIR cannot read a generic function with a call that it rejects in any other form.
    let has_func = super::with_context(module, |it| it.is_registered_operation("func.func"));
    print_with(module, if has_func { flags } else { flags.print_generic_operation_form() })
}

/// Prints the ops of one module without their regions. It is the only way to list the properties
/// of an unregistered op.
pub struct Heads<'c>(MlirAsmState, PhantomData<Node<'c>>);

impl<'c> Heads<'c> {
    /// Dense attributes with more elements than this are left out.
    pub const MAX_ELEMENTS: usize = 4096;

    pub fn new(module: Node<'c>) -> Self {
        let flags = OperationPrintingFlags::new()
            .print_generic_operation_form()
            .elide_large_elements_attributes(Self::MAX_ELEMENTS);
        // SAFETY: the op and the flags are live, and the state copies the flags.
        let state = unsafe {
            mlir_sys::mlirOpPrintingFlagsSkipRegions(flags.to_raw());
            mlir_sys::mlirAsmStateCreateForOperation(module.to_raw(), flags.to_raw())
        };
        Self(state, PhantomData)
    }

    pub fn of(&self, op: Node<'c>) -> String {
        // SAFETY: the op and the state are live. The state uses the ops that it has numbered only
        // as keys, so it does not matter if some are gone.
        printed(|callback, data| unsafe {
            mlir_sys::mlirOperationPrintWithState(op.to_raw(), self.0, callback, data)
        })
    }
}

impl Drop for Heads<'_> {
    fn drop(&mut self) {
        // SAFETY: the state is ours.
        unsafe { mlir_sys::mlirAsmStateDestroy(self.0) }
    }
}

/// Parses text that is one module. Unlike melior's call, this names the file in locations.
pub fn parse_named<'c>(context: &'c Context, text: &CStr, name: &str) -> Option<Module<'c>> {
    let (text, name) = (StringRef::from_c_str(text).to_raw(), StringRef::new(name).to_raw());
    // SAFETY: the text ends in the NUL that MLIR's lexer needs, and the op that comes back is ours.
    let op = unsafe {
        Operation::from_option_raw(mlir_sys::mlirOperationCreateParse(context.to_raw(), text, name))
    }?;
    (identifier_bytes(op.name()) == b"builtin.module").then(|| Module::from_operation(op))?
}
