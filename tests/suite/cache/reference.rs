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
        ("CacheAppend", [cache, x, size]) => append(cache, x, size, axis),
        ("CacheAppendBackward", [dcache, size]) => {
            append_backward(dcache, size, attribute("length").unwrap() as usize, axis)
        }
        ("CacheRead", [cache, size]) => read(cache, size, axis),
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

/// The index of the size that counts for an element of the cache.
fn row<'i>(size: &Plain, index: &'i [usize]) -> &'i [usize] {
    &index[..size.shape.len()]
}

fn append(cache: &Plain, x: &Plain, size: &Plain, axis: usize) -> Vec<Plain> {
    let (mut cache, mut after) = (cache.clone(), size.clone());
    let mut ok = Plain::full(0, &size.shape, Bool);
    for row in indices(&size.shape).filter(|row| fits(&cache, size[row], x.shape[axis], axis)) {
        ok[&row] = 1.0;
        after[&row] += x.shape[axis] as f64;
    }
    for index in indices(&x.shape).filter(|index| ok[row(size, index)] == 1.0) {
        cache[moved(&index, axis, size[row(size, &index)] as usize + index[axis])] = x[&index];
    }
    vec![cache, after, ok]
}

fn append_backward(dcache: &Plain, size: &Plain, length: usize, axis: usize) -> Vec<Plain> {
    let mut dcache = dcache.clone();
    let mut dx = Plain::full(0, &moved(&dcache.shape, axis, length), dcache.dtype);
    for index in indices(&dx.shape) {
        let size = size[row(size, &index)];
        if fits(&dcache, size, length, axis) {
            let written = moved(&index, axis, size as usize + index[axis]);
            dx[&index] = std::mem::take(&mut dcache[written]);
        }
    }
    vec![dcache, dx]
}

fn read(cache: &Plain, size: &Plain, axis: usize) -> Vec<Plain> {
    let mut values = cache.clone();
    let mut valid = Plain::full(0, &[&size.shape[..], &[cache.shape[axis]]].concat(), Bool);
    for index in indices(&valid.shape) {
        valid[&index] = f64::from((index[size.shape.len()] as f64) < size[row(size, &index)]);
    }
    for index in indices(&cache.shape).filter(|index| index[axis] as f64 >= size[row(size, index)])
    {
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
