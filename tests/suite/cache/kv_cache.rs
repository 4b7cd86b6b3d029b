//! `KvCache`, on several devices.

use crate::{
    plain::{Dice, Plain, indices},
    support::{CLIENT, array, seeded, snapshot},
};
use proptest::{collection::vec, prelude::*, sample::select};
use randhlo::{
    Array, DType,
    kv_cache::{KvCache, Layout},
    runtime::{Client, Result},
};

const LAYOUT: Layout = Layout {
    layers: 2,
    batch: 3,
    capacity: 5,
    heads: 4,
    key_size: 5,
    value_size: 6,
    dtype: DType::F32,
};

fn tokens(dice: &mut Dice, count: usize, dtype: DType) -> (Array, Array) {
    [5, 6].map(|size| dice.whole(1..=200, &[3, count, 4, size], dtype)).into()
}

/// A cache on the devices 3 and 1, with 3 tokens in each layer.
fn filled(client: &Client) -> KvCache {
    let devices = client.devices();
    let mut cache = KvCache::new(LAYOUT, &[devices[3].clone(), devices[1].clone()]).unwrap();
    for layer in 0..2 {
        let (k, v) = tokens(&mut Dice::new(layer as u64), 3, LAYOUT.dtype);
        cache.append(layer, &k, &v).unwrap();
    }
    cache
}

fn contents(cache: &KvCache) -> [(usize, (Array, Array)); 2] {
    [0, 1].map(|layer| (cache.size(layer).unwrap(), cache.read(layer).unwrap()))
}

#[derive(Clone, Debug)]
enum Action {
    Append { layer: usize, count: usize },
    Prune([bool; 3]),
    Duplicate(usize),
    Reset,
}

fn actions() -> impl Strategy<Value = Action> {
    prop_oneof![
        6 => (0..2usize, 0..3usize).prop_map(|(layer, count)| Action::Append { layer, count }),
        1 => any::<[bool; 3]>().prop_map(Action::Prune),
        1 => (1..5usize).prop_map(Action::Duplicate),
        1 => Just(Action::Reset),
    ]
}

/// `x` with `count` tokens, each element taken from `source` of its row, token and place.
fn rebuilt(x: &Array, count: usize, source: impl Fn(usize, usize, &[usize]) -> f64) -> Array {
    let shape = [3, count, 4, x.shape()[3]];
    let elements = indices(&shape).map(|at| source(at[0], at[1], &at[2..])).collect();
    Plain { shape: shape.into(), dtype: x.ty().dtype(), elements }.to_array()
}

