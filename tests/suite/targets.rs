//! The targets, and `rng_bit_generator` for a backend without one. tests/python runs every op for
//! every target against the known answers.

use crate::support::{CLIENT, Case, REGISTRY, array, seeded, snapshot};
use proptest::prelude::*;
use randhlo::{
    Array,
    DType::{self, *},
    Emit, ErrorKind, LegalizeOptions, Op, Registry, Target,
    hlo::Tensor,
    rules::{Rule, Signature, results},
};

fn lowered(line: &str, target: Target) -> String {
    let mut case = Case::new(line);
    case.op = case.op.target(target);
    case.lower(Emit::Fused).unwrap().text().to_owned()
}

#[test]
fn each_target_has_a_form_of_its_own_and_says_so() {
    for (name, line, target) in [
        ("target_gpu_dropout", "Dropout 4x16xf32 drop_prob=0.25 mask=none", Target::XlaGpu),
        ("target_portable_key", "KeyFromSeed i32", Target::Portable),
        (
            "target_generic_paged_write",
            "PagedCacheWrite 2x1x2xf32 2x1x2xf32 3x1x2x2xf32 3x1x2x2xf32 2xi32 2x2xi32",
            Target::Generic,
        ),
    ] {
        let text = lowered(line, target);
        assert!(text.contains(&format!("lowering.target = \"{target}\"")));
        snapshot(name, &format!("// {line}\n{text}"));
    }
}

#[test]
fn portable_takes_a_dynamic_batch_of_updates_and_more_than_2_to_the_32_elements() {
    for line in [
        "AveragedUpdate ?x2x2xf32 ?x2x2xf32 ?x2x2xi32 ?x4xi32 ?x4xi32 ?x4xf32 ?xi32 batch_dims=1",
        "Normal shape=4294967297",
        "Gamma shape=[3,8589934592] alpha=2 algorithm=mix32",
    ] {
        let text = lowered(line, Target::Portable);
        assert!(!text.contains("ui64>") && !text.contains("xi64>"), "{line}");
    }
}

/// XLA computes only the few elements that the slices keep.
#[test]
fn portable_counts_past_2_to_the_32() {
    let module = r#"func.func @main(%key: tensor<2x2xi32>) -> tensor<6xui32> {
        %all:2 = "randhlo.Count"(%key) : (tensor<2x2xi32>) -> (tensor<6xui32>, tensor<2x2xi32>)
        return %all#0 : tensor<6xui32>
    }"#;
    let mut registry = Registry::new();
    let count = Rule::new(Signature::new("Count", "").result("words", "").draws(), |op| {
        let places = op.builder().iota(&[(1 << 33) + 5], 0, U64);
        let some = [7, 1 << 32, (1 << 33) + 4].map(|at| places.at(0, at).bitcast(U32));
        Ok(results![op.builder().concatenate(&some, 0), op.key()?])
    });
    registry.register(count).unwrap();
    let options = LegalizeOptions::default().target(Target::Portable);
    let text = randhlo::legalize(&registry, module, &options).unwrap().into_text();
    let words = CLIENT.compile(text).unwrap().run(&[Array::key(0)]).unwrap();
    assert_eq!(words, [array("6xui32=7,0,0,1,4,2")]);
}

#[test]
fn portable_has_no_generator_even_in_native_mode() {
    let op = Op::new("Gumbel").attr("shape", 4).target(Target::Portable);
    let [fused, native] =
        [Emit::Fused, Emit::Native].map(|it| randhlo::lower(&REGISTRY, &op.clone().emit(it), &[]));
    assert_eq!(fused, native);
}

/// A rule from two pairs of words to one, by way of two 64-bit integers.
fn on_words(formula: for<'b> fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>) -> Registry {
    let signature = Signature::new("Wide", "").operand("a", &[U32], "").operand("b", &[U32], "");
    let mut registry = Registry::new();
    let rule = Rule::new(signature.result("y", ""), move |op| {
        let (a, b) = (op.operand("a")?.bitcast(U64), op.operand("b")?.bitcast(U64));
        Ok(results![formula(a, b).bitcast(U32)])
    });
    registry.register(rule).unwrap();
    registry
}

fn every_wide_op<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Tensor<'b> {
    let (builder, [i, j]) = (a.builder(), [a, b].map(|x| x.bitcast(I64)));
    let flags = [a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq(b), a.ne(b), i.lt(j), a.cast(Bool)];
    let [sorted] = builder.sort([a], 0, |[x], [y]| x.lt(y));
    let small = (a & 0xffff).cast(U32);
    let [_, doubled] = builder.while_loop(
        [builder.scalar(0, I64), a],
        |[step, _]| step.lt(3),
        |[step, x]| [step + 1, x + x + b],
    );
    let results = [
        a + b,
        a - b,
        a * b,
        !a ^ (b | 0xff00_0000_0001_u64),
        a << 1 ^ a << 32 ^ a << 45,
        a >> 7 ^ a >> 32 ^ a >> 63,
        a.min(b),
        i.max(j).bitcast(U64),
        a.sum(&[0]).broadcast_to(a.shape()),
        sorted,
        doubled,
        b.take(small % 8) + builder.iota(a.shape(), 0, U64),
        small.take((small % 16).bitcast(I32).cast(I64) - 4).cast(U64),
        (small.bitcast(I32) - 30000).cast(I64).bitcast(U64),
        (small.cast(F32) * 1e13).cast(U64),
        ((small.cast(F32) - 3e4) * 1e13).cast(I64).bitcast(U64),
        (-i ^ j.abs()).bitcast(U64),
        a.cast(F32).bitcast(U32).cast(U64) << 32 | j.cast(F32).bitcast(U32).cast(U64),
    ];
    builder.concatenate(&[&results[..], &flags.map(|flag| flag.cast(U64))].concat(), 0)
}

