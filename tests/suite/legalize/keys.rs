//! Draws without a key. In these modules `%b = STEP %a` is `b = 3a + fresh bits`, so the result
//! tells how many draws ran, and in which order.

use super::{legalize, legalize_with, line_with, mlir, run, verified};
use crate::{
    bits::reference::draw,
    support::{self, array},
};
use randhlo::{Array, LegalizeOptions, Op};

fn module(text: &str) -> String {
    let expand = |line: &str| match line.trim().split_once(" = STEP ") {
        None => format!("{line}\n"),
        Some((b, a)) => format!(
            r#"{b}_bits = "randhlo.RngBitGenerator"() {{shape = [4]}} : () -> $bits
               {b}_2 = "stablehlo.add"({a}, {a}) : ($bits, $bits) -> $bits
               {b}_3 = "stablehlo.add"({b}_2, {a}) : ($bits, $bits) -> $bits
               {b} = "stablehlo.add"({b}_3, {b}_bits) : ($bits, $bits) -> $bits
            "#
        ),
    };
    mlir(&text.lines().map(expand).collect::<String>())
}

/// Runs `@main(%a, %n)` for each `n`, which must take as many steps as is paired with it.
fn check(text: &str, cases: &[(i32, usize)]) {
    let legalized = legalize_with(module(text), &LegalizeOptions::default());
    assert!(legalized.added_key());
    let executable = support::CLIENT.compile(legalized.text()).unwrap();
    for &(n, steps) in cases {
        let (mut state, mut key) = ([1u32; 4], Array::key(9));
        let inputs = [array("4xui32=1"), Array::new(&[], &[n]).unwrap(), key.clone()];
        for _ in 0..steps {
            let bits;
            (bits, key) = draw(&Op::new("RngBitGenerator"), &key, &[4], 32);
            state =
                std::array::from_fn(|at| state[at].wrapping_mul(3).wrapping_add(bits[at] as u32));
        }
        let expected = [Array::new(&[4], &state).unwrap(), key];
        assert_eq!(executable.run(&inputs).unwrap(), expected, "n = {n}");
    }
}

#[test]
fn through_functions_called_from_several_places() {
    let text = r#"
        func.func private @inner(%a: $bits) -> $bits {
          %b = STEP %a
          return %b : $bits
        }
        func.func @main(%a: $bits {jax.buffer_donor = true}, %n: $int) -> ($bits {jax.result_info = "b"}) {
          %b = STEP %a
          %c = call @"outer one"(%b) : ($bits) -> $bits
          %d = call @inner(%c) {no_inline, res_attrs = [{a.b}]} : ($bits) -> $bits
          %e = call @quiet(%d) : ($bits) -> $bits
          return %e : $bits
        }
        func.func private @"outer one"(%a: $bits) -> $bits {
          %b = call @inner(%a) : ($bits) -> $bits
          %c = call @inner(%b) : ($bits) -> $bits
          return %c : $bits
        }
        func.func private @quiet(%a: $bits) -> $bits { return %a : $bits }"#;
    check(text, &[(0, 4)]);
    let legal = legalize(module(text));
    assert!(line_with(&legal, "@main").contains("tensor<4xui32> {jax.buffer_donor = true}"));
    assert!(line_with(&legal, "no_inline").contains("res_attrs = [{a.b}, {}]"));
    assert!(!line_with(&legal, "private @quiet").contains("2x2xi32"));
}

#[test]
fn through_nested_loops_and_branches() {
    let text = r#"
        func.func @main(%a: $bits, %n: $int) -> $bits {
          %zero = stablehlo.constant dense<0> : $int
          %one = stablehlo.constant dense<1> : $int
          %outer:2 = stablehlo.while(%i = %zero, %b = %a) : $int, $bits cond {
            %more = stablehlo.compare LT, %i, %n : ($int, $int) -> $flag
            stablehlo.return %more : $flag
          } do {
            %c = "stablehlo.case"(%i) ({
              %once = STEP %b
              stablehlo.return %once : $bits
            }, {
              stablehlo.return %b : $bits
            }, {
              %inner:2 = stablehlo.while(%j = %zero, %d = %b) : $int, $bits cond {
                %more = stablehlo.compare LT, %j, %i : ($int, $int) -> $flag
                stablehlo.return %more : $flag
              } do {
                %e = STEP %d
                %next = stablehlo.add %j, %one : $int
                stablehlo.return %next, %e : $int, $bits
              }
              stablehlo.return %inner#1 : $bits
            }) : ($int) -> $bits
            %next = stablehlo.add %i, %one : $int
            stablehlo.return %next, %c : $int, $bits
          }
          %any = stablehlo.compare GT, %n, %zero : ($int, $int) -> $flag
          %f = "stablehlo.if"(%any) ({
            %last = STEP %outer#1
            stablehlo.return %last : $bits
          }, {
            stablehlo.return %outer#1 : $bits
          }) : ($flag) -> $bits
          return %f : $bits
        }"#;
    check(text, &[(0, 0), (1, 2), (2, 2), (3, 4), (4, 7)]);
}

#[test]
fn through_a_one_branch_case_with_a_call_in_it() {
    let text = r#"
        func.func @main(%a: $bits {a.b}, %n: $int) -> $bits {
          %b = "stablehlo.case"(%n) ({
            %c = func.call @step(%a) {no_inline} : ($bits) -> $bits
            %d = STEP %c
            stablehlo.return %d : $bits
          }) : ($int) -> $bits
          return %b : $bits
        }
        func.func private @step(%a: $bits) -> $bits {
          %b = STEP %a
          return %b : $bits
        }"#;
    check(text, &[(0, 2)]);
    let legal = verified(&legalize(module(text)));
    assert!(line_with(&legal, "call @step").contains("no_inline"));
}

