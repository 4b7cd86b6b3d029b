//! Keys for combinations of atoms, by Austin Appleby's MurmurHash64A.

use crate::{Attribute, AttributeKind, Call, Results, Rule, Signature, results};
use randhlo_hlo::{
    DType::{Bool, I64, U64},
    Error, Result, Tensor, dims,
};

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
const SHIFT: u32 = 47;

/// The IR has a step for each atom of the longest template.
const MAX_TEMPLATE_LENGTH: usize = 256;

pub(super) fn rules() -> Vec<Rule> {
    let templates = "the columns of `atoms` that make up each feature";
    let hash = Signature::new("FeatureHash", "Hashes combinations of atoms into feature keys")
        .operand("atoms", &[U64], "[B,A]: the atoms, such as ids of words; 0 for a missing one")
        .attribute(Attribute::new("templates", AttributeKind::IntegerLists, templates))
        .result("keys", "[B,T]: MurmurHash64A of template t's atoms, with seed t")
        .result("present", "[B,T]: false where all those atoms are 0");
    vec![Rule::new(hash, feature_hash)]
}

/// Hashes every template at once. An atom is one of the hash's 8-byte words, so there is no tail.
/// A template that has run out takes the word 0 and the multiplier 1, which change nothing.
fn feature_hash<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (atoms, [batch, _]) = op.shaped("atoms", ["B", "A"])?;
    let templates = templates(op, atoms.static_size(1))?;
    let (builder, shape) = (op.builder(), dims![batch, templates.len()]);
    let per_template = |value: &dyn Fn(&[i128]) -> i128, dtype| {
        let values: Vec<_> = templates.iter().map(|template| value(template)).collect();
        builder.vector(&values, dtype)
    };

    let length = per_template(&|template| template.len() as i128, U64);
    let seed = builder.iota(&[templates.len()], 0, U64);
    let mut hash = (seed ^ (length * 8 * MULTIPLIER)).broadcast_to(&shape);
    let mut present = builder.full(0, &shape, Bool);
    for step in 0..templates.iter().map(Vec::len).max().unwrap_or(0) {
        let column = per_template(&|template| template.get(step).copied().unwrap_or(0), I64);
        let chosen = atoms.gather(&[1], column.unsqueeze(1)).transpose(&[1, 0]);
        let is_running = length.gt(step).broadcast_to(&shape);
        let word = is_running.select(chosen, 0);
        let multiplier = is_running.select(MULTIPLIER, word.full_like(1));
        hash = (hash ^ (fold_top_bits(word * MULTIPLIER) * MULTIPLIER)) * multiplier;
        present = present | word.ne(0);
    }
    Ok(results![fold_top_bits(fold_top_bits(hash) * MULTIPLIER), present])
}

fn fold_top_bits(x: Tensor) -> Tensor {
    x ^ (x >> SHIFT)
}

fn templates(op: &Call, columns: usize) -> Result<Vec<Vec<i128>>> {
    let templates = op.integer_lists("templates")?;
    for (number, template) in templates.iter().enumerate() {
        op.limit("templates", template.len(), "atoms in one template", MAX_TEMPLATE_LENGTH)?;
        if let Some(stray) = template.iter().find(|column| !(0..columns as i128).contains(column)) {
            return Err(Error::input(format!(
                "template {number} of `templates` names column {stray}, but `atoms` has {columns}"
            )));
        }
    }
    Ok(templates)
}
