//! A donated cache is updated where it lies, however large it is.

use crate::support::{CLIENT, Case, array, run};
use randhlo::{
    Array, Emit, Op,
    runtime::{Argument, Buffer},
};

/// No copy of the cache fits in the scratch memory, and the result takes the operand's place.
#[test]
fn a_write_needs_no_second_cache() {
    for dtype in ["f16", "bf16", "f32", "f64", "ui16", "f8E4M3FN", "f8E5M2", "complex<f32>"] {
        for (caches, line) in [
            (1, "CacheAppend 4x1024x8x16xT 4x1x8x16xT i32"),
            (1, "CacheAppend 4x8x1024x16xT 4x8x3x16xT i32 axis=2"),
            (1, "CacheAppendBackward 4x1024x8x16xT i32 length=2"),
            (1, "CacheAppend 4x1024x8x16xT 4x1x8x16xT i64"),
            (1, "CacheAppend 4x1024x8x16xT 4x1x8x16xT 4xi32"),
            (1, "CacheAppend 4x8x1024x16xT 4x8x3x16xT 4xi64 axis=2"),
            (1, "CacheAppendBackward 4x1024x8x16xT 4xi32 length=2"),
            (2, "PagedCacheWrite 4x8x16xT 4x8x16xT 256x8x16x16xT 256x8x16x16xT 4xi32 4x64xi32"),
        ] {
            if line.contains("Backward") && dtype == "ui16" {
                continue;
            }
            let line = line.replace("xT", &format!("x{dtype}"));
            let lowered = Case::new(&line).lower(Emit::Fused).unwrap();
            let cache = lowered.results()[0].1.bytes() as u64;
            let memory = CLIENT.compile(lowered.text()).unwrap().memory_use().unwrap();
            assert_eq!(memory.aliased, caches * cache, "{line}");
            assert!(memory.scratch < cache / 50, "{line}: {memory:?}");
        }
    }
}

/// A pass that widens bf16 needs no scratch memory, but it shows: it makes every NaN the same one.
#[test]
fn a_write_of_bf16_changes_no_bit_outside_its_slice() {
    const NAN: u16 = 0x7f81;
    let bf16 = |bits: &[u16]| {
        let bytes = bits.iter().flat_map(|bits| bits.to_ne_bytes()).collect();
        Array::from_bytes(format!("1x1x{}x1xbf16", bits.len()).parse().unwrap(), bytes).unwrap()
    };
    let (cache, size, zero) = (bf16(&[NAN; 3]), array("i32=1"), array("1x1x1xbf16=0"));
    let (lengths, tables) = (array("1xi32=2"), array("1x1xi32=0"));
    for (op, inputs) in [
        (Op::new("CacheAppend").attr("axis", 2), vec![cache.clone(), bf16(&[0]), size]),
        (
            Op::new("PagedCacheWrite"),
            vec![zero.clone(), zero, cache.clone(), cache, lengths, tables],
        ),
    ] {
        assert_eq!(run(&op, &inputs)[0].bytes(), bf16(&[NAN, 0, NAN]).bytes(), "{op:?}");
    }
}

/// Zeros made on the device, which spares the host a copy of them.
fn zeros(ty: &str) -> Buffer {
    let module = format!(
        "func.func @main(%zero: tensor<i8>) -> tensor<{ty}> {{
           %all = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<i8>) -> tensor<{ty}>
           return %all : tensor<{ty}>
         }}"
    );
    let device = CLIENT.default_device();
    let zero = device.upload(&array("i8=0")).unwrap();
    CLIENT.compile(module).unwrap().execute(&device, [zero]).unwrap().remove(0)
}

/// Runs `line`, with `large` for its one operand that has a type but no values.
fn execute(line: &str, large: Argument) -> Vec<Buffer> {
    let (device, mut large) = (CLIENT.default_device(), Some(large));
    let arguments = line.split_whitespace().skip(1).map(|word| match word.contains('=') {
        true => device.upload(&array(word)).unwrap().into(),
        false => large.take().unwrap(),
    });
    let lowered = Case::new(line).lower(Emit::Fused).unwrap();
    CLIENT.compile(lowered.text()).unwrap().execute(&device, arguments).unwrap()
}

/// Each cache takes 2 GiB, and its last token or block starts at element 2^31.
#[test]
fn offsets_stay_right_past_2_to_the_31_elements() {
    const CACHE: &str = "1x32769x32768x2xi8";
    let last_slice = |cache: &Buffer| {
        let module = format!(
            "func.func @main(%cache: tensor<{CACHE}>) -> tensor<1x2x2x2xi8> {{
               %end = stablehlo.slice %cache [0:1, 32767:32769, 32766:32768, 0:2]
                 : (tensor<{CACHE}>) -> tensor<1x2x2x2xi8>
               return %end : tensor<1x2x2x2xi8>
             }}"
        );
        let end = CLIENT.compile(module).unwrap().execute(cache.device(), [cache]).unwrap();
        end[0].download().unwrap()
    };
    let append = format!("CacheAppend {CACHE} 1x1x32768x2xi8=7 i32=32768");
    let cache = execute(&append, zeros(CACHE).into()).remove(0);
    assert_eq!(last_slice(&cache), array("1x2x2x2xi8=0,0,0,0,7,7,7,7"));
    drop(cache);

    const PAGED: &str = "1048577x1x2x1024xi8";
    let pages = "1xi32=4 1x2xi32=0,1048576";
    let write =
        format!("PagedCacheWrite 1x1x1024xi8=7 1x1x1xi8=7 {PAGED} 1048577x1x2x1xi8=0 {pages}");
    let cache = execute(&write, zeros(PAGED).into()).remove(0);
    let read = execute(&format!("PagedCacheRead {PAGED} {pages}"), (&cache).into());
    let values = read[0].download().unwrap().to_vec::<i8>().unwrap();
    assert_eq!(values, [vec![0; 3 * 1024], vec![7; 1024]].concat());
}
