//! The streams of docs/streams.md as plain loops over the host generators.

use randhlo::{
    Array, DType, Op, TensorType, Value,
    host::{Mix32, Philox, ThreeFry, rand_core::Rng},
};

/// An attribute as text, or `default`.
pub fn word(op: &Op, name: &str, default: &str) -> String {
    op.get(name).map_or(default.into(), Value::to_string)
}

/// An attribute written as a list of integers; empty if it is left out.
pub fn integers(op: &Op, name: &str) -> Vec<i128> {
    let items = op.get(name).map_or(&[][..], |list| list.as_list().unwrap());
    items.iter().map(|item| item.as_integer().unwrap()).collect()
}

pub fn rng_bit_generator(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let shape: Vec<_> = integers(op, "shape").into_iter().map(|size| size as usize).collect();
    let dtype: DType = word(op, "dtype", "ui32").parse().unwrap();
    let (bits, key) = draw(op, &inputs[0], &shape, dtype.bits());
    vec![Array::from_numbers(TensorType::new(&shape, dtype), bits).unwrap(), key]
}

/// `width` random bits per element, and the next key.
pub fn draw(op: &Op, key: &Array, shape: &[usize], width: u32) -> (Vec<u64>, Array) {
    let mut state: Vec<_> =
        key.bytes().as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
    let count = shape.iter().product();
    let algorithm = word(op, "algorithm", "three_fry");
    let bits = if algorithm == "mix32" {
        let mut generator = Mix32::new(state[0], state[1]);
        let bits = in_order(&mut generator, count, width);
        state[1] = generator.counter();
        bits
    } else if algorithm == "philox" {
        let high = *state.get(2).unwrap_or(&state[0]);
        let mut generator =
            Philox::with_long_counter(state[0], u128::from(high) << 64 | u128::from(state[1]));
        let bits = in_order(&mut generator, count, width);
        let counter = generator.counter();
        state = [state[0], counter as u64, (counter >> 64) as u64][..state.len()].to_vec();
        bits
    } else {
        let mut generator = ThreeFry::new(state[0], state[1]);
        let bits = match width {
            64 => in_order(&mut generator, count, width),
            _ => threefry_words(&mut generator, shape),
        };
        state[1] = generator.counter();
        bits
    };
    let key = Array::from_bytes(
        key.ty().clone(),
        state.iter().flat_map(|word| word.to_le_bytes()).collect(),
    );
    (bits.into_iter().map(|bits| bits & u64::MAX >> (64 - width)).collect(), key.unwrap())
}

fn in_order(generator: &mut impl Rng, count: usize, width: u32) -> Vec<u64> {
    (0..count)
        .map(|_| if width == 64 { generator.next_u64() } else { generator.next_u32().into() })
        .collect()
}

fn threefry_words(generator: &mut ThreeFry, shape: &[usize]) -> Vec<u64> {
    let shape = if shape.is_empty() { &[1] } else { shape };
    let largest = shape.iter().position(|size| size == shape.iter().max().unwrap());
    let axis = shape.iter().position(|size| size % 2 == 0).or(largest).unwrap();
    let (before, size, after) = around(shape, axis);
    let half = size.div_ceil(2);
    let words = in_order(generator, 2 * before * half * after, 32);
    let word = |(u, i, t)| words[2 * ((u * half + i / 2) * after + t) + i % 2];
    positions(before, size, after).map(word).collect()
}

/// The product of the sizes before `axis`, its own size, and the product of those after it.
pub fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}

/// Every index of a tensor of rank 3, in row-major order.
pub fn positions(a: usize, b: usize, c: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..a * b * c).map(move |index| (index / (b * c), index / c % b, index % c))
}
