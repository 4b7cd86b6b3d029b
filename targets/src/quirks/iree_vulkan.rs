//! IREE 3.14's default Vulkan target, which stores nothing narrower than 32 bits. IREE emulates the
//! narrower types, and gets three things wrong without a word:
//!
//! - A vectorised kernel reads and writes other elements. It vectorises no odd length.
//! - A kernel loses the elements past a buffer's last whole word.
//! - A kernel takes `F16` for `F32`, unless all that it does is a vectorised bitcast.

use super::iree::{copied, stored};
use randhlo_hlo::{
    DType::{self, Bool, F16, I8, I16, I32},
    Dim, Error, Graph, Result, Tensor,
    passes::{Edges, Features, remove_types},
    replaced,
};

const BYTES_PER_WORD: usize = 4;

/// Computes in 32 bits, flags too, since IREE may store any tensor between two kernels. Each narrow argument or result gets a kernel of its own, on a padded copy.
pub fn remove_narrow_types<'b>(graph: Graph<'b>, lacks: &Features) -> Result<Graph<'b>> {
    let narrow = || DType::MOVABLE.iter().copied().filter(|dtype| dtype.bits() < 32);
    // The copy has a narrow type too, so a backend that lacks the type gets a plain conversion.
    let types = narrow().filter(|&dtype| !lacks.has_type(stored_type(dtype)));
    let types = types.filter(|&dtype| dtype != F16 || !lacks.has_type(I16)).collect();
    let lacks = lacks.clone().with_types(narrow());
    remove_types(graph, &lacks, Some(&Edges { types, read, write }))
}

/// The type of the padded copy.
fn stored_type(dtype: DType) -> DType {
    match dtype.bits() {
        1 => Bool,
        _ if dtype == F16 => F16,
        8 => I8,
        _ => I16,
    }
}

fn read(x: Tensor) -> Tensor {
    if x.is_empty() {
        return x.builder().full(0, x.shape(), I32);
    }
    let mut copy = x.bitcast(stored_type(x.dtype()));
    if x.dtype() == F16 {
        copy = bitcast_in_vectors(copy, I16);
    }
    let bits = stored(padded(copy, 1)).cast(I32);
    unpadded(bits, x.shape()) & ((1 << x.dtype().bits()) - 1)
}

fn write(bits: Tensor, dtype: DType) -> Tensor {
    if bits.is_empty() {
        return bits.builder().full(0, bits.shape(), dtype);
    }
    let spare = 32 - dtype.bits();
    let copy = match dtype {
        Bool => padded(bits, 1).ne(0),
        _ => (padded(bits, 1) << spare >> spare).cast(if spare == 24 { I8 } else { I16 }),
    };
    let copy = unpadded(copy, bits.shape());
    if dtype == F16 { bitcast_in_vectors(copy, F16) } else { copy.bitcast(dtype) }
}

fn bitcast_in_vectors(x: Tensor, dtype: DType) -> Tensor {
    if !x.ty().is_static() {
        x.builder().fail(Error::unsupported(
            "IREE's Vulkan backend misreads f16 with a dynamic size, so the target portable refuses \
             it; take bf16 or f32, give every size, or take the target generic for another backend",
        ));
    }
    unpadded(stored(padded(x, 0)).bitcast(dtype), x.shape())
}

/// `x` in whole words, with `extra` elements after them. A dynamic shape keeps its axes, and is never
/// vectorised.
fn padded(x: Tensor, extra: usize) -> Tensor {
    let builder = x.builder();
    let known: usize = x.shape().iter().filter_map(|size| size.known()).product();
    if !x.ty().is_static() && known.is_multiple_of(BYTES_PER_WORD) {
        return x;
    }
    let (x, extra) = if x.ty().is_static() { (x.flatten(), extra) } else { (x, 0) };
    let Dim::Static(size) = x.shape()[0] else {
        let words = builder.div_ceil(x.shape()[0], BYTES_PER_WORD);
        return x.pad_to(0, builder.product(&[words, BYTES_PER_WORD.into()]), 0);
    };
    match size.next_multiple_of(BYTES_PER_WORD) + extra - size {
        0 => x,
        // Unlike a `pad`, this is a copy between buffers, and no kernel.
        more => {
            builder.concatenate(&[x, builder.full(0, &replaced(x.shape(), 0, more), x.dtype())], 0)
        }
    }
}

/// The inverse of [`padded`]. IREE must not move the slice up into the kernel that gives `x`.
fn unpadded<'b>(x: Tensor<'b>, shape: &[Dim]) -> Tensor<'b> {
    match x.ty().is_static() {
        true => stored(x).truncate(0, x.builder().product(shape)).reshape(shape),
        false if x.shape() == shape => x,
        false => copied(x, 1).truncate(0, shape[0]),
    }
}
