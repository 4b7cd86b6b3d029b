//! The commands on one op. tests/python/test_npy.py holds the files to NumPy.

use crate::support::{REGISTRY, snapshot};
use std::{
    fs::{self, File},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::ExitStatusExt,
    },
    process::{Command, Output},
};

pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_randhlo"));
    command.args(line.split_whitespace());
    command
}

fn randhlo(line: &str) -> Output {
    command(line).output().unwrap()
}

pub fn stdout(line: &str) -> String {
    let output = randhlo(line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The message of a command that must exit with `code` and print no result.
pub fn refusal(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &[][..]), "{command:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn transcript(lines: &str, answer: impl Fn(&str) -> String) -> String {
    lines
        .trim()
        .lines()
        .map(|line| format!("$ randhlo {}\n{}\n", line.trim(), answer(line)))
        .collect()
}

#[test]
fn results_are_shown_by_name() {
    let lines = "describe Dropout
        run Dropout 2x4xf32=1 --attr drop_prob=0.25 --seed 42
        run Dropout bf16=3 f32=0.1 2xui64=1,2 --attr mask=bool
        run Dropout 0x3xf64= --attr drop_prob=0.5 --seed -1
        run Dropout 100x100xf32=1 --attr drop_prob=0.5 --attr mask=none
        run RngBitGenerator 2xui64=1,2 --attr shape=2 --attr dtype=ui64";
    snapshot("cli_results", &transcript(lines, stdout));
}

#[test]
fn bad_input_exits_1_with_its_cause() {
    let lines = "describe Dropuot
        lower Dropout 4x8xf33 --attr drop_prob=0.5
        lower Dropout 4x-8xf32 --attr drop_prob=0.5
        lower Shuffle tensor<?x8xf32>
        lower Dropout 4xf32 --attr drop_prob
        lower Dropout 4xf32 --attr drop_prob=[0.5
        lower Dropout 4xf32 --attr drop_prob=0.5 --attr drop_prob=0.5
        lower Dropout 4xf32 --attr drop_prob=0.5 -o no/such/folder/out.mlir
        run Dropout 4xf32 --attr drop_prob=0.5
        run Dropout 4xf32=1,2 --attr drop_prob=0.5
        run Dropout 4xf32=one --attr drop_prob=0.5
        run Dropout 4xf32=1 --attr drop_prob=0.5 -o y.npy
        run Dropout 536870913x2x0xf32= --attr drop_prob=0.5
        run Dropout missing.npy --attr drop_prob=0.5
        run Dropout 4xf32=1 2xui64=-1 --attr drop_prob=0.5
        run Dropout 4xf32=1 2xui64=1 --attr drop_prob=0.5 --seed 1";
    snapshot("cli_errors", &transcript(lines, |line| refusal(&mut command(line), 1)));
}

#[test]
fn bad_usage_exits_2() {
    for line in ["", "lower", "frobnicate", "lower Dropout --emit fast", "run Dropout --steps 0"] {
        assert!(refusal(&mut command(line), 2).contains("--help"), "{line}");
    }
}

#[test]
fn an_unknown_target_lists_the_known_ones() {
    for line in ["lower Dropout", "legalize m.mlir", "run Dropout"] {
        let message = refusal(command(line).args(["--target", "tpu"]), 2);
        assert!(message.contains("xla-cpu, xla-gpu, generic, portable"), "{message}");
    }
}

#[test]
fn a_run_too_large_for_memory_is_refused() {
    let line = "run Dropout 1000000x1000000xf32=1 --attr drop_prob=0.5";
    let message = refusal(&mut command(line), 1);
    assert!(message.contains("`1000000x1000000xf32`") && message.contains("TiB"), "{message}");
}

#[test]
fn every_spelling_of_a_type_or_a_shape_means_the_same() {
    let dropout = |ty| command("lower Dropout --attr drop_prob=0.5").arg(ty).output().unwrap();
    for ty in ["tensor<4x8xf32>", "f32[4,8]", "f32[4, 8]", "float32[4,8]"] {
        assert!(dropout(ty).status.success() && dropout(ty) == dropout("4x8xf32"), "{ty}");
    }
    let bits = |shape| stdout(&format!("lower RngBitGenerator --attr shape={shape}"));
    assert!(bits("4,8") == bits("[4,8]") && bits("4x8") == bits("[4,8]"));
    assert_eq!(bits("(4,8)"), bits("[4,8]"));
}

#[test]
fn steps_feed_the_key_back() {
    let line = "run RngBitGenerator --attr shape=4";
    assert_eq!(
        stdout(&format!("{line} --seed 7 --steps 3")),
        stdout(&format!("{line} 2x2xi32=7,0,4,0"))
    );
}

#[test]
fn a_failure_leaves_the_output_file_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let write = |line: &str| command(line).arg("-o").arg(&path).output().unwrap();
    let line = "lower Dropout 4xf32 --attr drop_prob=0.5";
    assert!(write(line).stdout.is_empty());
    for bad in
        ["lower Dropout 4xf32 --attr drop_prob=2", "run Dropout 4xf32=1,2 --attr drop_prob=0.5"]
    {
        assert_eq!(write(bad).status.code(), Some(1));
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), stdout(line));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

const LOWER: &str = "lower Dropout 4xf32 --attr drop_prob=0.5";

#[test]
fn an_output_file_keeps_its_mode_and_its_links_and_a_read_only_one_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("o".repeat(255)), folder.path().join("link"));
    let set_mode = |mode| fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
    let write = || assert!(command(LOWER).arg("-o").arg(&link).status().unwrap().success());
    symlink(path.file_name().unwrap(), &link).unwrap();
    write();
    set_mode(0o640);
    write();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);

    set_mode(0o444);
    let message = refusal(command("lower Normal --attr shape=2 -o").arg(&link), 1);
    assert!(message.contains("read-only") || message.contains("Permission denied"), "{message}");
    assert!(link.is_symlink() && fs::read_to_string(&path).unwrap() == stdout(LOWER));
}

