//! A cache of fixed-size blocks, which a table assigns to each sequence (Kwon et al., "Efficient
//! memory management for large language model serving with PagedAttention", SOSP 2023).

use super::{INDICES, MAX_COUNT};
use crate::{Call, Results, Rule, Signature, results};
use randhlo_hlo::{
    DType::{self, I32, I64},
    Dim, Result, Tensor, dims,
};
use randhlo_targets::ops::write_each;

pub(super) fn rules() -> Vec<Rule> {
    const TABLES: &str = "[B,M]: each sequence's blocks, in order";
    let write = Signature::new("PagedCacheWrite", "Stores each sequence's newest token")
        .operand("k", DType::MOVABLE, "[B,H,Dk]: the token's keys")
        .operand("v", DType::MOVABLE, "[B,H,Dv]: the token's values")
        .operand("k_cache", DType::MOVABLE, "[blocks,H,block_size,Dk]")
        .operand("v_cache", DType::MOVABLE, "[blocks,H,block_size,Dv]")
        .operand("lengths", INDICES, "[B]: each sequence's length, with the token")
        .operand("block_tables", INDICES, TABLES)
        .result_in_place("k_cache", "with k at position length - 1")
        .result_in_place("v_cache", "with v at position length - 1")
        .result("written", "[B]: false where that position has no block")
        .any_size();
    let read = Signature::new("PagedCacheRead", "Each sequence's tokens, gathered from its blocks")
        .operand("cache", DType::MOVABLE, "[blocks,H,block_size,D]")
        .operand("lengths", INDICES, "[B]: each sequence's length")
        .operand("block_tables", INDICES, TABLES)
        .result("values", "[B,H,M*block_size,D]: zero past each length or without a block")
        .any_size();
    vec![Rule::new(write, paged_cache_write), Rule::new(read, paged_cache_read)]
}

/// `cache[block_tables[b, position / block_size], :, position % block_size] = x[b]` for K and V.
fn paged_cache_write<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    for (name, first) in [("k", 1), ("v", 1), ("k_cache", 0), ("v_cache", 0)] {
        op.require_static(name, first..4)?;
    }
    let (k, _) = op.shaped("k", ["B", "H", "Dk"])?;
    let (v, _) = op.shaped("v", ["B", "H", "Dv"])?;
    let (k_cache, _) = op.shaped("k_cache", ["blocks", "H", "block_size", "Dk"])?;
    let (v_cache, _) = op.shaped("v_cache", ["blocks", "H", "block_size", "Dv"])?;
    op.require_dtype_of("k", "k_cache")?;
    op.require_dtype_of("v", "v_cache")?;
    let Pages { lengths, tables, batch, columns, blocks, block_size } = Pages::of(op, "k_cache")?;
    let builder = op.builder();
    if blocks == 0 || batch == 0 {
        return Ok(results![k_cache, v_cache, builder.full(0, &[batch], DType::Bool)]);
    }

    let position = lengths.max(0) - 1;
    // One that `i32` cannot hold is past the table, and must not wrap around into it.
    let position =
        if position.dtype() == I64 { position.min(MAX_COUNT).cast(I32) } else { position };
    let column = position / block_size.min(MAX_COUNT);
    let entry = builder.stack(&[builder.iota(&[batch], 0, I32), column], 1);
    let block = if columns == 0 { column } else { tables.gather(&[0, 1], entry) };
    let written = position.ge(0) & column.lt(builder.size(columns, I32)) & is_below(block, blocks);

    // Each token is a slice of the cache: one block, every head, one offset.
    let offset = (position % block_size.min(MAX_COUNT)).cast(block.dtype());
    let starts = builder.stack(&[written.select(block, -1), block.full_like(0), offset], 1);
    let write = |cache, x: Tensor<'b>| write_each(cache, x.unsqueeze(1).unsqueeze(3), starts);
    Ok(results![write(k_cache, k), write(v_cache, v), written])
}

/// Each sequence's blocks, end to end along the token axis.
fn paged_cache_read<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    op.require_static("cache", 0..4)?;
    let (cache, [_, heads, _, width]) = op.shaped("cache", ["blocks", "H", "block_size", "D"])?;
    let Pages { lengths, tables, batch, columns, blocks, block_size } = Pages::of(op, "cache")?;

    let (slots, tokens) =
        (dims![batch, columns, block_size], op.builder().product(&dims![columns, block_size]));
    let position = op.builder().iota(&[tokens], 0, lengths.dtype()).reshape(&slots[1..]);
    let is_used = position.broadcast_to(&slots).lt(lengths.broadcast_in_dim(&slots, &[0]))
        & is_below(tables, blocks).broadcast_in_dim(&slots, &[0, 1]);
    let pages = cache.take(tables).transpose(&[0, 2, 1, 3, 4]);
    let values = is_used.broadcast_in_dim(pages.shape(), &[0, 2, 3]).select(pages, 0);
    Ok(results![values.reshape(&[batch, heads, tokens, width])])
}

/// `0 <= index < count`.
fn is_below(index: Tensor, count: usize) -> Tensor {
    let top = index.dtype().range().map_or(0, |range| *range.end());
    index.ge(0) & index.le((count as i128 - 1).min(top))
}

/// Where each sequence is in a cache.
struct Pages<'b> {
    lengths: Tensor<'b>,
    tables: Tensor<'b>,
    batch: Dim,
    columns: Dim,
    blocks: usize,
    block_size: usize,
}

impl<'b> Pages<'b> {
    fn of(op: &Call<'b>, cache: &str) -> Result<Self> {
        let (lengths, _) = op.shaped("lengths", ["B"])?;
        let (tables, [batch, columns]) = op.shaped("block_tables", ["B", "M"])?;
        let pool = op.operand(cache)?;
        let (blocks, block_size) = (pool.static_size(0), pool.static_size(2));
        op.require(block_size > 0, cache, "have a block_size of at least 1")?;
        op.limit("lengths", batch, "sequences", MAX_COUNT)?;
        let tokens = op.builder().product(&dims![columns, block_size]);
        op.limit("block_tables", tokens, "tokens a row", MAX_COUNT)?;
        Ok(Self { lengths, tables, batch, columns, blocks, block_size })
    }
}
