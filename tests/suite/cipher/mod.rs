//! ThreeFry2x32.

use crate::support::{Case, array, run_both, seeded, snapshot_errors};
use proptest::{collection::vec, prelude::*, sample::select};
use randhlo::{Array, Emit, Op, host::ThreeFry};

/// The key, the counter and the block, from the known-answer tests of Random123.
const KNOWN_ANSWERS: [[u32; 6]; 3] = [
    [0, 0, 0, 0, 0x6b20_0159, 0x99ba_4efe],
    [u32::MAX, u32::MAX, u32::MAX, u32::MAX, 0x1cb9_96fc, 0xbb00_2be7],
    [0x1319_8a2e, 0x0370_7344, 0x243f_6a88, 0x85a3_08d3, 0xc492_3a9c, 0x483d_f7a0],
];

#[test]
fn known_answers() {
    for row in KNOWN_ANSWERS {
        let words = row.map(|word| array(&format!("ui32={word}")));
        assert_eq!(run_both(&Op::new("ThreeFry2x32"), &words[..4]), words[4..]);
    }
}

/// Four operands whose sizes are 1 or those of one matrix. Its width lies on either side of the
/// switch from a call to inline code.
fn operands() -> impl Strategy<Value = Vec<Array>> {
    (0..4usize, prop_oneof![1..4usize, 65..70usize]).prop_flat_map(|(rows, columns)| {
        let shapes = vec![vec![], vec![1], vec![columns], vec![rows, 1], vec![rows, columns]];
        let operand = select(shapes).prop_flat_map(|shape| {
            vec(any::<u32>(), shape.iter().product::<usize>())
                .prop_map(move |words| Array::new(&shape, &words).unwrap())
        });
        vec(operand, 4)
    })
}

fn reference(operands: &[Array]) -> [Array; 2] {
    let matrix = |operand: &Array| match *operand.shape() {
        [rows, columns] => [rows, columns],
        _ => [1, operand.ty().size()],
    };
    let shape = [0, 1].map(|axis| {
        operands.iter().map(|operand| matrix(operand)[axis]).find(|&size| size != 1).unwrap_or(1)
    });
    let word = |operand: usize, index: usize| {
        let [rows, columns] = matrix(&operands[operand]);
        let place = index / shape[1] % rows * columns + index % shape[1] % columns;
        u64::from(operands[operand].to_vec::<u32>().unwrap()[place])
    };
    let block = |i| ThreeFry::block(word(0, i) | word(1, i) << 32, word(2, i) | word(3, i) << 32);
    let rank = operands.iter().map(|operand| operand.ty().rank()).max().unwrap();
    [0, 1].map(|half| {
        let words: Vec<_> = (0..shape[0] * shape[1]).map(|index| block(index)[half]).collect();
        Array::new(&shape[2 - rank..], &words).unwrap()
    })
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn operands_broadcast(operands in operands()) {
        prop_assert_eq!(run_both(&Op::new("ThreeFry2x32"), &operands), reference(&operands));
    }
}

#[test]
fn only_derived_keys_are_computed_in_a_call() {
    let has_call = |types: &str| {
        let lowered = Case::new(&format!("ThreeFry2x32 {types}")).lower(Emit::Fused).unwrap();
        lowered.text().contains(r#"inlineable = "false""#)
    };
    assert!(has_call("ui32 ui32 2xui32 2xui32"));
    assert!(has_call("4096x1xui32 4096x1xui32 1x2xui32 1x2xui32"));
    assert!(!has_call("ui32 ui32 4096xui32 4096xui32"));
}

#[test]
fn errors() {
    snapshot_errors(
        "cipher_errors",
        "ThreeFry2x32 ui32 ui32 ui32
         ThreeFry2x32 ui32 i32 ui32 ui32
         ThreeFry2x32 ui32 2x1xui32 3xui32 4xui32
         ThreeFry2x32 ui32 ui32 4294967296x1xui32 4294967296xui32",
    );
}
