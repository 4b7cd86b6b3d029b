//! Where the values of each cipher block lie in a tensor. This is part of the stream's format, and
//! the same on every backend.

pub mod counter;
mod lanes;
mod layouts;
pub mod words;

pub use lanes::{Lanes, chosen};
pub use layouts::Layouts;

use randhlo_hlo::{Builder, Dim};

/// A loop of this many elements vectorises well.
pub const LONG_LOOP: usize = 256;
/// A row is short if it has fewer elements than this, the lanes of the widest vector.
pub const SHORT_ROW: usize = 16;

/// `shape`, with as few of its last axes merged as make a long loop. A merged axis cannot be sharded.
pub fn merged(builder: Builder, shape: &[Dim]) -> Vec<Dim> {
    let is_long = |&axis: &usize| !builder.product(&shape[axis..]).is_below(LONG_LOOP);
    let first = (0..shape.len()).rev().find(is_long).unwrap_or(0);
    [&shape[..first], &[builder.product(&shape[first..])]].concat()
}
