//! The decoder example, against a recomputation on the host that has no cache.

#[path = "../../../examples/decoder.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;

use crate::{
    plain::{Plain, indices},
    support::CLIENT,
};

fn softmax(scores: &[f64]) -> Vec<f64> {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

/// The logits of the token after `tokens`.
fn logits(weights: &[Plain], tokens: &[i32]) -> Vec<f64> {
    let [embeddings, positions, wq, wk, wv, wo] = weights else { panic!("there are six weights") };
    let (width, last) = (embeddings.shape[1], tokens.len() - 1);
    let x = |at: usize, w| embeddings[[tokens[at] as usize, w]] + positions[[at, w]];
    let project = |weight: &Plain, at, head, d| -> f64 {
        (0..width).map(|w| x(at, w) * weight[[w, head, d]]).sum()
    };

    let mut out: Vec<_> = (0..width).map(|w| x(last, w)).collect();
    for head in 0..wq.shape[1] {
        let score = |at| {
            let products =
                (0..wq.shape[2]).map(|d| project(wq, last, head, d) * project(wk, at, head, d));
            products.sum::<f64>() / (wq.shape[2] as f64).sqrt()
        };
        let attention = softmax(&(0..=last).map(score).collect::<Vec<_>>());
        for index in indices(&[tokens.len(), wv.shape[2]]) {
            let mixed = attention[index[0]] * project(wv, index[0], head, index[1]);
            (0..width).for_each(|w| out[w] += mixed * wo[[head, index[1], w]]);
        }
    }
    let logit = |token| (0..width).map(|w| out[w] * embeddings[[token, w]]).sum();
    (0..embeddings.shape[0]).map(logit).collect()
}

#[test]
fn its_logits_need_no_cache_and_its_tokens_obey_top_k_and_top_p() {
    let weights = example::random_weights(&CLIENT).unwrap();
    let sequences = example::generate(&CLIENT, &weights, 42).unwrap();
    let weights: Vec<_> = weights.iter().map(Plain::from).collect();
    let blocks: Vec<_> = sequences.iter().map(|sequence| &sequence.blocks[..]).collect();
    assert_eq!(blocks, [&[0, 2, 5, 8][..], &[1, 4, 7, 10], &[3, 6, 9]]);

    let mut ranks = vec![];
    for sequence in &sequences {
        for (length, found) in (1..).zip(&sequence.logits) {
            let mut expected = logits(&weights, &sequence.tokens[..length]);
            let is_close =
                |(&found, expected): (&f32, &f64)| (found as f64 - expected).abs() < 1e-4;
            assert!(found.iter().zip(&expected).all(is_close), "{found:?} is not {expected:?}");

            let drawn = expected[sequence.tokens[length] as usize];
            let rank = expected.iter().filter(|&&other| other > drawn).count();
            expected.sort_by(|a, b| b.total_cmp(a));
            let mass_above: f64 = softmax(&expected[..example::TOP_K]).iter().take(rank).sum();
            assert!(rank < example::TOP_K && mass_above < example::TOP_P, "{rank}, {mass_above}");
            ranks.push(rank);
        }
    }
    assert_eq!(ranks.len(), 16 + 13 + 10);
    assert!(ranks.iter().any(|&rank| rank > 0), "it samples, and does not just take the top");
}
