//! IREE 3.14's default Vulkan target, which stores nothing narrower than 32 bits. IREE emulates the
//! narrower types, and gets three things wrong without a word:
//!
//! - A vectorised kernel reads and writes other elements. It vectorises no odd length.
//! - A kernel loses the elements past a buffer's last whole word.
//! - A kernel takes `F16` for `F32`, unless all that it does is a vectorised bitcast.

use super::iree::{isolated, stored};
use randhlo_hlo::{
    DType::{self, Bool, F16, I8, I16, I32},
    Error, Graph, Result, Tensor,
    passes::{Edges, Features, remove_types},
};

/// Computes in 32 bits, flags too, since IREE may store any tensor between two kernels. Each narrow argument or result gets a kernel of its own, on a padded copy.
pub fn remove_narrow_types<'b>(graph: Graph<'b>, lacks: &Features) -> Result<Graph<'b>> {
    let narrow = || DType::MOVABLE.iter().copied().filter(|dtype| dtype.bits() < 32);
    // The copy has a narrow type too, so a backend that lacks the type gets a plain conversion.
    let has = |dtype| !lacks.has_type(dtype);
    let types = narrow().filter(|&it| has(signed(it)) && (it.is_integer() || has(it))).collect();
    let mut lacks = lacks.clone();
    lacks.add_types(narrow());
    remove_types(graph, &lacks, Some(&Edges { types, read, write }))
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
    let words = on_longer_copy(x, never_vectorized, |copy| copy.bitcast(dtype).cast(I32));
    // IREE would copy a widening into a gather that reads it, and put all of it on the stack.
    isolated(&[words])[0] & mask
}

fn write(bits: Tensor, dtype: DType) -> Tensor {
    if bits.is_empty() {
        return bits.builder().full(0, bits.shape(), dtype);
    }
    let spare = 32 - dtype.bits();
    let written = if dtype == F16 || dtype.is_integer() { signed(dtype) } else { dtype };
    let narrow = on_longer_copy(bits, never_vectorized, |bits| match dtype {
        Bool => bits.ne(0),
        _ => (bits << spare >> spare).cast(signed(dtype)).bitcast(written),
    });
    if dtype == F16 { bitcast_in_vectors(narrow, F16) } else { narrow.bitcast(dtype) }
}

fn bitcast_in_vectors(x: Tensor, dtype: DType) -> Tensor {
    if !x.ty().is_static() {
        x.builder().fail(Error::unsupported(
            "IREE's Vulkan backend misreads f16 with a dynamic size, so the target portable refuses \
             it; take bf16 or f32, give every size, or take the target generic for another backend",
        ));
    }
    on_longer_copy(x, always_vectorized, |copy| copy.bitcast(dtype))
}

/// `convert` of each element, in a kernel of its own on a flat copy whose length `longer` gives. A
/// dynamic size is never vectorised, and IREE can copy it only with a kernel.
fn on_longer_copy<'b>(
    x: Tensor<'b>,
    longer: fn(usize) -> usize,
    convert: impl FnOnce(Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    if !x.ty().is_static() {
        return convert(x);
    }
    let (builder, size) = (x.builder(), x.ty().size());
    // Unlike a `pad`, a concatenation is a copy between buffers, and no kernel.
    let copy = match longer(size) - size {
        0 => x.flatten(),
        more => builder.concatenate(&[x.flatten(), builder.full(0, &[more], x.dtype())], 0),
    };
    stored(convert(stored(copy))).slice(0, 0..size).reshape(x.shape())
}

/// An odd length, in which the elements fill whole words.
fn never_vectorized(size: usize) -> usize {
    size.next_multiple_of(4) + 1
}

fn always_vectorized(size: usize) -> usize {
    size.next_multiple_of(1024)
}
