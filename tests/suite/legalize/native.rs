//! Where `stablehlo.rng` takes more than the samplers do.

use super::{attempt, legalize, run};
use crate::support::array;
use randhlo::{Array, ErrorKind};

fn uniform(dtype: &str) -> String {
    format!(
        r#"func.func @main(%a: tensor<{dtype}>, %b: tensor<{dtype}>) -> tensor<64x{dtype}> {{
             %shape = "stablehlo.constant"() {{value = dense<64> : tensor<1xi64>}} : () -> tensor<1xi64>
             %r = "stablehlo.rng"(%a, %b, %shape) {{rng_distribution = #stablehlo<rng_distribution UNIFORM>}}
               : (tensor<{dtype}>, tensor<{dtype}>, tensor<1xi64>) -> tensor<64x{dtype}>
             return %r : tensor<64x{dtype}>
           }}"#
    )
}

#[test]
fn flags_are_drawn_and_equal_bounds_give_that_value() {
    for (dtype, a, b) in [("i1", 0, 1), ("i1", 1, 1), ("i1", 0, 0), ("i32", -7, -7), ("ui8", 9, 9)]
    {
        let inputs =
            [array(&format!("{dtype}={a}")), array(&format!("{dtype}={b}")), Array::key(1)];
        let drawn = run(&legalize(uniform(dtype)), &inputs).remove(0);
        assert_eq!(drawn, array(&format!("64x{dtype}={a}")));
    }
}

#[test]
fn float8_and_complex_are_unsupported() {
    for dtype in ["f8E5M2", "complex<f32>"] {
        let error = attempt(uniform(dtype)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
}
