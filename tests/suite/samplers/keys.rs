//! KeyFromSeed, Split and FoldIn.

use super::{
    numbers,
    statistics::{LEVEL, are_uncorrelated, fit_classes},
};
use crate::support::{CLIENT, Case, array, lower, run};
use randhlo::{Array, Op};
use std::collections::HashSet;

#[test]
fn a_seed_of_any_type_gives_the_key_of_the_cli() {
    for (seed, widened) in [
        ("ui8=255", 255),
        ("i8=-1", u64::MAX),
        ("i32=-2", -2i64 as u64),
        ("ui32=4294967295", u32::MAX.into()),
        ("i64=4294967298", (1 << 32) + 2),
        ("ui64=18446744073709551615", u64::MAX),
    ] {
        assert_eq!(
            Case::new(&format!("KeyFromSeed {seed}")).run(),
            [Array::key(widened)],
            "{seed}"
        );
    }
}

fn children(algorithm: &str, key: &Array, count: usize) -> (Vec<Array>, Array) {
    let op = Op::new("Split").attr("count", count).attr("algorithm", algorithm);
    let results = run(&op, std::slice::from_ref(key));
    assert_eq!(results[0].shape(), [&[count], key.shape()].concat());
    let each = results[0].bytes().chunks(key.ty().bytes());
    let each = each.map(|bytes| Array::from_bytes(key.ty().clone(), bytes.to_vec()).unwrap());
    (each.collect(), results[1].clone())
}

/// A function that runs `op`, compiled once, and gives its first result.
fn compiled(op: &Op, inputs: &[Array]) -> impl Fn(&[Array]) -> Array + use<> {
    let executable = CLIENT.compile(lower(op, inputs).text()).unwrap();
    move |inputs| executable.run(inputs).unwrap().remove(0)
}

#[test]
fn the_streams_of_a_family_neither_overlap_nor_correlate() {
    for (algorithm, parent) in [
        ("three_fry", "2x2xi32=0"),
        ("philox", "4xui32=1,0,0,0"),
        ("philox", "3xui64=0"),
        ("mix32", "2xui64=0"),
    ] {
        let parent = array(parent);
        let op = |name| Op::new(name).attr("algorithm", algorithm);
        let fold_in = compiled(&op("FoldIn"), &[array("i64=0"), parent.clone()]);
        let fold = |data: i64, key: &Array| fold_in(&[array(&format!("i64={data}")), key.clone()]);
        let (split, advanced) = children(algorithm, &parent, 3);

        let mut family = vec![parent.clone(), fold(0, &advanced), fold(0, &split[0])];
        family.extend([0, 1, 2, 1 << 32, -1].map(|data| fold(data, &parent)));
        family.extend([fold(2, &fold(1, &parent)), fold(1, &fold(2, &parent))]);
        family.extend(children(algorithm, &advanced, 3).0);
        family.extend(children(algorithm, &split[0], 3).0);
        family.extend(split);

        let bits = op("RngBitGenerator").attr("shape", 4096).attr("dtype", "ui64");
        let bits = compiled(&bits, std::slice::from_ref(&parent));
        let streams: Vec<_> = family.iter().map(|key| bits(std::slice::from_ref(key))).collect();
        // The keys themselves are in no stream either.
        let all = streams.iter().chain(&family[1..]).flat_map(|words| words.bytes().chunks(8));
        assert_eq!(all.clone().collect::<HashSet<_>>().len(), all.count(), "{algorithm}");
        let streams: Vec<_> = streams.iter().map(numbers).collect();
        for (i, first) in streams.iter().enumerate() {
            for (j, second) in streams[..i].iter().enumerate() {
                assert!(are_uncorrelated(first, second), "{algorithm}: streams {j} and {i}");
            }
        }
    }
}

#[test]
fn the_first_draws_of_neighbouring_keys_are_independent() {
    let parent = Array::key(0);
    let fold_in = compiled(&Op::new("FoldIn"), &[array("i32=0"), parent.clone()]);
    let folded =
        (0..2000).map(|data| fold_in(&[Array::new(&[], &[data]).unwrap(), parent.clone()]));
    let digit = Case::new("RandInt low=0 high=4 shape=[]").op;
    let digit = compiled(&digit, std::slice::from_ref(&parent));
    for keys in [folded.collect(), children("three_fry", &parent, 2000).0] {
        let digits: Vec<_> = keys.into_iter().map(|key| numbers(&digit(&[key]))[0]).collect();
        assert!(
            fit_classes(digits.chunks(2).map(|pair| 4.0 * pair[0] + pair[1]), &[1.0; 16]) > LEVEL
        );
    }
}

#[test]
fn a_derived_key_depends_on_neither_the_count_nor_the_type_of_the_data() {
    let split = |count| children("three_fry", &Array::key(3), count).0;
    assert_eq!(split(2), split(5)[..2]);
    let fold = |data| Case::new(&format!("FoldIn {data} 2xui64=3,0")).run();
    assert_eq!(fold("i8=-1"), fold("ui64=18446744073709551615"));
}

#[test]
fn mix32_derives_the_keys_that_threefry_does() {
    for line in ["Split count=3 2xui64=5,6", "FoldIn i32=7 2xui64=5,6"] {
        assert_eq!(Case::new(&format!("{line} algorithm=mix32")).run(), Case::new(line).run());
    }
}
