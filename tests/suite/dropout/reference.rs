//! docs/dropout.md as plain loops over the host generators.

use crate::bits::reference::{around, draw, integers, positions, word};
use num_traits::Float;
use randhlo::{Array, DType, Op, TensorType};

const SELU_SATURATION: f64 = -1.6732632423543772 * 1.0507009873554805;

/// Dropout or AlphaDropout.
pub fn dropout(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let (x, key) = (&inputs[0], inputs.last().unwrap());
    let shape = decision_shape(op, x);
    if word(op, "training", "true") == "false" {
        let mask = mask(op, &shape, &vec![Some(true); shape.iter().product()]);
        return [Some(x.clone()), mask, Some(key.clone())].into_iter().flatten().collect();
    }
    let rates = rates(op, inputs.get(1).filter(|_| inputs.len() == 3), &shape);
    let (bits, key) = random_bits(op, key, &shape);
    let fate = |(bits, p): (u64, &Option<f32>)| {
        p.map(|p| bits as f64 >= (f64::from(p) * 2f64.powi(width(op) as i32)).ceil())
    };
    let fates: Vec<_> = bits.into_iter().zip(&rates).map(fate).collect();
    let keep: Vec<_> = fates.iter().map(|&fate| fate == Some(true)).collect();
    let y = transform(op, x, &shape, &keep, &rates);
    [Some(y), mask(op, &shape, &fates), Some(key)].into_iter().flatten().collect()
}

/// DropoutBackward or AlphaDropoutBackward.
pub fn dropout_backward(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let (dy, mask) = (&inputs[0], inputs[1].bytes());
    if word(op, "training", "true") == "false" {
        return vec![dy.clone()];
    }
    let shape = decision_shape(op, dy);
    let keep: Vec<_> = match word(op, "mask", "bytes").as_str() {
        "packed" => {
            groups(op, &shape, 8).1.iter().map(|&(byte, bit)| mask[byte] >> bit & 1 == 1).collect()
        }
        _ => mask.iter().map(|&byte| byte != 0).collect(),
    };
    vec![transform(op, dy, &shape, &keep, &rates(op, inputs.get(2), &shape))]
}

/// Any of the four.
pub fn any(op: &Op, inputs: &[Array]) -> Vec<Array> {
    if op.name().ends_with("Backward") { dropout_backward(op, inputs) } else { dropout(op, inputs) }
}

pub fn decision_shape(op: &Op, x: &Array) -> Vec<usize> {
    let mut shape = x.shape().to_vec();
    for axis in integers(op, "broadcast_dims") {
        shape[axis.rem_euclid(x.ty().rank() as i128) as usize] = 1;
    }
    shape
}

fn width(op: &Op) -> u32 {
    word(op, "random_bits", "32").parse().unwrap()
}

/// Each decision's p, or `None` where it is invalid.
fn rates(op: &Op, operand: Option<&Array>, shape: &[usize]) -> Vec<Option<f32>> {
    let (given, own_shape) = match operand {
        Some(p) => (p.numbers().collect(), p.shape()),
        None => (vec![op.get("drop_prob").unwrap().as_number().unwrap()], &[][..]),
    };
    let round = |p: f32| {
        let steps = 2f32.powi(width(op) as i32);
        let rounded = if width(op) == 32 { p } else { (p * steps).round_ties_even() / steps };
        let collapses = rounded != p && (rounded == 0.0 || rounded == 1.0);
        ((0.0..=1.0).contains(&p) && !collapses).then_some(rounded)
    };
    broadcast(own_shape, shape).map(|index| round(given[index] as f32)).collect()
}

/// For each element of `to`, the index of the element of `from` that is repeated there.
fn broadcast(from: &[usize], to: &[usize]) -> impl Iterator<Item = usize> {
    (0..to.iter().product()).map(move |mut rest: usize| {
        let (mut index, mut stride) = (0, 1);
        for (own, full) in from.iter().rev().zip(to.iter().rev()) {
            index += rest % full % own * stride;
            (rest, stride) = (rest / full, stride * own);
        }
        index
    })
}

