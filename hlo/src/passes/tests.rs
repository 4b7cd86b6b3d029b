//! What each pass makes of a small graph. tests/suite runs the passes' output for its values.

use super::*;
use crate::{DType::*, Dim, listing};
use insta::assert_snapshot;

type Body = for<'b> fn(Builder<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>;

/// The listing of `body` on arguments of `types` after `pass`, or the error.
fn after(pass: fn(Graph) -> Result<Graph>, types: &str, body: Body) -> String {
    let types = Vec::from_iter(types.split(' ').map(|ty| ty.parse().unwrap()));
    let text = listing(&types, |b, x| b.compile(x, |x| body(b, x), pass));
    text.unwrap_or_else(|error| error.to_string())
}

#[test]
fn a_call_is_inlined_and_merged_with_its_surroundings() {
    let body: Body = |b, x| Ok(vec![b.once("f", x, |x| vec![-x[0]])[0] * -x[0]]);
    assert_snapshot!(after(|graph| inline_calls(graph, |_| false), "f32", body), @"
    block(%0: f32)
      %1 = negate %0 : f32
      %2 = multiply %1, %1 : f32
      return %2
    ");
}

#[test]
fn a_running_sum_of_three_takes_two_additions() {
    assert_snapshot!(after(unroll_running_sums, "3xi32", |_, x| Ok(vec![x[0].cumsum(0)])), @"
    block(%0: 3xi32)
      %1 = constant 0 : i32
      %2 = slice { axis: 0, start: 0 } %0 : 2xi32
      %3 = pad { axis: 0, before: 1 } %2, %1 : 3xi32
      %4 = add %0, %3 : 3xi32
      %5 = slice { axis: 0, start: 0 } %4 : 1xi32
      %6 = pad { axis: 0, before: 2 } %5, %1 : 3xi32
      %7 = add %4, %6 : 3xi32
      return %7
    ");
}

#[test]
fn a_derivative_is_the_jvp_of_its_region() {
    let body: Body = |b, x| Ok(vec![b.derivative(x, 1, |x| Ok(x[0] * x[1].ln()))?]);
    assert_snapshot!(after(differentiate, "f32 f32", body), @"
    block(%0: f32, %1: f32)
      %2 = constant 1.0 : f32
      %3 = divide %2, %1 : f32
      %4 = constant 0.0 : f32
      %5 = multiply %3, %0 : f32
      %6 = add %4, %5 : f32
      return %6
    ");
}

#[test]
fn a_loop_has_no_derivative() {
    let body: Body = |b, x| {
        let halved = |x: &[_]| Ok(b.while_loop([x[0]], |[y]| y.gt(1), |[y]| [y / 2])[0]);
        Ok(vec![b.derivative(x, 0, halved)?])
    };
    assert_snapshot!(after(differentiate, "f32", body), @"it has no second derivative");
}

fn vectorize(graph: Graph) -> Result<Graph> {
    vectorize_batches(graph, CostlyBranches::InTurns)
}

#[test]
fn only_what_varies_gets_the_axes_of_the_batch() {
    let body: Body = |b, x| {
        b.batched(&[Dim::Static(5)], x, |x| Ok(vec![(x[0] + b.iota(&[3], 0, F32).exp()).sum(&[0])]))
    };
    assert_snapshot!(after(vectorize, "5x3xf32", body), @"
    block(%0: 5x3xf32)
      %1 = iota { axis: 0 } : 3xf32
      %2 = exponential %1 : 3xf32
      %3 = broadcast_in_dim { axes: [1] } %2 : 5x3xf32
      %4 = add %0, %3 : 5x3xf32
      %5 = constant 0.0 : f32
      %6 = reduce { axes: [1] } %4, %5 : 5xf32
        block(%7: f32, %8: f32)
          %9 = add %7, %8 : f32
          return %9
      return %6
    ");
}

#[test]
fn a_batched_loop_runs_until_its_last_element_is_done() {
    let body: Body = |b, x| {
        let halved = |x: &[_]| Ok(b.while_loop([x[0]], |[y]| y.gt(1), |[y]| [y >> 1]).into());
        b.batched(&[Dim::Static(2)], x, halved)
    };
    assert_snapshot!(after(vectorize, "2xui32", body), @"
    block(%0: 2xui32)
      %1 = while %0 : 2xui32
        block(%2: 2xui32)
          %3 = constant 1 : ui32
          %4 = broadcast_in_dim { axes: [] } %3 : 2xui32
          %5 = compare Gt %2, %4 : 2xi1
          %6 = constant 0 : i1
          %7 = reduce { axes: [0] } %5, %6 : i1
            block(%8: i1, %9: i1)
              %10 = or %8, %9 : i1
              return %10
          return %7
        block(%11: 2xui32)
          %12 = constant 1 : ui32
          %13 = broadcast_in_dim { axes: [] } %12 : 2xui32
          %14 = shift_right_logical %11, %13 : 2xui32
          %15 = compare Gt %11, %13 : 2xi1
          %16 = select %15, %14, %11 : 2xui32
          return %16
      return %1
    ");
}

#[test]
fn a_batch_skips_a_branch_that_no_element_takes() {
    let body: Body = |b, x| {
        b.batched(&[Dim::Static(2)], x, |x| Ok(x[0].branch(|| [x[1].exp()], || [x[1]]).into()))
    };
    let listing = after(vectorize, "2xi1 2xf32", body);
    let place = |op: &str| listing.find(op).expect(&listing);
    assert!(place("reduce") < place("case") && place("case") < place("exponential"), "{listing}");
}

#[test]
fn the_elements_that_take_a_costly_branch_take_turns_unless_their_number_is_dynamic() {
    let body: Body = |b, x| {
        b.batched(&x[0].shape()[..1], x, |x| {
            Ok(x[0].at(0, 0).gt(0).branch_with_cost(true, || [x[0].exp()], || [x[0]]).into())
        })
    };
    let exponential = |listing: String| {
        let line = listing.lines().find(|it| it.contains("exponential")).expect(&listing);
        line.rsplit(' ').next().unwrap().to_owned()
    };
    let together: fn(Graph) -> Result<Graph> = |it| vectorize_batches(it, CostlyBranches::Together);
    assert_eq!(exponential(after(vectorize, "2x3xf32", body)), "3xf32");
    assert_eq!(exponential(after(together, "2x3xf32", body)), "2x3xf32");
    assert_eq!(exponential(after(vectorize, "?x3xf32", body)), "?x3xf32");
}

fn without_wide_integers(graph: Graph) -> Result<Graph> {
    let graph = split_wide_integers(graph, WideIntegers::Missing)?;
    refuse_lacking(&graph, &Features::parse(["ui64"])?).map(|()| graph)
}

#[test]
fn a_wide_sum_carries_into_the_high_word() {
    let body: Body = |_, x| Ok(vec![((x[0].cast(U64) + x[1].cast(U64)) >> 32).cast(U32)]);
    assert_snapshot!(after(without_wide_integers, "ui32 ui32", body), @"
    block(%0: ui32, %1: ui32)
      %2 = add %0, %1 : ui32
      %3 = compare Lt %2, %1 : i1
      %4 = convert %3 : ui32
      return %4
    ");
}

#[test]
fn a_wide_division_is_refused() {
    let body: Body = |_, x| Ok(vec![(x[0].cast(U64) / 3).cast(U32)]);
    assert_snapshot!(after(without_wide_integers, "ui32", body), @"it needs `ui64`, which the backend lacks");
}

#[test]
fn a_symbol_becomes_an_operand() {
    let pass: fn(Graph) -> Result<Graph> = |it| make_sizes_explicit(it, DynamicSizes::Refined);
    assert_snapshot!(after(pass, "?x2xf32", |_, x| Ok(vec![x[0].flatten()])), @"
    block(%0: ?x2xf32)
      %1 = get_dimension_size { axis: 0 } %0 : i32
      %2 = constant 2 : i32
      %3 = multiply %2, %1 : i32
      %4 = reshape %3 : 1xi32
      %5 = dynamic_reshape %0, %4 : ?xf32
      return %5
    ");
}

#[test]
fn sizes_that_disagree_at_run_time_give_nan() {
    let pass: fn(Graph) -> Result<Graph> =
        |graph| make_sizes_explicit(guard_sizes(graph)?, DynamicSizes::Refined);
    let body: Body = |b, x| {
        let shape = b.broadcast_shapes(x[0].shape(), x[1].shape()).unwrap();
        Ok(vec![x[0].broadcast_to(&shape) + x[1]])
    };
    assert_snapshot!(after(pass, "?xf32 3xf32", body), @"
    block(%0: ?xf32, %1: 3xf32)
      %2 = get_dimension_size { axis: 0 } %0 : i32
      %3 = constant 3 : 1xi32
      %4 = dynamic_broadcast_in_dim { axes: [0], unchanged: [] } %0, %3 : 3xf32
      %5 = add %4, %1 : 3xf32
      %6 = constant 3 : i32
      %7 = compare Eq %2, %6 : i1
      %8 = constant 1 : i32
      %9 = compare Eq %2, %8 : i1
      %10 = or %7, %9 : i1
      %11 = constant NaN : f32
      %12 = broadcast_in_dim { axes: [] } %11 : 3xf32
      %13 = select %10, %5, %12 : 3xf32
      return %13
    ");
}

#[test]
fn constants_that_one_f64_cannot_tell_apart_print_apart() {
    let [even, odd] =
        [0, 1].map(|low| listing(&[], |b, _| Ok(vec![b.scalar(u64::MAX - low, U64)])));
    assert_ne!(even, odd);
}

#[test]
fn an_unsigned_comparison_flips_the_sign_bits() {
    let pass: fn(Graph) -> Result<Graph> =
        |it| remove_types(it, &Features::parse(["unsigned"])?, None);
    assert_snapshot!(after(pass, "ui32 ui32", |_, x| Ok(vec![x[0].lt(x[1])])), @"
    block(%0: ui32, %1: ui32)
      %2 = bitcast_convert %0 : i32
      %3 = bitcast_convert %1 : i32
      %4 = constant -2147483648 : i32
      %5 = xor %2, %4 : i32
      %6 = xor %3, %4 : i32
      %7 = compare Lt %5, %6 : i1
      return %7
    ");
}

#[test]
fn a_loop_is_unrolled_only_if_constants_end_it() {
    let pass: fn(Graph) -> Result<Graph> = |it| remove_ops(it, &Features::parse(["while"])?);
    let twice: Body = |b, x| {
        let first = [b.scalar(0, I32), x[0]];
        Ok(vec![b.while_loop(first, |[turn, _]| turn.lt(2), |[turn, y]| [turn + 1, y * y])[1]])
    };
    assert_snapshot!(after(pass, "f32", twice), @"
    block(%0: f32)
      %1 = multiply %0, %0 : f32
      %2 = multiply %1, %1 : f32
      return %2
    ");
    let until_small: Body = |b, x| Ok(b.while_loop([x[0]], |[y]| y.gt(1), |[y]| [y / 2]).into());
    assert!(after(pass, "f32", until_small).contains("= while"));
}

#[test]
fn a_long_formula_becomes_one_map_and_a_short_one_stays() {
    let fused =
        |body| after(|graph| fuse_into_maps(graph, |it| it.length > 9, &|x| x), "4xf32", body);
    let long = fused(|_, x| Ok(vec![(0..20).fold(x[0], |y, _| y * x[0] + 1)]));
    assert_eq!((long.matches("= map").count(), long.matches("4xf32").count()), (1, 2), "{long}");
    assert!(!fused(|_, x| Ok(vec![x[0] * x[0] + 1])).contains("map"));
}

#[test]
fn a_map_is_finished_unless_only_reductions_read_it() {
    fn long(x: Tensor) -> Tensor {
        (0..20).fold(x, |y, _| y * x + 1)
    }
    let is_finished = |body| {
        let text = after(|graph| fuse_into_maps(graph, |_| true, &Tensor::abs), "4xf32", body);
        text.contains("abs")
    };
    assert!(is_finished(|_, x| Ok(vec![long(x[0]), long(x[0]).sum(&[0])])));
    assert!(!is_finished(|_, x| Ok(vec![long(x[0]).sum(&[0])])));
}

#[test]
fn only_a_result_that_may_be_an_argument_is_copied() {
    let body: Body = |_, x| Ok(vec![x[0].reshape(&[2, 2]), x[0] * 1, x[0] * 2, x[0].sum(&[0])]);
    let text = after(|graph| copy_returned_arguments(graph, Tensor::abs), "4xf32", body);
    assert_eq!(text.matches("abs").count(), 2, "{text}");
}
