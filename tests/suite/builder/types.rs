//! Types as text and in MLIR.

use crate::support::snapshot;
use randhlo::{DType, TensorType, hlo, melior::ir::Type};

#[test]
fn every_spelling_gives_the_same_type() {
    for text in ["4x8xf32", "tensor<4x8xf32>", "f32[4,8]", "f32[4, 8]", " float32[4,8] "] {
        assert_eq!(text.parse(), Ok(TensorType::new(&[4, 8], DType::F32)), "{text}");
    }
    for text in ["i1", "tensor<i1>", "pred[]", "bool"] {
        assert_eq!(text.parse(), Ok(TensorType::new(&[], DType::Bool)), "{text}");
    }
}

#[test]
fn a_type_comes_back_from_text_and_from_mlir() {
    let context = hlo::context();
    for &dtype in DType::MOVABLE {
        for shape in [&[][..], &[0], &[3, 1 << 33]] {
            let ty = TensorType::new(shape, dtype);
            assert_eq!(ty.to_string().parse().as_ref(), Ok(&ty));
            assert_eq!(ty.to_mlir(&context).to_string(), format!("tensor<{ty}>"));
            assert_eq!(ty.to_mlir(&context).try_into(), Ok(ty));
        }
    }
}

#[test]
fn a_bad_type_is_named() {
    let context = hlo::context();
    let deep = "1x".repeat(33) + "f32";
    let sizes =
        ["4x??xf32", "4x-1xf32", "f32[4,]", "99999999999999999999xi8", "0x72057594037927937xi8"];
    let texts = sizes.into_iter().chain(["", "4x8", "2xcomplex<f33>", "4xf\n32", &deep]);
    let parsed = texts.map(str::parse::<TensorType>);
    let converted = ["f32", "tensor<2xsi32>", "tensor<*xf32>", "memref<2xf32>"]
        .map(|text| Type::parse(&context, text).unwrap().try_into());
    let lines = parsed.chain(converted).map(|result| format!("{}\n", result.unwrap_err()));
    snapshot("builder_type_errors", &lines.collect::<String>());
}

#[test]
fn a_valid_type_that_is_not_handled_is_unsupported() {
    let context = hlo::context();
    let names = "i4 ui2 i128 f4E2M1FN f6E3M2FN f8E8M0FNU tf32 f80 index complex<f16> complex<i32>";
    let texts = names.split(' ').map(|name| format!("tensor<2x{name}>"));
    let parsed = texts.clone().chain(["int4[2]".into()]).map(|text| text.parse::<TensorType>());
    let others = ["tensor<2xvector<2xf32>>".into(), r#"tensor<2xf32, "encoded">"#.into()];
    let converted = texts.chain(others).map(|it| Type::parse(&context, &it).unwrap().try_into());
    for error in parsed.chain(converted).map(Result::unwrap_err) {
        assert!(error.kind() == randhlo::ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains("is not supported"), "{error}");
    }
}
