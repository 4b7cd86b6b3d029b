//! Each sparse op as a plain loop on the host.

use crate::plain::{Plain, indices};
use murmurhash64::murmur_hash64a;
use randhlo::{
    Array,
    DType::{Bool, I32},
    Op,
};
use std::collections::{HashMap, HashSet};

pub fn run(op: &Op, inputs: &[Array]) -> Vec<Array> {
    // A `Plain` would round a 64-bit key.
    let exact = |input: usize| inputs[input].to_vec::<u64>().unwrap();
    let results = match (op.name(), &inputs.iter().map(Plain::from).collect::<Vec<_>>()[..]) {
        ("MinibatchMerge", [_, costs, valid]) => {
            let rows = op.get("batch_size").unwrap().as_integer().unwrap();
            merge(&exact(0), costs, valid, rows as usize)
        }
        ("ArgMaxValid", [scores, valid]) => vec![arg_max(scores, valid, 1.0)],
        ("ArgMaxZeroCost", [scores, costs]) => vec![arg_max(scores, costs, 0.0)],
        ("SparseEmbed", [_, table, default, _, values]) => {
            vec![embed(table, default, &look_up(&exact(0), &exact(3)), values)]
        }
        ("SparseEmbedBackward", [dout, table_keys, _, values]) => {
            embed_backward(dout, table_keys.shape[0], &look_up(&exact(1), &exact(2)), values)
        }
        ("FeatureHash", [atoms]) => return feature_hash(op, &exact(0), &atoms.shape),
        ("AveragedUpdate", [weights, totals, stamps, rows, classes, deltas, time]) => {
            let tables = [weights, totals, stamps].map(Plain::clone);
            averaged_update(tables, [rows, classes, deltas], time[[]])
        }
        _ => panic!("no reference for {op}"),
    };
    results.iter().map(Plain::to_array).collect()
}

fn merge(signatures: &[u64], costs: &Plain, valid: &Plain, rows: usize) -> Vec<Plain> {
    let shape = [rows, costs.shape[1]];
    let mut first = Plain::full(-1, &[rows], I32);
    let (mut sums, mut allowed) =
        (Plain::full(0, &shape, costs.dtype), Plain::full(0, &shape, Bool));
    let (mut row_of, mut count, mut example) = (HashMap::new(), 0, 0);
    while example < signatures.len() && count < rows {
        let signature = signatures[example];
        if signature == 0 || !row_of.contains_key(&signature) {
            row_of.insert(signature, count);
            first[[count]] = example as f64;
            (0..shape[1]).for_each(|class| allowed[[count, class]] = valid[[example, class]]);
            count += 1;
        }
        (0..shape[1])
            .for_each(|class| sums[[row_of[&signature], class]] += costs[[example, class]]);
        example += 1;
    }
    let [count, consumed] = [count, example].map(|number| Plain::full(number as f64, &[], I32));
    vec![first, sums, allowed, count, consumed]
}

fn arg_max(scores: &Plain, filter: &Plain, wanted: f64) -> Plain {
    let mut index = Plain::full(-1, &scores.shape[..1], I32);
    for row in 0..scores.shape[0] {
        let mut best: Option<f64> = None;
        for class in (0..scores.shape[1]).filter(|&class| filter[[row, class]] == wanted) {
            let score = scores[[row, class]];
            if best.is_none_or(|best| score > best || score.is_nan() && !best.is_nan()) {
                (best, index[[row]]) = (Some(score), class as f64);
            }
        }
    }
    index
}

fn look_up(table_keys: &[u64], keys: &[u64]) -> Vec<Option<usize>> {
    keys.iter().map(|key| table_keys.iter().position(|known| known == key)).collect()
}

fn embed(table: &Plain, default: &Plain, rows: &[Option<usize>], values: &Plain) -> Plain {
    let mut out = Plain::full(0, &[values.shape[0], table.shape[1]], table.dtype);
    for (feature, row) in indices(&values.shape).zip(rows) {
        for d in 0..table.shape[1] {
            out[[feature[0], d]] +=
                values[&feature] * row.map_or(default[[d]], |row| table[[row, d]]);
        }
    }
    out
}

fn embed_backward(
    dout: &Plain,
    height: usize,
    rows: &[Option<usize>],
    values: &Plain,
) -> Vec<Plain> {
    let mut dtable = Plain::full(0, &[height, dout.shape[1]], dout.dtype);
    let mut ddefault = Plain::full(0, &dout.shape[1..], dout.dtype);
    for (feature, row) in indices(&values.shape).zip(rows) {
        for d in 0..dout.shape[1] {
            let sum = row.map_or(&mut ddefault[[d]], |row| &mut dtable[[row, d]]);
            *sum += values[&feature] * dout[[feature[0], d]];
        }
    }
    vec![dtable, ddefault]
}

fn feature_hash(op: &Op, atoms: &[u64], shape: &[usize]) -> Vec<Array> {
    let templates = op.get("templates").unwrap().as_list().unwrap();
    let (mut keys, mut present) = (vec![], vec![]);
    for row in 0..shape[0] {
        for (seed, template) in (0..).zip(templates) {
            let columns = template.as_list().unwrap().iter().map(|it| it.as_integer().unwrap());
            let chosen = columns.map(|column| atoms[row * shape[1] + column as usize]);
            let bytes: Vec<_> = chosen.flat_map(u64::to_le_bytes).collect();
            keys.push(murmur_hash64a(&bytes, seed));
            present.push(bytes.iter().any(|&byte| byte != 0));
        }
    }
    let shape = [shape[0], templates.len()];
    vec![Array::new(&shape, &keys).unwrap(), Array::new(&shape, &present).unwrap()]
}

fn averaged_update(
    tables: [Plain; 3],
    [rows, classes, deltas]: [&Plain; 3],
    time: f64,
) -> Vec<Plain> {
    let [mut weights, mut totals, mut stamps] = tables;
    let mut touched = HashSet::new();
    for update in 0..rows.shape[0] {
        let cell = [rows[[update]], classes[[update]]];
        if (0..2).all(|axis| (0.0..weights.shape[axis] as f64).contains(&cell[axis])) {
            let cell = cell.map(|index| index as usize);
            if touched.insert(cell) {
                totals[cell] += (time - stamps[cell]) * weights[cell];
                stamps[cell] = time;
            }
            weights[cell] += deltas[[update]];
        }
    }
    vec![weights, totals, stamps]
}