#[test]
fn a_write_that_is_cut_short_leaves_nothing_and_names_the_users_file() {
    let folder = tempfile::tempdir().unwrap();
    // Past the limit on a file's size the kernel kills the process, or fails the write.
    let limited = |setup: &str| {
        let script = format!("ulimit -c 0; ulimit -f 1; {setup} exec \"$0\" {LOWER} -o out.mlir");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_randhlo")]).current_dir(&folder);
        shell
    };
    assert_eq!(limited("").status().unwrap().signal(), Some(libc::SIGXFSZ));
    let message = refusal(&mut limited("trap '' XFSZ;"), 1);
    assert_eq!(message, "error: cannot write out.mlir: File too large (os error 27)\n");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    let message = refusal(command(LOWER).args(["-o", "/proc/out.mlir"]), 1);
    assert!(message.contains("/proc/out.mlir") && !message.contains(".tmp"), "{message}");
}

#[test]
fn a_full_stream_gives_an_exit_status_and_no_panic() {
    let full = || File::options().write(true).open("/dev/full").unwrap();
    for line in ["--help", "--version", "run --help", "help lower", "list", LOWER] {
        assert!(refusal(command(line).stdout(full()), 1).contains("cannot write to stdout"));
    }
    let warns = "run DropoutBackward 1xf32=1 1xui8=1 --attr drop_prob=0 --seed 1";
    for (line, code) in [("describe Nothing", 1), ("frobnicate", 2), (warns, 0)] {
        assert_eq!(command(line).stderr(full()).output().unwrap().status.code(), Some(code));
    }
}

