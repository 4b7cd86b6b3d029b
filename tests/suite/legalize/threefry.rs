//! JAX's own ThreeFry becomes the op ThreeFry2x32.

use super::{legalize, legalize_with, run, sample};
use crate::support::{Case, array};
use randhlo::LegalizeOptions;

const OURS: &str = "call @randhlo_ThreeFry2x32";
/// What JAX 0.12 exports for `jax.random.bits` on a CPU.
const INLINED: &str = "inlined-threefry.generic.mlir";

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
fn a_loop_that_jax_has_inlined_is_known_too() {
    let source = sample(INLINED);
    let (text, key) = (legalize(&source), [array("2xui32=3,4")]);
    assert!(text.contains(OURS) && !text.contains("stablehlo.while"));
    assert_eq!(run(&text, &key), run(&source, &key));
    let other_prefix = legalize_with(&source, &LegalizeOptions::default().prefix("mine."));
    assert_eq!(other_prefix.text(), text);
}

#[test]
fn a_loop_whose_other_results_are_used_stays() {
    let source = sample(INLINED);
    let both = source.lines().rfind(|line| line.contains("#2, ") && line.contains("#3)")).unwrap();
    let loop_name = both.split(['(', '#']).nth(1).unwrap();
    let reader = format!("%read = \"stablehlo.abs\"({loop_name}#0) : (tensor<i32>) -> tensor<i32>");
    assert!(!legalize(source.replace(both, &format!("{reader}\n{both}"))).contains(OURS));
}

#[test]
fn a_function_or_a_loop_that_differs_in_any_way_stays() {
    let changes = [
        ("[13, 15, 26, 6]", "[13, 15, 26, 7]"),
        ("dense<466688986>", "dense<466688987>"),
        ("dense<5> : tensor<i", "dense<4> : tensor<i"),
        ("comparison_direction LT", "comparison_direction LE"),
        ("stablehlo.xor", "stablehlo.and"),
        ("stablehlo.shift_right_logical", "stablehlo.shift_right_arithmetic"),
    ];
    for source in ["native-jax-dropout.generic.mlir", INLINED].map(sample) {
        for (old, new) in changes {
            assert!(source.contains(old), "{old}");
            assert!(!legalize(source.replace(old, new)).contains(OURS), "{new}");
        }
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
