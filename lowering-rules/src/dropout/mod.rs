//! Dropout and its gradient.

use crate::{
    Attribute, AttributeKind, Call, Emit, Key, Result, Results, Rule, Signature,
    bits::counter::flat_index, results,
};
use randhlo_hlo::{DType, Tensor};

pub(crate) fn rules() -> Vec<Rule> {
    let drop_prob = Attribute::new(
        "drop_prob",
        AttributeKind::Number,
        "the probability p of dropping an element",
    );
    let forward = Signature::new(
        "Dropout",
        "Zeroes each element with probability p, and scales the rest by 1/(1-p)",
    )
    .operand("x", DType::FLOATS, "the input")
    .attribute(drop_prob.clone())
    .result("y", "x / (1 - p) where kept, 0 elsewhere")
    .result("mask", "which elements were kept")
    .draws();
    let backward = Signature::new("DropoutBackward", "The gradient of Dropout")
        .operand("dy", DType::FLOATS, "the gradient of y")
        .operand("mask", &[DType::U8], "the mask that Dropout gave")
        .attribute(drop_prob)
        .result("dx", "the gradient of x");
    vec![Rule::new(forward, dropout), Rule::new(backward, dropout_backward)]
}

/// y = x / (1 - p) where an element survives, 0 elsewhere.
fn dropout<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let x = op.operand("x")?;
    let p = probability(op)?;
    let (keep, key) = keep_mask(op.key()?, x.shape(), p);
    Ok(results![rescale(x, keep, p), keep.flatten().cast(DType::U8), key])
}

fn dropout_backward<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (dy, mask) = (op.operand("dy")?, op.operand("mask")?);
    op.require(mask.shape() == [dy.size()], "mask", format_args!("be {}xui8", dy.size()))?;
    Ok(results![rescale(dy, mask.reshape(dy.shape()).ne(0), probability(op)?)])
}

fn probability(op: &Call) -> Result<f32> {
    let p = op.number("drop_prob")?;
    op.require((0.0..=1.0).contains(&p), "drop_prob", "lie in [0, 1]")?;
    Ok(p as f32)
}

fn keep_mask<'b>(key: Key<'b>, shape: &[usize], p: f32) -> (Tensor<'b>, Key<'b>) {
    let threshold = (f64::from(p) * 2f64.powi(32)).ceil();
    let lanes = key.lanes(shape, DType::U32);
    if p == 0.0 || p == 1.0 || shape.contains(&0) {
        return (
            key.builder().full(u8::from(p == 0.0), shape, DType::Bool),
            key.advance(lanes.cell_count()),
        );
    }
    if key.emit() == Emit::Native {
        let (bits, key) = key.bits(shape, DType::U32);
        return (bits.ge(threshold), key);
    }
    let cells = key.outlined("randhlo_keep", &[], |key, _| {
        let words = key.block_words(flat_index(key.builder(), &lanes.cells()));
        let bits =
            words.iter().enumerate().map(|(lane, word)| word.ge(threshold).cast(DType::U8) << lane);
        bits.reduce(|all, bit| all | bit).expect("a block has words")
    });
    (lanes.unpack(cells), key.advance(lanes.cell_count()))
}

fn rescale<'b>(x: Tensor<'b>, keep: Tensor<'b>, p: f32) -> Tensor<'b> {
    let scale =
        if x.dtype() == DType::F64 { 1.0 / (1.0 - f64::from(p)) } else { (1.0 / (1.0 - p)).into() };
    keep.select((x.cast(x.dtype().widened()) * scale).cast(x.dtype()), 0)
}
