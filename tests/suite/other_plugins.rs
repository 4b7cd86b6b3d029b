//! Plugins other than XLA's for the CPU, played by tests/data/wrapping-plugin.cpp.

use crate::{
    cli::{command, refusal, stdout},
    support::array,
};
use randhlo::{
    DType, Target,
    kv_cache::{KvCache, Layout},
    runtime::{Client, Error, find_plugin},
};
use std::{
    path::{Path, PathBuf},
    process::Command,
};

const DROPOUT: &str = "run Dropout 2x4xf32=1 --attr drop_prob=0.25 --seed 42";

/// Each test gives a `name` of its own.
fn plugin(name: &str, target: Target, macros: &[&str]) -> PathBuf {
    let real = find_plugin(None).unwrap();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("plugin-{name}.so"));
    let mut compiler = Command::new("c++");
    compiler.args(["-shared", "-fPIC", "-fpermissive", "-w", "-o"]).arg(&path);
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/wrapping-plugin.cpp"));
    compiler.arg("-I").arg(real.with_file_name("include")).args(macros);
    compiler.args([format!("-DREAL={real:?}"), format!("-DTARGET=\"{target}\"")]);
    assert!(compiler.status().unwrap().success());
    path
}

fn on(plugin: &Path, line: &str) -> Command {
    let mut command = command(line);
    command.arg("--plugin").arg(plugin);
    command
}

fn cache(client: &Client, capacity: usize) -> Result<KvCache, Error> {
    let (batch, key_size, value_size, dtype) = (1, 1, 1, DType::F32);
    let layout = Layout { layers: 2, batch, capacity, heads: 2, key_size, value_size, dtype };
    KvCache::new(layout, &client.devices()[..2])
}

#[test]
fn the_platform_chooses_the_target() {
    for (platform, target) in [("cuda", Target::XlaGpu), ("tpu", Target::Generic)] {
        let plugin = plugin(platform, target, &[&format!("-DPLATFORM=\"{platform}\"")]);
        assert_eq!(on(&plugin, DROPOUT).output().unwrap().stdout, stdout(DROPOUT).as_bytes());
        let message = refusal(on(&plugin, DROPOUT).args(["--target", "xla-cpu"]), 1);
        assert!(message.contains("wrong.target"), "{message}");

        let mut cache = cache(&Client::with_options(&plugin, &[]).unwrap(), 4).unwrap();
        let token = array("1x1x2x1xf32=1,2");
        cache.append(0, &token, &token).unwrap();
        assert_eq!(cache.read(0).unwrap().0, token);
    }
}

#[test]
fn options_of_every_type_arrive() {
    let plugin = plugin("options", Target::XlaCpu, &[]);
    let cases = [
        ("-3", "int -3"),
        ("0.75", "float 0.75"),
        ("1.0", "float 1"),
        ("false", "bool 0"),
        ("true", "bool 1"),
        ("[0]", "list 0"),
        ("0,2", "list 0 2"),
        ("[]", "list"),
        ("bfc", "string <bfc>"),
        ("a=b, c[", "string <a=b, c[>"),
        ("a,b", "string <a,b>"),
        ("\"4\"", "string <4>"),
        ("", "string <>"),
    ];
    let (mut run, mut expected) = (on(&plugin, DROPOUT), String::new());
    for (index, (given, arrived)) in cases.iter().enumerate() {
        run.arg(format!("--plugin-option=o{index}={given}"));
        expected += &format!("o{index}: {arrived}\n");
    }
    let output = run.output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stderr).unwrap(), expected);

    for (options, cause) in [
        ("a", "takes NAME=VALUE"),
        ("a=1 --plugin-option a=2", "`a` is given twice"),
        ("a=9223372036854775808", "`a` must be a string, a bool, an f32, an i64 or a list of i64"),
        ("a=1e39", "got `1e39`"),
        ("a=[0.5]", "got `[0.5]`"),
    ] {
        let message = refusal(&mut on(&plugin, &format!("{DROPOUT} --plugin-option {options}")), 1);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_option_of_the_wrong_type_is_no_abort() {
    let message = refusal(command(DROPOUT).arg("--plugin-option=cpu_device_count=2.0"), 1);
    assert!(message.contains("the type that it expects"), "{message}");
}

#[test]
fn a_plugin_needs_no_optional_call() {
    let plugin = plugin("bare", Target::Portable, &["-DBARE"]);
    assert_eq!(on(&plugin, DROPOUT).output().unwrap().stdout, stdout(DROPOUT).as_bytes());
}

#[test]
fn memory_is_checked_against_the_devices() {
    let small = plugin("small", Target::XlaGpu, &["-DPLATFORM=\"cuda\"", "-DLIMIT=(1<<20)"]);
    assert!(on(&small, DROPOUT).output().unwrap().status.success());
    let message = refusal(&mut on(&small, "run Dropout 512x512xf32=1 --attr drop_prob=0.5"), 1);
    assert!(message.contains("on device 0") && message.contains("but 1023.0 KiB"), "{message}");

    // Each of the two devices holds 16 bytes for a token.
    let client = Client::with_options(&small, &[]).unwrap();
    cache(&client, 60_000).unwrap();
    assert!(matches!(cache(&client, 70_000), Err(Error::OutOfMemory { .. })));

    let large = plugin("large", Target::XlaGpu, &["-DPLATFORM=\"cuda\"", "-DLIMIT=(1L<<60)"]);
    let device = Client::with_options(&large, &[]).unwrap().default_device();
    device.check_memory("more than the host has", 1 << 50, 0).unwrap();
    assert!(matches!(device.check_memory("a copy", 0, 1 << 50), Err(Error::OutOfMemory { .. })));
}
