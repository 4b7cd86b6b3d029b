//! The ops for sparse minibatches, and the classifier example.

mod classifier;
mod corners;
mod properties;
mod reference;

use crate::support::{check, snapshot_errors};

/// A snapshot's name, and its case.
const CASES: &[(&str, &str)] = &[
    ("sparse_merge", "MinibatchMerge 4xui64=7,7,8,9 4x1xf32=1,2,3,4 4x1xi1=1,0,1,1 batch_size=2"),
    ("sparse_arg_max_valid", "ArgMaxValid 1x3xf32=9,1,2 1x3xi1=0,1,1"),
    ("sparse_arg_max_zero_cost", "ArgMaxZeroCost 1x3xf32=9,1,2 1x3xf32=1,0,0"),
    ("sparse_embed", "SparseEmbed 3xui64=2,4,6 3x1xbf16=1,2,3 1xbf16=9 1x2xui64=6,5 1x2xbf16=2,1"),
    (
        "sparse_embed_backward",
        "SparseEmbedBackward 1x1xf32=3 3xui64=2,4,6 1x2xui64=6,5 1x2xf32=2,1",
    ),
    ("sparse_feature_hash", "FeatureHash 1x2xui64=0,5 templates=[[0],[0,1]]"),
    (
        "sparse_averaged_update",
        "AveragedUpdate 1x2xf32=1,2 1x2xf32=0 1x2xi32=3 2xi32=0 2xi32=1 2xf32=1,2 i32=5",
    ),
];

#[test]
fn each_op_has_its_snapshot_and_agrees_with_the_host() {
    CASES.iter().for_each(|(name, line)| check(name, line, reference::run));
}

#[test]
fn bad_input_is_named() {
    let long = ["0"; 257].join(",");
    snapshot_errors(
        "sparse_errors",
        &format!(
            "MinibatchMerge 4xui32 4x3xf32 4x3xi1 batch_size=2
             MinibatchMerge 4xui64 5x3xf32 4x3xi1 batch_size=2
             MinibatchMerge 4xui64 4x3xf32 4x2xi1 batch_size=2
             MinibatchMerge 4xui64 4x3xi1 4x3xi1 batch_size=2
             MinibatchMerge 4xui64 4x3xf32 4x3xi1
             MinibatchMerge 4xui64 4x3xf32 4x3xi1 batch_size=0
             MinibatchMerge 4xui64 4x3xf32 4x3xi1 batch_size=2147483648
             MinibatchMerge 2147483648xui64 2147483648x3xf32 2147483648x3xi1 batch_size=2
             ArgMaxValid 3xf32 3xi1
             ArgMaxValid 1x2147483648xf32 1x2147483648xi1
             ArgMaxZeroCost 2x3xf32 2x4xf32
             SparseEmbed 5xui64 6x4xf32 4xf32 2x3xui64 2x3xf32
             SparseEmbed 5xui64 5x4xf32 3xf32 2x3xui64 2x3xf32
             SparseEmbed 5xui64 5x4xf32 4xf16 2x3xui64 2x3xf32
             SparseEmbed 5xui64 5x4xf32 4xf32 2x3xi64 2x3xf32
             SparseEmbed 5xui64 5x4xf32 4xf32 2x3xui64 2x3xf64
             SparseEmbedBackward 3x4xf32 5xui64 2x3xui64 2x3xf32
             SparseEmbedBackward 2x4xf32 2147483648xui64 2x3xui64 2x3xf32
             FeatureHash 2x3xui64 templates=[0,1]
             FeatureHash 2x3xui64 templates=[[0],[1,3]]
             FeatureHash 2x3xui64 templates=[[-1]]
             FeatureHash 2x3xui64 templates=[[{long}]]
             AveragedUpdate 5x3xf32 5x2xf32 5x3xi32 4xi32 4xi32 4xf32 i32
             AveragedUpdate 5x3xf32 5x3xi64 5x3xi32 4xi32 4xi32 4xf32 i32
             AveragedUpdate 5x3xi32 5x3xi64 5x3xf32 4xi32 4xi32 4xi32 f32
             AveragedUpdate 5x3xi32 5x3xi8 5x3xi32 4xi32 4xi32 4xi32 i32
             AveragedUpdate 5x3xi32 5x3xui64 5x3xi32 4xi32 4xi32 4xi32 i32
             AveragedUpdate 5x3xf32 5x3xf32 5x3xi32 4xi32 3xi32 4xf32 i32
             AveragedUpdate 5x3xf32 5x3xf32 5x3xi32 4xi32 4xi32 4xf64 i32
             AveragedUpdate 5x3xf32 5x3xf32 5x3xi32 4xi32 4xi32 4xf32 i64"
        ),
    );
}
