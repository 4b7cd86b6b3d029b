//! IREE 3.14's default Vulkan target, which stores nothing narrower than 32 bits. IREE emulates the
//! narrower types, and gets three things wrong without a word:
//!
//! - A vectorised kernel reads and writes other elements. It vectorises no odd length, and no kernel
//!   that reads an `iota`.
//! - A kernel loses the elements past a buffer's last whole word.
//! - A kernel takes `F16` for `F32`, unless all that it does is a vectorised bitcast.

use super::iree::{in_own_kernel, isolated, stored};
use randhlo_hlo::{
    Abstract,
    DType::{self, Bool, F16, I8, I16, I32},
    Dim, Error, Function, Graph, Op, Operation, Result, Tensor, TensorType,
    passes::{Edges, Features, invalid_unless, remove_types},
};
use std::rc::Rc;

/// Computes in 32 bits, flags too, since IREE may store any tensor between two kernels. Each narrow argument or result gets a kernel of its own, on a padded copy.
pub fn remove_narrow_types<'b>(graph: Graph<'b>, lacks: &Features) -> Result<Graph<'b>> {
    let narrow = || DType::MOVABLE.iter().copied().filter(|dtype| dtype.bits() < 32);
    // The copy has a narrow type too, so a backend that lacks the type gets a plain conversion.
    let has = |dtype| !lacks.has_type(dtype);
    let types = narrow().filter(|&it| has(signed(it)) && (it.is_integer() || has(it))).collect();
    let mut lacks = lacks.clone();
    lacks.add_types(narrow());
    remove_types(guard_last_bytes(graph)?, &lacks, Some(&Edges { types, read, write }))
}

/// Expands the two ops that must keep their narrow types. Each has stood in the graph as one op until now.
pub fn expand_narrow_ops(graph: Graph) -> Result<Graph> {
    graph
        .rewrite(|op| op.name() == MASK, read_mask_back)?
        .rewrite(|op| op.name() == "keeps_last_bytes", |op| vec![keeps_last_bytes(op.operands[0])])
}

/// IREE stops fusing when a kernel would take 32 tensors, be they ours or a caller's. If that parted a comparison
/// from its conversion to `I32`, the flags would be stored. So the two become one `map`.
pub fn widen_flags_at_once(graph: Graph) -> Result<Graph> {
    let matches = |op: &Op| *op == Op::Map(Function::Convert);
    graph.rewrite(matches, |convert| {
        let (builder, flags, dtype) =
            (convert.builder, convert.operands[0], convert.results[0].dtype());
        // A scalar may stand in the region of a reduction, where IREE takes no `map`.
        let Some((test @ Op::Map(Function::Compare(_) | Function::IsFinite), operands)) =
            flags.origin().filter(|_| flags.rank() > 0)
        else {
            return convert.emit();
        };
        let flag = TensorType::new(&[], Bool);
        vec![builder.map(&operands, |scalars| builder.emit(test, scalars, flag).cast(dtype))]
    })
}

/// The op that gives its operand as a mask in another shape, and as flags that are read back from that mask.
const MASK: &str = "mask_and_flags";

/// Gives `formula(x, flags != 0)`, and the `flags` in the type `mask`. One kernel writes both, so the mask takes no
/// pass of its own. `flags` are `Bool` or `U8`, and their number is a multiple of 4.
pub fn beside_mask<'b>(
    x: Tensor<'b>,
    flags: Tensor<'b>,
    mask: TensorType,
    formula: impl Fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
) -> [Tensor<'b>; 2] {
    let op = Op::Abstract(Abstract { name: MASK, definition: Rc::new(mask.dtype()) });
    let results = x.builder().emit_many(
        op,
        &[flags],
        vec![],
        vec![mask, TensorType::of(flags.shape(), Bool)],
    );
    // The barriers keep the kernel out of a caller's matrix product, which IREE would vectorise.
    let y = formula(stored(x), results[1]).reshape(x.shape());
    [stored(y), results[0]]
}

/// IREE gives a kernel two results only if one is computed from the other.
fn read_mask_back<'b>(op: Operation<'_, 'b>) -> Vec<Tensor<'b>> {
    let Op::Abstract(Abstract { definition, .. }) = &op.op else { return op.emit() };
    let (bits, dtype) = (op.operands[0], *definition.downcast_ref().expect("it is a type"));
    let is_set = narrowed(with_iota(bits), signed(dtype)).ne(0);
    // A true flag is carried as all ones.
    vec![bits.reshape(op.results[0].shape()), 0 - with_iota(is_set.cast(I32))]
}

/// The low byte of the `I32` `x`, from a kernel that reads an `iota`. LLVM sees that the `iota` changes
/// nothing, but IREE does not. `x` has several elements.
fn with_iota(x: Tensor) -> Tensor {
    let axis = x.shape().iter().position(|&size| size != 1).unwrap_or_default();
    // IREE would fold a shift of the `iota` alone into a constant.
    (x + ((x + x.builder().iota(x.shape(), axis, I32)) << 8)) & 0xff
}