/// What `action` makes of one layer's K or V, on the host.
fn after(action: &Action, x: &Array, added: Option<&Array>) -> Array {
    let (old, size) = (Plain::from(x), x.shape()[1]);
    let get = |x: &Plain, row, token, at: &[usize]| x[[row, token, at[0], at[1]]];
    match (action, added.map(Plain::from)) {
        (_, Some(new)) => rebuilt(x, size + new.shape[1], |row, token, at| match token < size {
            true => get(&old, row, token, at),
            false => get(&new, row, token - size, at),
        }),
        (Action::Append { .. }, None) => x.clone(),
        (Action::Prune(keep), _) => rebuilt(x, size, |row, token, at| {
            let source = (0..3).filter(|&row| keep[row]).nth(row);
            source.map_or(0.0, |row| get(&old, row, token, at))
        }),
        (Action::Duplicate(count), _) => {
            rebuilt(x, size.min(*count), |row, token, at| get(&old, row, token, at))
        }
        (Action::Reset, _) => rebuilt(x, 0, |_, _, _| 0.0),
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn any_sequence_of_calls_agrees_with_a_model_on_the_host(
        devices in select(&[1, 2, 4][..]), dtype in select(DType::FLOATS),
        actions in vec(actions(), 40), seed: u64,
    ) {
        let mut dice = Dice::new(seed);
        let mut cache = KvCache::new(Layout { dtype, ..LAYOUT }, &CLIENT.devices()[..devices])?;
        let mut model = [0, 1].map(|_| tokens(&mut dice, 0, dtype));
        for action in actions {
            let sizes = model.each_ref().map(|(k, _)| k.shape()[1]);
            let mut added = [None, None];
            let (outcome, is_possible) = match action {
                Action::Append { layer, count } => {
                    let (k, v) = added[layer].insert(tokens(&mut dice, count, dtype));
                    (cache.append(layer, k, v), sizes[layer] + count <= LAYOUT.capacity)
                }
                Action::Prune(keep) => {
                    prop_assert_eq!(cache.prune(&keep)?, keep.iter().filter(|&&it| it).count());
                    (Ok(()), true)
                }
                Action::Duplicate(count) => {
                    (cache.duplicate(count).map(|copy| cache = copy), count <= sizes[0].max(sizes[1]))
                }
                Action::Reset => {
                    cache.reset();
                    (Ok(()), true)
                }
            };
            prop_assert_eq!(outcome.is_ok(), is_possible, "{:?}: {:?}", action, outcome);
            for ((k, v), added) in model.iter_mut().zip(&added).filter(|_| is_possible) {
                *k = after(&action, k, added.as_ref().map(|added| &added.0));
                *v = after(&action, v, added.as_ref().map(|added| &added.1));
            }
            prop_assert_eq!(contents(&cache), model.clone().map(|both| (both.0.shape()[1], both)));
        }
    }
}

#[test]
fn each_device_holds_its_heads_and_so_does_a_duplicate() {
    let layout = Layout { layers: 1, batch: 1, capacity: 2, key_size: 1, value_size: 1, ..LAYOUT };
    let devices = [CLIENT.devices().remove(3), CLIENT.devices().remove(1)];
    let mut cache = KvCache::new(layout, &devices).unwrap();
    cache.append(0, &array("1x1x4x1xf32=1,2,3,4"), &array("1x1x4x1xf32=5,6,7,8")).unwrap();
    let unused = devices.each_ref().map(|device| device.upload(&array("1x1x2x1xf32=nan")).unwrap());
    cache.append_parts(0, &unused.each_ref().map(|x| (x, x))).unwrap();

    let copy = cache.duplicate(1).unwrap();
    for (cache, tail) in [(&cache, "nan,nan"), (&copy, "0,0")] {
        let parts = cache.parts(0).unwrap().into_iter().flat_map(|(k, v)| [k, v]);
        let found: Vec<_> = parts.map(|x| (x.device().index(), x.download().unwrap())).collect();
        let expected = [(3, "1,2"), (3, "5,6"), (1, "3,4"), (1, "7,8")]
            .map(|(device, heads)| (device, array(&format!("1x2x2x1xf32={heads},{tail}"))));
        assert_eq!(found, expected);
    }
}

#[test]
fn bf16_is_ui16_on_the_devices() {
    let (device, dtype) = (CLIENT.default_device(), DType::BF16);
    let layout =
        Layout { layers: 1, batch: 1, capacity: 2, heads: 1, key_size: 1, value_size: 1, dtype };
    let mut cache = KvCache::new(layout, std::slice::from_ref(&device)).unwrap();
    let (one, two) =
        (array("1x1x1x1xbf16=1"), device.upload(&array("1x1x1x1xui16=16384")).unwrap());
    cache.append(0, &one, &one).unwrap();
    cache.append_parts(0, &[(&two, &two)]).unwrap();
    assert_eq!(cache.read(0).unwrap().1, array("1x2x1x1xbf16=1,2"));
    assert_eq!(cache.parts(0).unwrap()[0].0.download().unwrap(), array("1x2x1x1xui16=16256,16384"));
}

#[test]
fn changing_a_duplicate_leaves_the_original_alone() {
    let original = filled(&CLIENT);
    let before = contents(&original);
    for count in [2, 3] {
        let mut copy = original.duplicate(count).unwrap();
        let (k, v) = tokens(&mut Dice::new(9), 2, LAYOUT.dtype);
        copy.append(0, &k, &v).unwrap();
        assert_eq!(copy.prune(&[false; 3]).unwrap(), 0);
        assert_eq!(copy.read(1).unwrap().0, array(&format!("3x{count}x4x5xf32=0")));
        assert_eq!(contents(&original), before);
    }
}

#[test]
fn drop_frees_every_buffer() {
    // Other tests' buffers come and go on the shared client.
    let client = Client::new().unwrap();
    let mut cache = filled(&client);
    cache.prune(&[true, false, true]).unwrap();
    let (copy, before) = (cache.duplicate(3).unwrap(), contents(&cache));
    assert_eq!(client.live_buffers(), 2 * 8);
    drop(cache);
    assert_eq!((client.live_buffers(), contents(&copy)), (8, before));
    drop(copy);
    assert_eq!(client.live_buffers(), 0);
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let (devices, mut cache) = (CLIENT.devices(), filled(&CLIENT));
    let before = contents(&cache);
    let new = |layout, devices: &[_]| KvCache::new(layout, devices).map(drop);
    let mut append = |layer, k, v| cache.append(layer, &array(k), &array(v));
    let mut refusals = vec![
        new(LAYOUT, &devices[..3]),
        new(LAYOUT, &[]),
        new(LAYOUT, &[devices[0].clone(), Client::new().unwrap().default_device()]),
        new(Layout { heads: 0, ..LAYOUT }, &devices),
        new(Layout { capacity: 1 << 31, ..LAYOUT }, &devices),
        new(Layout { batch: 1 << 30, capacity: 1 << 30, ..LAYOUT }, &devices),
        append(1, "3x3x4x5xf32=1", "3x3x4x6xf32=1"),
        append(2, "3x1x4x5xf32=1", "3x1x4x6xf32=1"),
        append(0, "3x1x4x5xf32=1", "3x2x4x6xf32=1"),
        append(0, "3x1x4x5xf32=1", "3x1x4x6xf16=1"),
        append(0, "f32=1", "f32=1"),
    ];
    let part = |device: usize, count| {
        let (k, v) = (format!("3x{count}x2x5xf32=1"), format!("3x{count}x2x6xf32=1"));
        [k, v].map(|x| devices[device].upload(&array(&x)).unwrap())
    };
    for parts in [vec![part(3, 1)], vec![part(3, 1), part(0, 1)], vec![part(3, 1), part(1, 2)]] {
        refusals
            .push(cache.append_parts(0, &parts.iter().map(|[k, v]| (k, v)).collect::<Vec<_>>()));
    }
    refusals.extend([cache.prune(&[true]).map(drop), cache.duplicate(4).map(drop)]);
    let line = |refusal: Result<()>| format!("{}\n", refusal.unwrap_err());
    snapshot("cache_kv_cache_errors", &refusals.into_iter().map(line).collect::<String>());
    assert_eq!(contents(&cache), before);
}

#[test]
fn a_cache_too_large_for_memory_is_refused_at_once() {
    let layout = Layout { layers: i32::MAX as usize, ..LAYOUT };
    let error = KvCache::new(layout, &CLIENT.devices()).unwrap_err();
    assert!(matches!(error, randhlo::runtime::Error::OutOfMemory { .. }), "{error}");
}
