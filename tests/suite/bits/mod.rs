//! RngBitGenerator and the host generators.

mod mix32;
pub mod reference;
pub mod strategies;

use crate::support::{CLIENT, Case, array, cases, run_both, seeded, snapshot_errors};
use proptest::{prelude::*, sample::select};
use randhlo::{
    Array, DType, Emit, Op,
    host::{
        Mix32, Philox, ThreeFry,
        rand_core::{Rng, SeedableRng},
    },
};

cases! { reference::rng_bit_generator;
    bits_threefry: "RngBitGenerator 2x2xi32=1,2,3,4 shape=[3,5]",
    bits_philox_long_counter: "RngBitGenerator 3xui64=1,18446744073709551615,3 shape=[2,4] dtype=ui16 algorithm=philox",
    bits_mix32: "RngBitGenerator 2x2xi32=1,2,3,4 shape=[3,5] algorithm=mix32",
    bits_empty: "RngBitGenerator 4xui32=1,2,3,4 shape=[2,0] dtype=ui8",
}

/// The algorithm, the state, the result's type, its values and the next state, all in hex. The first
/// two are Random123's vectors, the third is the StableHLO specification's example, and the rest
/// come from XLA's CPU backend.
const KNOWN_ANSWERS: &[[&str; 5]] = &[
    [
        "three_fry",
        "0370734413198a2e 85a308d3243f6a88",
        "2xui32",
        "c4923a9c 483df7a0",
        "0370734413198a2e 85a308d3243f6a89",
    ],
    [
        "philox",
        "299f31d0a4093822 85a308d3243f6a88 0370734413198a2e",
        "4xui32",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
        "299f31d0a4093822 85a308d3243f6a89 0370734413198a2e",
    ],
    [
        "three_fry",
        "1 2",
        "4xui64",
        "802fd53b0296e954 df435003ed3492d3 fcc0f26163b40bd3 24e4d3347dbb1d60",
        "1 6",
    ],
    ["three_fry", "1 2", "3xui32", "0296e954 802fd53b ed3492d3", "1 4"],
    [
        "three_fry",
        "1 2",
        "2x3xui32",
        "0296e954 ed3492d3 63b40bd3 802fd53b df435003 fcc0f261",
        "1 5",
    ],
    [
        "three_fry",
        "1 2",
        "3x3xui32",
        "0296e954 ed3492d3 63b40bd3 802fd53b df435003 fcc0f261 7dbb1d60 9718c0ad aafe5a17",
        "1 8",
    ],
    ["three_fry", "1 2", "3xui8", "54 3b d3", "1 4"],
    ["philox", "1 2", "5xui32", "7d34a749 a9b8bbe8 7ba423d7 2fb324d9 6cf923fe", "1 4"],
    ["philox", "1 2 3", "5xui32", "f045e74a 517630e6 1d8af405 b5e59a96 05545ceb", "1 4 3"],
    [
        "philox",
        "1 ffffffffffffffff",
        "8xui32",
        "586e44b1 26dab12a d8b888d9 d93830cc e73404cf 8cedc5d3 3f071736 0a0afddd",
        "1 1",
    ],
];