/// IREE copies rows of a dynamic length only with a kernel, so no copy saves their last bytes. The
/// results are then invalid, if the backend has that fault and the sizes leave part of a word.
fn guard_last_bytes(graph: Graph) -> Result<Graph> {
    let is_exposed =
        |ty: &TensorType| has_dynamic_rows(ty.shape()) && !fills_words(ty.shape(), ty.dtype());
    let exposed = Vec::from_iter(graph.interface().into_iter().filter(is_exposed));
    let Some(first) = exposed.first() else { return Ok(graph) };
    invalid_unless(graph, |builder| {
        let size = |ty: &TensorType| builder.product(ty.shape());
        let spare = |ty: &TensorType| (builder.size(size(ty), I32) * ty.dtype().bytes()) & 3;
        let is_whole =
            exposed.iter().fold(builder.scalar(1, Bool), |all, ty| all & spare(ty).eq(0));
        let one = builder.full(1, &[builder.min(size(first), 1.into())], I32);
        let test = Op::Abstract(Abstract { name: "keeps_last_bytes", definition: Rc::new(()) });
        is_whole | builder.emit(test, &[one], TensorType::new(&[], I32)).eq(1)
    })
}

/// `one` is a 1 in a vector of dynamic size. This stores it as a byte, and reads it back.
fn keeps_last_bytes(one: Tensor) -> Tensor {
    in_own_kernel(one, 1, |one| one.cast(I8)).cast(I32).sum(&[0])
}

fn has_dynamic_rows(shape: &[Dim]) -> bool {
    shape.iter().skip(1).any(|size| size.is_dynamic())
}

/// Whether the static sizes alone make a tensor a whole number of words.
fn fills_words(shape: &[Dim], dtype: DType) -> bool {
    let known: usize = shape.iter().filter_map(|size| size.known()).product();
    (known * dtype.bytes()).is_multiple_of(4)
}

/// The type that holds the bits of a narrow one. To IREE, an unsigned type is that type.
fn signed(dtype: DType) -> DType {
    match dtype.bits() {
        1 => Bool,
        8 => I8,
        _ => I16,
    }
}

fn read(x: Tensor) -> Tensor {
    if x.is_empty() {
        return x.builder().full(0, x.shape(), I32);
    }
    let (dtype, mask) = (signed(x.dtype()), (1 << x.dtype().bits()) - 1);
    let x = match x.dtype() {
        F16 => bitcast_in_vectors(x, dtype),
        own if own.is_integer() => x.bitcast(dtype),
        _ => x,
    };
    let words = on_longer_copy(x, dtype, never_vectorized, |copy| copy.bitcast(dtype).cast(I32));
    // IREE would copy a widening into a gather that reads it, and put all of it on the stack.
    isolated(&[words])[0] & mask
}

fn write(bits: Tensor, dtype: DType) -> Tensor {
    if bits.is_empty() {
        return bits.builder().full(0, bits.shape(), dtype);
    }
    if let Some(flags) = bits.operand_of(MASK) {
        let narrow = stored(narrowed(with_iota(flags), signed(dtype)));
        return narrow.reshape(bits.shape()).bitcast(dtype);
    }
    let written = if dtype == F16 || dtype.is_integer() { signed(dtype) } else { dtype };
    let narrow = on_longer_copy(bits, dtype, never_vectorized, |bits| {
        narrowed(bits, signed(dtype)).bitcast(written)
    });
    if dtype == F16 { bitcast_in_vectors(narrow, F16) } else { narrow.bitcast(dtype) }
}

/// The low bits of the `I32` `bits`, as `Bool` or a narrow signed type.
fn narrowed(bits: Tensor, dtype: DType) -> Tensor {
    let spare = 32 - dtype.bits();
    if dtype == Bool { bits.ne(0) } else { (bits << spare >> spare).cast(dtype) }
}

fn bitcast_in_vectors(x: Tensor, dtype: DType) -> Tensor {
    if !x.ty().is_static() {
        x.builder().fail(Error::unsupported(
            "IREE's Vulkan backend misreads f16 with a dynamic size, so the target portable refuses \
             it; take bf16 or f32, give every size, or take the target generic for another backend",
        ));
    }
    on_longer_copy(x, dtype, always_vectorized, |copy| copy.bitcast(dtype))
}

/// `convert` of each element to or from `narrow`, in a kernel of its own on a flat copy whose length
/// `longer` gives.
fn on_longer_copy<'b>(
    x: Tensor<'b>,
    narrow: DType,
    longer: fn(usize) -> usize,
    convert: impl Fn(Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    if !x.ty().is_static() {
        return on_more_rows(x, narrow, convert);
    }
    let (builder, size) = (x.builder(), x.ty().size());
    // Unlike a `pad`, a concatenation is a copy between buffers, and no kernel.
    let copy = match longer(size) - size {
        0 => x.flatten(),
        more => builder.concatenate(&[x.flatten(), builder.full(0, &[more], x.dtype())], 0),
    };
    stored(convert(stored(copy))).slice(0, 0..size).reshape(x.shape())
}

/// The same for dynamic sizes, which IREE never vectorises. Where it helps, the copy has four more
/// rows, which take the loss of the last bytes.
fn on_more_rows<'b>(
    x: Tensor<'b>,
    narrow: DType,
    convert: impl Fn(Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    let (rows, needs_none) =
        (x.shape()[0], fills_words(x.shape(), narrow) || has_dynamic_rows(x.shape()));
    let padded = if needs_none { x } else { x.pad_to(0, x.builder().plus(rows, 4), 0) };
    let converted = match x.dtype() {
        I32 => in_own_kernel(padded, 1, convert),
        _ => isolated(&[convert(padded)])[0],
    };
    converted.truncate(0, rows)
}

/// An odd length, in which the elements fill whole words.
fn never_vectorized(size: usize) -> usize {
    size.next_multiple_of(4) + 1
}

fn always_vectorized(size: usize) -> usize {
    size.next_multiple_of(1024)
}
