//! The C API, which `include/randhlo.h` documents, and two private functions for the Python package.
#![expect(unsafe_code, reason = "the edge to C")]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;
mod python;
mod requests;

use randhlo::{Error, ErrorKind, Result, hlo::quoted};
use std::{
    ffi::{CStr, CString, OsStr, c_char},
    os::unix::ffi::OsStrExt,
    panic::{AssertUnwindSafe, catch_unwind},
};

const ABI_VERSION: u32 = 3;

const OK: i32 = 0;
const BAD_INPUT: i32 = 1;
const UNSUPPORTED: i32 = 2;
const OVER_LIMIT: i32 = 3;
const BUG: i32 = 4;

type List = *const *const c_char;

/// The newest header that this library serves.
#[unsafe(no_mangle)]
pub extern "C" fn randhlo_abi_version() -> u32 {
    ABI_VERSION
}

/// The release, as a static string.
#[unsafe(no_mangle)]
pub extern "C" fn randhlo_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// [`randhlo::legalize`].
///
/// # Safety
///
/// Each pointer is null or points to what the header says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_legalize(
    source: *const c_char,
    size: usize,
    options: List,
    out: *mut *mut c_char,
) -> i32 {
    // SAFETY: the caller vouches for every pointer that is not null.
    unsafe {
        answer(out.as_mut(), || match source.is_null() {
            true => Err(Error::input("`source` is NULL")),
            false => {
                requests::legalize(std::slice::from_raw_parts(source.cast(), size), &list(options)?)
            }
        })
    }
}

/// [`randhlo::lower`].
///
/// # Safety
///
/// Each pointer is null or points to what the header says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_lower(
    op: *const c_char,
    types: List,
    attributes: List,
    options: List,
    out: *mut *mut c_char,
) -> i32 {
    // SAFETY: the caller vouches for every pointer that is not null.
    unsafe {
        answer(out.as_mut(), || match op.is_null() {
            true => Err(Error::input("`op` is NULL")),
            false => requests::lower(text(op)?, &list(types)?, &list(attributes)?, &list(options)?),
        })
    }
}

/// [`randhlo::Registry::result_types`].
///
/// # Safety
///
/// Each pointer is null or points to what the header says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_result_types(
    op: *const c_char,
    types: List,
    attributes: List,
    out: *mut *mut c_char,
) -> i32 {
    // SAFETY: the caller vouches for every pointer that is not null.
    unsafe {
        answer(out.as_mut(), || match op.is_null() {
            true => Err(Error::input("`op` is NULL")),
            false => requests::result_types(text(op)?, &list(types)?, &list(attributes)?),
        })
    }
}

/// [`randhlo::signatures_json`].
///
/// # Safety
///
/// `out` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_signatures(out: *mut *mut c_char) -> i32 {
    // SAFETY: the caller's promise.
    answer(unsafe { out.as_mut() }, requests::signatures)
}

/// Answers a JSON request of the Python package, which may come with the bytes of a module.
///
/// # Safety
///
/// `request` is a C string, `source` points to `size` bytes, and `out` can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_private_request(
    request: *const c_char,
    source: *const c_char,
    size: usize,
    out: *mut *mut c_char,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        answer(out.as_mut(), || {
            python::answer(text(request)?, std::slice::from_raw_parts(source.cast(), size))
        })
    }
}

/// Runs the `randhlo` command for the Python package in the folder `package`. `itself` starts it again.
///
/// # Safety
///
/// `package` is a C string, and the other two are lists as the header describes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_private_command(
    package: *const c_char,
    itself: List,
    arguments: List,
) -> i32 {
    let name = |string: &CStr| OsStr::from_bytes(string.to_bytes()).to_owned();
    // SAFETY: the caller's promise.
    let (package, itself, arguments) =
        unsafe { (CStr::from_ptr(package), strings(itself), strings(arguments)) };
    let host = randhlo::cli::Host {
        itself: itself.into_iter().map(name).collect(),
        package: Some(name(package).into()),
    };
    catch_unwind(|| randhlo::cli::main(&host, arguments.into_iter().map(name)).into())
        .unwrap_or(BUG)
}

/// Frees a string that this library returned.
///
/// # Safety
///
/// `text` is null, or such a string, unchanged and not yet freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn randhlo_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `CString::into_raw`.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// Puts what `work` gives, or why it failed, in `out`. A panic stops here.
fn answer(out: Option<&mut *mut c_char>, work: impl FnOnce() -> Result<String>) -> i32 {
    let Some(out) = out else { return BAD_INPUT };
    let (status, text) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(text)) => (OK, text),
        Ok(Err(error)) => (status(error.kind()), error.to_string()),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
            (BUG, format!("bug in randhlo: {}", message.unwrap_or("it panicked")))
        }
    };
    *out = CString::new(text.replace('\0', "\\00")).unwrap_or_default().into_raw();
    status
}

fn status(kind: ErrorKind) -> i32 {
    match kind {
        ErrorKind::Input => BAD_INPUT,
        ErrorKind::Unsupported => UNSUPPORTED,
        ErrorKind::Limit => OVER_LIMIT,
        _ => BUG,
    }
}

/// # Safety
///
/// `string` points to a C string that lives for `'s`.
unsafe fn text<'s>(string: *const c_char) -> Result<&'s str> {
    // SAFETY: the caller's promise.
    utf8(unsafe { CStr::from_ptr(string) })
}

fn utf8(string: &CStr) -> Result<&str> {
    let not_utf8 = |_| Error::input(format!("{} is not UTF-8", quoted(string.to_string_lossy())));
    string.to_str().map_err(not_utf8)
}

/// # Safety
///
/// As for [`strings`].
unsafe fn list<'s>(items: List) -> Result<Vec<&'s str>> {
    // SAFETY: the caller's promise.
    unsafe { strings(items) }.into_iter().map(utf8).collect()
}

/// # Safety
///
/// `items` is null, or points to C strings that live for `'s` and then a null.
unsafe fn strings<'s>(items: List) -> Vec<&'s CStr> {
    if items.is_null() {
        return vec![];
    }
    // SAFETY: the reading stops at the null.
    unsafe {
        let pointers = (0..).map(|index| *items.add(index));
        pointers.take_while(|item| !item.is_null()).map(|item| CStr::from_ptr(item)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let mut out = std::ptr::null_mut();
        assert_eq!(answer(Some(&mut out), || panic!("a NUL \0 and {}", 7)), BUG);
        // SAFETY: `answer` has made it.
        let message = unsafe { CString::from_raw(out) };
        assert_eq!(message.to_str(), Ok("bug in randhlo: a NUL \\00 and 7"));
    }
}
