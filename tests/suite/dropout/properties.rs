//! Fused = native = host, over shapes, types, keys and every attribute.

use super::{assert_same, ramp, reference};
use crate::{
    bits::strategies::{keys, shapes},
    support::{run, run_both, seeded},
};
use proptest::{prelude::*, sample::select};
use randhlo::{Array, DType, Op, TensorType};

/// Also shapes whose packing axis is an outer one, a padded one, or not the first that would do.
fn inputs() -> impl Strategy<Value = Array> {
    let wide: &[&[usize]] =
        &[&[16, 64], &[3, 15, 70], &[8, 8, 64], &[9, 41], &[5, 7, 3, 24], &[35, 17]];
    let shape = prop_oneof![2 => shapes(), 1 => select(wide).prop_map(<[_]>::to_vec)];
    (shape, select(DType::FLOATS)).prop_map(|(shape, dtype)| ramp(&shape, dtype))
}

fn rates() -> impl Strategy<Value = f64> {
    prop_oneof![1 => select(&[0.0, 1.0][..]), 10 => 0.01..0.99]
}

/// An op with every attribute but `drop_prob` and `mask`, its input, and its key.
fn calls() -> impl Strategy<Value = (Op, Array, Array)> {
    let name = select(&["Dropout", "AlphaDropout"][..]);
    let shared_axes = prop_oneof![3 => Just(0), 1 => 0..16usize];
    let pack_axis = prop::option::weighted(0.3, -4..4i32);
    (name, inputs(), keys(), select(&[32, 16, 8][..]), shared_axes, pack_axis).prop_map(
        |(name, x, (algorithm, key), random_bits, shared_axes, pack_axis)| {
            let axes: Vec<_> =
                (0..x.ty().rank()).filter(|axis| shared_axes >> axis & 1 == 1).collect();
            let op = Op::new(name).attr("algorithm", algorithm).attr("random_bits", random_bits);
            let pack_axis = pack_axis.and_then(|axis| axis.checked_rem(x.ty().rank() as i32));
            let op = pack_axis.into_iter().fold(op, |op, axis| op.attr("pack_axis", axis));
            (op.attr("broadcast_dims", axes), x, key)
        },
    )
}

fn stored_forms() -> impl Strategy<Value = &'static str> {
    select(&["bytes", "bool", "packed"][..])
}

pub fn backward_of(forward: &Op) -> Op {
    let names = [
        "drop_prob",
        "mask",
        "random_bits",
        "broadcast_dims",
        "training",
        "algorithm",
        "pack_axis",
    ];
    let given = names.into_iter().filter_map(|name| Some((name, forward.get(name)?.clone())));
    given.fold(Op::new(format!("{}Backward", forward.name())), |op, (name, value)| {
        op.attr(name, value)
    })
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn both_passes_agree_with_the_host((op, x, key) in calls(), p in rates(), form in stored_forms()) {
        let (op, inputs) = (op.attr("drop_prob", p).attr("mask", form), [x.clone(), key]);
        let results = run_both(&op, &inputs);
        prop_assert_eq!(&results, &reference::dropout(&op, &inputs), "{}", op);
        let (op, inputs) = (backward_of(&op), [x, results[1].clone()]);
        prop_assert_eq!(run_both(&op, &inputs), reference::dropout_backward(&op, &inputs), "{}", op);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn the_mask_form_changes_neither_y_nor_the_key((op, x, key) in calls(), p in rates()) {
        let (op, inputs) = (op.attr("drop_prob", p), [x, key]);
        let without = run_both(&op.clone().attr("mask", "none"), &inputs);
        for form in ["bytes", "bool", "packed"] {
            let mut results = run(&op.clone().attr("mask", form), &inputs);
            results.remove(1);
            prop_assert_eq!(&results, &without, "{} mask={}", op, form);
        }
    }

    #[test]
    fn an_operand_p_gives_what_the_attribute_gives(
        (op, x, key) in calls(),
        p in rates(),
        dtype in select(&[DType::F32, DType::F64][..]),
        form in stored_forms(),
    ) {
        let operand = Array::from_numbers(TensorType::new(&[], dtype), [p]).unwrap();
        let (op, fixed) = (op.clone().attr("mask", form), op.attr("mask", form).attr("drop_prob", p));
        let results = run_both(&op, &[x.clone(), operand.clone(), key.clone()]);
        prop_assert_eq!(&results, &run(&fixed, &[x.clone(), key]), "{}", fixed);
        let inputs = [x, results[1].clone(), operand];
        prop_assert_eq!(run(&backward_of(&op), &inputs), run(&backward_of(&fixed), &inputs[..2]));
    }

    #[test]
    fn each_element_may_have_its_own_p((op, x, key) in calls(), skipped in 0..2usize, form in stored_forms()) {
        let shape = reference::decision_shape(&op, &x);
        let ty = TensorType::new(&shape[skipped.min(shape.len())..], DType::F32);
        let rates = (0..ty.size()).map(|index| (index * 7 % 11) as f32 / 10.0);
        let (op, inputs) = (op.attr("mask", form), [x, Array::from_numbers(ty, rates).unwrap(), key]);
        assert_same(&run_both(&op, &inputs), &reference::dropout(&op, &inputs), &op);
    }
}
