//! What every subject's tests share.

use proptest::test_runner::{Config, RngSeed};
use randhlo::{Array, Emit, Lowered, Op, Registry, Target, TensorType, Value, runtime::Client};
use std::sync::LazyLock;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::standard);
pub static CLIENT: LazyLock<Client> =
    LazyLock::new(|| Client::new().unwrap_or_else(|error| panic!("{error}")));

pub const MODES: [Emit; 2] = [Emit::Fused, Emit::Native];

/// An op and its inputs, written as on the command line without `--attr`:
/// `Dropout 4xf32=1 2xui64=1,2 drop_prob=0.5`. A word that starts with a type is an operand.
pub struct Case {
    pub op: Op,
    operands: Vec<String>,
}

impl Case {
    pub fn new(line: &str) -> Self {
        let mut words = line.split_whitespace();
        let mut case = Self { op: Op::new(words.next().unwrap()), operands: vec![] };
        for word in words {
            match word.split_once('=') {
                Some((name, value)) if name.parse::<TensorType>().is_err() => {
                    case.op = case.op.attr(name, value.parse::<Value>().unwrap());
                }
                _ => case.operands.push(word.to_owned()),
            }
        }
        case
    }

    pub fn inputs(&self) -> Vec<Array> {
        self.operands.iter().map(|literal| array(literal)).collect()
    }

    /// The operands may be bare types here.
    pub fn lower(&self, emit: Emit) -> randhlo::Result<Lowered> {
        let types = self.operands.iter().map(|operand| operand.split('=').next().unwrap().parse());
        randhlo::lower(
            &REGISTRY,
            &self.op.clone().emit(emit),
            &types.collect::<Result<Vec<_>, _>>()?,
        )
    }

    pub fn run(&self) -> Vec<Array> {
        run_both(&self.op, &self.inputs())
    }
}

/// The cases of `op` that have known answers. There an input's values repeat until it is full.
pub fn known_cases(op: &str) -> impl Iterator<Item = String> {
    let filled = |word: &str| match word
        .split_once('=')
        .map(|(ty, values)| (ty.parse::<TensorType>(), values))
    {
        Some((Ok(ty), values)) => {
            format!("{ty}={}", Vec::from_iter(values.split(',').cycle().take(ty.size())).join(","))
        }
        _ => word.to_owned(),
    };
    let lines = include_str!("../../plugin/python/randhlo/check/known_answers.txt").lines();
    let cases = lines.filter_map(|line| Some(line.split_once(" -> ")?.0));
    let own = cases.filter(move |case| case.split(' ').next() == Some(op));
    own.map(move |case| Vec::from_iter(case.split(' ').map(filled)).join(" "))
}

pub fn array(literal: &str) -> Array {
    literal.parse().unwrap()
}

/// `op` for the plugin's target, unless it names another than the default. So `RANDHLO_PJRT_PLUGIN`
/// runs the tests of values on a GPU.
pub fn for_plugin(op: &Op) -> Op {
    let is_default = op.chosen_target() == Target::default();
    op.clone().target(if is_default { CLIENT.target() } else { op.chosen_target() })
}

pub fn lower(op: &Op, inputs: &[Array]) -> Lowered {
    let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
    randhlo::lower(&REGISTRY, &for_plugin(op), &types).unwrap_or_else(|error| panic!("{error}"))
}

/// Lowers `op` in its own mode and runs it on PJRT. The key must be among `inputs`.
pub fn run(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let results =
        CLIENT.compile(lower(op, inputs).text()).and_then(|executable| executable.run(inputs));
    results.unwrap_or_else(|error| panic!("{op}: {error}"))
}

/// Runs `op` in both modes, which must give the same bits.
pub fn run_both(op: &Op, inputs: &[Array]) -> Vec<Array> {
    let [fused, native] = MODES.map(|emit| op.clone().emit(emit));
    let results = run(&fused, inputs);
    if lower(&fused, inputs) != lower(&native, inputs) {
        assert_eq!(results, run(&native, inputs), "fused and native differ for {op} on {inputs:?}");
    }
    results
}

/// Pins the case's IR in `snapshots/`, and holds both modes on PJRT to the host `reference`.
pub fn check(name: &str, line: &str, reference: impl Fn(&Op, &[Array]) -> Vec<Array>) {
    let case = Case::new(line);
    assert_eq!(case.run(), reference(&case.op, &case.inputs()), "{line}");
    snapshot_ir(name, line);
}

/// Pins the IR of each mode, or one IR if the modes agree.
pub fn snapshot_ir(name: &str, line: &str) {
    let [fused, native] = MODES.map(|emit| Case::new(line).lower(emit).unwrap());
    snapshot(name, &format!("// {line}\n{}", fused.text()));
    if native != fused {
        snapshot(&format!("{name}_native"), &format!("// {line}\n{}", native.text()));
    }
}

/// Pins the error that each line gives, one case per line.
pub fn snapshot_errors(name: &str, lines: &str) {
    let report = |line: &str| {
        let error = Case::new(line).lower(Emit::Fused).map(drop).expect_err(line);
        format!("{line}\n  {:?}: {error}\n", error.kind())
    };
    snapshot(name, &lines.trim().lines().map(str::trim).map(report).collect::<String>());
}

pub fn snapshot(name: &str, text: &str) {
    insta::with_settings!({
        snapshot_path => "../../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!(name, text);
    });
}

/// A table of cases: a test per row, each a [`check`] against `$reference`.
macro_rules! cases {
    ($reference:path; $($name:ident: $line:literal,)*) => {$(
        #[test]
        fn $name() {
            $crate::support::check(stringify!($name), $line, $reference);
        }
    )*};
}
pub(crate) use cases;

/// Every item in `./dev test all`, and else one in each `step`.
pub fn every<T>(step: usize, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    items.into_iter().step_by(if std::env::var_os("RANDHLO_TEST_ALL").is_some() { 1 } else { step })
}

/// The cases of every op that have known answers.
pub fn all_known_cases() -> impl Iterator<Item = String> {
    REGISTRY.signatures().flat_map(|signature| known_cases(signature.name()))
}

/// Property tests that try the same inputs on every run: all `cases` in `./dev test all`, and else
/// the first third of them.
pub fn seeded(cases: u32) -> Config {
    let is_exhaustive = std::env::var_os("RANDHLO_TEST_ALL").is_some();
    Config {
        cases: if is_exhaustive { cases } else { cases.div_ceil(3) },
        rng_seed: RngSeed::Fixed(2011),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}
