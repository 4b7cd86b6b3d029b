//! The dropout family.

mod corners;
mod errors;
mod gradients;
mod properties;
pub mod reference;
mod rrelu;
mod statistics;

use crate::support::{Case, array, cases, run_both, snapshot_ir};
use randhlo::{Array, DType, Op, TensorType};

cases! { reference::any;
    dropout_default: "Dropout 2x4xf32=1,2,3,4,5,6,7,8 2x2xi32=42,0,0,0 drop_prob=0.25",
    dropout_packed_16_bits: "Dropout 8x64xbf16=1.5 2xui64=1,2 drop_prob=0.1 mask=packed random_bits=16",
    dropout_operand_rate: "Dropout 2x3x5xf64=3 f32=0.4 4xui32=1,2,3,4 mask=bool broadcast_dims=[1]",
    dropout_of_nothing: "Dropout 3xf32=1,2,3 2xui64=1,2 drop_prob=0",
    dropout_of_everything: "Dropout 3xf32=1,2,3 2xui64=1,2 drop_prob=1 mask=none",
    dropout_not_training: "Dropout 3xf16=1,2,3 2x2xi32=1,2,3,4 drop_prob=0.5 training=false",
    dropout_backward: "DropoutBackward 2x2xf16=1,2,3,4 4xui8=1,0,0,1 drop_prob=0.25",
    dropout_backward_packed: "DropoutBackward 15x16xf32=2 2x16xui8=77 drop_prob=0.5 mask=packed",
    alpha_dropout: "AlphaDropout 5xf32=-2,-1,0,1,2 2xui64=5,0 drop_prob=0.5 mask=none random_bits=8",
    alpha_dropout_backward: "AlphaDropoutBackward 3xf32=1,2,3 3xi1=1,0,1 drop_prob=0.2 mask=bool",
}

/// An array of `dtype` whose elements are distinct and of both signs.
pub fn ramp(shape: &[usize], dtype: DType) -> Array {
    let ty = TensorType::new(shape, dtype);
    let values = (0..ty.size()).map(|index| f64::from((index as f32 * 0.731 + 0.4).sin() * 3.0));
    Array::from_numbers(ty, values).unwrap()
}

/// Equality in which every NaN is alike; which one comes out is up to the hardware.
#[track_caller]
pub fn assert_same(found: &[Array], expected: &[Array], op: &Op) {
    let plain = |arrays: &[Array]| -> Vec<_> {
        let words =
            |array: &Array| array.values().map(|value| value.to_string()).collect::<Vec<_>>();
        arrays.iter().map(|array| (array.ty().clone(), words(array))).collect()
    };
    assert!(plain(found) == plain(expected), "{op}:\n   found {found:?}\nexpected {expected:?}");
}

/// The file holds what MegEngine 1.13.0's own IR gives on XLA's CPU backend, with dy = 1.
#[test]
fn results_equal_megengines() {
    let samples: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../../data/megengine-dropout.json")).unwrap();
    assert!(!samples.is_empty());
    for sample in samples {
        let shape: Vec<usize> = serde_json::from_value(sample["shape"].clone()).unwrap();
        let ty = TensorType::new(&shape, DType::F32);
        let floats = |name: &str| array(&format!("{ty}={}", sample[name]));
        let key = |name: &str| array(&format!("2x2xi32={}", sample[name]));
        let op = |name| Op::new(name).attr("drop_prob", sample["p"].as_f64().unwrap());

        let forward = run_both(&op("Dropout"), &[floats("x"), key("key")]);
        let dx = run_both(&op("DropoutBackward"), &[array(&format!("{ty}=1")), forward[1].clone()]);
        // As numbers, because MegEngine's dropped elements keep their sign.
        assert!(forward[0].numbers().eq(floats("y").numbers()), "{sample}");
        assert!(dx[0].numbers().eq(floats("dx").numbers()), "{sample}");
        assert_eq!(forward[2], key("new_key"), "{sample}");
    }
}

#[test]
fn blocks_past_2_to_the_32_have_64_bit_indices() {
    snapshot_ir("dropout_past_2_to_the_32", "Dropout 131074x65536xf16 drop_prob=0.5 mask=none");
}

/// Users store these masks, so neither the layout nor the bits may ever change.
#[test]
fn packed_masks_keep_their_format() {
    for (arguments, mask) in [
        ("3x5xf32=1 random_bits=32", "2xui8=142,63"),
        ("16x2xf32=1 random_bits=16", "2x2xui8=205,75,235,186"),
        ("2x15xf32=1 random_bits=8", "2x2xui8=166,11,229,100"),
        ("8x4xf32=1 random_bits=16 algorithm=philox", "1x4xui8=141,176,200,127"),
    ] {
        let case = Case::new(&format!("Dropout {arguments} 2xui64=1,2 drop_prob=0.5 mask=packed"));
        assert_eq!(case.run()[1], array(mask), "{arguments}");
        assert_eq!(reference::dropout(&case.op, &case.inputs())[1], array(mask), "{arguments}");
    }
}
