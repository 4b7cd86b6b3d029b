//! Damaged input gives an error or a legal module, and never a crash.

use super::{mlir, sample, sample_path, samples::NAMES};
use crate::support::REGISTRY;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use randhlo::{ErrorKind, LegalizeOptions, Op, TensorType, Value, host::Philox};

const ROUNDS: usize = 250;
/// Words that mean something to MLIR or to a rule.
const WORDS: &str = r#"0 1 -1 7 0.5 1e400 4294967296 99999999999999999999999999999999999999999 ? * x f32 bf16 i1
    ui64 si8 index complex<f32> tuple<> "" "\FF" "\00" [] [[1]] {} () unit true é @main @stub %0 %arg0 %1#1
    dense<1> array<i8> tensor<f32> tensor<0xf32> tensor<*xf32> !stablehlo.token loc(unknown) , < > ( ) { } ""#;

/// The runs of letters and digits, and each other character.
fn pieces(text: &str) -> Vec<&[u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.%@#".contains(byte);
    text.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)).collect()
}

fn mutate(text: &str, random: &mut Philox) -> Vec<u8> {
    let mut parts = match random.random_range(0..4) {
        0 => text.split_inclusive('\n').map(str::as_bytes).collect(),
        _ => pieces(text),
    };
    let words: Vec<_> = WORDS.split_whitespace().map(str::as_bytes).collect();
    let (at, other) = (random.random_range(0..parts.len()), random.random_range(0..parts.len()));
    let (old, new) = (parts[at], *words.choose(random).unwrap());
    match random.random_range(0..7) {
        0 => drop(parts.remove(at)),
        1 => parts.swap(at, other),
        2 => parts.insert(at, parts[other]),
        3 => parts[at] = new,
        // Changing a word everywhere keeps the module consistent, so it gets past the parser.
        4 | 5 => parts.iter_mut().filter(|part| **part == old).for_each(|part| *part = new),
        _ => {
            let new = parts[other];
            parts.iter_mut().filter(|part| **part == old).for_each(|part| *part = new);
        }
    }
    parts.concat()
}

/// Whether the source was accepted. The quick "Python" keeps a mutant from starting the real one.
fn survives(source: &[u8], python: Option<&str>) -> bool {
    let options = LegalizeOptions::default().file_name("m.mlir");
    let options = python.into_iter().fold(options, LegalizeOptions::python);
    let shown = String::from_utf8_lossy(source);
    match randhlo::legalize(&REGISTRY, source, &options) {
        // MLIR reads a function with an empty name, but cannot print it.
        Ok(legal) if legal.text().contains("<<INVALID EMPTY SYMBOL>>") => true,
        Ok(legal) => {
            let again = randhlo::legalize(&REGISTRY, legal.text(), &options);
            let again = again.unwrap_or_else(|error| panic!("{error} after\n{shown}"));
            assert_eq!(again.text(), legal.text(), "after\n{shown}");
            true
        }
        Err(error) => {
            let message = error.to_string();
            let is_clear = error.kind() != ErrorKind::Bug && !message.contains('\n');
            assert!(is_clear && message.contains("m.mlir"), "{message} for\n{shown}");
            false
        }
    }
}

#[test]
fn of_generic_text() {
    let mut sources: Vec<_> = NAMES.map(|name| sample(&format!("{name}.generic.mlir"))).into();
    // The scan again, with a draw that has no key, and with a loop that stock MLIR cannot verify.
    let draw = r#"%d = "randhlo.RngBitGenerator"() {shape = [2]} : () -> tensor<2xui32>"#;
    let keyless = sources[2].replace("%0:3 =", &format!("{draw}\n%0:3 ="));
    let hidden = format!(
        r#"{draw}
        "stablehlo.case"(%1) ({{
          %c:2 = "func.call"(%arg2, %arg3) <{{callee = @closed_call}}> : (tensor<3x5xbf16>, $key) -> (tensor<3x5xbf16>, $key)
          "stablehlo.return"() : () -> ()
        }}) : ($int) -> ()
        %7 ="#
    );
    sources.extend([
        keyless.replace("%7 =", &mlir(&hidden)),
        keyless,
        sample("one-branch-case.mlir"),
    ]);

    let mut random = Philox::seed_from_u64(2011);
    for source in sources {
        assert!(survives(source.as_bytes(), None));
        let mutants = (0..ROUNDS).map(|_| mutate(&source, &mut random));
        let accepted = mutants.filter(|mutant| survives(mutant, Some("false"))).count();
        assert!((ROUNDS / 50..ROUNDS).contains(&accepted), "{accepted} were accepted");
    }
}

#[test]
fn of_pretty_text_and_bytecode() {
    let mut random = Philox::seed_from_u64(2011);
    let mut mutants: Vec<_> =
        NAMES.map(|name| mutate(&sample(&format!("{name}.mlir")), &mut random)).into();
    for name in ["jax-bytecode.mlirbc", "jax-portable.mlirbc"].repeat(4) {
        let mut bytes = std::fs::read(sample_path(name)).unwrap();
        let at = random.random_range(4..bytes.len());
        bytes[at] = random.random();
        mutants.push(bytes);
    }
    let refused = mutants.iter().filter(|mutant| !survives(mutant, None)).count();
    assert!(refused >= mutants.len() / 2, "{refused} were refused");
}

#[test]
fn of_types_and_attribute_values() {
    let types = ["4x8xf32", "tensor<2x3xbf16>", "f32[4, 8]", "float32[]", "2x2xi32"];
    let values = ["0.25", "[4,8]", "4x8", "[[0],[0,1]]", "philox", "true", "-1", "ui8"];
    let mut random = Philox::seed_from_u64(2011);
    let signatures: Vec<_> = REGISTRY.signatures().collect();
    let mut lowered = 0;
    for _ in 0..2000 {
        let signature = *signatures.choose(&mut random).unwrap();
        let mut text = |choices: &[&str]| {
            let choice = *choices.choose(&mut random).unwrap();
            let bytes = if random.random() { mutate(choice, &mut random) } else { choice.into() };
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let operands: Result<Vec<TensorType>, _> =
            signature.operands().iter().map(|_| text(&types).parse()).collect();
        let mut op = Ok(Op::new(signature.name()));
        for attribute in signature.attributes().iter().filter(|it| it.default.is_none()) {
            let value = text(&values).parse::<Value>();
            op = op.and_then(|op| Ok(op.attr(attribute.name, value?)));
        }
        match op.and_then(|op| randhlo::lower(&REGISTRY, &op, &operands?)) {
            Ok(_) => lowered += 1,
            Err(error) => assert_ne!(error.kind(), ErrorKind::Bug, "{error}"),
        }
    }
    assert!(lowered > 0);
}