#[test]
fn pairs_of_words_compute_what_64_bit_integers_do() {
    let (registry, types) = (on_words(every_wide_op), ["8x2xui32".parse().unwrap()]);
    let types = [types.clone(), types].concat();
    let compile = |&target: &Target| {
        let lowered = randhlo::lower(&registry, &Op::new("Wide").target(target), &types).unwrap();
        assert_eq!(lowered.text().contains("ui64>"), target.is_xla());
        CLIENT.compile(lowered.text()).unwrap()
    };
    let programs: Vec<_> = Target::ALL.iter().map(compile).collect();
    let word = prop_oneof![Just(0), Just(1), Just(1 << 31), Just(u32::MAX), any::<u32>()];
    proptest!(seeded(100), |(words in prop::collection::vec(word, 32))| {
        let inputs: Vec<_> = words.chunks(16).map(|it| Array::new(&[8, 2], it).unwrap()).collect();
        for narrowed in &programs[1..] {
            prop_assert_eq!(narrowed.run(&inputs).unwrap(), programs[0].run(&inputs).unwrap());
        }
    });
}

#[test]
fn what_needs_a_64_bit_type_is_refused_by_name_only_where_there_is_none() {
    let (registry, inputs) = (on_words(|a, b| a / b), ["2xui32=0,9", "2xui32=0,2"].map(array));
    let types = inputs.clone().map(|input| input.ty().clone());
    let lower = |target| randhlo::lower(&registry, &Op::new("Wide").target(target), &types);
    let error = lower(Target::Portable).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().starts_with("Wide: it needs `ui64`"), "{error}");
    let program = CLIENT.compile(lower(Target::XlaGpu).unwrap().text()).unwrap();
    assert_eq!(program.run(&inputs).unwrap(), [array("2xui32=4,0")]);
}

fn generator(algorithm: &str, state: &str, bits: &str) -> String {
    format!(
        r#"func.func @main(%state: tensor<{state}>) -> (tensor<{state}>, tensor<{bits}>) {{
          %r:2 = "stablehlo.rng_bit_generator"(%state)
              {{rng_algorithm = #stablehlo<rng_algorithm {algorithm}>}}
              : (tensor<{state}>) -> (tensor<{state}>, tensor<{bits}>)
          return %r#0, %r#1 : tensor<{state}>, tensor<{bits}>
        }}"#
    )
}

fn expanded(source: &str) -> randhlo::Result<String> {
    let options = LegalizeOptions::default().expand_rng(true).emit(Emit::Native);
    Ok(randhlo::legalize(&REGISTRY, source, &options)?.into_text())
}

#[test]
fn an_expanded_generator_gives_what_xlas_own_does() {
    let carrying = "2xui64=7,18446744073709551614";
    let states = [
        ("THREE_FRY", carrying),
        ("PHILOX", carrying),
        ("DEFAULT", carrying),
        ("DEFAULT", "3xui64=7,18446744073709551614,9"),
    ];
    for (algorithm, state) in states {
        for (dtype, shape) in DType::UNSIGNED.iter().zip(["3x5x", "7x2x", "3x4x", "5x"]) {
            let state = [array(state)];
            let source =
                generator(algorithm, &state[0].ty().to_string(), &format!("{shape}{dtype}"));
            let text = expanded(&source).unwrap();
            assert!(!text.contains("rng_bit_generator"));
            let [ours, own] = [text, source].map(|it| CLIENT.compile(it).unwrap().run(&state));
            assert_eq!(ours.unwrap(), own.unwrap(), "{algorithm} {shape}{dtype}");
        }
    }
}

/// XLA itself fails on these, or gives another type than the op declares.
#[test]
fn an_expanded_generator_takes_a_state_of_words_and_gives_any_type() {
    let run = |state: &str, bits| {
        let text = expanded(&generator("DEFAULT", state.split('=').next().unwrap(), bits)).unwrap();
        CLIENT.compile(text).unwrap().run(&[array(state)]).unwrap()
    };
    let expected = run("2xui64=1,2", "5xui32");
    for bits in ["5xi32", "5xf32"] {
        let found = run("4xui32=1,0,2,0", bits);
        assert_eq!(found[1].ty().to_string(), bits);
        assert!(found.iter().map(Array::bytes).eq(expected.iter().map(Array::bytes)));
    }
    let error = expanded(&generator("DEFAULT", "5xui64", "4xui32")).unwrap_err().to_string();
    assert!(error.contains("got `5xui64`"), "{error}");
}

#[test]
fn a_module_keeps_the_most_particular_of_its_targets() {
    let target_after = |source: &str, target| {
        let options = LegalizeOptions::default().target(target);
        randhlo::legalize(&REGISTRY, source, &options).unwrap().target()
    };
    let source = generator("PHILOX", "2xui64", "4xui32");
    assert_eq!(target_after(&source, Target::XlaGpu), None);
    assert_eq!(target_after(&source, Target::Portable), Some(Target::Portable));
    let marked = format!("module attributes {{lowering.target = \"xla-cpu\"}} {{ {source} }}");
    assert_eq!(target_after(&marked, Target::Portable), Some(Target::XlaCpu));
}
