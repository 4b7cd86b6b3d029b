//! Ops through `--format hlo` and the `xla` crate, against answers that randhlo did not compute.
//! `RANDHLO` names the command.

use randhlo_xla_rs::Program;
use serde_json::Value;
use std::{path::Path, process::Command};
use xla::{Literal, PjRtClient};

const FORMS: [&str; 4] =
    ["--target xla-cpu", "--target xla-cpu --emit native", "--target xla-gpu", "--target portable"];

/// Runs the module that `randhlo LINE --format hlo` writes.
fn run(line: &str, arguments: &[Literal]) -> Vec<Literal> {
    let thread = std::thread::current();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(thread.name().unwrap());
    let mut randhlo = Command::new(std::env::var_os("RANDHLO").expect("run xla-rs/test"));
    randhlo.args(line.split_whitespace()).args(["--format", "hlo", "-o"]).arg(&path);
    assert!(randhlo.status().unwrap().success(), "{line}");
    Program::load(&PjRtClient::cpu().unwrap(), &path).unwrap().run(arguments).unwrap()
}

/// The numbers of a nested list, in order.
fn numbers<T>(value: &Value, convert: fn(f64) -> T) -> Vec<T> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(|item| numbers(item, convert)).collect(),
        None => vec![convert(value.as_f64().unwrap())],
    }
}

#[test]
fn dropout_and_its_gradient_are_megengines() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../tests/data/megengine-dropout.json")).unwrap();
    // Each module takes a start of jaxlib, so the forms share out some of the cases.
    for (case, form) in cases.iter().skip(1).step_by(cases.len() / FORMS.len()).zip(FORMS) {
        let floats = |name| numbers(&case[name], |number| number as f32);
        let words = |name| numbers(&case[name], |number| number as i32);
        let (shape, x) = (numbers(&case["shape"], |size| size as i64), floats("x"));
        let tensor = |values: &[f32]| Literal::vec1(values).reshape(&shape).unwrap();
        let key = Literal::vec1(&words("key")).reshape(&[2, 2]).unwrap();
        let (ty, options) =
            (format!("f32{}", case["shape"]), format!("--attr drop_prob={} {form}", case["p"]));

        let mut results = run(&format!("lower Dropout {ty} {options}"), &[tensor(&x), key]);
        assert_eq!(results[0].to_vec::<f32>().unwrap(), floats("y"), "{case}");
        assert_eq!(results[2].to_vec::<i32>().unwrap(), words("new_key"), "{case}");

        let line = format!("lower DropoutBackward {ty} {}xui8 {options}", x.len());
        let dx = run(&line, &[tensor(&vec![1.0; x.len()]), results.remove(1)]);
        assert_eq!(dx[0].to_vec::<f32>().unwrap(), floats("dx"), "{case}");
    }
}

#[test]
fn bits_are_random123s() {
    let vectors: [(&str, &[u64], &[u32]); 2] = [
        ("three_fry", &[0x0370734413198a2e, 0x85a308d3243f6a88], &[0xc4923a9c, 0x483df7a0]),
        (
            "philox",
            &[0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e],
            &[0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ];
    for (algorithm, key, bits) in vectors {
        let mut next = key.to_vec();
        next[1] += 1;
        for form in FORMS {
            let (ty, count) = (format!("{}xui64", key.len()), bits.len());
            let attributes = format!("--attr shape={count} --attr algorithm={algorithm}");
            let line = format!("lower RngBitGenerator {ty} {attributes} {form}");
            let results = run(&line, &[Literal::vec1(key)]);
            assert_eq!(results[0].to_vec::<u32>().unwrap(), bits, "{line}");
            assert_eq!(results[1].to_vec::<u64>().unwrap(), next, "{line}");
        }
    }
}
