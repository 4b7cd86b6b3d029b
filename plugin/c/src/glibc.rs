//! LLVM calls one function that glibc has had only since 2.36. With our own, the wheel also loads
//! on older systems, such as Ubuntu 22.04.

use std::hash::{BuildHasher, RandomState};

/// LLVM names its temporary files with this. The system seeds `RandomState`.
extern "C" fn arc4random() -> u32 {
    RandomState::new().hash_one(()) as u32
}

// The symbol is hidden, since an exported one would replace glibc's secure generator in the whole host.
std::arch::global_asm!(".globl arc4random", ".hidden arc4random", ".set arc4random, {}", sym arc4random);
