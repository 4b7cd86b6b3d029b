//! Workarounds, in a file for each backend, which names the version that needs them.
//! tests/python/test_quirks.py shows the symptoms without randhlo: when a test there fails on a new
//! version, its workaround can go. A workaround that only saves time shows in `./dev bench`.

pub mod interpreter;
pub mod iree;
pub mod iree_cpu;
pub mod iree_vulkan;
pub mod refinement;
pub mod rounding;
pub mod xla_cpu;
pub mod xla_gpu;
