//! Caches of float8 and of complex numbers.

use super::{CASES, reference};
use crate::{
    plain::expect,
    support::{CLIENT, Case, REGISTRY, array, run},
};
use randhlo::{
    DType, Op, Target,
    kv_cache::{KvCache, Layout},
    rules::{Rule, Signature},
};

fn moved_only() -> impl Iterator<Item = DType> {
    DType::MOVABLE.iter().copied().filter(|dtype| !DType::ARITHMETIC.contains(dtype))
}

#[test]
fn each_op_agrees_with_the_host_on_each_target() {
    for (dtype, &target) in moved_only().zip(Target::ALL.iter().cycle()) {
        for (_, line) in CASES {
            let retyped = |line: String, old| line.replace(old, &format!("x{dtype}="));
            let line = ["xf32=", "xf16=", "xbf16="].into_iter().fold(line.to_string(), retyped);
            let case = Case::new(&line);
            let (inputs, op) = (case.inputs(), case.op.target(target));
            assert_eq!(run(&op, &inputs), reference::run(&op, &inputs), "{line} for {target}");
        }
    }
}

#[test]
fn both_parts_of_a_complex_number_move() {
    expect(
        "CacheAppend 2x2xc64=1j 2x1xc64=1e-3-2j,-1+1e+2j 2xi64=1,2 -> 2x2xc64=1j,0.001-2j,1j,1j 2xi64=2 2xi1=1,0
         CacheRead 2xc128=1-1j,nan+infj i32=1 axis=0 -> 2xc128=1-1j,0 2xi1=1,0",
    );
    assert_eq!(array("c64=1.5-2j").bytes(), array("2xf32=1.5,-2").bytes());
}

#[test]
fn a_float8_literal_is_rounded_once_and_must_fit() {
    assert_eq!(array("2xf8E4M3FN=1.0625,1.06250000000000000001"), array("2xf8E4M3FN=1,1.125"));
    assert_eq!(array("2xf8E4M3FN=464,nan").bytes(), [0x7e, 0x7f]);
    assert_eq!(array("2xf8E5M2FNUZ=-0.0,nan").bytes(), [0, 0x80]);
    for literal in ["f8E4M3FN=465", "f8E4M3FN=inf", "f8E5M2=61440", "c64=1e39j"] {
        let error = literal.parse::<randhlo::Array>().unwrap_err();
        assert!(error.to_string().contains("is too large for"), "{error}");
    }
}

#[test]
fn only_a_64_bit_integer_shows_that_the_backend_has_them() {
    let signature = Signature::new("Count", "").operand("x", DType::MOVABLE, "").result("y", "");
    let mut registry = REGISTRY.clone();
    let count = Rule::new(signature.result("x", ""), |op| {
        let count = op.builder().iota(op.operand("x")?.shape(), 0, DType::U64);
        Ok(randhlo::rules::results![(count + 1).cast(DType::U32), op.operand("x")?])
    });
    registry.register(count).unwrap();
    let op = Op::new("Count").target(Target::Generic);
    for (ty, is_wide) in [("2xc64", false), ("2xc128", false), ("2xi64", true)] {
        let lowered = randhlo::lower(&registry, &op, &[ty.parse().unwrap()]).unwrap();
        assert_eq!(lowered.text().contains("ui64"), is_wide, "{ty}");
    }
}

#[test]
fn a_kv_cache_holds_them() {
    for dtype in [DType::F8E4M3FN, DType::C64] {
        let layout = Layout {
            layers: 1,
            batch: 1,
            capacity: 4,
            heads: 2,
            key_size: 1,
            value_size: 1,
            dtype,
        };
        let mut cache = KvCache::new(layout, &CLIENT.devices()[..2]).unwrap();
        let [k, v] = ["1,2,3,nan", "-1,0,5,6"].map(|it| array(&format!("1x2x2x1x{dtype}={it}")));
        cache.append(0, &k, &v).unwrap();
        assert_eq!(cache.duplicate(2).unwrap().read(0).unwrap(), (k, v));
    }
}
