use crate::{in_repository, legalize, library_folder, stdout};
use randhlo::{Array, runtime::Client};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const LLVM: &str = env!("MLIR_SYS_220_PREFIX");

static PLUGIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = Command::new(in_repository("plugin/mlir-opt/build"));
    build.arg(Path::new(SCRATCH).join("plugins")).arg(library_folder().join("librandhlo_c.so"));
    stdout(build.env("MLIR_SYS_220_PREFIX", LLVM)).trim_end().into()
});

fn mlir_opt(pass: &str, file: &Path) -> Command {
    let mut command = Command::new(Path::new(LLVM).join("bin/mlir-opt"));
    command.env_remove("LD_LIBRARY_PATH").arg("--allow-unregistered-dialect");
    command.arg(format!("--load-pass-plugin={}", PLUGIN.display()));
    command.arg(format!("--pass-pipeline=builtin.module({pass})")).arg(file);
    command
}

fn scratch_file(name: &str, text: &str) -> PathBuf {
    let path = Path::new(SCRATCH).join(name);
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn every_sample_comes_out_as_from_the_library() {
    let files = fs::read_dir(in_repository("tests/data/modules")).unwrap();
    let mut samples: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    samples.retain(|path| path.to_string_lossy().ends_with(".generic.mlir"));
    assert!(!samples.is_empty());
    for sample in samples {
        let printed = stdout(&mut mlir_opt("randhlo-legalize", &sample));
        assert_eq!(printed.trim_end(), legalize(&sample).trim_end(), "{sample:?}");
    }
}

#[test]
fn it_takes_options_and_keeps_locations() {
    let file = scratch_file(
        "options.mlir",
        r#"func.func @main() -> tensor<4xui32> {
             %0 = "RngBitGenerator"() {shape = [4]} : () -> tensor<4xui32> loc("model.py":7:3)
             return %0 : tensor<4xui32>
           }"#,
    );
    let mut command = mlir_opt(r#"randhlo-legalize{prefix="" emit=native}"#, &file);
    let printed = stdout(command.args(["--mlir-print-debuginfo", "--mlir-print-local-scope"]));
    let call = printed.lines().find(|line| line.contains("call @randhlo_RngBitGenerator")).unwrap();
    assert!(call.ends_with(r#"loc("model.py":7:3)"#), "{call}");
    assert!(printed.contains("stablehlo.rng_bit_generator"), "{printed}");
}

#[test]
fn it_takes_a_target_and_expands_the_generator() {
    let file = scratch_file(
        "generator.mlir",
        r#"func.func @main(%state: tensor<2xui64>) -> tensor<4xui32> {
             %0:2 = "stablehlo.rng_bit_generator"(%state) {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>}
               : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
             return %0#1 : tensor<4xui32>
           }"#,
    );
    let pass = |options: &str| mlir_opt(&format!("randhlo-legalize{{{options}}}"), &file);
    assert!(stdout(&mut pass("target=xla-gpu")).contains("stablehlo.rng_bit_generator"));
    for (options, target) in
        [("target=xla-gpu expand-rng", "xla-gpu"), ("target=portable", "portable")]
    {
        let printed = stdout(&mut pass(options));
        assert!(!printed.contains("stablehlo.rng_bit_generator"), "{printed}");
        assert!(printed.contains(&format!(r#"lowering.target = "{target}""#)), "{printed}");
    }
    let kept = stdout(&mut pass("target=generic keep=rng_bit_generator"));
    assert!(kept.contains("stablehlo.rng_bit_generator"), "{kept}");
    assert!(!stdout(&mut pass("target=generic without=xor,not")).contains("stablehlo.xor"));
    let stderr = String::from_utf8(pass("target=tpu").output().unwrap().stderr).unwrap();
    assert!(stderr.contains("xla-cpu, xla-gpu, generic or portable"), "{stderr}");
}

#[test]
fn an_error_points_into_the_file() {
    let sample = in_repository("tests/data/modules/dropout-custom-call.generic.mlir");
    let text = fs::read_to_string(sample).unwrap().replace("2.500000e-01", "1.5");
    let file = scratch_file("bad.mlir", &text);
    let output = mlir_opt("randhlo-legalize", &file).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
    assert!(stderr.contains("bad.mlir:4:12: error: Dropout: `drop_prob` must"), "{stderr}");
}

#[test]
fn a_draw_in_a_one_branch_case_passes_the_hosts_verifier() {
    let file = in_repository("tests/data/modules/one-branch-case.mlir");
    let printed = stdout(&mut mlir_opt("randhlo-legalize", &file));
    let (client, inputs) = (Client::new().unwrap(), ["8xf32=1".parse().unwrap(), Array::key(5)]);
    let run = |text: &str| client.compile(text).unwrap().run(&inputs).unwrap();
    assert_eq!(run(&printed), run(&legalize(&file)));
}

#[test]
fn weights_keep_their_names_and_their_data() {
    let file = scratch_file(
        "weights.mlir",
        r#"module {
             module attributes {mhlo.spmd_parameters_shardings = []} {
               func.func @main() {
                 %0 = "stablehlo.constant"() <{value = dense_resource<w> : tensor<i32>}> : () -> tensor<i32>
                 %1 = arith.constant dense_resource<w_1> : tensor<i32>
                 %2 = "randhlo.RngBitGenerator"() {shape = []} : () -> tensor<ui32>
                 return
               }
             }
           }
           {-# dialect_resources: { builtin: { w: "0x0400000007000000", w_1: "0x0400000009000000" } } #-}"#,
    );
    for pass in ["randhlo-legalize", "builtin.module(randhlo-legalize,randhlo-legalize)"] {
        let printed = stdout(&mut mlir_opt(pass, &file));
        for part in [
            "<{value = dense_resource<w> :",
            "arith.constant dense_resource<w_1> :",
            r#"w: "0x0400000007000000""#,
            r#"w_1: "0x0400000009000000""#,
            r#"mhlo.spmd_parameters_shardings = ["{replicated}"]"#,
        ] {
            assert!(printed.contains(part), "{pass}: no {part} in\n{printed}");
        }
    }
}