#[test]
fn a_loops_condition_draws_once_per_test() {
    let text = r#"
        func.func @main(%a: $bits, %n: $int) -> $bits {
          %zero = stablehlo.constant dense<0> : $int
          %one = stablehlo.constant dense<1> : $int
          %loop:2 = stablehlo.while(%i = %zero, %b = %a) : $int, $bits cond {
            %unused = STEP %b
            %more = stablehlo.compare LT, %i, %n : ($int, $int) -> $flag
            stablehlo.return %more : $flag
          } do {
            %c = STEP %b
            %next = stablehlo.add %i, %one : $int
            stablehlo.return %next, %c : $int, $bits
          }
          return %loop#1 : $bits
        }"#;
    let legal = legalize(module(text));
    for n in [0, 2] {
        let (mut state, mut key) = ([0u32; 4], Array::key(9));
        let got = run(&legal, &[array("4xui32=0"), array(&format!("i32={n}")), key.clone()]);
        for turn in 0..2 * n + 1 {
            let bits;
            (bits, key) = draw(&Op::new("RngBitGenerator"), &key, &[4], 32);
            if turn % 2 == 1 {
                state =
                    [0, 1, 2, 3].map(|at| state[at].wrapping_mul(3).wrapping_add(bits[at] as u32));
            }
        }
        assert_eq!(got, [Array::new(&[4], &state).unwrap(), key]);
    }
}

#[test]
fn recursive_and_public_functions_gain_a_key_and_others_do_not() {
    let text = module(
        r#"func.func @main(%a: $bits) -> $bits { return %a : $bits }
           func.func @even(%a: $bits) -> $bits {
             %b = call @odd(%a) : ($bits) -> $bits
             return %b : $bits
           }
           func.func private @odd(%a: $bits) -> $bits {
             %b = STEP %a
             %c = call @even(%b) : ($bits) -> $bits
             return %c : $bits
           }"#,
    );
    let legalized = legalize_with(text, &LegalizeOptions::default());
    assert!(!legalized.added_key());
    let legal = verified(legalized.text());
    let signature = mlir("(%arg0: $bits, %arg1: $key) -> ($bits, $key)");
    for name in ["func.func @even", "private @odd"] {
        assert!(line_with(&legal, name).contains(&signature), "{legal}");
    }
    assert!(line_with(&legal, "call @even").contains("(%3, %0#1)"), "{legal}");
}

#[test]
fn a_draw_with_its_own_key_leaves_the_added_one_alone() {
    let text = r#"
        func.func @main(%a: $bits, %n: $int) -> $bits {
          %own = "stablehlo.constant"() {value = dense<5> : $key} : () -> $key
          %other:2 = "randhlo.RngBitGenerator"(%own) {shape = [4]} : ($key) -> ($bits, $key)
          %b = STEP %a
          return %b : $bits
        }"#;
    check(text, &[(0, 1)]);
}

#[test]
fn shardings_grow_with_the_results() {
    let text = module(
        r#"sdy.mesh @mesh = <["x"=2]>
           func.func @main(%a: $bits, %n: $int) -> $bits {
             %b = "randhlo.RngBitGenerator"() {shape = [4], mhlo.sharding = "{devices=[2]0,1}"} : () -> $bits
             %c:2 = "stablehlo.case"(%n) ({
               %d = stablehlo.custom_call @randhlo.RngBitGenerator() {mhlo.backend_config = {shape = [4]},
                 sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>} : () -> $bits
               stablehlo.return %b, %d : $bits, $bits
             }) {mhlo.sharding = "{{maximal device=0}, {devices=[2]0,1}}"} : ($int) -> ($bits, $bits)
             return %c#1 : $bits
           }"#,
    );
    let legal = verified(&legalize(text));
    for sharding in [
        r#""{{devices=[2]0,1}, {replicated}}""#,
        r#""{{maximal device=0}, {devices=[2]0,1}, {replicated}}""#,
        r#"<[<@mesh, [{"x"}]>, <@mesh, [{}, {}]>]>"#,
    ] {
        line_with(&legal, sharding);
    }
}

#[test]
fn stateful_rng_is_the_sampler_on_its_two_operands() {
    let cases = [
        ("UNIFORM", "Uniform", "bf16", ["2", "3"]),
        ("UNIFORM", "RandInt", "i32", ["-5", "90"]),
        ("UNIFORM", "RandInt", "ui8", ["1", "200"]),
        ("NORMAL", "Normal", "f32", ["10", "2"]),
    ];
    for (distribution, rule, dtype, bounds) in cases {
        let (scalar, sample) = (format!("tensor<{dtype}>"), format!("tensor<2x3x{dtype}>"));
        let legal = legalize(format!(
            r#"func.func @main(%a: {scalar}, %b: {scalar}) -> {sample} {{
                 %shape = "stablehlo.constant"() {{value = dense<[2, 3]> : tensor<2xi64>}} : () -> tensor<2xi64>
                 %0 = "stablehlo.rng"(%a, %b, %shape) <{{rng_distribution = #stablehlo<rng_distribution {distribution}>}}>
                   : ({scalar}, {scalar}, tensor<2xi64>) -> {sample}
                 return %0 : {sample}
               }}"#
        ));
        assert!(!legal.contains("dense<[2, 3]>"), "{legal}");
        let [a, b] = bounds.map(|bound| array(&format!("{dtype}={bound}")));
        let inputs = [a, b, Array::key(4)];
        let op = Op::new(rule).attr("shape", [2, 3]).attr("dtype", dtype);
        assert_eq!(run(&legal, &inputs), support::run(&op, &inputs));
    }
}
