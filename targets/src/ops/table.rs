//! A matrix of random entries, which many elements look up.

use super::{Bits, Source};
use randhlo_hlo::Tensor;

/// A function of each element's bits, for a [`Source`] of a static matrix.
pub struct Table<'b>(Entries<'b>);

enum Entries<'b> {
    Stored(Tensor<'b>),
    /// A hash costs a vector less than a gather does, so each lookup computes its entry again.
    Hashed(Source<'b>, Box<dyn Fn(Bits<'b>) -> Tensor<'b> + 'b>),
}

impl<'b> Table<'b> {
    /// The table that has `entry` of the bits of each element of `source`.
    pub fn new(source: Source<'b>, entry: impl Fn(Bits<'b>) -> Tensor<'b> + 'b) -> Self {
        Self(match source.key.generator.hash() {
            Some(_) => Entries::Hashed(source, Box::new(entry)),
            None => Entries::Stored(source.once("table", [], |source, []| entry(source.bits()))),
        })
    }

    /// One `row`, as a function from `U32` columns to their entries. All must lie inside the table.
    pub fn row(&self, row: Tensor<'b>) -> Box<dyn Fn(Tensor<'b>) -> Tensor<'b> + '_> {
        match &self.0 {
            Entries::Stored(entries) => {
                let entries = entries.take(row);
                Box::new(move |columns| entries.take(columns))
            }
            Entries::Hashed(source, entry) => {
                let width = row.builder().size(source.shape()[1], row.dtype());
                Box::new(move |columns| entry(source.bits_at(row * width + columns)))
            }
        }
    }
}
