//! What each target makes of the abstract ops. tests/suite runs the output for its values.

use super::*;
use crate::{Backend, Generator, ops::Key};
use insta::assert_snapshot;
use randhlo_hlo::{DType::U32, listing};

type Body = for<'b> fn(&[Tensor<'b>]) -> Vec<Tensor<'b>>;

fn lowered(target: Target, emit: Emit, types: &str, body: Body) -> String {
    let types = Vec::from_iter(types.split(' ').map(|ty| ty.parse().unwrap()));
    listing(&types, |builder, x| target.lower(emit, builder, x, |x| Ok(body(x)))).unwrap()
}

/// For each target, whether its form of `body` has `text`.
fn targets_with(text: &str, emit: Emit, types: &str, body: Body) -> Vec<Target> {
    let has = |&target: &Target| lowered(target, emit, types, body).contains(text);
    Target::ALL.iter().copied().filter(has).collect()
}

fn words_like<'b>(x: &[Tensor<'b>]) -> Vec<Tensor<'b>> {
    let key = Key::new(x[0], Generator::STANDARD[0]).unwrap();
    let (words, key) = key.bits(x[1].shape(), U32);
    vec![words, key.into_tensor()]
}

#[test]
fn a_rule_records_what_it_draws_and_not_how() {
    let types = ["2xui64", "64xf32"].map(|ty| ty.parse().unwrap());
    assert_snapshot!(listing(&types, |_, x| Ok(words_like(x))).unwrap(), @"
    block(%0: 2xui64, %1: 64xf32)
      %2, %3 = bits %0 : 64xui32, 2xui64
      return %2, %3
    ");
}

#[test]
fn each_target_spells_bits_in_its_own_way() {
    let with = |text, emit| targets_with(text, emit, "2x2xi32 4096xf32", words_like);
    assert_eq!(with("= call", Emit::Fused), [Target::XlaCpu]);
    assert_eq!(with("ui64", Emit::Fused), [Target::XlaCpu]);
    assert_eq!(with("rng_bit_generator", Emit::Fused), []);
    assert_eq!(with("rng_bit_generator", Emit::Native), [Target::XlaCpu, Target::XlaGpu]);
}

#[test]
fn a_dynamic_shape_has_no_native_form() {
    let with = |text| targets_with(text, Emit::Native, "2x2xi32 ?x8xf32", words_like);
    assert_eq!(with("rng_bit_generator"), []);
}

#[test]
fn a_backend_that_keeps_its_sizes_gets_no_dynamic_reshape() {
    let with = |text| targets_with(text, Emit::Fused, "?x3xf32", |x| vec![x[0].flatten()]);
    assert_eq!(with("dynamic_reshape"), [Target::XlaCpu, Target::XlaGpu]);
    assert_eq!(with("gather"), [Target::Generic, Target::Portable]);
}

#[test]
fn zeroing_is_a_selection_except_on_xlas_cpu_backend() {
    let body: Body = |x| vec![ops::zero_unless(x[0], x[1])];
    assert_snapshot!(lowered(Target::Generic, Emit::Fused, "i1 f32", body), @"
    block(%0: i1, %1: f32)
      %2 = constant 0.0 : f32
      %3 = select %0, %1, %2 : f32
      return %3
    ");
    assert_snapshot!(lowered(Target::XlaCpu, Emit::Fused, "i1 f32", body), @"
    block(%0: i1, %1: f32)
      %2 = bitcast_convert %1 : ui32
      %3 = constant 0 : ui32
      %4 = constant 4294967295 : ui32
      %5 = select %0, %4, %3 : ui32
      %6 = minimum %2, %5 : ui32
      %7 = bitcast_convert %6 : f32
      return %7
    ");
}

#[test]
fn slices_are_written_by_a_scatter_or_in_turns() {
    let body: Body = |x| vec![ops::write_each(x[0], x[1], x[2])];
    let in_turns = |types| targets_with("= while", Emit::Fused, types, body);
    assert_eq!(in_turns("8x4xf32 3x2x4xf32 3x1xi32"), [Target::Generic, Target::Portable]);
    assert_eq!(
        in_turns("8x4xbf16 3x2x4xbf16 3x1xi32"),
        [Target::XlaCpu, Target::Generic, Target::Portable]
    );
}

#[test]
fn a_backend_that_keeps_its_sizes_gets_no_branch() {
    let body: Body = |x| x[0].branch(|| [-x[1]], || [x[1].abs()]).into();
    assert_eq!(targets_with("= case", Emit::Fused, "i1 3xf32", body), Target::ALL);
    assert_eq!(
        targets_with("= case", Emit::Fused, "i1 ?xf32", body),
        [Target::XlaCpu, Target::XlaGpu]
    );
}

#[test]
fn a_backend_of_your_own_never_passes_for_a_standard_one() {
    assert_ne!(Target::new(&Backend::PORTABLE), Target::Portable);
}

#[test]
fn an_expansion_of_the_wrong_type_is_blamed_on_the_target() {
    const FAULTY: Target =
        Target::new(&Backend { zero_unless: |keep, _| keep, ..Backend::PORTABLE });
    let types = ["i1", "f32"].map(|ty| ty.parse().unwrap());
    let outcome = listing(&types, |builder, x| {
        FAULTY.lower(Emit::Fused, builder, x, |x| Ok(vec![ops::zero_unless(x[0], x[1])]))
    });
    assert_eq!(outcome.unwrap_err().to_string(), "the target's `zero_unless` gives the wrong type");
}
