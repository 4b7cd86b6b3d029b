//! The PJRT runtime. tests/leaks.rs has the test that needs a process to itself.

use crate::support::{CLIENT, array};
use randhlo::{
    Array, DType, TensorType,
    runtime::{Argument, Client, Error, Executable, check_memory, find_plugin},
};
use std::path::Path;

/// x + x, in place if x is donated.
fn double() -> Executable {
    let text =
        "func.func @main(%x: tensor<3xi32> {tf.aliasing_output = 0 : i32}) -> tensor<3xi32> {
        %y = stablehlo.add %x, %x : tensor<3xi32>
        return %y : tensor<3xi32>
    }";
    CLIENT.compile(text).unwrap()
}

#[test]
fn every_dtype_passes_through_a_transpose() {
    for &dtype in DType::MOVABLE {
        let text = format!(
            "func.func @main(%x: tensor<2x3x{dtype}>) -> tensor<3x2x{dtype}> {{
                %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3x{dtype}>) -> tensor<3x2x{dtype}>
                return %y : tensor<3x2x{dtype}>
            }}"
        );
        let (low, high) = dtype.range().map_or((-3, 12), |range| range.into_inner());
        let x = array(&format!("2x3x{dtype}={low},{high},1,0,1,{high}"));
        let y = array(&format!("3x2x{dtype}={low},0,{high},1,1,{high}"));
        assert_eq!(CLIENT.compile(text).unwrap().run(&[x]).unwrap(), [y]);
    }
}

#[test]
fn a_maximum_and_a_minimum_keep_a_nan_on_either_side() {
    for op in ["maximum", "minimum"] {
        let text = format!(
            "func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xi1> {{
                %z = stablehlo.{op} %x, %y : tensor<2xf32>
                %nan = stablehlo.compare NE, %z, %z : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
                return %nan : tensor<2xi1>
            }}"
        );
        let inputs = [array("2xf32=nan,1"), array("2xf32=1,nan")];
        assert_eq!(CLIENT.compile(text).unwrap().run(&inputs).unwrap(), [array("2xi1=1,1")]);
    }
}

#[test]
fn scalars_and_empty_tensors_make_the_round_trip_on_every_device() {
    assert!(CLIENT.devices().len() > 1);
    for device in CLIENT.devices() {
        let empty = Array::from_bytes(TensorType::new(&[4, 0], DType::F16), vec![]).unwrap();
        for sent in [array("f64=-0.0"), empty] {
            assert_eq!(device.upload(&sent).unwrap().download().unwrap(), sent);
        }
    }
}

#[test]
fn a_result_that_asks_for_a_layout_can_be_an_argument() {
    let text = r#"func.func @main(%x: tensor<2x3xi8>) -> (tensor<2x3xi8> {mhlo.layout_mode = "{0,1}"}) {
        return %x : tensor<2x3xi8>
    }"#;
    let (identity, device) = (CLIENT.compile(text).unwrap(), CLIENT.default_device());
    let x = array("2x3xi8=1,2,3,4,5,6");
    let once = identity.execute(&device, [device.upload(&x).unwrap()]).unwrap();
    assert_eq!(identity.execute(&device, once).unwrap()[0].download().unwrap(), x);
}

#[test]
fn a_borrowed_buffer_stays_and_a_donated_one_is_updated_in_place() {
    let (double, device) = (double(), CLIENT.devices().pop().unwrap());
    assert_eq!(double.memory_use().unwrap().aliased, 12);
    let x = device.upload(&array("3xi32=1,2,3")).unwrap();

    let y = double.execute(&device, [&x]).unwrap().remove(0);
    assert_eq!(x.download().unwrap(), array("3xi32=1,2,3"));
    let z = double.execute(&device, [Argument::Donated(y)]).unwrap().remove(0);
    assert_eq!((z.device(), z.download().unwrap()), (&device, array("3xi32=4,8,12")));
}

#[test]
fn the_plugins_errors_are_rust_errors() {
    let ill_typed = r#"func.func @main(%x: tensor<f32>) -> tensor<i8> {
        %y = "stablehlo.add"(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<i8>
        return %y : tensor<i8>
    }"#;
    for (text, cause) in
        [(ill_typed, "same element type"), ("nonsense", "nonsense"), ("module {}", "main")]
    {
        let error = CLIENT.compile(text).unwrap_err();
        assert!(
            matches!(error, Error::Plugin { .. }) && error.to_string().contains(cause),
            "{error}"
        );
    }
    for arguments in [vec![], vec![array("4xi32=1")], vec![array("3xi32=1"); 2]] {
        assert!(matches!(double().run(&arguments), Err(Error::Plugin { .. })), "{arguments:?}");
    }
}

#[test]
fn a_module_ends_where_its_slice_does() {
    let (module, rest) =
        ("func.func @main(%x: tensor<i8>) -> tensor<i8> { return %x : tensor<i8> }", " $");
    let executable = CLIENT.compile(&[module, rest].concat()[..module.len()]).unwrap();
    assert_eq!(executable.run(&[array("i8=7")]).unwrap(), [array("i8=7")]);
}

#[test]
fn a_buffer_or_a_device_from_elsewhere_is_refused() {
    let (double, devices) = (double(), CLIENT.devices());
    let x = devices[1].upload(&array("3xi32=1")).unwrap();
    let error = double.execute(&devices[0], [&x]).unwrap_err();
    assert_eq!(error.to_string(), "argument 0 is not on device 0");

    let other =
        Client::with_options(&find_plugin(None).unwrap(), &[("cpu_device_count", 3.into())])
            .unwrap();
    assert_eq!(other.devices().len(), 3);
    let error = double.execute(&other.default_device(), [&x]).unwrap_err();
    assert!(error.to_string().contains("another client"), "{error}");
}

#[test]
fn a_file_that_is_no_plugin_is_named() {
    let load = |path: &str| Client::with_options(Path::new(path), &[]).unwrap_err();
    assert!(matches!(load("no/such/plugin.so"), Error::PluginMissing { .. }));
    let error = load(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
    assert!(
        matches!(error, Error::PluginUnusable { .. }) && error.to_string().contains("Cargo.toml")
    );
}

#[test]
fn work_that_outgrows_memory_is_refused() {
    check_memory("a little", 32 << 20).unwrap();
    let error = check_memory("a lot", 1 << 50).unwrap_err().to_string();
    assert!(error.starts_with("a lot needs 1.0 PiB of memory"), "{error}");
}
