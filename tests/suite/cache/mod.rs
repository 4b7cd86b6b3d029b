//! The KV cache ops, `KvCache`, and the decoder example.

mod corners;
mod decoder;
mod in_place;
mod kv_cache;
mod properties;
mod reference;
mod types;

use crate::support::{check, snapshot_errors};

/// A snapshot's name, and its case.
const CASES: &[(&str, &str)] = &[
    ("cache_append", "CacheAppend 1x3x2xf32=1,2,0,0,0,0 1x1x2xf32=3,4 i32=1"),
    ("cache_append_backward", "CacheAppendBackward 1x4xf32=1,2,3,4 i32=1 length=2"),
    ("cache_read", "CacheRead 3x2xbf16=1,2,3,4,5,6 i32=2 axis=0"),
    ("cache_prune", "CachePrune 3x2xf16=1,2,3,4,5,6 3xi1=0,1,1"),
    (
        "cache_paged_write",
        "PagedCacheWrite 2x1x1xf32=1,2 2x1x2xf32=3,4,5,6 3x1x2x1xf32=0 3x1x2x2xf32=0 2xi32=4,1 2x2xi32=1,2,0,-1",
    ),
    ("cache_paged_read", "PagedCacheRead 3x1x2x1xf32=1,2,3,4,5,6 2xi32=3,1 2x2xi32=1,2,0,-1"),
];

#[test]
fn each_op_has_its_snapshot_and_agrees_with_the_host() {
    CASES.iter().for_each(|(name, line)| check(name, line, reference::run));
}

#[test]
fn bad_input_is_named() {
    snapshot_errors(
        "cache_errors",
        "CacheAppend 2x8x4xf32 2x1x4xf16 i32
         CacheAppend 2x8x4xf32 2x1x5xf32 i32
         CacheAppend 2x8x4xf32 2xf32 i32
         CacheAppend 2x8x4xf32 2x1x4xf32 ui32
         CacheAppend 2x8x4xf32 2x1x4xf32 3xi32
         CacheAppend 2x8x4xf32 2x1x4xf32 2x1xi32
         CacheRead 2x8xf32 2xi32 axis=0
         CacheAppend 8xf32 1xf32 i32
         CacheAppend 2147483648xf32 1xf32 i32 axis=0
         CacheAppendBackward 2x8xf32 i32
         CacheAppendBackward 2x8xf32 i32 length=-1
         CacheAppendBackward 1024x8xf32 i32 length=1000000000000000
         CacheAppendBackward 2x8xi8 i32 length=1
         CacheRead 2x8xf32 i32 axis=-3
         CachePrune 3x8xf32 2xi1
         CachePrune f32 1xi1
         CachePrune 3x8xf32 3xi32
         CachePrune 2147483648xf32 2147483648xi1
         PagedCacheWrite 2x3x5xf32 2x4x6xf32 9x3x4x5xf32 9x3x4x6xf32 2xi32 2x2xi32
         PagedCacheWrite 2x3x5xf32 2x3x6xf32 9x3x4x5xf32 9x3x4x5xf32 2xi32 2x2xi32
         PagedCacheWrite 2x3x5xf32 2x3x6xf32 9x3x4x5xf32 8x3x4x6xf32 2xi32 2x2xi32
         PagedCacheWrite 2x3x5xf32 2x3x6xf32 9x3x4x5xf32 9x3x4x6xbf16 2xi32 2x2xi32
         PagedCacheWrite 2x3x5xf32 2x3x6xf32 9x3x4x5xf32 9x3x4x6xf32 3xi32 2x2xi32
         PagedCacheRead 9x4x5xf32 2xi32 2x2xi32
         PagedCacheRead 9x3x0x5xf32 2xi32 2x2xi32
         PagedCacheRead 9x3x4x5xf32 2xi32 2x2xf32
         PagedCacheRead 9x3x65536x5xf32 2xi32 2x32768xi32",
    );
}
