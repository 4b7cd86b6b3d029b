//! LLVM calls one function that glibc has had only since 2.36. With our own, the wheel also loads
//! on older systems, such as Ubuntu 22.04.

use std::hash::{BuildHasher, RandomState};

/// LLVM names its temporary files with this. The system seeds `RandomState`.
#[expect(unsafe_code, reason = "the linker must find it by name")]
// SAFETY: it has the signature and the meaning of the function that it stands in for.
#[unsafe(no_mangle)]
extern "C" fn arc4random() -> u32 {
    RandomState::new().hash_one(()) as u32
}