fn random_bits(op: &Op, key: &Array, shape: &[usize]) -> (Vec<u64>, Array) {
    let width = width(op);
    if width == 32 {
        return draw(op, key, shape, 32);
    }
    let (cells, places) = groups(op, shape, 64 / width as usize);
    let (words, key) = draw(op, key, &cells, 64);
    let field =
        |(cell, lane): (usize, usize)| (words[cell] >> (lane as u32 * width)) % (1 << width);
    (places.into_iter().map(field).collect(), key)
}

/// The shape of the groups of `count` along the packing axis, and each element's group and place.
fn groups(op: &Op, shape: &[usize], count: usize) -> (Vec<usize>, Vec<(usize, usize)>) {
    let padded = |size: usize| size.div_ceil(8) * 8;
    let suitable: Vec<_> = (0..shape.len())
        .filter(|&axis| padded(shape[axis]) as f64 <= 1.2 * shape[axis] as f64)
        .collect();
    let outer = suitable.iter().rev().find(|&&axis| around(shape, axis).2 >= 64);
    let given = op.get("pack_axis").and_then(|axis| axis.as_integer());
    let given = given.map(|axis| axis.rem_euclid(shape.len() as i128) as usize);
    let (mut cells, axis) = match given.as_ref().or(outer).or(suitable.first()) {
        Some(&axis) => (shape.to_vec(), axis),
        None => (vec![shape.iter().product()], 0),
    };
    let (before, size, after) = around(&cells, axis);
    cells[axis] = size.div_ceil(count);
    let place = |(u, i, t)| ((u * cells[axis] + i / count) * after + t, i % count);
    let places = positions(before, size, after).map(place).collect();
    (cells, places)
}

/// A fate is `None` where p is invalid.
fn mask(op: &Op, shape: &[usize], fates: &[Option<bool>]) -> Option<Array> {
    let (shape, dtype, bytes) = match word(op, "mask", "bytes").as_str() {
        "none" => return None,
        "bool" => (
            shape.to_vec(),
            DType::Bool,
            fates.iter().map(|&fate| (fate == Some(true)).into()).collect(),
        ),
        "bytes" => (
            vec![fates.len()],
            DType::U8,
            fates.iter().map(|fate| fate.map_or(255, u8::from)).collect(),
        ),
        _ => {
            let (cells, places) = groups(op, shape, 8);
            let mut bytes = vec![0u8; cells.iter().product()];
            for (fate, (byte, bit)) in fates.iter().zip(places) {
                bytes[byte] |= u8::from(fate.unwrap_or(true)) << bit;
            }
            (cells, DType::U8, bytes)
        }
    };
    Some(Array::from_bytes(TensorType::new(&shape, dtype), bytes).unwrap())
}

fn transform(op: &Op, x: &Array, shape: &[usize], keep: &[bool], rates: &[Option<f32>]) -> Array {
    let element = |(value, decision): (f64, usize)| match (rates[decision], x.ty().dtype()) {
        (None, _) => f64::NAN,
        (Some(1.0), _) => 0.0,
        (Some(p), DType::F64) => formula(op.name(), value, keep[decision], p.into()),
        (Some(p), _) => formula(op.name(), value as f32, keep[decision], p).into(),
    };
    let elements = x.numbers().zip(broadcast(shape, x.shape())).map(element);
    Array::from_numbers(x.ty().clone(), elements).unwrap()
}

fn formula<F: Float>(name: &str, x: F, keep: bool, p: F) -> F {
    let (one, saturation) = (F::one(), F::from(SELU_SATURATION).unwrap());
    let c = F::from(1.0 / SELU_SATURATION.powi(2)).unwrap();
    let alpha_scale = (c / ((one - p) * (p + c))).sqrt();
    match name {
        "AlphaDropout" => (if keep { x } else { saturation } - p * saturation) * alpha_scale,
        _ if !keep => F::zero(),
        "AlphaDropoutBackward" => x * alpha_scale,
        _ => x * (one / (one - p)),
    }
}
