//! XLA's GPU backends. They fuse by a model of cost, so they are told little about what to store.

use super::{Backend, Body, Storage};
use crate::bits::lanes::Lanes;
use randhlo_hlo::Tensor;

pub(super) struct XlaGpu;

impl Backend for XlaGpu {
    /// Else each thread would compute them for itself.
    fn block_apart<'b>(
        &self,
        arguments: &[Tensor<'b>],
        body: Body<'_, 'b, [Tensor<'b>; 2]>,
    ) -> [Tensor<'b>; 2] {
        let words = arguments[0].builder().barrier(&body(arguments));
        [words[0], words[1]]
    }

    /// A thread takes four neighbours on the last axis, and computes a block that they share once.
    /// Words that it shares along another axis would go through memory, which takes longer.
    fn draws_each_element(&self, lanes: &Lanes, storage: Storage) -> bool {
        storage != Storage::Flags || lanes.run_length() == 1
    }

    /// Each step of a loop waits for the host, which takes as long as millions of tries.
    fn least_for_teams(&self) -> usize {
        1 << 23
    }

    fn write_each<'b>(
        &self,
        cache: Tensor<'b>,
        slices: Tensor<'b>,
        starts: Tensor<'b>,
    ) -> Tensor<'b> {
        cache.update_slices(starts, slices)
    }
}