#[test]
fn the_summary_holds_at_the_ends_of_a_types_range() {
    let top =
        "min 18446744073709551611, max 18446744073709551615, mean 18446744073709551613, std 1.4142";
    for (dtype, values, expected) in [
        (
            "f64",
            "1.7e308,-1.7e308,1.7e308,-1.7e308",
            "min -1.7e308, max 1.7e308, mean 0, std 1.7e308",
        ),
        (
            "f64",
            "1.7976931348623157e308,1.7976931348623157e308,nan,inf",
            "mean 1.7976931348623157e308, std 0",
        ),
        ("f64", "1e-300,3e-300,1e-300,3e-300", "mean 2e-300, std 1e-300"),
        ("f64", "1.000001,1.000003,1.000001,1.000003", "min 1.000001, max 1.000003, mean 1.000002"),
        (
            "ui64",
            "18446744073709551611,18446744073709551613,18446744073709551613,18446744073709551615",
            top,
        ),
        ("i64", "-9223372036854775808,0,0,9223372036854775807", "max 9223372036854775807, mean 0"),
    ] {
        let printed = stdout(&format!("run Shuffle 1x1200x{dtype}={}", [values; 300].join(",")));
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn the_plugin_is_found_by_flag_then_variable_then_data_folder() {
    const VARIABLE: &str = "RANDHLO_PJRT_PLUGIN";
    let (plugin, empty) =
        (randhlo::runtime::find_plugin(None).unwrap(), tempfile::tempdir().unwrap());
    let bare = |line| {
        let mut command = command(line);
        command.env("XDG_DATA_HOME", empty.path()).env_remove(VARIABLE);
        command
    };
    let run = || bare("run RngBitGenerator --attr shape=1");
    let succeeds = |command: &mut Command| command.output().unwrap().status.success();

    let message = refusal(&mut run(), 1);
    assert!(message.contains("pip install") && message.contains("--hash=sha256:"), "{message}");
    assert!(refusal(&mut bare("run Dropout 4xf32=1 --attr drop_prob=2"), 1).contains("drop_prob"));
    assert!(succeeds(run().env(VARIABLE, &plugin)));
    assert!(succeeds(run().env(VARIABLE, "gone.so").arg("--plugin").arg(&plugin)));
    assert!(
        refusal(run().env(VARIABLE, &plugin).args(["--plugin", "gone.so"]), 1).contains("gone.so")
    );
    assert!(succeeds(&mut bare("lower RngBitGenerator --attr shape=1")));
}

#[test]
fn the_lists_and_the_completions_know_every_op() {
    let json: serde_json::Value = serde_json::from_str(&stdout("list --json")).unwrap();
    let (list, bash) = (stdout("list"), stdout("completions bash"));
    for (index, name) in REGISTRY.signatures().map(|signature| signature.name()).enumerate() {
        assert_eq!(json[index]["name"], name);
        assert!(list.lines().nth(index).unwrap().starts_with(name) && bash.contains(name));
    }
}

#[test]
fn the_examples_in_the_help_work() {
    let help = ["--help", "lower --help", "run --help"].map(stdout).concat();
    let examples = help.lines().filter_map(|line| line.strip_prefix("  randhlo "));
    let without_files: Vec<_> =
        examples.filter(|line| !line.contains(".mlir") && !line.contains(".np")).collect();
    assert!(without_files.len() >= 5);
    for line in without_files {
        assert!(!stdout(line).is_empty());
    }
}

#[test]
fn a_model_file_is_answered_with_the_command_that_converts_it() {
    for (file, converter) in [
        ("net.onnx", "python -m randhlo.onnx net.onnx -o net.mlir"),
        ("net.pt2", "python -m randhlo.torch net.pt2 -o net.mlir"),
        ("a $b.ONNX", "python -m randhlo.onnx 'a $b.ONNX' -o 'a $b.mlir'"),
    ] {
        for subcommand in ["legalize", "run"] {
            let message = refusal(command(subcommand).arg(file), 1);
            assert!(message.contains(converter), "{message}");
        }
    }
}
