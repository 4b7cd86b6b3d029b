//! What is particular to `mix32`: its runs, and quick statistics of its hash.

use crate::support::{Case, array, run};
use randhlo::{
    Array,
    host::{Mix32, ThreeFry, rand_core::Rng},
};

const RUN: usize = 1 << 24;

fn words(shape: &str, key: &Array) -> (Vec<u32>, Array) {
    let op = Case::new(&format!("RngBitGenerator shape={shape} algorithm=mix32")).op;
    let mut results = run(&op, std::slice::from_ref(key));
    (bytemuck::cast_slice(results[0].bytes()).to_vec(), results.remove(1))
}

/// docs/streams.md, for the key 1, 2.
fn documented_word(index: usize) -> u32 {
    let mix = |x: u32| {
        let x = (x ^ x >> 16).wrapping_mul(0x21f0_aaad);
        let x = (x ^ x >> 15).wrapping_mul(0x735a_2d97);
        x ^ x >> 15
    };
    let block = ThreeFry::new(1, 2 + (index / RUN) as u64).next_u64();
    let inner = mix((index as u32).wrapping_add(block as u32));
    mix(inner ^ (block >> 32) as u32).wrapping_add(inner)
}

/// Rows that lie within a run, rows that straddle two, and so many runs that keys are looked up.
#[test]
fn each_run_has_its_own_key() {
    for (shape, runs) in [("[16385,1024]", 2), ("[16778,1000]", 2), ("[67109,1000]", 5)] {
        let (found, next) = words(shape, &array("2xui64=1,2"));
        for index in (1..runs).flat_map(|run| run * RUN - 2..run * RUN + 2) {
            assert_eq!(found[index], documented_word(index), "word {index} of {shape}");
        }
        assert_eq!(next, array(&format!("2xui64=1,{}", 2 + runs)));
    }
}

#[test]
fn the_host_generator_starts_a_new_run() {
    let mut host = Mix32::new(1, 2);
    (0..RUN / 2).for_each(|_| _ = host.next_u64());
    assert_eq!(host.counter(), 3);
    assert_eq!((host.next_u32(), host.counter()), (documented_word(RUN), 4));
}

/// 2^19 random words hold 32 equal pairs on average, and a permutation of the index holds none.
#[test]
fn words_repeat_as_chance_has_it() {
    let (mut found, _) = words("524288", &Array::key(0));
    found.sort_unstable();
    let repeats = found.windows(2).filter(|pair| pair[0] == pair[1]).count();
    assert!((12..=58).contains(&repeats), "{repeats}");
}

/// A weak hash shows first between indices that differ in one bit, and between near seeds.
#[test]
fn each_bit_of_the_index_or_the_seed_flips_each_bit_of_the_word() {
    const PAIRS: usize = 1 << 13;
    let (found, _) = words("1048576", &Array::key(0));
    let mut contrasts = Vec::from_iter((0..20).map(|bit| {
        let indices = (0..found.len()).filter(|index| index >> bit & 1 == 0).take(PAIRS);
        Vec::from_iter(indices.map(|index| found[index] ^ found[index | 1 << bit]))
    }));
    let (next_seed, _) = words("8192", &Array::key(1));
    contrasts.push(Vec::from_iter(next_seed.iter().zip(&found).map(|(a, b)| a ^ b)));
    for (changed, differences) in contrasts.iter().enumerate() {
        for bit in 0..32 {
            let flips = differences.iter().filter(|&difference| difference >> bit & 1 == 1).count();
            // Five standard errors.
            assert!(flips.abs_diff(PAIRS / 2) < 227, "input {changed}, bit {bit}: {flips}");
        }
    }
}
