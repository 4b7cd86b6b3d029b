//! `randhlo legalize`, `randhlo run FILE` and `--pretty`.

use super::{legalize, mlir, run, sample, sample_path};
use crate::support::array;
use randhlo::Array;
use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

/// The words of `line` are the arguments, and the samples are in the working directory.
fn randhlo(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_randhlo"));
    command.args(line.split_whitespace()).current_dir(sample_path(""));
    command
}

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn fails(command: &mut Command, part: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{stderr}");
    assert!(stderr.contains(part), "{stderr}");
}

#[test]
fn legalize_reads_a_file_or_stdin_and_can_write_over_its_input() {
    let name = "dropout-composite.generic.mlir";
    let expected = legalize(sample(name));
    assert_eq!(succeeds(&mut randhlo(&format!("legalize {name}"))), expected);
    assert_eq!(
        succeeds(randhlo("legalize -").stdin(File::open(sample_path(name)).unwrap())),
        expected
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a \"quoted\" name.mlir");
    fs::write(&path, sample("dropout-composite.mlir")).unwrap();
    assert_eq!(succeeds(randhlo("legalize").arg(&path).arg("-o").arg(&path)), "");
    assert_eq!(fs::read_to_string(&path).unwrap(), expected);
}

#[test]
fn a_failure_prints_nothing_and_keeps_the_output_file() {
    let folder = tempfile::tempdir().unwrap();
    let (output, huge) = (folder.path().join("out.mlir"), folder.path().join("huge.mlir"));
    fs::write(&output, "earlier").unwrap();
    File::create(&huge).unwrap().set_len(1 << 40).unwrap();
    let cases = [
        (
            "--prefix rand one-branch-case.mlir",
            "one-branch-case.mlir:4:17: unknown op `hlo.Dropout`",
        ),
        ("missing.mlir", "cannot read missing.mlir: No such file"),
        (".", "cannot read .: Is a directory"),
        ("-", "<stdin>: it is empty"),
    ];
    for (arguments, part) in cases {
        fails(randhlo(&format!("legalize {arguments} -o")).arg(&output), part);
    }
    fails(randhlo("legalize").arg(huge).arg("-o").arg(&output), "larger than the limit of 1 GiB");
    assert_eq!(fs::read_to_string(output).unwrap(), "earlier");
}

#[test]
fn pretty_output_is_stablehlos_own_form_and_runs_the_same() {
    let inputs = [array("2x4xf32=1"), Array::key(2)];
    for line in ["lower Dropout 2x4xf32 --attr drop_prob=0.25", "legalize dropout-composite.mlir"] {
        let generic = succeeds(&mut randhlo(line));
        let pretty = succeeds(randhlo(line).arg("--pretty"));
        assert!(pretty.contains("= stablehlo.add %") && !pretty.contains("\"stablehlo.add\""));
        assert_eq!(run(&pretty, &inputs), run(&generic, &inputs));
    }
}

/// With nothing in its environment but `folder` as its home and its PATH.
fn isolated(line: &str, folder: &Path) -> Command {
    let mut command = randhlo(line);
    command.env_clear().env("HOME", folder).env("PATH", folder);
    command
}

#[test]
fn without_stablehlos_tools_it_says_what_the_file_is_and_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let advice = "takes StableHLO's own tools; run `python3 -m pip install jaxlib`";
    for (line, what) in [
        ("legalize dropout-composite.mlir", "in pretty form, reading it"),
        ("legalize jax-portable.mlirbc", "bytecode or a portable artifact, and reading it"),
        ("lower RngBitGenerator --attr shape=2 --pretty", "printing the pretty form"),
    ] {
        fails(&mut isolated(line, folder.path()), &format!("{what} {advice}"));
    }
    let generic = || isolated("legalize dropout-composite.generic.mlir", folder.path());
    succeeds(&mut generic());
    fails(generic().args(["--format", "hlo"]), "writing HLO takes jaxlib");

    let slip = folder.path().join("slip.mlir");
    fs::write(&slip, "module {\n  ]").unwrap();
    fails(isolated("legalize", folder.path()).arg(slip), "slip.mlir:1:9: expected operation name");
}

