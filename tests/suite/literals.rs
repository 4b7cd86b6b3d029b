//! Arrays and attribute values from text.

use crate::support::array;
use half::{bf16, f16};
use randhlo::{Array, TensorType, Value};

fn refusal(literal: &str) -> String {
    literal.parse::<Array>().expect_err(literal).to_string()
}

#[test]
fn a_comma_before_a_leading_zero_is_ambiguous() {
    for text in ["1,000", "[4,096]", "2,000,000", "0,05"] {
        let error = text.parse::<randhlo::Value>().unwrap_err().to_string();
        assert!(error.contains("is ambiguous"), "{error}");
    }
    assert!("2xi32=1,000".parse::<randhlo::Array>().is_err());
    assert_eq!("1,0,0.5".parse::<randhlo::Value>().unwrap().to_string(), "[1,0,0.5]");
}

#[test]
fn nested_lists_must_have_the_shape() {
    for values in ["[[1,2,3],[4,5,6]]", "[1,2,3],[4,5,6]", "((1,2,3),(4,5,6))", "[1,2,3,4,5,6]"] {
        assert_eq!(
            array(&format!("2x3xi8={values}")),
            Array::new(&[2, 3], &[1i8, 2, 3, 4, 5, 6]).unwrap()
        );
    }
    assert_eq!(array("2x0xi8=[[],[]]").ty().size(), 0);
    for values in [
        "[[1,2],[3,4],[5,6]]",
        "[[1,2],[3,4,5,6]]",
        "[[1,2,3],4,5,6]",
        "[[[1,2,3],[4,5,6]]]",
        "[[1]]",
    ] {
        assert!(refusal(&format!("2x3xf32={values}")).contains("not nested as the shape"));
    }
}

#[test]
fn a_float_is_rounded_once() {
    // The first two of each are past a tie by less than the next wider type can tell.
    let halves = array("4xf16=1.0004883,1.00048828125000000000001,1.00048828125,65519.99");
    let up = f16::ONE + f16::EPSILON;
    assert_eq!(halves.to_vec::<f16>().unwrap(), [up, up, f16::ONE, f16::MAX]);
    assert_eq!(array("bf16=1.00390625001").to_vec::<bf16>().unwrap(), [bf16::ONE + bf16::EPSILON]);
    let singles = array("2xf32=1.00000005960464477539062500001,3.4028235e38");
    assert_eq!(singles.to_vec::<f32>().unwrap(), [1.0 + f32::EPSILON, f32::MAX]);

    let scalar = |name: &str| name.parse::<TensorType>().unwrap();
    assert_eq!(Array::from_numbers(scalar("f16"), [1.00048828125001]).unwrap(), array("f16=1.001"));
    let past_a_tie = Array::from_numbers(scalar("bf16"), [(1u64 << 60) + (1 << 52) + 1]).unwrap();
    assert_eq!(past_a_tie.get(0), Some(Value::Float(2f64.powi(60) + 2f64.powi(53))));
}

#[test]
fn every_spelling_of_a_float_is_read() {
    let floats = array("9xf32=-0,+1,.5,2.,1E2,1e-50,-Infinity,inf,true");
    let expected = [-0.0, 1.0, 0.5, 2.0, 100.0, 0.0, f32::NEG_INFINITY, f32::INFINITY, 1.0];
    assert_eq!(floats, Array::new(&[9], &expected).unwrap());
    assert!(array("f16=nan").numbers().all(f64::is_nan));
}

#[test]
fn a_number_that_its_type_cannot_hold_is_refused() {
    for literal in
        ["f32=1e39", "f16=65520", "bf16=-3.4e38", "f64=1e400", "f64=1e99999999999999999999"]
    {
        assert!(refusal(literal).contains("is too large for"), "{literal}");
    }
    for literal in
        ["i32=1.0000000000000000001", "i8=1e-400", "i8=128", "ui8=-1", "i1=2", "i8=inf", "i64=1e60"]
    {
        assert!(refusal(literal).contains("is not a value of"), "{literal}");
    }
    let integers = array("3xi64=9007199254740993.0,1e18,-0.0");
    assert_eq!(integers.to_vec::<i64>().unwrap(), [9007199254740993, 10i64.pow(18), 0]);
}

#[test]
fn a_tuple_is_a_list_and_a_slip_is_quoted_as_it_was_typed() {
    for (tuple, list) in
        [("(4, 8)", "[4,8]"), ("(4,)", "[4]"), ("()", "[]"), ("((0,),[0,1])", "[[0],[0,1]]")]
    {
        assert_eq!(tuple.parse::<Value>(), list.parse());
    }
    assert_eq!("f(x)".parse(), Ok(Value::from("f(x)")));
    for slip in ["(4,8", "(4,8]", "4,8)", "{4,8}", "Size(4,8)"] {
        let message = slip.parse::<Value>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("`{slip}` is not")), "{message}");
    }
}
