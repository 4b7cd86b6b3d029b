//! The library as another crate uses it: the examples, embedding, and rules of its own.

#[path = "../../examples/custom_generator.rs"]
mod custom_generator;
#[path = "../../examples/custom_rule.rs"]
mod custom_rule;
#[path = "../../examples/custom_target.rs"]
mod custom_target;
#[path = "../../examples/embed.rs"]
mod embed;
#[path = "../../examples/lower.rs"]
mod lower;

use crate::{
    bits::reference::draw,
    dropout::reference::dropout,
    support::{self, CLIENT, Case, MODES, REGISTRY, array, known_cases, snapshot},
};
use randhlo::{
    Array, DType, Embedding, Emit, Op, Registry, Result, Target, TensorType,
    hlo::Tensor,
    host::{ThreeFry, rand_core::Rng},
    melior::{
        Context,
        ir::{Block, BlockLike, Location, Module, operation::OperationLike},
    },
    rules::{Call, Key, Results, Rule, Signature, results},
    targets::{Backend, Reuse, Sharing, Vectorizer, WideIntegers},
};
use std::iter::successors;

#[test]
fn the_examples_run() {
    lower::main().unwrap();
    embed::main().unwrap();
    custom_rule::main().unwrap();
    custom_generator::main().unwrap();
    custom_target::main().unwrap();
}

#[test]
fn a_generator_from_outside_serves_the_rules_before_and_after_it() {
    let mut registry = Registry::standard();
    registry.register_generator(custom_generator::PHILOX_2X32).unwrap();
    registry.register(custom_rule::rule()).unwrap();
    assert!(registry.register_generator(custom_generator::PHILOX_2X32).is_err());
    let run = |line: &str, emit| {
        let case = Case::new(&format!("{line} algorithm=philox2x32"));
        let types: Vec<_> = case.inputs().iter().map(|input| input.ty().clone()).collect();
        let lowered = randhlo::lower(&registry, &case.op.clone().emit(emit), &types).unwrap();
        CLIENT.compile(lowered.text()).unwrap().run(&case.inputs()).unwrap()
    };
    // Random123's known answer for a key and a counter of zeros.
    for emit in MODES {
        let expected = [array("2xui32=4280135257,1825639922"), array("2xui64=0,1")];
        assert_eq!(run("RngBitGenerator 2xui64=0,0 shape=2", emit), expected);
    }
    assert_eq!(run("Jitter 2xf32=0 2xui64=0,0", Emit::Fused)[0], array("2xf32=1,-1"));
    assert_eq!(run("Dropout 2xf32=1 2xui64=0,0 drop_prob=0.5", Emit::Fused)[0], array("2xf32=2,0"));
    let elsewhere = Op::new("Gumbel").attr("shape", 1).attr("algorithm", "philox2x32");
    assert!(randhlo::lower(&REGISTRY, &elsewhere, &[]).is_err());
}

#[test]
fn a_hash_from_outside_is_keyed_as_mix32_is() {
    let mut registry = Registry::standard();
    registry.register_generator(custom_generator::MURMUR).unwrap();
    let mix = |x: u32| {
        let x = (x ^ x >> 16).wrapping_mul(0x85eb_ca6b);
        let x = (x ^ x >> 13).wrapping_mul(0xc2b2_ae35);
        x ^ x >> 16
    };
    let run_key = ThreeFry::new(1, 2).next_u64();
    let words = (0..15u32).map(|index| {
        let inner = mix(index.wrapping_add(run_key as u32));
        mix(inner ^ (run_key >> 32) as u32).wrapping_add(inner)
    });
    let expected = [Array::new(&[3, 5], &Vec::from_iter(words)).unwrap(), array("2xui64=1,3")];
    for &target in Target::ALL {
        let op = Case::new("RngBitGenerator shape=[3,5] algorithm=murmur").op.target(target);
        let lowered = randhlo::lower(&registry, &op, &["2xui64".parse().unwrap()]).unwrap();
        let found = CLIENT.compile(lowered.text()).unwrap().run(&[array("2xui64=1,2")]);
        assert_eq!(found.unwrap(), expected, "{target}");
    }
}

