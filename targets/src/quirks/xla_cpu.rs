//! XLA's CPU backend, as jaxlib 0.10.2 has it.

use crate::layout::{LONG_LOOP, SHORT_ROW, merged};
use randhlo_hlo::{
    Builder, DType, Dim, Function, Graph, Op, Operation, Result, Tensor, TensorType,
};

/// With a selection, LLVM loads `x` only once `keep` is known. The loop then waits for memory, and
/// takes twice as long. So this takes the minimum of the bits of `x` and a mask.
pub fn zero_unless<'b>(keep: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
    let bits = x.bitcast(if x.dtype() == DType::F64 { DType::U64 } else { DType::U32 });
    bits.min(keep.select(!bits.full_like(0), 0)).bitcast(x.dtype())
}

/// XLA reduces floats in one kernel, and other types in several.
pub fn any_below(x: Tensor, bound: usize) -> Tensor {
    x.cast(DType::F32).reduce(&x.axes(), f64::INFINITY, Tensor::min).lt(bound)
}

/// For the same reason, this sums a row and does not test each element. Only a NaN makes the sum NaN.
pub fn rows_without_nan(matrix: Tensor) -> Tensor {
    matrix.abs().sum(&[1]).ge(0)
}

/// To move any part of a bf16 or float8 tensor, XLA widens all of it. So such a tensor is moved as
/// the unsigned type that this gives.
pub fn type_to_move(dtype: DType) -> Option<DType> {
    dtype.unsigned().filter(|_| dtype == DType::BF16 || dtype.is_float8())
}

/// With a logarithm or an exponential in it, a short innermost loop stays scalar and takes ten times
/// as long. So such a kernel gives its result with the last axes merged, and the caller parts them.
pub fn merge_short_axes(graph: Graph) -> Result<Graph> {
    fn is_heavy(op: &Op) -> bool {
        matches!(op, Op::Map(Function::Ln | Function::Exp))
    }
    fn has_many_short_rows(ty: &TensorType) -> bool {
        let last = ty.shape().last().and_then(|size| size.known());
        let is_short = last.is_some_and(|last| last < SHORT_ROW && !last.is_power_of_two());
        is_short && ty.is_static() && ty.size() >= LONG_LOOP
    }
    let matches = |op: &Op| matches!(op, Op::Call { .. });
    if !graph.contains_typed(|op, ty| matches(op) && has_many_short_rows(ty)) {
        return Ok(graph);
    }
    graph.rewrite(matches, |call| {
        let [result] = &call.results[..] else { return call.emit() };
        if !(has_many_short_rows(result) && call.regions[0].contains(&is_heavy)) {
            return call.emit();
        }
        let (builder, shape) = (call.builder, result.shape().to_vec());
        let flat = merged(builder, &shape);
        let results = vec![TensorType::of(&flat, result.dtype())];
        let kernel = builder.isolated(call.operands, |inner| {
            vec![builder.inline(&call.regions[0], inner)[0].reshape(&flat)]
        });
        vec![Operation { regions: vec![kernel], results, ..call }.emit()[0].reshape(&shape)]
    })
}

/// LLVM unrolls the loop that gathers a short row, and that copy stays scalar and takes twice as long. It
/// vectorises a loop with a longer body, so each element takes six ops that change nothing. A row of fewer
/// than 32 would need more ops than it repays.
pub fn vectorize_gathered_rows(graph: Graph) -> Result<Graph> {
    fn has_many_short_rows(ty: &TensorType) -> bool {
        let is_short = matches!(ty.shape().last(), Some(Dim::Static(32..=72)));
        is_short && ty.is_static() && ty.size() >= 1 << 16
    }
    let matches = |op: &Op| matches!(op, Op::Gather { .. });
    if !graph.contains_typed(|op, ty| matches(op) && has_many_short_rows(ty)) {
        return Ok(graph);
    }
    graph.rewrite(matches, |gather| {
        let last = gather.operands[0].rank() - 1;
        let takes_rows = matches!(&gather.op, Op::Gather { axes } if !axes.contains(&last));
        let rows = gather.emit()[0];
        let is_slow = takes_rows && has_many_short_rows(rows.ty());
        let Some(dtype) = rows.dtype().unsigned().filter(|_| is_slow) else { return vec![rows] };
        let zero = hidden_zero(rows.builder(), dtype);
        let bits = (0..3).fold(rows.bitcast(dtype), |bits, _| (bits ^ zero) + zero);
        vec![bits.bitcast(rows.dtype())]
    })
}

/// A scalar 0 that nothing folds. The barrier hides it from XLA, and the call from LLVM.
fn hidden_zero(builder: Builder, dtype: DType) -> Tensor {
    let zero = builder.barrier(&[builder.scalar(0, dtype)]);
    builder.once("randhlo_zero", &zero, |zero| vec![zero[0] << 1])[0]
}

/// If exactly two threads share a vector of odd length, its loop stays scalar and takes 10 to 25 times as long.
/// So the last element gets a kernel of its own, and a copy joins the two parts.
pub fn split_odd_vectors(graph: Graph) -> Result<Graph> {
    const JOIN: &str = "randhlo_join";
    fn is_join(op: &Op) -> bool {
        matches!(op, Op::Call { name } if **name == *JOIN)
    }
    let matches = |op: &Op| matches!(op, Op::Call { .. }) && !is_join(op);
    if !graph.contains_typed(|op, ty| matches(op) && odd_loop(ty.shape()).is_some()) {
        return Ok(graph);
    }
    graph.rewrite(matches, |call| {
        let (builder, body) = (call.builder, &call.regions[0]);
        // In a call of several kernels, each part would run all but the last in full.
        let ends_a_kernel = |op: &Op| is_join(op) || matches!(op, Op::While | Op::Reduce { .. });
        if let (Op::Call { name }, [result]) = (&call.op, &call.results[..])
            && let Some((axis, length)) = odd_loop(result.shape())
            && !body.contains(&ends_a_kernel)
        {
            let parts = [0..length - 1, length - 1..length].map(|part| {
                let kernel = |inner: &[_]| vec![builder.inline(body, inner)[0].slice(axis, part)];
                builder.once(name, call.operands, kernel)[0]
            });
            return builder.once(JOIN, &parts, |parts| vec![builder.concatenate(parts, axis)]);
        }
        call.emit()
    })
}

/// The axis and the length of a vector that [needs splitting](split_odd_vectors). A short row counts as one element.
pub fn odd_loop(shape: &[Dim]) -> Option<(usize, usize)> {
    /// A shorter vector would not repay the compiling of more kernels.
    const LEAST_LENGTH: usize = 1 << 14;
    let axis = shape.iter().position(|&size| size != 1)?;
    let length = shape[axis].known()?;
    let row: usize = shape[axis + 1..].iter().map(|size| size.known()).product::<Option<_>>()?;
    (length % 2 == 1 && length >= LEAST_LENGTH && row < SHORT_ROW).then_some((axis, length))
}
