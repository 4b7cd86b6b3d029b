//! A cache that holds its tokens side by side along one axis, the first `size` of them in use.
//! That is one number, or one for each row of the first axis.

use super::{INDICES, MAX_COUNT, chunk::Chunk, count_parameter, real_tokens};
use crate::Derivative::Linear;
use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, Step, results};
use randhlo_hlo::{
    DType::{self, Bool, I32},
    Dim, Result, Tensor, replaced,
};
use randhlo_targets::ops::{write, write_each, write_if};

/// All that come after `Bool` and the integers.
const GRADIENTS: &[DType] = DType::MOVABLE.split_at(1 + DType::INTEGERS.len()).1;

pub(super) fn rules() -> Vec<Rule> {
    let axis = || Attribute::new("axis", AttributeKind::Integer, "the token axis").with_default(1);
    let append = Signature::new("CacheAppend", "Writes tokens after those in a cache, if they fit")
        .operand("cache", DType::MOVABLE, "the cache")
        .operand("x", DType::MOVABLE, "the new tokens: the cache's type but for the token axis")
        .operand("size", INDICES, "the number of tokens in use: a scalar, or one per row")
        .parameter(count_parameter())
        .attribute(axis())
        .result_in_place("cache", "the cache with x at `size`; unchanged unless ok")
        .result("size", "the new size; unchanged unless ok")
        .result("ok", "whether the tokens fit, for each size")
        .any_size();
    let backward = Signature::new("CacheAppendBackward", "The gradient of CacheAppend")
        .operand("dcache", GRADIENTS, "the gradient of the cache after the append")
        .operand("size", INDICES, "the size before the append: a scalar, or one per row")
        .attribute(Attribute::new("length", AttributeKind::Integer, "the number of tokens in x"))
        .parameter(count_parameter())
        .attribute(axis())
        .result_in_place("dcache", "the gradient of the cache before: zero in the written slice")
        .result("dx", "the gradient of x; zero if it did not fit")
        .any_size();
    let read = Signature::new("CacheRead", "A cache's tokens in use, with zeros for the rest")
        .operand("cache", DType::MOVABLE, "the cache")
        .operand("size", INDICES, "the number of tokens in use: a scalar, or one per row")
        .attribute(axis())
        .result("values", "the cache, zero from `size` on")
        .result("valid", "an i1 per size and token: whether the token is below it")
        .any_size();
    let prune = Signature::new("CachePrune", "Drops rows from a cache's batch")
        .operand("cache", DType::MOVABLE, "the cache, with the batch as its first axis")
        .operand("keep", &[Bool], "whether each row stays")
        .result_in_place("cache", "the kept rows in order, then zeros")
        .result("count", "the number of kept rows")
        .any_size();
    let gradient = Step::new("CacheAppendBackward", "dcache").with("length", |op| {
        let x = op.operand("x")?;
        let axis = op.axis("axis", x)?;
        op.require_static("x", [axis]).map(|()| x.static_size(axis).into())
    });
    vec![
        Rule::new(append, cache_append)
            .derivative("cache", Linear(gradient))
            .derivative("x", Linear(gradient.giving(1))),
        Rule::new(backward, cache_append_backward),
        Rule::new(read, cache_read).derivative("cache", Linear(Step::new("CacheRead", "cache"))),
        Rule::new(prune, cache_prune),
    ]
}

/// `cache[size..size + length] = x`, or nothing.
fn cache_append<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, axis, size) = cache_in_use(op, "cache")?;
    let x = op.operand("x")?;
    op.require_dtype_of("x", "cache")?;
    let length = x.shape().get(axis).copied().unwrap_or(0.into());
    let expectation = format_args!("have the shape of {} but for axis {axis}", cache.ty());
    let x = op.fitted("x", &replaced(cache.shape(), axis, length), expectation)?;

    if let Some(count) = real_tokens(op, size.shape(), length)? {
        op.limit("x", length, "tokens", MAX_COUNT)?;
        let chunk = Chunk::new(cache, axis, size, length, count);
        let longer = chunk.fits.select(size + count.cast(size.dtype()), size);
        return Ok(results![chunk.write(cache, x), longer, chunk.fits]);
    }
    let builder = op.builder();
    let Some(fits) = has_room(cache, axis, size, length) else {
        return Ok(results![cache, size, builder.full(0, size.shape(), Bool)]);
    };
    // An x that turns out to be too long is not written, but must still be a valid block.
    let x = x.truncate(axis, builder.min(length, cache.shape()[axis]));
    let cache = if size.rank() == 0 {
        write_if(fits, cache, x, &starts(cache, axis, size))
    } else if x.is_empty() {
        cache
    } else {
        let mut starts = starts(cache, axis, size.cast(I32));
        starts[0] = fits.select(builder.iota(size.shape(), 0, I32), -1);
        write_each(cache, x.unsqueeze(1), builder.stack(&starts[..=axis], 1))
    };
    Ok(results![cache, fits.select(size + builder.size(length, size.dtype()), size), fits])
}

