//! JAX's own ThreeFry becomes the op ThreeFry2x32.

use super::{legalize, legalize_with, run, sample};
use crate::support::{Case, array};
use randhlo::LegalizeOptions;

const OURS: &str = "call @randhlo_ThreeFry2x32";

#[test]
fn jaxs_function_is_known_by_its_body() {
    let source = sample("native-jax-dropout.generic.mlir").replace("threefry2x32", "anonymous");
    let text = legalize(&source);
    assert!(
        text.contains(OURS) && !text.contains("anonymous") && !text.contains("stablehlo.while")
    );
    let types = super::attempt(&source).unwrap().operands().unwrap().to_vec();
    let inputs = Vec::from_iter(types.iter().map(|ty| array(&format!("{ty}=3"))));
    assert_eq!(run(&text, &inputs), run(&source, &inputs));
}

#[test]
fn a_function_that_differs_in_any_way_stays() {
    let source = sample("native-jax-dropout.generic.mlir");
    let changes = [
        ("[13, 15, 26, 6]", "[13, 15, 26, 7]"),
        ("dense<466688986>", "dense<466688987>"),
        ("dense<5> : tensor<i", "dense<4> : tensor<i"),
        ("comparison_direction LT", "comparison_direction LE"),
        ("stablehlo.xor", "stablehlo.and"),
        ("stablehlo.shift_right_logical", "stablehlo.shift_right_arithmetic"),
    ];
    for (old, new) in changes {
        assert!(source.contains(old), "{old}");
        assert!(!legalize(source.replace(old, new)).contains(OURS), "{new}");
    }
}

#[test]
fn jaxs_kernel_for_a_gpu_is_lowered_or_kept() {
    let source = sample("threefry-custom-call.mlir");
    let case = Case::new("ThreeFry2x32 8xui32=1 8xui32=2 8xui32=1,2,3,4,5,6,7,8 8xui32=4");
    assert_eq!(run(&legalize(&source), &case.inputs()), case.run());
    let kept = legalize_with(&source, &LegalizeOptions::default().keep(["ThreeFry2x32"]));
    assert!(kept.text().contains("name = \"randhlo.ThreeFry2x32\""));
}
