//! A weighted sum of embeddings, looked up by 64-bit keys.

use super::{MAX_COUNT, search::lower_bound};
use crate::Derivative::Linear;
use crate::{Call, Results, Rule, Signature, Step, results};
use randhlo_hlo::{
    DType::{self, U64},
    Dim, Result, Tensor, dims,
};

pub(super) fn rules() -> Vec<Rule> {
    const TABLE_KEYS: &str = "[V]: the key of each row of the table, ascending";
    let with_features = |signature: Signature| {
        let keyed = signature.operand("keys", &[U64], "[B,F]: each feature's key");
        keyed.operand("values", DType::FLOATS, "[B,F]: each feature's weight")
    };
    let forward = Signature::new("SparseEmbed", "Sums the embeddings of each row's features")
        .operand("table_keys", &[U64], TABLE_KEYS)
        .operand("table", DType::FLOATS, "[V,D]: the embeddings")
        .operand("default", DType::FLOATS, "[D]: the embedding of an unknown key")
        .result("out", "[B,D]: the sum of value * embedding");
    let backward = Signature::new("SparseEmbedBackward", "The gradient of SparseEmbed")
        .operand("dout", DType::FLOATS, "[B,D]: the gradient of out")
        .operand("table_keys", &[U64], TABLE_KEYS)
        .result("dtable", "[V,D]: the gradient of table")
        .result("ddefault", "[D]: the gradient of default");
    let gradient = Step::new("SparseEmbedBackward", "dout");
    vec![
        Rule::new(with_features(forward), sparse_embed)
            .derivative("table", Linear(gradient))
            .derivative("default", Linear(gradient.giving(1))),
        Rule::new(with_features(backward), sparse_embed_backward),
    ]
}

/// `out[b] = sum over f of values[b,f] * embedding(keys[b,f])`.
fn sparse_embed<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let Features { row, is_known, values } = Features::look_up(op, "table")?;
    let (table, _) = op.shaped("table", ["V", "D"])?;
    let (default, _) = op.shaped("default", ["D"])?;
    op.require_dtype_of("default", "table")?;

    let rows = table.take(row);
    let per_feature = |x: Tensor<'b>| x.broadcast_in_dim(rows.shape(), &[0, 1]);
    let embeddings = per_feature(is_known).select(rows, default.broadcast_to(rows.shape()));
    let terms = per_feature(values) * embeddings.cast(values.dtype());
    Ok(results![terms.sum(&[1]).cast(table.dtype())])
}

/// Each feature adds `values[b,f] * dout[b]` to the gradient of the embedding that it used.
fn sparse_embed_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (dout, [batch, width]) = op.shaped("dout", ["B", "D"])?;
    let Features { row, is_known, values } = Features::look_up(op, "dout")?;
    let table_rows = op.operand("table_keys")?.static_size(0);

    let shape = [batch, values.shape()[1], width];
    let per_feature = |x: Tensor<'b>| x.broadcast_in_dim(&shape, &[0, 1]);
    let terms = per_feature(values) * dout.cast(values.dtype()).broadcast_in_dim(&shape, &[0, 2]);
    let known_terms = per_feature(is_known).select(terms, 0);
    let dtable = op.builder().full(0, &dims![table_rows, width], terms.dtype());
    let dtable = dtable.scatter(&[0], row.unsqueeze(2), known_terms, |sum, term| sum + term);
    let ddefault = per_feature(is_known).select(0, terms).sum(&[0, 1]);
    Ok(results![dtable.cast(dout.dtype()), ddefault.cast(dout.dtype())])
}

/// A batch's features, each `[B,F]`.
struct Features<'b> {
    /// The table's row: the key's own if it is known, otherwise a neighbour.
    row: Tensor<'b>,
    is_known: Tensor<'b>,
    /// In the type to compute in.
    values: Tensor<'b>,
}

impl<'b> Features<'b> {
    /// `values` must have the element type of the operand `floats`.
    fn look_up(op: &Call<'b>, floats: &str) -> Result<Self> {
        let (table_keys, [table_rows]) = op.shaped("table_keys", ["V"])?;
        let (keys, _) = op.shaped("keys", ["B", "F"])?;
        let (values, _) = op.shaped("values", ["B", "F"])?;
        op.require_dtype_of("values", floats)?;
        op.limit("table_keys", table_rows, "keys", MAX_COUNT)?;

        let row = lower_bound(table_keys, keys);
        let is_known = match table_rows {
            Dim::Static(0) => op.builder().full(0, keys.shape(), DType::Bool),
            _ => table_keys.take(row).eq(keys),
        };
        Ok(Self { row, is_known, values: values.cast(values.dtype().widened()) })
    }
}