#[test]
fn tools_are_found_on_path() {
    let python = dirs::data_dir().unwrap().join("randhlo/venv/bin/python");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/legalize/source/convert.py");
    let (line, expected) =
        ("legalize dropout-composite.mlir", legalize(sample("dropout-composite.mlir")));

    let folder = tempfile::tempdir().unwrap();
    let put = |name: &str, arguments: &str| {
        let path = folder.path().join(name);
        fs::write(&path, format!("#!/bin/sh\nexec \"$REAL\" {arguments} \"$@\"\n")).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    };
    let command = || {
        let mut command = isolated(line, folder.path());
        command.env("REAL", &python).env("SCRIPT", &script);
        command
    };
    // `-S` hides jaxlib, so the search must go on.
    put("python3", "-S");
    put("stablehlo-opt", "\"$SCRIPT\"");
    assert_eq!(succeeds(&mut command()), expected);
    fs::remove_file(folder.path().join("stablehlo-opt")).unwrap();
    put("python3", "");
    assert_eq!(succeeds(&mut command()), expected);
}

#[test]
fn bytecode_from_stock_mlir_is_read() {
    let tools = Path::new(env!("MLIR_SYS_220_PREFIX")).join("bin");
    let (folder, name) = (tempfile::tempdir().unwrap(), "dropout-composite.generic.mlir");
    let bytecode = folder.path().join("stock.mlirbc");
    let mut write = Command::new(tools.join("mlir-opt"));
    write.args(["--allow-unregistered-dialect", "--emit-bytecode"]).arg(sample_path(name));
    succeeds(write.arg("-o").arg(&bytecode));

    let inputs = [array("2x4xf32=1"), Array::key(2)];
    let expected = run(&legalize(sample(name)), &inputs);
    assert_eq!(run(&succeeds(randhlo("legalize").arg(&bytecode)), &inputs), expected);
}

#[test]
fn hlo_is_written_as_xlas_own_proto() {
    const READ: &str = "import sys; from jaxlib import xla_client
print(xla_client.XlaComputation(open(sys.argv[1], 'rb').read()).program_shape())";
    let file = tempfile::NamedTempFile::new().unwrap();
    for (line, shape) in [
        ("lower DropoutBackward 4xf32 4xui8 --attr drop_prob=0.5", "-> f32[4]"),
        ("legalize torch-mlir-linear-dropout.mlir", "-> (f32[2,3], s32[2,2])"),
    ] {
        succeeds(randhlo(line).args(["--format", "hlo", "-o"]).arg(file.path()));
        let mut python = Command::new(dirs::data_dir().unwrap().join("randhlo/venv/bin/python"));
        let printed = succeeds(python.args(["-c", READ]).arg(file.path()));
        assert!(printed.trim_end().ends_with(shape), "{printed}");
        fails(randhlo(line).args(["--format", "hlo", "--pretty"]), "--pretty is for MLIR text");
    }
}

#[test]
fn the_generator_is_expanded_on_request_and_for_portable() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.mlir");
    let source = r#"func.func @main(%key: tensor<2xui64>) -> $bits {
        %r:2 = "stablehlo.rng_bit_generator"(%key) {rng_algorithm = #stablehlo<rng_algorithm DEFAULT>}
          : (tensor<2xui64>) -> (tensor<2xui64>, $bits)
        return %r#1 : $bits
    }"#;
    fs::write(&path, mlir(source)).unwrap();
    let key = [array("2xui64=1,2")];
    for (flags, stays) in [("", true), ("--expand-rng", false), ("--target portable", false)] {
        let legal = succeeds(randhlo(&format!("legalize {flags}")).arg(&path));
        assert_eq!(legal.contains("stablehlo.rng_bit_generator"), stays, "{flags}");
        assert_eq!(run(&legal, &key), run(&mlir(source), &key));
    }
}

#[test]
fn run_takes_a_shard_map_over_one_device() {
    let values = |line| succeeds(&mut randhlo(line)).lines().skip(1).take(2).collect::<String>();
    assert_eq!(
        values("run one-device-shard-map.mlir 2x4xf32=1 --seed 42"),
        values("run Dropout 2x4xf32=1 --attr drop_prob=0.25 --seed 42")
    );
}

#[test]
fn run_feeds_the_key_back() {
    let as_op =
        succeeds(&mut randhlo("run Dropout 8xf32=1 --attr drop_prob=0.5 --seed 7 --steps 3"));
    let (y, key) = (as_op.lines().nth(1).unwrap(), &as_op[as_op.find("key:").unwrap()..]);
    assert!(key.contains("[12,  0]"), "{key}");
    for key_words in ["--seed 7", "2x2xi32=7,0,0,0"] {
        let line = format!("run one-branch-case.mlir 8xf32=1 {key_words} --steps 3");
        assert_eq!(succeeds(&mut randhlo(&line)), format!("result0: 8xf32\n{y}\n{key}"));
    }
}

