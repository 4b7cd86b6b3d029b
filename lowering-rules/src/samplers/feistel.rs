//! A permutation of many items, which enciphers each index. That takes linear time, and has no sort keys
//! to collide (Black and Rogaway, "Ciphers with arbitrary finite domains", 2002).
//!
//! The items fill a near-square grid. In turn, each column and then each row is rotated by a random
//! amount: a Feistel network whose round functions are tables of random numbers. Two items keep
//! their distance only while every rotation moves them alike, which for each pair of rounds has a
//! probability of 1 / side. That sets the number of rounds.

use randhlo_hlo::{Builder, DType, Tensor, dims};
use randhlo_targets::ops::{Bits, Source, Table, is_any};

/// The joint law of any two cells' places in the grid is uniform to about this many bits. This is part
/// of the format.
const MIXING_BITS: u32 = 40;

pub(super) struct Grid<'b> {
    builder: Builder<'b>,
    /// The number of items. The cells from here on are spare.
    items: usize,
    rows: usize,
    columns: usize,
    rounds: u32,
    /// For each round, a column's turn in the high half of a word, and a row's in the low half.
    turns: Table<'b>,
}

impl<'b> Grid<'b> {
    /// The grid for the elements of `source`, a vector of static size.
    pub fn new(source: Source<'b>) -> Self {
        let items = source.shape()[0].known().expect("the size is static");
        let columns = 1usize << items.ilog2().div_ceil(2);
        let rows = items.div_ceil(columns);
        let rounds =
            (MIXING_BITS + items.next_power_of_two().ilog2()).div_ceil(rows.min(columns).ilog2());
        let source = source.narrowed(&dims![rounds as usize, rows.max(columns)]);
        let builder = source.builder();
        let turns =
            Table::new(source, move |bits| below(rows, bits) << 16 | bits.low & (columns - 1));
        Self { builder, items, rows, columns, rounds, turns }
    }

    /// The whole permutation, as `U32`.
    pub fn all(&self) -> Tensor<'b> {
        let cells = self.builder.iota(&[self.rows * self.columns], 0, DType::U32);
        without_spares(self.moved(cells), self.items)
    }

    /// The same at each `U32` `index`, which is an item. One that lands on a spare cell moves on.
    pub fn at(&self, index: Tensor<'b>) -> Tensor<'b> {
        if self.rows * self.columns == self.items {
            return self.moved(index);
        }
        let is_moving = index.builder().full(1, index.shape(), DType::Bool);
        let step = |[cells, is_moving]: [Tensor<'b>; 2]| {
            let cells = is_moving.select(self.moved(cells), cells);
            [cells, cells.ge(self.items)]
        };
        index.builder().while_loop([index, is_moving], |[_, is_moving]| is_any(is_moving), step)[0]
    }

    /// Where each of `cells` is after all the rounds.
    fn moved(&self, cells: Tensor<'b>) -> Tensor<'b> {
        let (builder, column_bits) = (cells.builder(), self.columns.ilog2());
        let turn = |[round, cell]: [Tensor<'b>; 2]| {
            let (turns, column) = (self.turns.row(round), || cell & (self.columns - 1));
            // Two short kernels are faster than one in which the second lookup waits for the first.
            let row = builder.once_capturing("randhlo_turn", || {
                let lower = (cell >> column_bits) + (turns(column()) >> 16);
                // Unless `lower` is past the last row, the difference wraps to a greater number.
                lower.min(lower - self.rows)
            });
            [round + 1, row << column_bits | (column() + turns(row)) & (self.columns - 1)]
        };
        let first = [builder.scalar(0, DType::U32), cells];
        builder.while_loop(first, |[round, _]| round.lt(self.rounds), turn)[1]
    }
}

/// The first 48 of `bits`, as a fraction of `count`, rounded down. `count` is at most 2^16, so the product
/// can be taken 16 bits at a time, which vectorises well.
fn below(count: usize, bits: Bits) -> Tensor {
    if count.is_power_of_two() {
        return bits.high >> (32 - count.ilog2());
    }
    let digits = [bits.low >> 16, bits.high & 0xffff, bits.high >> 16];
    digits.into_iter().fold(bits.low.full_like(0), |carry, digit| (digit * count + carry) >> 16)
}

/// Cuts the items from `n` on out of the cycles of a permutation, which keeps it uniform.
fn without_spares<'b>(order: Tensor<'b>, n: usize) -> Tensor<'b> {
    let (builder, all) = (order.builder(), order.static_size(0));
    if all == n {
        return order;
    }
    let follow =
        |at: Tensor<'b>, spares: Tensor<'b>| at.lt(n).select(at, spares.take(at.max(n) - n));
    // Each step doubles the length of the runs of spares that are skipped.
    let [_, spares] = builder.while_loop(
        [builder.scalar(1, DType::U32), order.slice(0, n..all)],
        |[skipped, _]| skipped.lt(all - n),
        |[skipped, spares]| [skipped * 2, follow(spares, spares)],
    );
    follow(order.slice(0, 0..n), spares)
}
