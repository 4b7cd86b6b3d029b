//! The ways in which a module is stored.

use super::{attempt, legalize, line_with, run, sample, sample_path};
use crate::{dropout::reference::dropout, support::array};
use randhlo::{Array, Op};
use std::fs;

#[test]
fn jaxs_exports_give_the_hosts_results() {
    let inputs = [array("4x8xf32=2"), Array::key(8)];
    for name in ["jax-locations.mlir", "jax-bytecode.mlirbc", "jax-portable.mlirbc"] {
        let legal = legalize(fs::read(sample_path(name)).unwrap());
        assert_eq!(
            run(&legal, &inputs),
            dropout(&Op::new("Dropout").attr("drop_prob", 0.25), &inputs)
        );
        assert!(legal.contains(r#"loc("export.py":"#), "{legal}");
        assert!(line_with(&legal, "call @randhlo_Dropout(").contains("loc(#loc"));
    }
}

#[test]
fn line_ends_and_encodings_change_nothing() {
    for name in ["dropout-composite.mlir", "dropout-composite.generic.mlir"] {
        let text = format!("// naïve\n{}", sample(name));
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
        let expected = legalize(&text);
        for variant in
            [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(legalize(variant), expected);
        }
    }
}

#[test]
fn other_files_are_refused_with_a_way_out() {
    let artifact = fs::read(sample_path("jax-portable.mlirbc")).unwrap();
    let cases: [(&[u8], &str); 7] = [
        (b"\x1f\x8b\x08\0", "unpack an archive first"),
        (b"PK\x03\x04\0", "unpack an archive first"),
        (b"module {}\n// \xe9", "m.mlir:2:4: this is neither MLIR bytecode nor text"),
        (b"\xff\xfem", "nor text in UTF-8 or UTF-16"),
        (&[b"\x20\0\0\0", &artifact[..]].concat(), "`exported.mlir_module_serialized`"),
        (&artifact[..artifact.len() / 2], "m.mlir: invalid bytecode: "),
        (
            &fs::read(sample_path("jax-bad-rate.mlirbc")).unwrap(),
            "m.mlir: in @main: Dropout: `drop_prob` must lie in [0, 1], got `1.5` (from export.py:",
        ),
    ];
    for (bytes, part) in cases {
        let message = attempt(bytes).map(drop).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}
