//! `without`: the IR has none of what a backend lacks, and gives the same bits.

use crate::support::{CLIENT, Case, REGISTRY, all_known_cases, every, lower, run, seeded};
use proptest::prelude::*;
use randhlo::{
    Array,
    DType::{self, *},
    Emit, ErrorKind, Op, Registry, Target, TensorType,
    hlo::Tensor,
    rules::{Rule, Signature, results},
};

/// The first line of `text` that computes with one of `features`. A conversion at the edge does not.
fn use_of<'t>(text: &'t str, features: &[&str]) -> Option<&'t str> {
    let has = |line: &str, feature: &str| match feature {
        "unsigned" => line.contains("xui") || line.contains("<ui"),
        _ => {
            [format!("stablehlo.{feature}\""), format!("x{feature}>"), format!("tensor<{feature}>")]
                .iter()
                .any(|it| line.contains(it))
        }
    };
    let is_edge = |line: &str| {
        line.contains("convert\"")
            || line.contains("@main")
            || line.contains("{padding = dense")
            || line.trim_start().starts_with("return")
    };
    text.lines().find(|line| !is_edge(line) && features.iter().any(|feature| has(line, feature)))
}

/// Each case gets the next target, and the sample starts at a place that depends on the features.
fn assert_known_cases_keep_their_bits(features: &[&str]) {
    let uses = |line: &String| {
        use_of(Case::new(line).lower(Emit::Fused).unwrap().text(), features).is_some()
    };
    let cases = every(7, all_known_cases().skip(features.len())).filter(uses);
    for (line, &target) in cases.zip(Target::ALL[..3].iter().cycle()) {
        let case = Case::new(&line);
        let (plain, inputs) = (case.op.clone().target(target), case.inputs());
        let reduced = plain.clone().without(features.iter().copied());
        assert_eq!(use_of(lower(&reduced, &inputs).text(), features), None, "{line} for {target}");
        assert_eq!(run(&reduced, &inputs), run(&plain, &inputs), "{line} for {target}");
    }
}

#[test]
fn without_unsigned_types() {
    assert_known_cases_keep_their_bits(&["unsigned"]);
}

#[test]
fn without_64_bit_integers() {
    assert_known_cases_keep_their_bits(&["i64", "ui64"]);
}

#[test]
fn without_8_and_16_bit_types() {
    assert_known_cases_keep_their_bits(&["i8", "ui8", "i16", "ui16", "f16", "bf16"]);
}

#[test]
fn a_constant_result_needs_its_type_only_at_the_edge() {
    let case = Case::new("Dropout 4x8xf32=1 2x2xi32=1,2,3,4 drop_prob=0.5 training=false");
    for &target in Target::ALL {
        let op = case.op.clone().target(target).without(["i8", "ui8"]);
        assert_eq!(run(&op, &case.inputs()), case.run(), "{target}");
    }
}

#[test]
fn without_branches_counts_of_bits_and_indexing() {
    assert_known_cases_keep_their_bits(&[
        "case",
        "count_leading_zeros",
        "popcnt",
        "scatter",
        "gather",
    ]);
}

#[test]
fn a_removable_op_rules_out_no_case() {
    let ops = "shift_right_logical remainder xor not negate popcnt pad iota gather scatter sort";
    for (line, op) in every(3, all_known_cases()).zip(ops.split(' ').cycle()) {
        let mut case = Case::new(&line);
        case.op = case.op.target(Target::Generic).without([op]);
        assert_eq!(case.lower(Emit::Fused).map(drop), Ok(()), "{line} without {op}");
    }
}

#[test]
fn a_workaround_for_iree_is_never_decomposed() {
    let lowered = |op: Op, ty: &str, feature| {
        let types = [ty, "2x2xi32"].map(|ty| ty.parse().unwrap());
        let op = op.target(Target::Portable).without([feature]);
        randhlo::lower(&REGISTRY, &op, &types).map(drop).map_err(|error| error.to_string())
    };
    let dropout = |mask| Op::new("Dropout").attr("drop_prob", 0.3).attr("mask", mask);
    let refusals = [
        lowered(dropout("bytes"), "16x64xf32", "optimization_barrier"),
        lowered(dropout("none").attr("training", false), "16x64xf32", "optimization_barrier"),
        lowered(Op::new("Gamma").attr("alpha", "operand"), "?xf32", "case"),
    ];
    for message in refusals.map(Result::unwrap_err) {
        assert!(message.contains("take the target generic"), "{message}");
    }
    assert_eq!(lowered(dropout("none"), "16x64xf32", "optimization_barrier"), Ok(()));
    assert_eq!(lowered(Op::new("Poisson"), "64xf32", "case"), Ok(()));
}

type Formula = for<'b> fn(Tensor<'b>, Tensor<'b>) -> Vec<Tensor<'b>>;

