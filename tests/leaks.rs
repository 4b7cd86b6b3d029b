//! Alone in its process, so that no other test's memory counts.

use randhlo::{Array, Op, Registry, runtime::Client};
use std::{env, process::Command};

/// The bytes that malloc has handed out, to Rust and to the plugin alike, and not got back.
#[expect(unsafe_code, reason = "only the C library knows")]
fn allocated_bytes() -> usize {
    // SAFETY: `mallinfo2` takes nothing and only reads the allocator's counters.
    let counters = unsafe { libc::mallinfo2() };
    counters.uordblks + counters.hblkhd
}

/// glibc counts the freed blocks that each thread keeps at hand as still in use, and those come and
/// go by some 100 kB. Only a setting at the start of the process turns that cache off.
#[test]
fn ten_thousand_runs_leak_nothing() {
    let (variable, no_cache) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    if env::var(variable).as_deref() == Ok(no_cache) {
        return measure_growth();
    }
    let again = Command::new(env::current_exe().unwrap()).env(variable, no_cache).output().unwrap();
    let report = String::from_utf8_lossy(&again.stdout);
    assert!(again.status.success() && report.contains(" 1 passed"), "{report}");
}

fn measure_growth() {
    const RUNS: usize = 10_000;
    let inputs = ["16x16xf32=1".parse().unwrap(), Array::key(1)];
    let op = Op::new("Dropout").attr("drop_prob", 0.5);
    let lowered = randhlo::lower(&Registry::standard(), &op, &[inputs[0].ty().clone()]).unwrap();
    let client = Client::new().unwrap();
    let executable = client.compile(lowered.text()).unwrap();
    let repeat = |count| {
        for _ in 0..count {
            executable.run(&inputs).unwrap();
            executable.run(&inputs[..1]).unwrap_err();
        }
    };

    repeat(1000);
    let before = allocated_bytes();
    repeat(RUNS);
    let growth = allocated_bytes().saturating_sub(before);

    // malloc's smallest block is 32 bytes, so one lost per run would show four times over.
    assert!(growth < 8 * RUNS, "{growth} bytes more after {RUNS} runs");
    assert_eq!(client.live_buffers(), 0);
}
