//! `keep`: an op stays a composite, and the module still runs.

use crate::support::{CLIENT, Case, REGISTRY, all_known_cases, every, lower, run, snapshot};
use randhlo::{Array, Emit, LegalizeOptions, Op, Target};

fn legalized(source: &str, options: LegalizeOptions) -> String {
    randhlo::legalize(&REGISTRY, source, &options).unwrap().into_text()
}

#[test]
fn a_kept_op_has_every_attribute_written_out() {
    let mut case = Case::new("CacheRead 2x4xf32 i32");
    case.op = case.op.keep(["CacheRead"]);
    snapshot("kept_cache_read", case.lower(Emit::Fused).unwrap().text());
    let op = Op::new("Dropout").keep(["all"]);
    let text = lower(&op, &["4xf32=1".parse().unwrap(), "f32=0.5".parse().unwrap(), Array::key(0)]);
    let attributes = r#"{algorithm = "three_fry", batch_dims = 0 : i64, broadcast_dims = [], drop_prob = "operand", mask = "bytes", random_bits = 32 : i64, sharded = true, training = true}"#;
    assert!(text.text().contains(attributes), "{}", text.text());
}

/// A composite is a placeholder too, so legalizing it reads its attributes back.
#[test]
fn a_composite_says_all_that_its_decomposition_does() {
    for line in every(12, all_known_cases()) {
        let case = Case::new(&line);
        let (kept, inputs) = (case.op.clone().keep(["all"]), case.inputs());
        let again = legalized(lower(&kept, &inputs).text(), LegalizeOptions::default());
        assert!(!again.contains("stablehlo.composite"));
        assert_eq!(
            CLIENT.compile(again).unwrap().run(&inputs).unwrap(),
            run(&kept, &inputs),
            "{line}"
        );
    }
}

const KEYLESS: &str = r#"func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
    %a = "randhlo.Dropout"(%x) {drop_prob = 0.5, mask = "none", mhlo.sharding = "{replicated}"} : (tensor<8xf32>) -> tensor<8xf32>
    %b = "randhlo.Dropout"(%a) {drop_prob = 0.5, mask = "none"} : (tensor<8xf32>) -> tensor<8xf32>
    %c = "randhlo.Normal"(%b, %x) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    return %c : tensor<8xf32>
}"#;

#[test]
fn each_kept_placeholder_becomes_a_composite_in_its_place_with_the_key_threaded() {
    let options = LegalizeOptions::default().keep(["Dropout"]);
    let kept = legalized(KEYLESS, options.clone());
    let main = kept.split("func.func").nth(1).unwrap();
    assert_eq!(main.matches("name = \"randhlo.Dropout\"").count(), 2, "{main}");
    assert!(main.contains("call @randhlo_Normal") && main.contains("mhlo.sharding"), "{main}");
    let inputs = ["8xf32=1".parse().unwrap(), Array::key(3)];
    let texts =
        [legalized(&kept, options), kept.clone(), legalized(KEYLESS, LegalizeOptions::default())];
    let [again, kept, plain] =
        texts.map(|text| CLIENT.compile(text).unwrap().run(&inputs).unwrap());
    assert_eq!((&kept, &again), (&plain, &plain));
}

#[test]
fn a_backend_may_keep_its_own_generator() {
    let native = Op::new("Gumbel").attr("shape", 4).target(Target::Portable).emit(Emit::Native);
    let kept = native.clone().keep(["rng_bit_generator"]);
    assert!(native.ignores_emit() && !kept.ignores_emit());
    let (key, generator) = ([Array::key(1)], "stablehlo.rng_bit_generator");
    let source = lower(&kept, &key).text().to_owned();
    assert!(source.contains(generator));
    assert_eq!(run(&kept, &key), run(&native, &key));

    let portable = LegalizeOptions::default().target(Target::Portable);
    assert!(legalized(&source, portable.clone().keep(["rng_bit_generator"])).contains(generator));
    assert!(!legalized(&source, portable).contains(generator));
    assert!(
        !legalized(&source, LegalizeOptions::default().without(["rng_bit_generator"]))
            .contains(generator)
    );
}

#[test]
fn an_unknown_op_lists_the_known_ones_even_where_nothing_is_lowered() {
    let options = LegalizeOptions::default().keep(["Dropuot"]);
    let error = randhlo::legalize(&REGISTRY, "module {}", &options).unwrap_err().to_string();
    assert!(
        error.contains("`Dropuot`") && error.contains("all, rng_bit_generator, Dropout,"),
        "{error}"
    );
}
