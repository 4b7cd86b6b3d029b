//! 64-bit indices on the targets that compute them as two words.

use crate::support::{CLIENT, array};
use randhlo::{
    DType, Lowered, Op, Registry, Target,
    rules::{Rule, Signature, results},
};

/// `table[index]`, with the index given as its two words.
fn lower_take(table: &str, target: Target) -> randhlo::Result<Lowered> {
    let signature = Signature::new("Take", "").operand("table", DType::ARITHMETIC, "");
    let take = Rule::new(signature.operand("words", DType::ARITHMETIC, "").result("y", ""), |op| {
        Ok(results![op.operand("table")?.take(op.operand("words")?.bitcast(DType::U64))])
    });
    let mut registry = Registry::new();
    registry.register(take)?;
    randhlo::lower(
        &registry,
        &Op::new("Take").target(target),
        &[table.parse()?, "4x2xui32".parse()?],
    )
}

#[test]
fn an_unsigned_index_past_the_end_is_clamped_to_the_end() {
    let inputs = [array("3xi8=5,6,7"), array("4x2xui32=1,0, 2147483648,0, 0,1, 0,2147483648")];
    for target in [Target::XlaGpu, Target::Portable] {
        let executable = CLIENT.compile(lower_take("3xi8", target).unwrap().text()).unwrap();
        assert_eq!(executable.run(&inputs).unwrap(), [array("4xi8=6,7,7,7")], "{target}");
    }
}

#[test]
fn an_index_into_a_long_axis_keeps_its_high_word() {
    let lowered = lower_take("4294967296xi8", Target::XlaGpu).unwrap();
    let gather = lowered.text().lines().find(|line| line.contains("stablehlo.gather")).unwrap();
    assert!(gather.contains("4x1xui64"), "{gather}");
    let error = lower_take("4294967296xi8", Target::Portable).unwrap_err();
    assert!(error.to_string().contains("needs `ui64`"), "{error}");
}
