//! Corners that other systems get wrong.

use super::{assert_same, ramp, reference};
use crate::support::{Case, array, run_both};
use randhlo::{Array, DType, Emit, Op, TensorType};

/// One of this key's first four words is 0.
const KEY_WITH_A_ZERO_WORD: &str = "2x2xi32=1,2,871949625,867876399";

fn run(line: &str) -> Vec<Array> {
    Case::new(line).run()
}

#[test]
fn p_0_keeps_even_an_element_whose_bits_are_0() {
    let bits = run(&format!("RngBitGenerator {KEY_WITH_A_ZERO_WORD} shape=4"));
    assert!(bits[0].to_vec::<u32>().unwrap().contains(&0));
    for p in ["drop_prob=0", "f32=0", "f32=-0.0", "f64=1e-60"] {
        let results = run(&format!("Dropout 4xf32=1 {p} {KEY_WITH_A_ZERO_WORD}"));
        assert_eq!(results, [array("4xf32=1"), array("4xui8=1"), bits[1].clone()], "{p}");
    }
}

#[test]
fn a_subnormal_p_drops_that_element() {
    for p in ["drop_prob=1e-40", "f32=1e-40", "f64=1e-40", "bf16=1e-40"] {
        let results = run(&format!("Dropout 4xf32=1 {p} {KEY_WITH_A_ZERO_WORD}"));
        assert_eq!(results[1].numbers().sum::<f64>(), 3.0, "{p}");
    }
}

#[test]
fn p_1_gives_zeros_and_a_zero_gradient() {
    for name in ["Dropout", "AlphaDropout"] {
        for p in ["drop_prob=1", "drop_prob=0.999999999", "f32=1", "f64=0.999999999"] {
            for ty in ["4xbf16", "4xf32", "4xf64"] {
                let (x, zeros) = (format!("{ty}=-1,0,inf,nan"), array(&format!("{ty}=0")));
                let forward = run(&format!("{name} {x} {p} 2xui64=1,2"));
                assert_eq!(forward, [zeros.clone(), array("4xui8=0"), array("2xui64=1,4")]);
                assert_eq!(run(&format!("{name}Backward {x} 4xui8=0,1,0,1 {p}")), [zeros]);
            }
        }
    }
}

#[test]
fn a_dropped_infinity_nan_or_negative_is_plus_0() {
    for value in ["inf", "-inf", "nan", "-1"] {
        let results = run(&format!("Dropout 64xf32={value} 2xui64=3,0 drop_prob=0.5"));
        let inputs = [array(&format!("64xf32={value}")), results[1].clone()];
        let dx = run_both(&Op::new("DropoutBackward").attr("drop_prob", 0.5), &inputs);
        assert!(results[1].bytes().contains(&0) && results[1].bytes().contains(&1));
        for output in [&results[0], &dx[0]] {
            for (y, &kept) in output.to_vec::<f32>().unwrap().iter().zip(results[1].bytes()) {
                assert_eq!(y.to_bits() == 0, kept == 0, "{value} became {y}");
            }
        }
    }
}

#[test]
fn a_bf16_scale_is_not_rounded_to_bf16() {
    // Every bf16 in [1, 2). The scale 1.0101 would round to 1.0078 or 1.0156.
    let values: Vec<_> = (0..128).map(|step| 1.0 + f64::from(step) / 128.0).collect();
    let x = Array::from_numbers("128xbf16".parse().unwrap(), values.clone()).unwrap();
    let op = Op::new("DropoutBackward").attr("drop_prob", 0.01);
    let y = &run_both(&op, &[x, array("128xui8=1")])[0];
    let bias = y.numbers().sum::<f64>() * 0.99 / values.iter().sum::<f64>() - 1.0;
    assert!(bias.abs() < 5e-4, "the bias is {bias}");
}

#[test]
fn without_training_it_is_the_identity_at_any_p() {
    for name in ["Dropout", "AlphaDropout"] {
        for p in ["drop_prob=1", "drop_prob=1e-9 random_bits=8", "f32=1", "f32=7"] {
            let (x, key) = ("3xf32=1,-inf,-0.0", "2x2xi32=1,2,3,4");
            let results = run(&format!("{name} {x} {p} {key} training=false"));
            assert_eq!(results, [x, "3xui8=1", key].map(array));
            assert_eq!(run(&format!("{name}Backward {x} 3xui8=0 {p} training=false")), [array(x)]);
        }
    }
}

#[test]
fn an_invalid_operand_p_gives_nan_and_a_spoiled_mask() {
    for p in ["f32=nan", "f32=-0.1", "f32=-1e-3 random_bits=8", "f64=1.5"] {
        for (form, mask) in [("bytes", "5xui8=255"), ("bool", "5xi1=0"), ("packed", "1xui8=255")] {
            let case = Case::new(&format!("Dropout 5xf32=1 {p} 2xui64=1,2 mask={form}"));
            assert_same(&case.run()[..2], &[array("5xf32=nan"), array(mask)], &case.op);
        }
        assert!(
            run(&format!("DropoutBackward 2xf32=1 2xui8=0,1 {p}"))[0].numbers().all(f64::is_nan)
        );
    }
}

#[test]
fn an_invalid_p_spoils_only_its_own_elements() {
    for form in ["bytes", "bool", "packed"] {
        let case = Case::new(&format!("Dropout 4x3xf32=1 3xf32=0.5,-1,1 2xui64=1,2 mask={form}"));
        assert_same(&case.run(), &reference::dropout(&case.op, &case.inputs()), &case.op);
    }
}

#[test]
fn broadcast_dims_draws_bits_only_for_the_smaller_shape() {
    let op = Op::new("Dropout").attr("drop_prob", 0.5);
    let x = ramp(&[6, 10, 5, 5], DType::F32);
    let shared = run_both(&op.clone().attr("broadcast_dims", [2, -1]), &[x, Array::key(9)]);
    let small = run_both(&op, &[ramp(&[6, 10, 1, 1], DType::F32), Array::key(9)]);
    assert_eq!(shared[1..], small[1..]);
    assert_eq!(shared[2], array("2x2xi32=9,0,30,0"));
}

#[test]
fn a_packed_mask_takes_at_most_six_fifths_of_a_bit_per_element() {
    let sizes = [1, 2, 3, 7, 9, 17, 33, 41, 64, 1023];
    for (a, b, c) in crate::bits::reference::positions(10, 10, 10) {
        let x = TensorType::new(&[sizes[a], sizes[b], sizes[c]], DType::F32);
        let case = Case::new(&format!("Dropout {x} drop_prob=0 mask=packed"));
        let bits = 8 * case.lower(Emit::Fused).unwrap().results()[1].1.size();
        assert!(x.size() < 35 || 5 * bits <= 6 * x.size(), "{x} takes {bits} bits");
    }
}