#[test]
fn run_names_results_as_the_module_does() {
    let printed = succeeds(&mut randhlo("run legacy-rng-uniform.mlir f32=0 f32=1"));
    let names: Vec<_> = printed.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!(names, ["result[0]: 2x3xf32", "result[1]: 2x3xf32", "key: 2x2xi32"]);
}

#[test]
fn run_checks_the_inputs_against_main() {
    let cases = [
        ("", "@main takes (8xf32, 2x2xi32), where --seed can stand for the last, got 0 inputs"),
        ("8xf16=1", "argument 0 of @main is 8xf32, got `8xf16`"),
        ("8xf32=1 2x2xi32=0 --seed 1", "both as an input and by --seed"),
        ("8xf32=1 --attr drop_prob=0.1", "--attr is for an op"),
    ];
    for (arguments, part) in cases {
        fails(&mut randhlo(&format!("run one-branch-case.mlir {arguments}")), part);
    }
    fails(&mut randhlo("run jax-shard-map.mlir 4x8xf32=1"), "`run` uses one device");
    fails(&mut randhlo("run missing.mlir"), "cannot read missing.mlir");
}

#[test]
fn run_refuses_what_would_crash_xla() {
    let function = |name: &str, body: &str| {
        format!("func.func {name}(%x: $x) -> $x {{\n{body}\nreturn %r : $x\n}}\n")
    };
    let call = |name: &str| format!("%r = func.call {name}(%x) : ($x) -> $x");
    let negate = r#"%r = "stablehlo.negate"(%x) : ($x) -> $x"#;
    let chain = |depth: usize| {
        let link = |at| function(&format!("private @f{at}"), &call(&format!("@f{}", at + 1)));
        function("@main", &call("@f1"))
            + &(1..depth).map(link).collect::<String>()
            + &function(&format!("private @f{depth}"), negate)
    };
    let draw_in_a_map = r#"
        %r = "stablehlo.map"(%x) ({ ^bb0(%a: tensor<f32>):
          %key = "stablehlo.constant"() {value = dense<0> : $key} : () -> $key
          %u:2 = "randhlo.Uniform"(%key) {shape = []} : ($key) -> (tensor<f32>, $key)
          "stablehlo.return"(%u#0) : (tensor<f32>) -> ()
        }) {dimensions = array<i64: 0>} : ($x) -> $x"#;
    let cases = [
        (function("@main", &call("@main")), "m.mlir:2:6: `@main` is recursive"),
        (function("@main", &call("@f")) + "func.func private @f($x) -> $x", "`@f` has no body"),
        (function("private @main", negate), "@main must be public"),
        (function("@main", draw_in_a_map), "m.mlir:5:18: XLA cannot draw inside `stablehlo.map`"),
        (chain(1001), "calls nest deeper than the limit of 1000"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let run_text = |text: &str| {
        fs::write(folder.path().join("m.mlir"), mlir(text)).unwrap();
        let mut command = randhlo("run m.mlir 8xf32=1");
        command.current_dir(folder.path());
        command
    };
    for (text, part) in cases {
        fails(&mut run_text(&text), part);
    }
    assert!(succeeds(&mut run_text(&chain(1000))).contains("[-1, -1,"));
}

#[test]
fn a_module_says_its_target_and_a_more_general_one_warns() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.mlir");
    let stderr = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    for (flag, target, warns_for) in [
        ("", "xla-cpu", &["xla-gpu", "portable"][..]),
        ("--target xla-gpu", "xla-gpu", &["portable"]),
        ("--target portable", "portable", &[]),
    ] {
        for line in ["legalize one-branch-case.mlir", "lower Dropout 8xf32 --attr drop_prob=0.5"] {
            let text = succeeds(&mut randhlo(&format!("{line} {flag}")));
            assert!(text.contains(&format!("lowering.target = \"{target}\"")), "{text}");
            fs::write(&path, text).unwrap();
        }
        let warning = format!("m.mlir was already lowered for {target}");
        for in_use in ["xla-cpu", "xla-gpu", "portable"] {
            for (verb, inputs) in [("legalize", &[][..]), ("run", &["8xf32=1"])] {
                let said = stderr(randhlo(verb).arg(&path).args(inputs).args(["--target", in_use]));
                assert_eq!(said.contains(&warning), warns_for.contains(&in_use), "{said}");
            }
        }
    }
}
