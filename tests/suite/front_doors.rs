//! Every op of the registry, through each way in, against the library's `lower`.

use crate::support::{CLIENT, Case, REGISTRY, known_cases, run};
use randhlo::{Array, Emit, LegalizeOptions, TensorType};
use std::process::Command;

#[test]
fn every_op_is_at_every_front_door() {
    for name in REGISTRY.signatures().map(|signature| signature.name()) {
        let is_small = |line: &String| {
            Case::new(line)
                .lower(Emit::Fused)
                .unwrap()
                .results()
                .iter()
                .all(|(_, ty)| ty.size() <= 1000)
        };
        check(
            &known_cases(name)
                .find(is_small)
                .unwrap_or_else(|| panic!("{name} has no known answer")),
        );
    }
}

/// Puts a case through `randhlo lower`, `randhlo run` and `legalize`.
fn check(line: &str) {
    let case = Case::new(line);
    let (lowered, results) = (case.lower(Emit::Fused).unwrap(), run(&case.op, &case.inputs()));
    let (inputs, attributes): (Vec<_>, Vec<_>) =
        line.split(' ').skip(1).partition(|word| word.parse::<Array>().is_ok());
    let cli = |command, operands: &[&str]| {
        let attributes = attributes.iter().flat_map(|attribute| ["--attr", attribute]);
        let mut cli = Command::new(env!("CARGO_BIN_EXE_randhlo"));
        let output = cli.args([command, case.op.name()]).args(operands).args(attributes).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };

    let types: Vec<_> = inputs.iter().map(|input| input.split('=').next().unwrap()).collect();
    assert_eq!(cli("lower", &types), lowered.text(), "{line}");

    let names = lowered.results().iter().map(|(name, _)| *name);
    let expected: Vec<_> = names.zip(results.clone()).collect();
    assert_eq!(printed_results(&cli("run", &inputs)), expected, "{line}");

    let module = placeholder(case.op.name(), &attributes, lowered.operands(), lowered.results());
    let legalized = randhlo::legalize(&REGISTRY, module, &LegalizeOptions::default()).unwrap();
    let executable = CLIENT.compile(legalized.text()).unwrap();
    assert_eq!(executable.run(&case.inputs()).unwrap(), results, "{line}");
}

/// Reads what `run` prints: for each result a line `name: type`, then its values, indented.
fn printed_results(output: &str) -> Vec<(&str, Array)> {
    let mut results: Vec<(_, String)> = vec![];
    for line in output.lines() {
        match line.split_once(": ") {
            Some((name, ty)) => results.push((name, format!("{ty}="))),
            None => results.last_mut().unwrap().1 += line,
        }
    }
    results.into_iter().map(|(name, literal)| (name, literal.parse().unwrap())).collect()
}

type Ports<'p> = &'p [(&'p str, TensorType)];

fn placeholder(op: &str, attributes: &[&str], operands: Ports, results: Ports) -> String {
    let list = |ports: Ports, item: fn(&str, &TensorType) -> String| {
        ports.iter().map(|(name, ty)| item(name, ty)).collect::<Vec<_>>().join(", ")
    };
    let [from, to] = [operands, results].map(|ports| list(ports, |_, ty| format!("tensor<{ty}>")));
    let arguments = list(operands, |name, ty| format!("%{name}: tensor<{ty}>"));
    let inputs = list(operands, |name, _| format!("%{name}"));
    let outputs = list(results, |name, _| format!("%new_{name}"));
    let quoted = |attribute: &&str| attribute.replacen('=', " = \"", 1) + "\"";
    let attributes = Vec::from_iter(attributes.iter().map(quoted)).join(", ");
    format!(
        r#"func.func @main({arguments}) -> ({to}) {{
             {outputs} = "stablehlo.custom_call"({inputs})
                 {{call_target_name = "randhlo.{op}", mhlo.backend_config = {{{attributes}}}}}
                 : ({from}) -> ({to})
             return {outputs} : {to}
           }}"#
    )
}
