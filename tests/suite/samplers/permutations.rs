//! Permutation, Shuffle and ShuffleBackward.

use super::{
    draw, numbers, results,
    statistics::{LEVEL, are_uncorrelated, fit_classes},
};
use crate::support::{CLIENT, lower, run};
use randhlo::{Array, DType, Op, TensorType};
use statrs::distribution::{ContinuousCDF, Normal};

/// The permutations of `n` items from successive keys.
fn successive(n: usize, count: usize) -> impl Iterator<Item = Vec<i32>> {
    let mut key = vec![Array::key(1)];
    let executable =
        CLIENT.compile(lower(&Op::new("Permutation").attr("n", n), &key).text()).unwrap();
    (0..count).map(move |_| {
        let mut results = executable.run(&key).unwrap();
        key = results.split_off(1);
        bytemuck::cast_slice(results[0].bytes()).to_vec()
    })
}

/// The rank of the items' order among all their orders.
fn rank(items: &[i32]) -> f64 {
    let smaller_after = |i: usize| items[i..].iter().filter(|&&later| later < items[i]).count();
    (0..items.len()).fold(0, |rank, i| rank * (items.len() - i) + smaller_after(i)) as f64
}

#[test]
fn all_24_orders_of_four_items_are_equally_likely() {
    assert!(fit_classes(successive(4, 24000).map(|order| rank(&order)), &[1.0; 24]) > LEVEL);
}

#[test]
fn every_item_appears_once() {
    for n in [1, 2, 255, 4096, 4097, 8191, 16384, 100_003] {
        let mut order = draw(&format!("Permutation n={n}"));
        order.sort_by(f64::total_cmp);
        assert!(order.into_iter().eq((0..n).map(f64::from)), "n = {n}");
    }
    assert_eq!(draw("Permutation n=256 dtype=ui8"), draw("Permutation n=256 dtype=i64"));
}

/// The smallest size that is enciphered mixes slowest, and has the most spare cells.
#[test]
fn an_enciphered_permutation_looks_uniform_from_key_to_key() {
    let n = 4097;
    let orders: Vec<_> = successive(n, 3000).collect();
    let fits = |cells: usize, statistic: &dyn Fn(&Vec<i32>) -> f64| {
        fit_classes(orders.iter().map(statistic), &vec![1.0; cells]) > LEVEL
    };
    assert!(fits(17, &|order| f64::from(order[n - 1] / 241)), "the last item");
    assert!(fits(24, &|order| rank(&[0, 1, 64, 65].map(|i| order[i]))), "a square of the grid");
    assert!(
        fits(64, &|order| f64::from((order[0] - order[64]).rem_euclid(64))),
        "a column's distance"
    );
    assert!(fits(2, &|order| (cycles(order) % 2) as f64), "the parity");
    let follows = |law: &[f64], count: &dyn Fn(&Vec<i32>) -> usize| {
        fit_classes(orders.iter().map(|order| count(order) as f64), law) > LEVEL
    };
    let fixed =
        |order: &Vec<i32>| order.iter().zip(0..).filter(|&(&item, i)| item == i).count().min(4);
    let poisson = [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1f64.exp() - 8.0 / 3.0];
    assert!(follows(&poisson, &fixed), "fixed points");
    let successions =
        |order: &Vec<i32>| order.windows(2).filter(|pair| pair[1] == pair[0] + 1).count().min(4);
    assert!(follows(&poisson, &successions), "neighbours that stay together");
    assert!(follows(&law_of_cycles(n), &|order| cycles(order)), "the number of cycles");

    let (size, normal) = (n as f64, Normal::standard());
    let spread = (size * (size - 1.0) * (2.0 * size + 5.0) / 72.0).sqrt();
    let decile = |order: &Vec<i32>| {
        (10.0 * normal.cdf((inversions(order) as f64 - size * (size - 1.0) / 4.0) / spread)).floor()
    };
    assert!(fit_classes(orders[..500].iter().map(decile), &[1.0; 10]) > LEVEL, "inversions");
}

