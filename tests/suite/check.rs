//! `randhlo check`, on the CPU plugin and on runners with planted faults.

use crate::cli::{command, refusal, stdout};
use std::{fs, path::Path, time::Instant};

const RANDHLO: &str = env!("CARGO_BIN_EXE_randhlo");

/// What `check` prints and whether it passes, with a runner that is this shell `script`. That gets the
/// three files as $1 to $3, and `run` runs them on the CPU plugin.
fn check_with(script: &str, arguments: &str, folder: &Path) -> (String, bool) {
    fs::write(
        folder.join("my runner"),
        format!("run() {{ '{RANDHLO}' run-case \"$@\"; }}\n{script}"),
    )
    .unwrap();
    let mut check = command(&format!("check {arguments}"));
    let output = check.args(["--runner", "sh 'my runner'"]).current_dir(folder).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)) && output.stderr.is_empty(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), output.status.success())
}

#[test]
fn the_cpu_plugin_passes() {
    let all = std::env::var_os("RANDHLO_TEST_ALL").is_some();
    let report = stdout(if all {
        "check --keep all"
    } else {
        "check Gumbel CacheAppend FoldIn --keep Gumbel"
    });
    assert!(report.starts_with("[1/") && report.ends_with(" passed, 0 failed\n"), "{report}");
    assert!(!report.contains("left out") && !report.contains("values of its own"), "{report}");
}

#[test]
fn a_runner_that_misbehaves_fails_its_case_with_that_cause() {
    let faults = [
        (
            "echo 'error: no such op' >&2; echo more; exit 3",
            "failed (exit status: 3): error: no such op",
        ),
        ("kill -SEGV $$", "crashed (signal: 11"),
        ("sleep 600 & echo $! >sleeper; wait", "timed out after 1 s"),
        ("true", "wrote no outputs"),
        ("echo text >\"$3\"", "not an .npz"),
        ("cp \"$2\" \"$3\"", "result 0 has the type 2x3xi32, not 2xi32"),
    ];
    for (script, cause) in faults {
        let (folder, start) = (tempfile::tempdir().unwrap(), Instant::now());
        let limit = if cause.contains("timed") { 1 } else { 60 };
        let (report, passes) =
            check_with(script, &format!("ArgMaxZeroCost --timeout {limit}"), folder.path());
        assert!(
            !passes && report.contains(cause) && report.ends_with("0 passed, 1 failed\n"),
            "{report}"
        );
        let kept =
            fs::read_dir(folder.path().join("randhlo-failures")).unwrap().next().unwrap().unwrap();
        for name in ["module.mlir", "inputs.npz", "case.txt", "cause.txt", "log.txt"] {
            assert!(kept.path().join(name).is_file(), "{name}");
        }
        // What the runner has started is ended too.
        if let Ok(sleeper) = fs::read_to_string(folder.path().join("sleeper")) {
            let is_alive = || {
                fs::read(format!("/proc/{}/cmdline", sleeper.trim())).is_ok_and(|it| !it.is_empty())
            };
            while is_alive() {
                assert!(start.elapsed().as_secs() < 60);
            }
        }
    }
}

#[test]
fn the_probe_finds_planted_faults_and_its_line_makes_the_runner_pass() {
    let script = r#"grep -q stablehlo.case "$1" && exit 1
        sed -i 's/stablehlo.count_leading_zeros/stablehlo.popcnt/' "$1"; run "$@""#;
    let folder = tempfile::tempdir().unwrap();
    let (report, _) = check_with(script, "--probe", folder.path());
    let line = report.lines().find(|line| line.starts_with("--without")).unwrap();
    assert_eq!(line, "--without count_leading_zeros,case");
    assert!(!check_with(script, "Gamma", folder.path()).1);
    let (report, passes) = check_with(script, &format!("Gamma {line}"), folder.path());
    assert!(passes && !report.contains("left out"), "{report}");
}

/// Each runner has a kernel of its own, which it gets by lowering a changed composite.
#[test]
fn a_kernel_is_judged_by_its_law_and_its_key() {
    let verdict = |change: &str| {
        let script = format!(
            "sed -i -E '{change}' \"$1\"; '{RANDHLO}' legalize \"$1\" -o \"$1\"; run \"$@\""
        );
        check_with(
            &script,
            "Exponential --keep Exponential --target xla-cpu",
            tempfile::tempdir().unwrap().path(),
        )
    };
    let (report, passes) = verdict("s/three_fry/philox/");
    assert!(passes && report.contains("values of its own"), "{report}");
    let (report, passes) = verdict("s/rate = 3 : i64/rate = 3.3/");
    assert!(!passes && report.contains("where the law has"), "{report}");
    let (report, passes) = verdict("s/return %0#0, %0#1 : (.*2x2xi32)/return %0#0, %arg0 : \\1/");
    assert!(!passes && report.contains("its key does not advance"), "{report}");
}

#[test]
fn a_check_in_which_no_case_runs_fails() {
    let output = command("check Gumbel --runner false --without add").output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("no case ran")
    );
}

#[test]
fn an_exported_case_runs_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        stdout(&format!("check Gumbel --export {}", folder.path().display())).starts_with("wrote ")
    );
    let case = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    assert!(fs::read_to_string(case.join("case.txt")).unwrap().contains(" -> "));
    assert!(
        command("run-case module.mlir inputs.npz out.npz")
            .current_dir(&case)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn bad_input_ends_the_check_before_any_case() {
    for (line, cause) in [
        ("check Dropuot", "did you mean `Dropout`"),
        ("check --without clz", "count_leading_zeros"),
        ("check --keep Dropuot", "AlphaDropout"),
        ("check Gumbel --runner no-such-runner", "cannot start the runner `no-such-runner`"),
        ("check --plugin no/such.so", "no/such.so"),
    ] {
        let message = refusal(&mut command(line), 1);
        assert!(message.contains(cause), "{line}: {message}");
    }
}
