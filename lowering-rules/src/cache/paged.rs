//! A cache of fixed-size blocks, which a table assigns to each sequence (Kwon et al., "Efficient
//! memory management for large language model serving with PagedAttention", SOSP 2023).

use super::{INDICES, MAX_COUNT, count_parameter, real_tokens};
use crate::{Call, Results, Rule, Signature, results};
use randhlo_hlo::{
    DType::{self, I32},
    Dim, Result, Tensor, dims,
};
use randhlo_targets::ops::write_each;

pub(super) fn rules() -> Vec<Rule> {
    const TABLES: &str = "[B,M]: each sequence's blocks, in order";
    let write = Signature::new("PagedCacheWrite", "Stores each sequence's newest tokens")
        .operand("k", DType::MOVABLE, "[B,H,T,Dk]: the tokens' keys, or [B,H,Dk] for one")
        .operand("v", DType::MOVABLE, "[B,H,T,Dv]: their values, or [B,H,Dv]")
        .operand("k_cache", DType::MOVABLE, "[blocks,H,block_size,Dk]")
        .operand("v_cache", DType::MOVABLE, "[blocks,H,block_size,Dv]")
        .operand("lengths", INDICES, "[B]: each sequence's length, with the new tokens")
        .operand("block_tables", INDICES, TABLES)
        .parameter(count_parameter())
        .result_in_place("k_cache", "with k at the positions up to length - 1")
        .result_in_place("v_cache", "with v there")
        .result("written", "[B]: false, and nothing is written, where a position has no block")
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
    for name in ["k_cache", "v_cache"] {
        op.require_static(name, 0..4)?;
    }
    let is_chunk = op.operand("k")?.rank() == 4;
    let tokens = |name, width| {
        op.require_static(name, [1, 2 + usize::from(is_chunk)])?;
        Result::<_>::Ok(match is_chunk {
            true => op.shaped(name, ["B", "H", "T", width])?.0,
            false => op.shaped(name, ["B", "H", width])?.0.unsqueeze(2),
        })
    };
    let (k, v) = (tokens("k", "Dk")?, tokens("v", "Dv")?);
    let (k_cache, _) = op.shaped("k_cache", ["blocks", "H", "block_size", "Dk"])?;
    let (v_cache, _) = op.shaped("v_cache", ["blocks", "H", "block_size", "Dv"])?;
    op.require_dtype_of("k", "k_cache")?;
    op.require_dtype_of("v", "v_cache")?;
    let Pages { lengths, tables, batch, columns, blocks, block_size } = Pages::of(op, "k_cache")?;
    let (builder, length) = (op.builder(), k.shape()[2]);
    op.limit("k", builder.product(&[batch, length]), "tokens", MAX_COUNT)?;
    let most = builder.size(length, I32);
    let count = real_tokens(op, &[batch], length)?.unwrap_or(most.broadcast_to(&[batch]));

    let shape = [batch, length];
    let (token, count_of_row) = (builder.iota(&shape, 1, I32), count.max(0).spread_to(&shape));
    let position = lengths.saturated_to_i32().max(0).spread_to(&shape) - count_of_row + token;
    let column = position / block_size.min(MAX_COUNT);
    let entry = builder.stack(&[builder.iota(&shape, 0, I32), column], 2);
    let block = if tables.is_empty() { column } else { tables.gather(&[0, 1], entry) };
    let has_slot = position.ge(0) & column.lt(builder.size(columns, I32)) & is_below(block, blocks);
    let is_real = token.lt(count_of_row);
    let written =
        (has_slot | !is_real).all(&[1]) & count.ge(0) & count.le(most) & lengths.le(MAX_COUNT);
    if blocks == 0 || shape.contains(&0.into()) {
        return Ok(results![k_cache, v_cache, written]);
    }

    // Each token is a slice of the cache: one block, every head, one offset.
    let offset = (position % block_size.min(MAX_COUNT)).cast(block.dtype());
    let block = (written.spread_to(&shape) & is_real).select(block, -1);
    let starts = builder.stack(&[block, block.full_like(0), offset].map(Tensor::flatten), 1);
    let write = |cache, x: Tensor<'b>| {
        let slices = dims![starts.shape()[0], 1, x.shape()[1], 1, x.shape()[3]];
        write_each(cache, x.transpose(&[0, 2, 1, 3]).reshape(&slices), starts)
    };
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
