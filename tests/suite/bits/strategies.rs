//! Inputs for property tests.

use proptest::{prelude::*, sample::select};
use randhlo::Array;

/// Up to rank 4, with scalars, odd sizes and empty tensors.
pub fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let size = prop_oneof![1 => Just(0), 24 => 1..8usize, 6 => select(&[8, 12, 16][..])];
    prop::collection::vec(size, 0..=4)
}

/// An algorithm and a key of any type for it, with counters just below the carries at 2^32 and 2^64.
pub fn keys() -> impl Strategy<Value = (&'static str, Array)> {
    let counter = || {
        prop_oneof![
            any::<u64>(),
            (1..6u64).prop_map(|gap| (1 << 32) - gap),
            (1..6u64).prop_map(u64::wrapping_neg)
        ]
    };
    let kinds = select(
        &[
            ("three_fry", "2x2xi32"),
            ("three_fry", "2xui64"),
            ("three_fry", "4xui32"),
            ("philox", "2x2xi32"),
            ("philox", "4xui32"),
            ("philox", "3xui64"),
            ("mix32", "2x2xi32"),
            ("mix32", "2xui64"),
            ("mix32", "4xui32"),
        ][..],
    );
    (kinds, counter(), counter(), counter()).prop_map(|((algorithm, ty), key, low, high)| {
        let ty: randhlo::TensorType = ty.parse().unwrap();
        let bytes = [key, low, high].map(u64::to_le_bytes).as_flattened()[..ty.bytes()].to_vec();
        (algorithm, Array::from_bytes(ty, bytes).unwrap())
    })
}
