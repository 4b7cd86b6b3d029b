//! The contract's corners, with their answers written out.

use super::reference;
use crate::{
    plain::{Dice, agree, expect},
    support::{CLIENT, Case, array, lower, run},
};
use randhlo::{Array, DType::*, Emit, Op};

#[test]
fn signatures_and_keys_compare_on_all_64_bits() {
    // 1 and 2^32 + 1 agree in their low half; the last two round to one f64, and are negative as i64.
    let keys = "1,4294967297,18446744073709551614,18446744073709551615";
    expect(&format!(
        "MinibatchMerge 4xui64={keys} 4x1xf32=1 4x1xi1=1 batch_size=4 -> 4xi32=0,1,2,3 4x1xf32=1 4x1xi1=1 i32=4 i32=4
         SparseEmbed 4xui64={keys} 4x1xf32=1,2,3,4 1xf32=9 4x1xui64={keys} 4x1xf32=1 -> 4x1xf32=1,2,3,4
         SparseEmbed 2xui64=1,18446744073709551614 2x1xf32=1,3 1xf32=9 4x1xui64={keys} 4x1xf32=1 -> 4x1xf32=1,9,3,9"
    ));
}

#[test]
fn signature_0_never_merges() {
    expect(
        "MinibatchMerge 4xui64=0,5,0,5 4x1xf32=1,2,4,8 4x1xi1=1,0,1,1 batch_size=4 \
         -> 4xi32=0,1,2,-1 4x1xf32=1,10,4,0 4x1xi1=1,0,1,0 i32=3 i32=4",
    );
}

#[test]
fn a_merge_stops_as_the_last_row_opens() {
    expect(
        "MinibatchMerge 5xui64=5,5,6,5,6 5x1xf32=1,2,4,nan,inf 5x1xi1=1 batch_size=2 \
         -> 2xi32=0,2 2x1xf32=3,4 2x1xi1=1 i32=2 i32=3",
    );
}

#[test]
fn batches_that_start_at_consumed_lose_no_example() {
    let signatures = Dice::new(6).whole(0..=5, &[40], U64).to_vec::<u64>().unwrap();
    let (mut start, mut total) = (0, 0.0);
    while start < signatures.len() {
        let left = signatures.len() - start;
        let costs: Vec<_> = (start..40).map(|example| 2f64.powi(example as i32)).collect();
        let inputs = [
            Array::new(&[left], &signatures[start..]).unwrap(),
            Array::new(&[left, 1], &costs).unwrap(),
            array(&format!("{left}x1xi1=1")),
        ];
        let batch = run(&Op::new("MinibatchMerge").attr("batch_size", 5), &inputs);
        total += batch[1].numbers().sum::<f64>();
        start += batch[4].to_vec::<i32>().unwrap()[0] as usize;
    }
    assert_eq!(total, 2f64.powi(40) - 1.0, "each example owns one bit");
}

#[test]
fn a_tie_goes_to_the_first_and_no_candidate_gives_minus_1() {
    expect(
        "ArgMaxValid 3x3xf32=5,5,5,9,-0.0,0,1,2,3 3x3xi1=1,1,1,0,1,1,0,0,0 -> 3xi32=0,1,-1
         ArgMaxValid 2x2xf32=0,-inf,nan,-1 2x2xi1=0,1,0,1 -> 2xi32=1
         ArgMaxValid 1x3xf32=inf,nan,nan 1x3xi1=1 -> 1xi32=1
         ArgMaxValid 1x2xi64=0,-9223372036854775808 1x2xi1=0,1 -> 1xi32=1
         ArgMaxValid 2x0xf32= 2x0xi1= -> 2xi32=-1
         ArgMaxZeroCost 2x3xf16=9,1,1,1,2,3 2x3xi32=1,0,0,-1,1,2 -> 2xi32=1,-1
         ArgMaxZeroCost 1x3xf32=9,2,1 1x3xf32=nan,-0.0,0 -> 1xi32=1",
    );
}

