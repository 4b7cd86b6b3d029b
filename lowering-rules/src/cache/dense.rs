//! A cache that holds its tokens side by side along one axis, the first `size` of them in use.

use super::MAX_COUNT;
use crate::{Attribute, AttributeKind, Call, Result, Results, Rule, Signature, backend, results};
use randhlo_hlo::{
    DType::{self, Bool, I32},
    Tensor,
};

pub(super) fn rules() -> Vec<Rule> {
    let axis = || Attribute::new("axis", AttributeKind::Integer, "the token axis").with_default(1);
    let append = Signature::new("CacheAppend", "Writes tokens after those in a cache, if they fit")
        .operand("cache", DType::ALL, "the cache")
        .operand("x", DType::ALL, "the new tokens: the cache's type but for the token axis")
        .operand("size", &[I32], "the number of tokens in use, a scalar")
        .attribute(axis())
        .result_in_place("cache", "the cache with x at `size`; unchanged unless ok")
        .result("size", "the new size; unchanged unless ok")
        .result("ok", "whether the tokens fit");
    let backward = Signature::new("CacheAppendBackward", "The gradient of CacheAppend")
        .operand("dcache", DType::FLOATS, "the gradient of the cache after the append")
        .operand("size", &[I32], "the size before the append, a scalar")
        .attribute(Attribute::new("length", AttributeKind::Integer, "the number of tokens in x"))
        .attribute(axis())
        .result_in_place("dcache", "the gradient of the cache before: zero in the written slice")
        .result("dx", "the gradient of x; zero if it did not fit");
    let read = Signature::new("CacheRead", "A cache's tokens in use, with zeros for the rest")
        .operand("cache", DType::ALL, "the cache")
        .operand("size", &[I32], "the number of tokens in use, a scalar")
        .attribute(axis())
        .result("values", "the cache, zero from `size` on")
        .result("valid", "an i1 per token: whether it is below `size`");
    let prune = Signature::new("CachePrune", "Drops rows from a cache's batch")
        .operand("cache", DType::ALL, "the cache, with the batch as its first axis")
        .operand("keep", &[Bool], "whether each row stays")
        .result_in_place("cache", "the kept rows in order, then zeros")
        .result("count", "the number of kept rows");
    vec![
        Rule::new(append, cache_append),
        Rule::new(backward, cache_append_backward),
        Rule::new(read, cache_read),
        Rule::new(prune, cache_prune),
    ]
}

/// `cache[size..size + length] = x`, or nothing.
fn cache_append<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, axis, size) = cache_in_use(op, "cache")?;
    let x = op.operand("x")?;
    op.require_dtype_of("x", "cache")?;
    let length = x.shape().get(axis).copied().unwrap_or(0);
    let expectation = format_args!("have the shape of {} but for axis {axis}", cache.ty());
    op.require(x.shape() == with_tokens(cache, axis, length), "x", expectation)?;

    let Some((starts, fits)) = slot(cache, axis, size, length) else {
        return Ok(results![cache, size, op.builder().scalar(0, Bool)]);
    };
    let cache = backend::of(op.builder()).write_if(fits, cache, x, &starts);
    Ok(results![cache, fits.select(size + length, size), fits])
}

/// The slice's gradient goes to x. What the append overwrote had no effect, so it gets none.
fn cache_append_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (dcache, axis, size) = cache_in_use(op, "dcache")?;
    let length = op.size("length")?;
    let shape = with_tokens(dcache, axis, length);
    let zeros = || op.builder().full(0, &shape, dcache.dtype());
    let Some((starts, fits)) = slot(dcache, axis, size, length) else {
        return Ok(results![dcache, zeros()]);
    };
    // Read before the branch and pass the slice through it. XLA copies a cache unless it can see
    // that every read comes before the write.
    let slice = dcache.dynamic_slice(&starts, &shape);
    let cleared = || backend::of(op.builder()).write(dcache, zeros(), &starts);
    let [dcache, dx] = fits.branch(|| [cleared(), slice], || [dcache, zeros()]);
    Ok(results![dcache, dx])
}

fn cache_read<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, axis, size) = cache_in_use(op, "cache")?;
    let valid = op.builder().iota(&[cache.shape()[axis]], 0, I32).lt(size);
    Ok(results![valid.broadcast_in_dim(cache.shape(), &[axis]).select(cache, 0), valid])
}

fn cache_prune<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, (keep, [rows])) = (op.operand("cache")?, op.shaped("keep", ["B"])?);
    let expectation = format_args!("have an element for each row of {}", cache.ty());
    op.require(cache.shape().first() == Some(&rows), "keep", expectation)?;
    op.limit("cache", rows, "rows", MAX_COUNT)?;

    let row = op.builder().iota(&[rows], 0, I32);
    let [is_kept, source] = op.builder().sort([keep, row], 0, |[a, _], [b, _]| a & !b);
    let pruned = is_kept.broadcast_in_dim(cache.shape(), &[0]).select(cache.take(source), 0);
    Ok(results![pruned, keep.cast(I32).sum(&[0])])
}

/// The cache `name`, its token axis, and its size.
fn cache_in_use<'b>(op: &Call<'b>, name: &str) -> Result<(Tensor<'b>, usize, Tensor<'b>)> {
    let (cache, (size, [])) = (op.operand(name)?, op.shaped("size", [])?);
    let axis = op.axis("axis", cache)?;
    op.limit(name, cache.shape()[axis], "tokens", MAX_COUNT)?;
    Ok((cache, axis, size))
}

fn with_tokens(cache: Tensor, axis: usize, tokens: usize) -> Vec<usize> {
    let mut shape = cache.shape().to_vec();
    shape[axis] = tokens;
    shape
}

/// Where the tokens `size..size + length` start along each axis, and whether the cache has them all.
/// `None` if not even an empty cache has room.
fn slot<'b>(
    cache: Tensor<'b>,
    axis: usize,
    size: Tensor<'b>,
    length: usize,
) -> Option<(Vec<Tensor<'b>>, Tensor<'b>)> {
    // `size + length <= capacity` could overflow.
    let last_start = cache.shape()[axis].checked_sub(length)?;
    let mut starts = vec![size.full_like(0); cache.rank()];
    starts[axis] = size;
    Some((starts, size.ge(0) & size.le(last_start)))
}
