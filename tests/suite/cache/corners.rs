//! The cases that clamped or wrapped indices get wrong, with their answers written out.

use super::reference;
use crate::{
    plain::{agree, expect},
    support::{array, run},
};
use randhlo::{Array, DType, Op};

#[test]
fn an_exact_fit_is_written_and_one_token_more_is_not() {
    expect(
        "CacheAppend 1x4xf32=1,2,3,4 1x2xf32=8,9 i32=2 -> 1x4xf32=1,2,8,9 i32=4 i1=1
         CacheAppend 1x4xf32=1,2,3,4 1x2xf32=8,9 i32=3 -> 1x4xf32=1,2,3,4 i32=3 i1=0
         CacheAppend 1x2xf32=1,2 1x2xf32=8,9 i32=0     -> 1x2xf32=8,9 i32=2 i1=1
         CacheAppend 1x2xf32=1,2 1x3xf32=7,8,9 i32=0   -> 1x2xf32=1,2 i32=0 i1=0
         CacheAppend 1x2xf32=1,2 1x1xf32=9 i32=2147483647 -> 1x2xf32=1,2 i32=2147483647 i1=0
         CacheAppendBackward 1x4xf32=1,2,3,4 i32=2 length=2 -> 1x4xf32=1,2,0,0 1x2xf32=3,4
         CacheAppendBackward 1x4xf32=1,2,3,4 i32=3 length=2 -> 1x4xf32=1,2,3,4 1x2xf32=0",
    );
}

#[test]
fn a_negative_size_writes_and_reads_nothing() {
    expect(
        "CacheAppend 1x3xf32=1,2,3 1x1xf32=9 i32=-1       -> 1x3xf32=1,2,3 i32=-1 i1=0
         CacheAppendBackward 1x3xf32=1,2,3 i32=-1 length=1 -> 1x3xf32=1,2,3 1x1xf32=0
         CacheRead 1x3xf32=1,2,3 i32=-1                    -> 1x3xf32=0 3xi1=0",
    );
}

#[test]
fn nan_in_an_unused_slot_reaches_no_result() {
    for float in DType::FLOATS {
        let lines = "CacheRead 1x3xF=1,nan,inf i32=1 -> 1x3xF=1,0,0 3xi1=1,0,0
             CacheAppend 1x2xF=1,nan 1x1xF=2 i32=1 -> 1x2xF=1,2 i32=2 i1=1
             CacheAppendBackward 1x2xF=1,nan i32=1 length=1 -> 1x2xF=1,0 1x1xF=nan
             CachePrune 2xF=nan,2 2xi1=0,1 -> 2xF=2,0 i32=1
             PagedCacheRead 2x1x2x1xF=nan,nan,1,nan 1xi32=1 1x2xi32=1,0 -> 1x1x4x1xF=1,0,0,0";
        expect(&lines.replace("xF", &format!("x{float}")));
    }
}

#[test]
fn length_0_is_a_write_of_nothing() {
    expect(
        "CacheAppend 1x2xf32=1,2 1x0xf32= i32=2 -> 1x2xf32=1,2 i32=2 i1=1
         CacheAppend 1x2xf32=1,2 1x0xf32= i32=3 -> 1x2xf32=1,2 i32=3 i1=0
         CacheAppendBackward 1x2xf32=1,2 i32=1 length=0 -> 1x2xf32=1,2 1x0xf32=
         PagedCacheRead 1x1x2x1xf32=1,2 1xi32=0 1x1xi32=0 -> 1x1x2x1xf32=0",
    );
}

#[test]
fn a_paged_write_without_a_slot_is_skipped() {
    // K and V are written in different ways, because one is bf16.
    let write = "PagedCacheWrite 1x1x1xf32=8 1x1x1xbf16=9 2x1x2x1xf32=1,2,3,4 2x1x2x1xbf16=0";
    expect(&format!(
        "{write} 1xi32=4 1x2xi32=1,0 -> 2x1x2x1xf32=1,8,3,4 2x1x2x1xbf16=0,9,0,0 1xi1=1"
    ));
    for skipped in [
        "1xi32=0 1x2xi32=1,0",
        "1xi32=-2147483648 1x2xi32=1,0",
        "1xi32=5 1x2xi32=1,0",
        "1xi32=1 1x2xi32=-1,0",
        "1xi32=1 1x2xi32=2,0",
        "1xi32=1 1x2xi64=4294967296,0",
    ] {
        expect(&format!("{write} {skipped} -> 2x1x2x1xf32=1,2,3,4 2x1x2x1xbf16=0 1xi1=0"));
    }
}