/// The slice's gradient goes to x. What the append overwrote had no effect, so it gets none.
fn cache_append_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (dcache, axis, size) = cache_in_use(op, "dcache")?;
    let length = op.size("length")?.into();
    let shape = replaced(dcache.shape(), axis, length);
    let zeros = op.builder().full(0, &shape, dcache.dtype());
    if let Some(count) = real_tokens(op, size.shape(), length)? {
        op.limit("length", length, "tokens", MAX_COUNT)?;
        let chunk = Chunk::new(dcache, axis, size, length, count);
        return Ok(results![chunk.write(dcache, zeros), chunk.read(dcache, zeros)]);
    }
    let Some(fits) = has_room(dcache, axis, size, length) else {
        return Ok(results![dcache, zeros]);
    };
    // A dynamic capacity may turn out to be less than the length.
    let zeros = zeros.truncate(axis, op.builder().min(length, dcache.shape()[axis]));
    let [dcache, dx] = match *size.shape() {
        [] => take_out(fits, dcache, &starts(dcache, axis, size), zeros.shape()),
        _ if zeros.is_empty() => [dcache, zeros],
        _ => take_out_of_each_row(fits, dcache, axis, size, zeros),
    };
    Ok(results![dcache, dx.pad_to(axis, length, 0)])
}

/// `cache` with zeros in the block at `starts`, and what was there. Nothing moves unless `fits`.
fn take_out<'b>(
    fits: Tensor<'b>,
    cache: Tensor<'b>,
    starts: &[Tensor<'b>],
    shape: &[Dim],
) -> [Tensor<'b>; 2] {
    let zeros = || cache.builder().full(0, shape, cache.dtype());
    // The read comes before the branch, and its slice passes through it. A compiler copies the cache
    // unless it can see that every read comes before the write.
    let slice = cache.dynamic_slice(starts, shape);
    let cleared = || write(cache, zeros(), starts);
    fits.branch(|| [cleared(), slice], || [cache, zeros()])
}

/// The rows take turns, since nothing would put one gather before one scatter.
fn take_out_of_each_row<'b>(
    fits: Tensor<'b>,
    cache: Tensor<'b>,
    axis: usize,
    sizes: Tensor<'b>,
    zeros: Tensor<'b>,
) -> [Tensor<'b>; 2] {
    let (builder, block) = (cache.builder(), replaced(zeros.shape(), 0, 1));
    let step = |[row, cache, taken]: [Tensor<'b>; 3]| {
        let mut at = starts(cache, axis, sizes.cast(I32).take(row));
        at[0] = row;
        let [cache, slice] = take_out(fits.take(row), cache, &at, &block);
        [row + 1, cache, write(taken, slice, &starts(taken, 0, row))]
    };
    let first = [builder.scalar(0, I32), cache, zeros];
    let [_, cache, taken] =
        builder.while_loop(first, |[row, ..]| row.lt(builder.size(sizes.shape()[0], I32)), step);
    [cache, taken]
}

fn cache_read<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, axis, size) = cache_in_use(op, "cache")?;
    let shape = [size.shape(), &[cache.shape()[axis]]].concat();
    let (size, axes) = match size.rank() {
        0 => (size, vec![axis]),
        _ => (size.broadcast_in_dim(&shape, &[0]), vec![0, axis]),
    };
    let valid = op.builder().iota(&shape, shape.len() - 1, size.dtype()).lt(size);
    Ok(results![valid.broadcast_in_dim(cache.shape(), &axes).select(cache, 0), valid])
}

fn cache_prune<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (cache, (_, [flags])) = (op.operand("cache")?, op.shaped("keep", ["B"])?);
    let rows = cache.shape().first().copied().unwrap_or(flags);
    let expectation = format_args!("have an element for each row of {}", cache.ty());
    op.require(cache.rank() > 0, "keep", expectation)?;
    let keep = op.fitted("keep", &[rows], expectation)?;
    op.limit("cache", rows, "rows", MAX_COUNT)?;

    let row = op.builder().iota(&[rows], 0, I32);
    let [is_kept, source] = op.builder().sort([keep, row], 0, |[a, _], [b, _]| a & !b);
    let pruned = is_kept.broadcast_in_dim(cache.shape(), &[0]).select(cache.take(source), 0);
    Ok(results![pruned, keep.cast(I32).sum(&[0])])
}

/// The cache `name`, its token axis, and its size or sizes.
fn cache_in_use<'b>(op: &Call<'b>, name: &str) -> Result<(Tensor<'b>, usize, Tensor<'b>)> {
    let (cache, mut size) = (op.operand(name)?, op.operand("size")?);
    let axis = op.axis("axis", cache)?;
    op.limit(name, cache.shape()[axis], "tokens", MAX_COUNT)?;
    if size.rank() > 0 {
        op.require(axis > 0, "size", "be a scalar when the tokens lie along the first axis")?;
        let expectation =
            format_args!("be a scalar, or have an element for each row of {}", cache.ty());
        size = op.fitted("size", &cache.shape()[..1], expectation)?;
        op.limit(name, size.shape()[0], "rows", MAX_COUNT)?;
    }
    Ok((cache, axis, size))
}

/// Whether the cache has all the tokens `size..size + length`. `None` if not even an empty one has.
fn has_room<'b>(cache: Tensor, axis: usize, size: Tensor<'b>, length: Dim) -> Option<Tensor<'b>> {
    let capacity = cache.shape()[axis];
    let is_too_long = !capacity.may_hold(length) || !Dim::Static(MAX_COUNT).may_hold(length);
    let tokens = |count| size.builder().size(count, size.dtype());
    // `size + length <= capacity` could overflow.
    (!is_too_long).then(|| size.ge(0) & size.le(tokens(capacity) - tokens(length)))
}

/// `start` for `axis`, and 0 for each other axis of `cache`.
fn starts<'b>(cache: Tensor, axis: usize, start: Tensor<'b>) -> Vec<Tensor<'b>> {
    let mut starts = vec![start.full_like(0); cache.rank()];
    starts[axis] = start;
    starts
}
