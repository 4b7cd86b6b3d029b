//! Finding keys among keys in n log n steps. Comparing all pairs would be simpler, and quadratic.

use randhlo_hlo::{DType::I32, Tensor};

/// For each of `keys`, the first place in the ascending vector `sorted` that holds no smaller key,
/// or else the last place.
///
/// It is a binary search for all the keys at once. Each answer lies in `place..place + span`.
pub(super) fn lower_bound<'b>(sorted: Tensor<'b>, keys: Tensor<'b>) -> Tensor<'b> {
    let builder = keys.builder();
    let [place, _] = builder.while_loop(
        [builder.full(0, keys.shape(), I32), builder.scalar(sorted.static_size(0), I32)],
        |[_, span]| span.gt(1),
        |[place, span]| {
            let half = span >> 1;
            let is_past = sorted.take(place + (half - 1)).lt(keys);
            [is_past.select(place + half, place), span - half]
        },
    );
    place
}

/// For each element of the vector `keys`, the index of the first one that equals it.
pub(super) fn first_equal(keys: Tensor) -> Tensor {
    let index = keys.builder().iota(keys.shape(), 0, I32);
    let [sorted, origin] = keys.builder().sort([keys, index], 0, |[a, _], [b, _]| a.lt(b));
    // Number the runs of equal keys, find each one's earliest index, and undo the sort.
    let previous = sorted.pad(0, 1, 0, 0).slice(0, 0..keys.static_size(0));
    let run = (sorted.ne(previous) & index.gt(0)).cast(I32).cumsum(0);
    let earliest = index.full_like(i32::MAX).scatter(&[0], run.unsqueeze(1), origin, Tensor::min);
    index.scatter(&[0], origin.unsqueeze(1), earliest.take(run), |_, first| first)
}
