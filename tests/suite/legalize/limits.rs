//! Sources at and past the limits, on a test thread's small stack.

use super::{attempt, legalize, main_of};
use randhlo::{ErrorKind, LegalizeOptions};

const DEPTH: usize = LegalizeOptions::MAX_DEPTH;

fn with_attribute(aliases: &str, value: &str) -> String {
    format!("{aliases}\nmodule attributes {{a.b = {value}}} {{}}")
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

/// `count` aliases, each `link` with the one before it for `$`.
fn chain(first: &str, link: &str, count: usize) -> String {
    let next = |index| format!("#a{index} = {}\n", link.replace('$', &format!("#a{}", index - 1)));
    format!("#a0 = {first}\n{}", (1..=count).map(next).collect::<String>())
}

#[test]
fn past_a_limit_is_refused() {
    let cases = [
        (with_attribute("", &nested("[", "", "]", DEPTH)), "nests deeper"),
        (with_attribute("", &nested("tuple<", "", ">", 100_000)), "nests deeper"),
        (with_attribute("", &nested("(() -> ", "i1", ")", 100_000)), "nests deeper"),
        (nested("module {", "", "}", 100_000), "nests deeper"),
        (nested("\"a.b\"() ({", "", "}) : () -> ()", 100_000), "nests deeper"),
        (with_attribute(&chain("1", "[$]", 5000), "#a5000"), "nests deeper"),
        (chain("loc(unknown)", "loc(\"f\"($))", 5000) + "module {} loc(#a5000)", "nests deeper"),
        (with_attribute(&chain("1", "[$, $]", 80), "#a80"), "aliases expand"),
        (
            with_attribute("", &format!("affine_map<(d) -> ({}d)>", "-".repeat(1 << 20))),
            "affine map",
        ),
    ];
    for (source, part) in cases {
        let error = attempt(source).map(drop).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(part), "{error}");
    }
    // Pages of zeros cost nothing until they are read.
    let error = attempt(vec![0; LegalizeOptions::MAX_BYTES + 1]).map(drop).unwrap_err();
    assert_eq!(error.to_string(), "m.mlir: the module is larger than the limit of 1 GiB");
}

#[test]
fn up_to_a_limit_is_read() {
    let brackets = "[".repeat(2 * DEPTH);
    let sources = [
        with_attribute("", &nested("[", "", "]", DEPTH - 1)),
        with_attribute(&format!("// {brackets}"), &format!("\"\\\"{brackets}\"")),
        with_attribute(
            "",
            &format!("[{}]", ["affine_set<(d) : (d >= 0, d <= 9)>"; DEPTH].join(", ")),
        ),
        with_attribute("", &format!("affine_map<(d) -> ({}d)>", "-".repeat(9000))),
        chain("loc(unknown)", "loc(callsite($ at $))", 900) + "module {} loc(#a900)",
    ];
    for source in sources {
        assert!(legalize(source).contains("module"));
    }
}

#[test]
fn a_key_passes_through_the_deepest_branches() {
    let draw = r#"%d = "randhlo.RngBitGenerator"() {shape = [4]} : () -> $bits"#;
    let close = "\n\"stablehlo.return\"() : () -> () }) : ($x) -> ()";
    let cases = nested("\"stablehlo.case\"(%x) ({\n", draw, close, DEPTH / 2 - 3);
    let legal = legalize(main_of(&format!("{cases}\n%r = \"my.op\"() : () -> $x")));
    assert_eq!(legal.matches("}) : (tensor<8xf32>) -> tensor<2x2xi32>").count(), DEPTH / 2 - 3);
}