#[test]
fn a_target_from_outside_has_a_form_of_its_own_and_the_same_values() {
    let written = known_cases("PagedCacheWrite").next().unwrap();
    for line in ["Dropout 2x3xf32=1,-2,nan,inf,-0.0,6 2xui64=1,2 drop_prob=0.7", &written] {
        let case = Case::new(line);
        let [own, portable] = [custom_target::NPU, Target::Portable]
            .map(|target| support::lower(&case.op.clone().target(target), &case.inputs()));
        let ops = |text: &str| text.matches("stablehlo.").count();
        assert_ne!(ops(own.text()), ops(portable.text()), "{line}");
        assert_eq!(CLIENT.compile(own.text()).unwrap().run(&case.inputs()).unwrap(), case.run());
    }
}

/// Each backend differs from the portable one in one choice, so together they mix the choices in ways
/// that no standard target does.
#[test]
fn no_choice_of_a_backend_changes_a_value() {
    const BASE: Backend = Backend::PORTABLE;
    static BACKENDS: [Backend; 8] = [
        Backend { is_xla: true, ..BASE },
        Backend { wide_integers: WideIntegers::Fast, ..BASE },
        Backend { reuse: Reuse::ByCall, ..BASE },
        Backend { reuse: Reuse::ByBarrier, ..BASE },
        Backend { sharing: Sharing::Always, ..BASE },
        Backend { sharing: Sharing::OnlyDecisions, ..BASE },
        Backend { vectorizer: Vectorizer::InnermostLoop, ..BASE },
        Backend { least_for_teams: 0, ..BASE },
    ];
    for line in [
        "Dropout 33x6xf32=1 2x2xi32=1,2,3,4 drop_prob=0.3 mask=packed",
        "Poisson 33x3xf32=40 2x2xi32=1,2,3,4 algorithm=mix32",
    ] {
        let case = Case::new(line);
        let expected = support::run(&case.op, &case.inputs());
        for (place, backend) in BACKENDS.iter().enumerate() {
            let op = case.op.clone().emit(Emit::Native).target(Target::new(backend));
            assert_eq!(support::run(&op, &case.inputs()), expected, "backend {place}: {line}");
        }
    }
}

#[test]
fn embedded_ops_share_their_functions_and_agree_with_the_host() {
    let text = embed::two_dropouts().unwrap();
    assert_eq!(text.matches("func.func private @randhlo_keep").count(), 1);

    let inputs = [array("4x8xf32=3"), Array::key(42)];
    let once = |inputs: &[Array]| {
        let mut results = dropout(&Op::new("Dropout").attr("drop_prob", 0.25), inputs);
        results.remove(1);
        results
    };
    assert_eq!(CLIENT.compile(text).unwrap().run(&inputs).unwrap(), once(&once(&inputs)));
}