#[test]
fn known_answers_hold_on_pjrt_and_on_the_host() {
    let hex = |text: &str| {
        text.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect::<Vec<_>>()
    };
    let state = |text| Array::new(&[hex(text).len()], &hex(text)).unwrap();
    for [algorithm, before, ty, values, after] in KNOWN_ANSWERS {
        let bits = Array::from_numbers(ty.parse().unwrap(), hex(values)).unwrap();
        let op = Op::new("RngBitGenerator").attr("algorithm", *algorithm);
        let op = op.attr("shape", bits.ty().shape()).attr("dtype", bits.ty().dtype());
        let expected = [bits, state(after)];
        assert_eq!(run_both(&op, &[state(before)]), expected, "{op}");
        assert_eq!(reference::rng_bit_generator(&op, &[state(before)]), expected, "{op}");
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn fused_native_and_host_agree(
        shape in strategies::shapes(),
        dtype in select(DType::UNSIGNED),
        (algorithm, key) in strategies::keys(),
    ) {
        let op = Op::new("RngBitGenerator").attr("shape", shape).attr("dtype", dtype).attr("algorithm", algorithm);
        let inputs = [key];
        prop_assert_eq!(run_both(&op, &inputs), reference::rng_bit_generator(&op, &inputs));
    }
}

#[test]
fn a_ui64_draw_fills_all_64_bits() {
    for algorithm in ["three_fry", "philox", "mix32"] {
        let line =
            format!("RngBitGenerator 2xui64=7,0 shape=[4096] dtype=ui64 algorithm={algorithm}");
        let words = Case::new(&line).run()[0].to_vec::<u64>().unwrap();
        for bit in 0..64 {
            let ones = words.iter().filter(|&word| word >> bit & 1 == 1).count();
            assert!(
                ones.abs_diff(2048) < 160,
                "{algorithm}: bit {bit} is set {ones} times in 4096"
            );
        }
    }
}

/// The draw takes 32 GiB. Inlined under a slice, XLA computes only the elements that are left.
#[test]
fn indices_do_not_wrap_at_2_to_the_32() {
    let (rows, columns) = (65537, 65536);
    let case = Case::new(&format!("RngBitGenerator 2xui64 shape=[{rows},{columns}] dtype=ui64"));
    let draw = case.lower(Emit::Fused).unwrap().text().replace("public @main", "private @draw");
    let all = format!("tensor<{rows}x{columns}xui64>");
    let main = format!(
        "func.func @main(%key: tensor<2xui64>) -> (tensor<1x4xui64>, tensor<2xui64>) {{
            %bits, %next = call @draw(%key) : (tensor<2xui64>) -> ({all}, tensor<2xui64>)
            %last = stablehlo.slice %bits [{}:{rows}, 8:12] : ({all}) -> tensor<1x4xui64>
            return %last, %next : tensor<1x4xui64>, tensor<2xui64>
        }}",
        rows - 1
    );
    let text = draw.replace("inlineable", "ignored").replacen(
        "func.func",
        &format!("{main} func.func"),
        1,
    );
    let executable = CLIENT.compile(text).unwrap();
    assert!(executable.memory_use().unwrap().scratch < 1 << 20);

    let results = executable.run(&[array("2xui64=1,2")]).unwrap();
    let mut host = ThreeFry::new(1, 2 + (rows - 1) * columns + 8);
    assert_eq!(results[0].to_vec::<u64>().unwrap(), [(); 4].map(|()| host.next_u64()));
    assert_eq!(results[1].to_vec::<u64>().unwrap(), [1, 2 + rows * columns]);
}

#[test]
fn host_generators_are_seeded_like_the_cli_and_serve_rand() {
    use rand::RngExt;
    for (algorithm, host) in [
        ("three_fry", ThreeFry::seed_from_u64(42).random::<[u32; 5]>()),
        ("philox", Philox::from_seed(42u64.to_le_bytes()).random()),
        ("mix32", Mix32::seed_from_u64(42).random()),
    ] {
        let op = Op::new("RngBitGenerator").attr("shape", [5]).attr("algorithm", algorithm);
        assert_eq!(run_both(&op, &[Array::key(42)])[0].to_vec::<u32>().unwrap(), host);
    }
}

#[test]
fn bad_input_is_named() {
    let deep = ["1"; 33].join("x");
    snapshot_errors(
        "bits_errors",
        &format!(
            "RngBitGenerator
             RngBitGenerator shape=[4,-1]
             RngBitGenerator shape=[4294967296,4294967296]
             RngBitGenerator shape={deep}
             RngBitGenerator shape=4 dtype=f32
             RngBitGenerator shape=4 algorithm=mersenne
             RngBitGenerator 3xui64 shape=4
             RngBitGenerator 2xui32 shape=4
             RngBitGenerator 2xui64 2xui64 shape=4"
        ),
    );
}
