//! Each cache op as a plain loop on the host.

use crate::plain::{Plain, indices};
use randhlo::{
    Array,
    DType::{Bool, I32},
    Op,
};

pub fn run(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let attribute = |name| op.get(name).map(|value| value.as_integer().unwrap() as i64);
    let rank = inputs[0].ty().rank() as i64;
    let axis = attribute("axis").unwrap_or(1).rem_euclid(rank) as usize;
    let results = match (op.name(), &inputs.iter().map(Plain::from).collect::<Vec<_>>()[..]) {
        ("CacheAppend", [cache, x, size]) => append(cache, x, size[[]], axis),
        ("CacheAppendBackward", [dcache, size]) => {
            append_backward(dcache, size[[]], attribute("length").unwrap() as usize, axis)
        }
        ("CacheRead", [cache, size]) => read(cache, size[[]], axis),
        ("CachePrune", [cache, keep]) => prune(cache, keep),
        ("PagedCacheWrite", [k, v, k_cache, v_cache, lengths, tables]) => {
            let (k_cache, written) = paged_write(k, k_cache, lengths, tables);
            vec![k_cache, paged_write(v, v_cache, lengths, tables).0, written]
        }
        ("PagedCacheRead", [cache, lengths, tables]) => vec![paged_read(cache, lengths, tables)],
        _ => panic!("no reference for {op}"),
    };
    results.iter().map(Plain::to_array).collect()
}

fn fits(cache: &Plain, size: f64, length: usize, axis: usize) -> bool {
    size >= 0.0 && size as usize + length <= cache.shape[axis]
}

fn moved(index: &[usize], axis: usize, to: usize) -> Vec<usize> {
    [&index[..axis], &[to], &index[axis + 1..]].concat()
}

fn append(cache: &Plain, x: &Plain, mut size: f64, axis: usize) -> Vec<Plain> {
    let (mut cache, ok) = (cache.clone(), fits(cache, size, x.shape[axis], axis));
    if ok {
        for index in indices(&x.shape) {
            cache[moved(&index, axis, size as usize + index[axis])] = x[&index];
        }
        size += x.shape[axis] as f64;
    }
    vec![cache, Plain::full(size, &[], I32), Plain::full(ok, &[], Bool)]
}

fn append_backward(dcache: &Plain, size: f64, length: usize, axis: usize) -> Vec<Plain> {
    let mut dcache = dcache.clone();
    let mut dx = Plain::full(0, &moved(&dcache.shape, axis, length), dcache.dtype);
    if fits(&dcache, size, length, axis) {
        for index in indices(&dx.shape) {
            let written = moved(&index, axis, size as usize + index[axis]);
            dx[&index] = std::mem::take(&mut dcache[written]);
        }
    }
    vec![dcache, dx]
}

fn read(cache: &Plain, size: f64, axis: usize) -> Vec<Plain> {
    let (mut values, mut valid) = (cache.clone(), Plain::full(0, &[cache.shape[axis]], Bool));
    for token in (0..cache.shape[axis]).filter(|&token| (token as f64) < size) {
        valid[[token]] = 1.0;
    }
    for index in indices(&cache.shape).filter(|index| valid[[index[axis]]] == 0.0) {
        values[index] = 0.0;
    }
    vec![values, valid]
}

fn prune(cache: &Plain, keep: &Plain) -> Vec<Plain> {
    let kept: Vec<_> = (0..keep.shape[0]).filter(|&row| keep[[row]] == 1.0).collect();
    let mut pruned = Plain::full(0, &cache.shape, cache.dtype);
    for index in indices(&moved(&cache.shape, 0, kept.len())) {
        pruned[&index] = cache[moved(&index, 0, kept[index[0]])];
    }
    vec![pruned, Plain::full(kept.len() as f64, &[], I32)]
}

/// The block and the offset of a sequence's token, if it has one.
fn locate(cache: &Plain, tables: &Plain, row: usize, position: usize) -> Option<(usize, usize)> {
    let (column, offset) = (position / cache.shape[2], position % cache.shape[2]);
    let block = (column < tables.shape[1]).then(|| tables[[row, column]])?;
    (0.0..cache.shape[0] as f64).contains(&block).then_some((block as usize, offset))
}

fn paged_write(x: &Plain, cache: &Plain, lengths: &Plain, tables: &Plain) -> (Plain, Plain) {
    let (mut cache, mut written) = (cache.clone(), Plain::full(0, &lengths.shape, Bool));
    for row in (0..x.shape[0]).filter(|&row| lengths[[row]] >= 1.0) {
        let position = lengths[[row]] as usize - 1;
        let Some((block, offset)) = locate(&cache, tables, row, position) else { continue };
        written[[row]] = 1.0;
        for at in indices(&x.shape[1..]) {
            cache[[block, at[0], offset, at[1]]] = x[[row, at[0], at[1]]];
        }
    }
    (cache, written)
}

fn paged_read(cache: &Plain, lengths: &Plain, tables: &Plain) -> Plain {
    let shape = [tables.shape[0], cache.shape[1], tables.shape[1] * cache.shape[2], cache.shape[3]];
    let mut values = Plain::full(0, &shape, cache.dtype);
    for index in indices(&shape).filter(|index| (index[2] as f64) < lengths[[index[0]]]) {
        if let Some((block, offset)) = locate(cache, tables, index[0], index[2]) {
            values[&index] = cache[[block, index[1], offset, index[3]]];
        }
    }
    values
}