#[test]
fn an_unknown_key_uses_the_default_and_never_its_neighbour() {
    expect(
        "SparseEmbed 2xui64=2,4 2x1xf32=nan 1xf32=7 1x3xui64=1,3,5 1x3xf32=1,2,3 -> 1x1xf32=42
         SparseEmbed 1xui64=2 1x1xf32=7 1xf32=nan 1x2xui64=2 1x2xf32=1,-3 -> 1x1xf32=-14
         SparseEmbed 0xui64= 0x1xf32= 1xf32=7 1x1xui64=0 1x1xf32=1 -> 1x1xf32=7
         SparseEmbedBackward 2x1xf32=1,inf 2xui64=2,4 2x2xui64=4,4,3,5 2x2xf32=1,2,1,1 -> 2x1xf32=0,3 1xf32=inf",
    );
}

/// Added one at a time in bf16, 256 + 1 + 1 would stay 256.
#[test]
fn sums_of_16_bit_floats_round_once() {
    expect(
        "MinibatchMerge 3xui64=5 3x1xbf16=256,1,1 3x1xi1=1 batch_size=2 -> 2xi32=0,-1 2x1xbf16=258,0 2x1xi1=1,0 i32=1 i32=3
         SparseEmbed 1xui64=5 1x1xbf16=1 1xbf16=0 1x3xui64=5 1x3xbf16=256,1,1 -> 1x1xbf16=258
         SparseEmbedBackward 1x1xbf16=1 1xui64=5 1x3xui64=5 1x3xbf16=256,1,1 -> 1x1xbf16=258 1xbf16=0
         AveragedUpdate 1x1xbf16=256 1x1xf32=0 1x1xi32=0 2xi32=0 2xi32=0 2xbf16=1 i32=1 -> 1x1xbf16=258 1x1xf32=256 1x1xi32=1",
    );
}

#[test]
fn the_longest_template_hashes_right() {
    let templates = vec![(0..256).map(|step| step % 3).collect(), vec![], vec![1]];
    let op = Op::new("FeatureHash").attr("templates", templates);
    agree(&op, reference::run, 3, |dice| vec![dice.whole(0..=i64::MAX, &[2, 3], U64)]);
}

#[test]
fn a_cell_catches_up_once_and_a_cell_outside_is_skipped() {
    let update = "AveragedUpdate 2x2xf32=1,2,3,4 2x2xf32=100 2x2xi32=7";
    expect(&format!(
        "{update} 2xi32=0 2xi32=1 2xf32=10,20 i32=9 -> 2x2xf32=1,32,3,4 2x2xf32=100,104,100,100 2x2xi32=7,9,7,7
         {update} 4xi32=1,0,-1,2 4xi32=-1,2,0,0 4xf32=nan i32=9 -> 2x2xf32=1,2,3,4 2x2xf32=100 2x2xi32=7
         {update} 2xui64=9223372036854775808,4294967296 2xui8=0 2xf32=1 i32=9 -> 2x2xf32=1,2,3,4 2x2xf32=100 2x2xi32=7"
    ));
}

#[test]
fn lazy_totals_equal_the_weights_summed_at_every_step() {
    let (op, mut dice) = (Op::new("AveragedUpdate"), Dice::new(4));
    let mut step = |tables: &[Array], time: i32| {
        let [rows, classes] = [(); 2].map(|_| dice.whole(0..=2, &[2], I32));
        let update = [rows, classes, dice.whole(-3..=3, &[2], F32), array(&format!("i32={time}"))];
        [tables, &update].concat()
    };
    let mut tables = ["3x3xf32=0", "3x3xf32=0", "3x3xi32=0"].map(array).to_vec();
    let executable = CLIENT.compile(lower(&op, &step(&tables, 0)).text()).unwrap();
    let mut eager = [0.0; 9];
    for time in 0..30 {
        tables = executable.run(&step(&tables, time)).unwrap();
        eager.iter_mut().zip(tables[0].numbers()).for_each(|(total, weight)| *total += weight);
    }
    let cell = |table: usize, cell| tables[table].numbers().nth(cell).unwrap();
    let lazy = std::array::from_fn(|at| cell(1, at) + (30.0 - cell(2, at)) * cell(0, at));
    assert_eq!(lazy, eager);
}

#[test]
fn an_update_of_donated_tables_copies_none_of_them() {
    let line = "AveragedUpdate 4096x64xf32 4096x64xf32 4096x64xi32 16xi32 16xi32 16xf32 i32";
    let lowered = Case::new(line).lower(Emit::Fused).unwrap();
    let memory = CLIENT.compile(lowered.text()).unwrap().memory_use().unwrap();
    assert_eq!(memory.aliased, 3 << 20);
    assert!(memory.scratch < 1 << 14, "{memory:?}");
}
