#![expect(unsafe_code, reason = "the edge to MLIR's C API")]

use melior::ir::{Module, operation::OperationPrintingFlags};
use mlir_sys::MlirStringRef;
use std::ffi::c_void;

/// A module's text, with each op's location at the end of its line.
pub fn print(module: &Module) -> String {
    /// MLIR calls this for nearly every character. melior's own callback checks each piece for
    /// UTF-8, which takes a tenth of a whole lowering.
    unsafe extern "C" fn append(piece: MlirStringRef, text: *mut c_void) {
        if piece.length > 0 {
            // SAFETY: `text` is the vector below, and `piece` has `length` bytes during this call.
            unsafe {
                let piece = std::slice::from_raw_parts(piece.data.cast(), piece.length);
                (*text.cast::<Vec<u8>>()).extend_from_slice(piece);
            }
        }
    }

    let flags = OperationPrintingFlags::new().enable_debug_info(true, false).use_local_scope();
    let mut text = Vec::<u8>::new();
    let (op, sink) = (module.as_operation().to_raw(), (&raw mut text).cast());
    // SAFETY: the module, the flags and the vector outlive the call.
    unsafe { mlir_sys::mlirOperationPrintWithFlags(op, flags.to_raw(), Some(append), sink) };
    text.push(b'\n');
    String::from_utf8(text).expect("MLIR escapes every byte that is not ASCII")
}