/// Runs `formula` on random and extreme bits of `dtype`, with `features` and without them.
fn assert_formula_keeps_its_bits(dtype: DType, features: &[&str], formula: Formula) {
    let signature = Signature::new("Test", "").operand("a", DType::MOVABLE, "").operand(
        "b",
        DType::MOVABLE,
        "",
    );
    let rule = Rule::new(signature.result("y", ""), move |op| {
        Ok(results![op.builder().concatenate(&formula(op.operand("a")?, op.operand("b")?), 0)])
    });
    let (mut registry, ty) = (Registry::new(), TensorType::new(&[256], dtype));
    registry.register(rule).unwrap();
    let [plain, reduced] = [&[][..], features].map(|features| {
        let op = Op::new("Test").without(features.iter().copied());
        let lowered = randhlo::lower(&registry, &op, &[ty.clone(), ty.clone()]).unwrap();
        assert_eq!(use_of(lowered.text(), features), None);
        CLIENT.compile(lowered.text()).unwrap()
    });
    let byte = prop_oneof![Just(0u8), Just(0x7f), Just(0x80), Just(0xff), any::<u8>(), any::<u8>()];
    proptest!(seeded(30), |(bytes in prop::collection::vec(byte, 2 * ty.bytes()))| {
        let inputs = Vec::from_iter(bytes.chunks(ty.bytes()).map(|it| Array::from_bytes(ty.clone(), it.into()).unwrap()));
        // A NaN may come back with another payload.
        let [expected, found] = [&plain, &reduced].map(|it| Vec::from_iter(it.run(&inputs).unwrap()[0].values().map(|it| it.to_string())));
        let wrong = (0..expected.len()).find(|&index| found[index] != expected[index]);
        prop_assert_eq!(wrong.map(|it| (it / 256, inputs[0].get(it % 256), &found[it], &expected[it])), None, "{}", dtype);
    });
}

fn integer_ops<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Vec<Tensor<'b>> {
    let (dtype, distance) = (a.dtype(), b & (a.dtype().bits() - 1));
    let flags =
        [a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.cast(Bool)].map(|flag| flag.cast(dtype));
    let divisor = b.eq(0).select(3, b.eq(!b.full_like(0)).select(5, b));
    let exact = [
        a + b,
        a - b,
        a * b,
        -a,
        !a,
        a ^ b,
        a / divisor,
        a % divisor,
        a << distance,
        a >> distance,
    ];
    let others = [a.min(b), a.max(b), a.leading_zeros(), a.count_ones(), a.take(b), a.cumsum(0)];
    let converted = [(a.cast(F32) * 0.75).cast(dtype), (a.cast(F64) * 0.75).cast(dtype)];
    [&flags[..], &exact, &others, &converted].concat()
}

#[test]
fn an_integer_in_another_type_computes_the_same() {
    for &dtype in DType::INTEGERS.iter().filter(|it| ![I32, I64].contains(it)) {
        assert_formula_keeps_its_bits(dtype, &[dtype.name()], integer_ops);
    }
}

#[test]
fn a_decomposed_op_computes_the_same() {
    let ops = "count_leading_zeros popcnt remainder shift_right_logical xor not negate gather reduce_window pad iota";
    for dtype in [I8, U32, I64] {
        assert_formula_keeps_its_bits(dtype, &Vec::from_iter(ops.split(' ')), integer_ops);
    }
    assert_formula_keeps_its_bits(I32, &["sort"], |a, b| {
        let rows = [a, b].map(|x| x.slice(0, 0..255).reshape(&[3, 85]));
        let sorted = a.builder().sort(rows, 1, |[a, _], [b, _]| (a & 7).lt(b & 7));
        sorted.map(Tensor::flatten).into()
    });
    assert_formula_keeps_its_bits(I32, &["scatter", "iota"], |a, b| {
        let places = (b % 300).unsqueeze(1);
        vec![a.scatter(&[0], places, a.builder().iota(&[256], 0, I32), |old, new| old + new * 3)]
    });
}

#[test]
fn a_16_bit_float_is_rounded_as_its_own_type_would_be() {
    for dtype in [F16, BF16] {
        assert_formula_keeps_its_bits(
            F32,
            &[dtype.name()],
            if dtype == F16 {
                |a, _| vec![(a % 70000).cast(F16), (a % 1e-4).cast(F16), a.cast(F16)]
            } else {
                |a, _| vec![a.cast(BF16)]
            },
        );
    }
    assert_formula_keeps_its_bits(F16, &["f16", "i16"], |a, b| {
        let halved = (a.bitcast(I16) >> 1).bitcast(F16);
        vec![a + b, a * b, a.max(b), a.eq(a).select(halved, 0)]
    });
}

#[test]
fn what_cannot_be_removed_is_refused_with_what_would_help() {
    let refusal = |line: &str, feature: &str| {
        let mut case = Case::new(line);
        case.op = case.op.without([feature]);
        case.lower(Emit::Fused)
            .map(drop)
            .map_err(|error| (error.kind(), error.to_string()))
            .unwrap_err()
    };
    let (kind, message) = refusal("Poisson shape=8 lam=30", "while");
    assert_eq!(kind, ErrorKind::Unsupported);
    assert!(
        message.starts_with("Poisson: it needs `while`") && message.contains("`algorithm=mix32`"),
        "{message}"
    );
    assert!(refusal("Normal shape=8 dtype=f64", "f64").1.ends_with("`dtype=f32`"));
    let (kind, message) = refusal("Normal shape=8", "clz");
    assert!(
        kind == ErrorKind::Input
            && message.contains("count_leading_zeros")
            && message.contains("ui8")
    );
}