/// Item i of a uniform permutation closes a cycle with the probability 1 / i.
fn law_of_cycles(n: usize) -> Vec<f64> {
    let mut law = vec![0.0; 40];
    law[0] = 1.0;
    for closes in (1..=n).map(|i| 1.0 / i as f64) {
        let mut fewer = 0.0;
        for mass in &mut law {
            (*mass, fewer) = (*mass * (1.0 - closes) + fewer * closes, *mass);
        }
    }
    law
}

fn inversions(order: &[i32]) -> usize {
    let mut sorted = Vec::new();
    let greater_before = |item| {
        let place = sorted.partition_point(|&earlier| earlier < item);
        sorted.insert(place, item);
        sorted.len() - 1 - place
    };
    order.iter().copied().map(greater_before).sum()
}

fn cycles(order: &[i32]) -> usize {
    let mut is_seen = vec![false; order.len()];
    let opens_a_cycle = |&start: &usize| {
        let (is_new, mut at) = (!is_seen[start], start);
        while !std::mem::replace(&mut is_seen[at], true) {
            at = order[at] as usize;
        }
        is_new
    };
    (0..order.len()).filter(opens_a_cycle).count()
}

/// Ties between sort keys would show as too many ascents, and weak mixing as a pattern.
#[test]
fn a_permutation_of_millions_has_no_trace_of_the_old_order() {
    let n = 3_000_000;
    let order = successive(n, 1).next().unwrap();
    let ascents = order.windows(2).filter(|pair| pair[0] < pair[1]).count() as f64;
    assert!((ascents - n as f64 / 2.0).abs() < 4.5 * (n as f64 / 12.0).sqrt(), "{ascents} ascents");
    assert!(fit_classes(order[..400_000].chunks(4).map(rank), &[1.0; 24]) > LEVEL);
    let items: Vec<_> = order[..400_000].iter().map(|&item| f64::from(item)).collect();
    assert!(are_uncorrelated(&items, &(0..400_000).map(f64::from).collect::<Vec<_>>()));
    assert!(are_uncorrelated(&items[2048..], &items[..400_000 - 2048]));
}

#[test]
fn shuffle_moves_whole_slices_and_its_gradient_moves_them_back() {
    for (shape, axis, dtype) in [
        (&[7][..], 0i32, DType::Bool),
        (&[5, 2, 3], 0, DType::BF16),
        (&[2, 6, 3], 1, DType::I64),
        (&[2, 3, 5000], -1, DType::F32),
        (&[4, 0], 0, DType::F32),
    ] {
        let ty = TensorType::new(shape, dtype);
        let values = (0..ty.size()).map(|i| if dtype == DType::Bool { i % 2 } else { i });
        let x = Array::from_numbers(ty, values).unwrap();
        let found = results(&format!("Shuffle axis={axis}"), std::slice::from_ref(&x));

        let at = axis.rem_euclid(shape.len() as i32) as usize;
        let (n, stride) = (shape[at], shape[at + 1..].iter().product::<usize>());
        assert_eq!(found[1..], results(&format!("Permutation n={n}"), &[]));
        let (before, indices) = (numbers(&x), numbers(&found[1]));
        for (i, moved) in numbers(&found[0]).into_iter().enumerate() {
            let slice = i / stride % n;
            assert_eq!(moved, before[i - slice * stride + indices[slice] as usize * stride]);
        }
        assert_eq!(run(&Op::new("ShuffleBackward").attr("axis", axis), &found[..2]), [x]);
    }
}

#[test]
fn the_gradient_skips_an_index_that_is_out_of_range() {
    let found = crate::support::Case::new("ShuffleBackward 3xf32=1,2,3 3xi8=2,-1,3").run();
    assert_eq!(numbers(&found[0]), [0.0, 0.0, 1.0]);
}
