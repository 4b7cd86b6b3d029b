//! Compiles and runs StableHLO on a PJRT plugin, through its C API.
//!
//! ```
//! use randhlo::{Array, Op, Registry, runtime::Client};
//!
//! let op = Op::new("RngBitGenerator").attr("shape", [4]);
//! let lowered = randhlo::lower(&Registry::standard(), &op, &[])?;
//! let results = Client::new()?.compile(lowered.text())?.run(&[Array::key(42)])?;
//! assert_eq!(results[1], "2x2xi32=42,0,2,0".parse()?);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
#![expect(unsafe_code, reason = "the edge to PJRT's C API")]

/// One of PJRT's structs, with these fields and with zeros in the others.
macro_rules! args {
    ($name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        ffi::$name { $($field $(: $value)?,)* ..Default::default() }
    };
}

mod api;
mod buffer;
mod client;
mod compile_options;
mod error;
mod executable;
mod ffi;
mod layouts;
mod memory;
mod options;
mod plugin;

pub use buffer::Buffer;
pub use client::{Client, Device};
pub use error::{Error, Result};
pub use executable::{Argument, Executable};
pub use memory::{MemoryUse, check_memory};
pub use plugin::find_plugin;
