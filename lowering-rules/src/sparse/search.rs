//! Finding keys among keys in n log n steps. Comparing all pairs would be simpler, and quadratic.

use randhlo_hlo::{DType::I32, Tensor};

/// For each of `keys`, the first place in the ascending vector `sorted` that holds no smaller key,
/// or else the last place.
///
/// It is a binary search that decides one bit of every answer per step, from the top.
pub(super) fn lower_bound<'b>(sorted: Tensor<'b>, keys: Tensor<'b>) -> Tensor<'b> {
    let builder = keys.builder();
    let (start, last) = (builder.full(0, keys.shape(), I32), sorted.size().saturating_sub(1));
    let Some(top_bit) = last.checked_ilog2() else { return start };
    let [place, _] = builder.while_loop(
        [start, builder.scalar(1 << top_bit, I32)],
        |[_, step]| step.gt(0),
        |[place, step]| {
            let is_past = sorted.take(place + (step - 1)).lt(keys);
            [is_past.select(place + step, place), step >> 1]
        },
    );
    place.min(last)
}

/// For each element of the vector `keys`, the index of the first one that equals it.
pub(super) fn first_equal(keys: Tensor) -> Tensor {
    let index = keys.builder().iota(keys.shape(), 0, I32);
    // The sort is stable, so a run of equal keys starts with the earliest.
    let [sorted, origin] = keys.builder().sort([keys, index], 0, |[a, _], [b, _]| a.lt(b));
    origin.take(lower_bound(sorted, keys))
}