#[test]
fn an_embedded_op_is_located_and_a_failed_one_leaves_no_trace() {
    let context = Context::new();
    let location = Location::new(&context, "model.py", 12, 4);
    let (module, block) = (Module::new(location), Block::new(&[]));
    let operands = ["4xf32", "2xui64"].map(|ty| {
        block.add_argument(ty.parse::<TensorType>().unwrap().to_mlir(&context), location)
    });
    let mut embedding = Embedding::new(&REGISTRY, &context, &module);
    let mut lower =
        |p| embedding.lower(&Op::new("Dropout").attr("drop_prob", p), &block, &operands, location);

    assert!(lower(2.0).unwrap_err().to_string().contains("`2.0`"));
    assert!(block.first_operation().is_none() && module.body().first_operation().is_none());

    assert_eq!(lower(0.5).unwrap().len(), 3);
    for op in successors(block.first_operation(), |op| op.next_in_block()) {
        assert_eq!(op.location().to_string(), r#"loc("Dropout"("model.py":12:4))"#);
    }
}

#[test]
fn two_embeddings_in_one_module_choose_different_symbols() {
    let context = Context::new();
    let location = Location::unknown(&context);
    let (module, block) = (Module::new(location), Block::new(&[]));
    let ty = "2xui64".parse::<TensorType>().unwrap().to_mlir(&context);
    let key = block.add_argument(ty, location);
    let embeddings = [4, 8].map(|size| (size, Embedding::new(&REGISTRY, &context, &module)));
    for (size, mut embedding) in embeddings {
        embedding
            .lower(&Op::new("RngBitGenerator").attr("shape", [size]), &block, &[key], location)
            .unwrap();
    }
    let text = module.as_operation().to_string();
    assert!(text.contains("randhlo_bits_1"), "{text}");
}

#[test]
fn a_rule_from_another_crate_draws_the_same_stream_in_both_modes() {
    let mut registry = Registry::new();
    registry.register(custom_rule::rule()).unwrap();
    let (op, inputs) = (Op::new("Jitter"), [array("3x5xf32=10"), Array::key(1)]);
    let (words, key) = draw(&op, &inputs[1], &[3, 5], 32);
    let y = words.into_iter().map(|word| 9 + 2 * (word >> 31));
    let expected = [Array::from_numbers(inputs[0].ty().clone(), y).unwrap(), key];
    for emit in MODES {
        let lowered = randhlo::lower(&registry, &op.clone().emit(emit), &[inputs[0].ty().clone()]);
        assert_eq!(
            CLIENT.compile(lowered.unwrap().text()).unwrap().run(&inputs).unwrap(),
            expected
        );
    }
}

#[test]
fn a_faulty_rule_is_blamed() {
    type Lower = for<'b> fn(&Call<'b>) -> Result<Results<'b>>;
    fn bits<'b>((bits, key): (Tensor<'b>, Key<'b>)) -> Results<'b> {
        results![bits, key]
    }
    let unary = |name| Signature::new(name, "").operand("x", DType::ARITHMETIC, "").result("y", "");
    let identity: Lower = |op| Ok(results![op.operand("x")?]);
    let rules: [(Signature, Lower); 11] = [
        (unary("Dropout"), identity),
        (unary("Two words"), identity),
        (unary("Repeated").result("y", ""), identity),
        (unary("KeyFirst").draws().result("z", ""), identity),
        (unary("TooFewResults").result("z", ""), identity),
        (unary("Misspelt"), |op| Ok(results![op.operand("z")?])),
        (unary("IllTyped"), |op| {
            Ok(results![op.operand("x")? + op.operand("x")?.cast(DType::F16)])
        }),
        (unary("KeyLost").draws(), |op| Ok(results![op.key()?, op.operand("x")?])),
        (unary("FloatBits").draws(), |op| Ok(bits(op.key()?.bits(&[4], DType::F32)))),
        (unary("TooMany").draws(), |op| Ok(bits(op.key()?.bits(&[1 << 40; 2], DType::U8)))),
        (unary("DrawsTwice").draws(), |op| Ok(results![op.key()?, op.key()?])),
    ];
    let report = |(signature, lower): (Signature, Lower)| {
        let (mut registry, op) = (Registry::standard(), Op::new(signature.name()));
        let outcome = registry.register(Rule::new(signature, lower));
        let outcome = outcome.and_then(|()| randhlo::lower(&registry, &op, &["4xf32".parse()?]));
        let error = outcome.unwrap_err();
        format!("{:?}: {error}\n", error.kind())
    };
    snapshot("faulty_rules", &rules.map(report).concat());
}

#[test]
fn lowering_gives_the_same_text_on_any_thread() {
    let text =
        || Case::new("Dropout 9x70xbf16 drop_prob=0.3 mask=packed").lower(Emit::Fused).unwrap();
    let threads = [(); 4].map(|()| std::thread::spawn(text));
    assert!(threads.into_iter().all(|thread| thread.join().unwrap() == text()));
}
