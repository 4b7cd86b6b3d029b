//! The abstract ops that update a tensor, such as a cache, without copying it.

use super::{Expansion, abstract_op};
use crate::{Writes, quirks::xla_cpu::type_to_move};
use randhlo_hlo::{DType, Tensor};

/// `cache` with `x` at `starts`, which are a scalar for each axis.
pub fn write<'b>(cache: Tensor<'b>, x: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
    abstract_op("write", &[&[cache, x], starts].concat(), [cache.ty().clone()], |how, operands| {
        // XLA fuses the bitcasts and the update into one pass, provided that no branch parts them.
        let (dtype, moved) = (operands[0].dtype(), detour(how, operands[0]));
        let [cache, x] = [0, 1].map(|place| operands[place].bitcast(moved.unwrap_or(dtype)));
        vec![cache.dynamic_update_slice(x, &operands[2..]).bitcast(dtype)]
    })[0]
}

/// The same if the scalar `fits`, and else `cache`.
pub fn write_if<'b>(
    fits: Tensor<'b>,
    cache: Tensor<'b>,
    x: Tensor<'b>,
    starts: &[Tensor<'b>],
) -> Tensor<'b> {
    let operands = [&[fits, cache, x], starts].concat();
    abstract_op("write_if", &operands, [cache.ty().clone()], |how, operands| {
        let (fits, cache, x, starts) = (operands[0], operands[1], operands[2], &operands[3..]);
        match detour(how, cache) {
            // Reading such a cache would make XLA copy it, so this takes a branch.
            Some(_) => fits.branch(|| [write(cache, x, starts)], || [cache]).into(),
            // A write that does not fit puts back what it finds.
            None => {
                vec![write(cache, fits.select(x, cache.dynamic_slice(starts, x.shape())), starts)]
            }
        }
    })[0]
}

/// `cache` with each of `slices` at its row of `starts`, which has a start for each of the first
/// axes. A row whose first start is negative is skipped.
pub fn write_each<'b>(cache: Tensor<'b>, slices: Tensor<'b>, starts: Tensor<'b>) -> Tensor<'b> {
    abstract_op("write_each", &[cache, slices, starts], [cache.ty().clone()], |how, operands| {
        let (cache, slices, starts) = (operands[0], operands[1], operands[2]);
        vec![match (how.backend.writes, detour(how, cache)) {
            (Writes::InTurns, _) => in_turns(cache, starts, |cache, row, at| {
                write_if(at[0].ge(0), cache, slices.take(row), at)
            }),
            (_, None) => cache.update_slices(starts, slices),
            // XLA copies the cache for a scatter between bitcasts.
            (_, Some(moved)) => {
                let slices = slices.bitcast(moved);
                in_turns(cache, starts, |cache, row, at| {
                    at[0].ge(0).branch(|| [write(cache, slices.take(row), at)], || [cache])[0]
                })
            }
        }]
    })[0]
}

/// The integer type in which the backend must move `cache`, if it cannot move its own.
fn detour(how: Expansion, cache: Tensor) -> Option<DType> {
    type_to_move(cache.dtype()).filter(|_| how.backend.writes == Writes::ScatterUnlessNarrowFloat)
}

/// A loop over the rows of `starts`. `write` gets the cache, the row, and a start for every axis.
fn in_turns<'b>(
    cache: Tensor<'b>,
    starts: Tensor<'b>,
    write: impl FnOnce(Tensor<'b>, Tensor<'b>, &[Tensor<'b>]) -> Tensor<'b>,
) -> Tensor<'b> {
    let (builder, rows) = (cache.builder(), starts.shape()[0]);
    if rows == 0 {
        return cache;
    }
    let zero = builder.scalar(0, starts.dtype());
    let step = |[row, cache]: [Tensor<'b>; 2]| {
        let mut at =
            Vec::from_iter((0..starts.static_size(1)).map(|axis| starts.take(row).at(0, axis)));
        at.resize(cache.rank(), zero);
        [row + 1, write(cache, row, &at)]
    };
    builder.while_loop([zero, cache], |[row, _]| row.lt(builder.size(rows, row.dtype())), step)[1]
}