#[test]
fn the_later_of_two_rows_with_one_slot_wins() {
    expect(
        "PagedCacheWrite 3x1x1xf32=7,8,9 3x1x1xbf16=7,8,9 1x1x2x1xf32=0 1x1x2x1xbf16=0 3xi32=2,2,0 \
         3x1xi32=0 -> 1x1x2x1xf32=0,8 1x1x2x1xbf16=0,8 3xi1=1,1,0",
    );
}

#[test]
fn a_block_outside_the_cache_reads_as_zeros() {
    expect("PagedCacheRead 2x1x1x1xf32=1,2 1xi32=9 1x3xi32=-1,1,2 -> 1x1x3x1xf32=0,2,0");
}

#[test]
fn pruning_every_row_or_none() {
    expect(
        "CachePrune 2x2xf32=1,2,3,4 2xi1=0 -> 2x2xf32=0 i32=0
         CachePrune 2x2xf32=1,2,3,4 2xi1=1 -> 2x2xf32=1,2,3,4 i32=2",
    );
}

#[test]
fn keys_and_values_may_have_heads_of_5_and_6() {
    for &dtype in DType::FLOATS {
        agree(&Op::new("PagedCacheWrite"), reference::run, 56, |dice| {
            let shapes = [&[2, 3, 5][..], &[2, 3, 6], &[4, 3, 2, 5], &[4, 3, 2, 6]];
            let tensors = shapes.map(|shape| dice.whole(1..=99, shape, dtype));
            let pages = [dice.whole(1..=4, &[2], DType::I32), array("2x2xi32=3,0,1,2")];
            [&tensors[..], &pages].concat()
        });
    }
}

/// The appends are linear, so the gradient of `sum(weights * cache)` by an input is the change that
/// a 1 in that input makes.
#[test]
fn a_slice_written_twice_sends_its_gradient_to_the_last_write() {
    let weights = array("1x5xf32=2,3,5,7,11");
    let (first_at, second_at) = (array("i32=1"), array("i32=2"));
    let loss = |inputs: &[f32]| {
        let part = |part: &[f32]| Array::new(&[1, part.len()], part).unwrap();
        let append = |cache, x, size: &Array| {
            run(&Op::new("CacheAppend"), &[cache, part(x), size.clone()]).remove(0)
        };
        let cache = append(part(&inputs[..5]), &inputs[5..7], &first_at);
        let cache = append(cache, &inputs[7..], &second_at);
        cache.numbers().zip(weights.numbers()).map(|(x, weight)| x * weight).sum::<f64>()
    };
    let unit = |one| (0..9).map(|index| f32::from(index == one)).collect::<Vec<_>>();
    let expected: Vec<_> = (0..9).map(|one| loss(&unit(one))).collect();
    assert_eq!(expected, [2.0, 0.0, 0.0, 0.0, 11.0, 3.0, 0.0, 5.0, 7.0]);

    let backward = Op::new("CacheAppendBackward").attr("length", 2);
    let second = run(&backward, &[weights, second_at]);
    let first = run(&backward, &[second[0].clone(), first_at]);
    let gradient = [&first[0], &first[1], &second[1]].into_iter().flat_map(Array::numbers);
    assert_eq!(gradient.collect::<Vec<_>>(), expected);
}

#[test]
fn a_paged_write_of_no_sequence_changes_nothing() {
    crate::plain::expect(
        "PagedCacheWrite 0x1x1xf32= 0x1x1xf32= 1x1x1x1xf32=1 1x1x1x1xf32=2 0xi32= 0x1xi32= -> 1x1x1x1xf32=1 1x1x1x1xf32=2 0xi1=",
    );
}
