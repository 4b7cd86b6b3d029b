//! A loaded plugin, and the one checked path that every call to it takes.

use super::{
    Error, Result,
    ffi::{self, Call, Handle},
};
use std::{error::Error as _, path::Path};

/// A plugin's table of functions. A plugin is never unloaded: its threads outlive its clients.
#[derive(Clone, Copy)]
pub(super) struct Api(&'static [Handle]);

impl Api {
    pub fn load(path: &Path) -> Result<Self> {
        let unusable = |reason: String| Error::PluginUnusable { path: path.to_owned(), reason };
        let describe = |error: libloading::Error| {
            error.source().map_or(error.to_string(), ToString::to_string)
        };
        // SAFETY: loading runs the library's code, which is what the user named it for. A PJRT plugin
        // exports `GetPjrtApi` with this signature, and its result is static.
        let api = unsafe {
            let library =
                libloading::Library::new(path).map_err(|error| unusable(describe(error)))?;
            let library = Box::leak(Box::new(library));
            let entry = library.get::<unsafe extern "C" fn() -> *const ffi::Api>(b"GetPjrtApi");
            entry.map_err(|_| unusable("it has no `GetPjrtApi`".into()))?()
        };
        // SAFETY: every version of `PJRT_Api` starts with these fields.
        let header =
            unsafe { api.as_ref() }.ok_or_else(|| unusable("`GetPjrtApi` returned null".into()))?;
        let ffi::Version { major_version, minor_version, .. } = header.version;
        let count = header.struct_size.saturating_sub(size_of::<ffi::Api>()) / size_of::<Handle>();
        if major_version != ffi::MAJOR_VERSION || count <= ffi::BufferToHost::INDEX {
            return Err(unusable(format!(
                "its API version {major_version}.{minor_version} is not supported"
            )));
        }
        // SAFETY: `struct_size` covers the header and the `count` pointers after it.
        let api = Self(unsafe { std::slice::from_raw_parts(api.add(1).cast(), count) });
        if api.function::<ffi::PluginInitialize>().is_some() {
            // SAFETY: the call has no arguments.
            unsafe { api.call(ffi::PluginInitialize::default()) }?;
        }
        Ok(api)
    }

    /// A plugin may leave an entry null, and an older one has a shorter table.
    fn function<A: Call>(self) -> Option<Handle> {
        self.0.get(A::INDEX).copied().filter(|function| !function.is_null())
    }

    /// Calls the function that takes `A`, and returns `arguments` with its outputs filled in.
    ///
    /// # Safety
    /// Each pointer in `arguments` must be valid for what the header says that the function does.
    pub unsafe fn call<A: Call>(self, mut arguments: A) -> Result<A> {
        // SAFETY: the caller vouches for the arguments.
        let error: Handle = unsafe { self.invoke(&mut arguments) }?;
        if error.is_null() {
            return Ok(arguments);
        }
        let mut text = args!(ErrorMessage { error });
        // SAFETY: `error` is ours to destroy, and its message lives until then. Both functions
        // return nothing.
        let message = unsafe {
            self.invoke::<_, ()>(&mut text)?;
            let message =
                String::from_utf8_lossy(slice(text.message, text.message_size)).trim().to_owned();
            self.invoke::<_, ()>(&mut args!(ErrorDestroy { error }))?;
            message
        };
        Err(Error::Plugin { call: A::NAME, message })
    }

    /// Waits for `event`, and destroys it. A plugin whose work is done on return may give none.
    ///
    /// # Safety
    /// `event` must be one that the plugin handed to the caller.
    pub unsafe fn wait(self, event: Handle) -> Result<()> {
        if event.is_null() {
            return Ok(());
        }
        // SAFETY: the event is live until it is destroyed here.
        unsafe {
            let outcome = self.call(args!(EventAwait { event }));
            self.call(args!(EventDestroy { event }))?;
            outcome.map(drop)
        }
    }

    /// # Safety
    /// As for [`Self::call`]; and `R` must be what the function returns.
    unsafe fn invoke<A: Call, R>(self, arguments: &mut A) -> Result<R> {
        let Some(function) = self.function::<A>() else {
            return Err(Error::Plugin { call: A::NAME, message: "the plugin lacks it".into() });
        };
        // SAFETY: the table's entry at `A::INDEX` is a function of one `A`. Some plugins throw.
        unsafe {
            let function: unsafe extern "C-unwind" fn(&mut A) -> R = std::mem::transmute(function);
            Ok(function(arguments))
        }
    }
}

/// # Safety
/// Unless `length` is 0, `start` must point to that many items, which outlive the slice.
pub(super) unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller vouches for a slice with items; for an empty one C may pass null.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}
