//! XLA's CPU backend. A kernel is a loop with one result, which LLVM must be able to vectorise.

use super::{Backend, Body, Storage, in_turns, once, write_back_unless};
use crate::bits::{lanes::Lanes, words};
use randhlo_hlo::{Builder, DType, Tensor};

pub(super) struct XlaCpu;

impl Backend for XlaCpu {
    /// As one result the two words are one kernel, which halves the time to compile.
    fn block_once<'b>(
        &self,
        arguments: &[Tensor<'b>],
        body: Body<'_, 'b, [Tensor<'b>; 2]>,
    ) -> [Tensor<'b>; 2] {
        words::split(once("threefry", arguments, |inner| {
            let [low, high] = body(inner);
            words::join(low, high)
        }))
    }

    /// The cipher is the limit, so no block is computed twice.
    fn draws_each_element(&self, _: &Lanes, _: Storage) -> bool {
        false
    }

    /// A concatenation of short runs would not vectorise. With a selection, LLVM unrolls the loop
    /// over the lanes and computes what they share, such as a cipher, once.
    fn stack_lanes<'b>(&self, lanes: &Lanes<'b>, planes: &[Tensor<'b>]) -> Tensor<'b> {
        if has_short_runs(lanes) { lanes.selected(planes) } else { lanes.concatenated(planes) }
    }

    fn unpacks_apart(&self, lanes: &Lanes) -> bool {
        has_short_runs(lanes)
    }

    /// Only the innermost loop is vectorised, so a short one joins those around it.
    fn loop_shape(&self, builder: Builder, shape: &[usize]) -> Vec<usize> {
        if shape.last().is_none_or(|&last| last >= 8) {
            return shape.to_vec();
        }
        let is_long = |&axis: &usize| builder.product(&shape[axis..]) >= 256;
        let first = (0..shape.len()).rev().find(is_long).unwrap_or(0);
        [&shape[..first], &[builder.product(&shape[first..])]].concat()
    }

    /// With a selection, or a mask that LLVM sees to be one, x is loaded only once `keep` is known.
    /// The loop then waits for memory, and takes twice as long.
    fn zero_unless<'b>(&self, keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
        let bits = x.bitcast(if x.dtype() == DType::F64 { DType::U64 } else { DType::U32 });
        bits.min(keep.select(!bits.full_like(0), 0)).bitcast(x.dtype())
    }

    /// It reduces floats in one kernel, and other types in several.
    fn any_below<'b>(&self, x: Tensor<'b>, bound: usize) -> Tensor<'b> {
        let (x, axes) = (x.cast(DType::F32), Vec::from_iter(0..x.rank()));
        if axes.is_empty() { x } else { x.reduce(&axes, f64::INFINITY, Tensor::min) }.lt(bound)
    }

    /// Only a NaN makes this sum NaN, and summing is much faster than testing each element.
    fn rows_without_nan<'b>(&self, matrix: Tensor<'b>) -> Tensor<'b> {
        matrix.abs().sum(&[1]).ge(0)
    }

    /// For a type that it widens, XLA fuses the three ops into one pass that needs no copy, and LLVM then skips the
    /// long runs that it leaves unchanged. No branch may come between them.
    fn write<'b>(&self, cache: Tensor<'b>, x: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
        movable(cache).dynamic_update_slice(movable(x), starts).bitcast(cache.dtype())
    }

    /// Reading what a cache of such a type holds makes XLA copy it, so that takes a branch, which costs a
    /// little more.
    fn write_if<'b>(
        &self,
        fits: Tensor<'b>,
        cache: Tensor<'b>,
        x: Tensor<'b>,
        starts: &[Tensor<'b>],
    ) -> Tensor<'b> {
        match is_widened(cache) {
            true => fits.branch(|| [self.write(cache, x, starts)], || [cache])[0],
            false => write_back_unless(self, fits, cache, x, starts),
        }
    }

    /// XLA copies the cache for a scatter between bitcasts, so slices of such a type take turns.
    fn write_each<'b>(
        &self,
        cache: Tensor<'b>,
        slices: Tensor<'b>,
        starts: Tensor<'b>,
    ) -> Tensor<'b> {
        if !is_widened(cache) {
            return cache.update_slices(starts, slices);
        }
        let slices = movable(slices);
        in_turns(cache, starts, |cache, row, at| {
            at[0].ge(0).branch(|| [self.write(cache, slices.take(row), at)], || [cache])[0]
        })
    }
}

/// Whether a lane's elements lie in runs so short that a loop over the tensor cannot vectorise.
fn has_short_runs(lanes: &Lanes) -> bool {
    lanes.run_length() < 16
}

/// To move any part of a bf16 or float8 tensor, XLA widens all of it.
fn is_widened(x: Tensor) -> bool {
    x.dtype() == DType::BF16 || x.dtype().is_float8()
}

/// `x` in a type that is moved as it is.
fn movable(x: Tensor) -> Tensor {
    match x.dtype().bits() {
        _ if !is_widened(x) => x,
        8 => x.bitcast(DType::U8),
        _ => x.bitcast(DType::U16),
    }
}
