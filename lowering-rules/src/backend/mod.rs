//! What rules need that one backend does well and another badly. A rule asks for it here, and never
//! names a backend.
//!
//! The methods of [`Backend`] are the plain StableHLO that the portable target gets. The others
//! replace those that they do better another way. No replacement changes a value.

mod rounding;
mod xla_cpu;
mod xla_gpu;

pub(crate) use rounding::{quotient, settled};

use crate::bits::lanes::Lanes;
use randhlo_hlo::{Builder, DType, Inlining, Target, Tensor, TensorType};

/// A computation that may use only its arguments.
pub(crate) type Body<'a, 'b, T> = &'a dyn Fn(&[Tensor<'b>]) -> T;

pub(crate) fn of(builder: Builder) -> &'static dyn Backend {
    match builder.target() {
        Target::XlaCpu => &xla_cpu::XlaCpu,
        Target::XlaGpu => &xla_gpu::XlaGpu,
        _ => &Portable,
    }
}

/// Computes `body` once, however many ops use its result.
pub(crate) fn once<'b>(
    name: &str,
    arguments: &[Tensor<'b>],
    body: impl FnOnce(&[Tensor<'b>]) -> Tensor<'b>,
) -> Tensor<'b> {
    let (builder, name) = (arguments[0].builder(), format!("randhlo_{name}"));
    builder.call(&name, Inlining::Never, arguments, |inner| vec![body(inner)])[0]
}

/// What a draw would store, if it computed each block once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    Words,
    /// A byte for all the decisions that a block makes.
    Flags,
    /// Anything is too much, since the user has asked for no mask.
    Unwanted,
}

struct Portable;

impl Backend for Portable {}

pub(crate) trait Backend {
    /// [`once`] for the two `U32` words of a cipher's block.
    fn block_once<'b>(
        &self,
        arguments: &[Tensor<'b>],
        body: Body<'_, 'b, [Tensor<'b>; 2]>,
    ) -> [Tensor<'b>; 2] {
        body(arguments)
    }

    /// The same for a few blocks that every element of a large tensor reads.
    fn block_apart<'b>(
        &self,
        arguments: &[Tensor<'b>],
        body: Body<'_, 'b, [Tensor<'b>; 2]>,
    ) -> [Tensor<'b>; 2] {
        self.block_once(arguments, body)
    }

    /// Whether each element should compute its own block, and take its word of that. The cipher can
    /// then join the op that uses the bits. Otherwise each block is computed once, and dealt out.
    fn draws_each_element(&self, lanes: &Lanes, storage: Storage) -> bool {
        // With dynamic sizes, dealing the lanes out would take a gather.
        storage == Storage::Unwanted || TensorType::is_dynamic(lanes.plane_size())
    }

    /// `planes` along a new lane axis.
    fn stack_lanes<'b>(&self, lanes: &Lanes<'b>, planes: &[Tensor<'b>]) -> Tensor<'b> {
        lanes.concatenated(planes)
    }

    /// Whether unpacking `lanes` inside the op that reads them costs more than a pass of its own.
    fn unpacks_apart(&self, _lanes: &Lanes) -> bool {
        false
    }

    /// The shape in which to compute a function of the row-major index in `shape`.
    fn loop_shape(&self, _builder: Builder, shape: &[usize]) -> Vec<usize> {
        shape.to_vec()
    }

    /// The float `x` where `keep`, and +0 elsewhere.
    fn zero_unless<'b>(&self, keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
        keep.select(x, 0)
    }

    /// The fewest elements for which a rejection loop saves more by teams than their steps cost.
    fn least_for_teams(&self) -> usize {
        1 << 10
    }

    /// Whether any element of `x`, a `Bool` or a whole number below 2^24, is less than `bound`.
    fn any_below<'b>(&self, x: Tensor<'b>, bound: usize) -> Tensor<'b> {
        x.cast(DType::U32).lt(bound).any(&Vec::from_iter(0..x.rank()))
    }

    /// Whether each row of a float matrix is free of NaN.
    fn rows_without_nan<'b>(&self, matrix: Tensor<'b>) -> Tensor<'b> {
        matrix.eq(matrix).all(&[1])
    }

    /// `cache` with `x` at `starts`, without a copy of the cache.
    fn write<'b>(&self, cache: Tensor<'b>, x: Tensor<'b>, starts: &[Tensor<'b>]) -> Tensor<'b> {
        cache.dynamic_update_slice(x, starts)
    }

    /// The same if the scalar `fits`, and else `cache`.
    fn write_if<'b>(
        &self,
        fits: Tensor<'b>,
        cache: Tensor<'b>,
        x: Tensor<'b>,
        starts: &[Tensor<'b>],
    ) -> Tensor<'b> {
        write_back_unless(self, fits, cache, x, starts)
    }

    /// `cache` with each of `slices` at its row of `starts`, which has a start for each of the first
    /// axes. A row whose first start is negative is skipped.
    ///
    /// The slices take turns, because IREE's scatter skips nothing and takes no window of this form.
    fn write_each<'b>(
        &self,
        cache: Tensor<'b>,
        slices: Tensor<'b>,
        starts: Tensor<'b>,
    ) -> Tensor<'b> {
        in_turns(cache, starts, |cache, row, at| {
            self.write_if(at[0].ge(0), cache, slices.take(row), at)
        })
    }
}

/// A write that does not fit puts back what it finds.
fn write_back_unless<'b>(
    backend: &(impl Backend + ?Sized),
    fits: Tensor<'b>,
    cache: Tensor<'b>,
    x: Tensor<'b>,
    starts: &[Tensor<'b>],
) -> Tensor<'b> {
    backend.write(cache, fits.select(x, cache.dynamic_slice(starts, x.shape())), starts)
}

/// A loop over the rows of `starts`. `write` gets the cache, the row, and a start for every axis.
fn in_turns<'b>(
    cache: Tensor<'b>,
    starts: Tensor<'b>,
    write: impl FnOnce(Tensor<'b>, Tensor<'b>, &[Tensor<'b>]) -> Tensor<'b>,
) -> Tensor<'b> {
    let (builder, rows) = (cache.builder(), starts.shape()[0]);
    let zero = builder.scalar(0, starts.dtype());
    let step = |[row, cache]: [Tensor<'b>; 2]| {
        let mut at: Vec<_> =
            (0..starts.shape()[1]).map(|axis| starts.take(row).at(0, axis)).collect();
        at.resize(cache.rank(), zero);
        [row + 1, write(cache, row, &at)]
    };
    if rows == 0 {
        cache
    } else {
        builder.while_loop([zero, cache], |[row, _]| row.lt(builder.size(rows, row.dtype())), step)
            [1]
    }
}
