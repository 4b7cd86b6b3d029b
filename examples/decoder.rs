//! A small attention decoder with random weights. It keeps its keys and values in a paged cache,
//! and samples each token with top-k and top-p. One step is one module, built from three rules.

use randhlo::{
    Array, Op, Registry, TensorType,
    hlo::{self, Builder, DType, ModuleBuilder, Tensor, Visibility},
    melior::ir::{Attribute, BlockLike, Location, Module, operation::OperationMutLike},
    runtime::{Argument, Buffer, Client},
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const VOCABULARY: usize = 32;
const WIDTH: usize = 16;
const HEADS: usize = 2;
const KEY_SIZE: usize = 5;
const VALUE_SIZE: usize = 6;
const BLOCKS: usize = 12;
const BLOCK_SIZE: usize = 4;
const STEPS: usize = 16;
/// The step at which each sequence joins the batch, and its first token.
const STARTS: [(usize, i32); 3] = [(0, 1), (3, 2), (6, 3)];
const BATCH: usize = STARTS.len();
pub(crate) const TOP_K: usize = 5;
pub(crate) const TOP_P: f64 = 0.9;

/// The embeddings of tokens and of positions, then the projections to Q, K and V, and back.
const WEIGHTS: [&[usize]; 6] = [
    &[VOCABULARY, WIDTH],
    &[STEPS, WIDTH],
    &[WIDTH, HEADS, KEY_SIZE],
    &[WIDTH, HEADS, KEY_SIZE],
    &[WIDTH, HEADS, VALUE_SIZE],
    &[HEADS, VALUE_SIZE, WIDTH],
];

/// Feeds each sequence its newest token. Returns both caches, the key, the next tokens and their
/// logits.
fn step<'b>(builder: Builder<'b>, arguments: &[Tensor<'b>]) -> randhlo::Result<Vec<Tensor<'b>>> {
    let registry = Registry::standard();
    let apply = |op: Op, operands: &[Tensor<'b>]| -> randhlo::Result<Vec<_>> {
        Ok(registry.apply(&op, builder, operands)?.into_iter().map(|(_, result)| result).collect())
    };
    let [k_cache, v_cache, key, tokens, lengths, tables] = std::array::from_fn(|at| arguments[at]);
    let [embeddings, positions, wq, wk, wv, wo] = std::array::from_fn(|at| arguments[6 + at]);

    let x = embeddings.take(tokens) + positions.take(lengths - 1);
    let [q, k, v] = [wq, wk, wv].map(|weight| x.dot_general(weight, &[], &[(1, 0)]));
    let caches = apply(Op::new("PagedCacheWrite"), &[k, v, k_cache, v_cache, lengths, tables])?;
    let keys = apply(Op::new("PagedCacheRead"), &[caches[0], lengths, tables])?[0];
    let values = apply(Op::new("PagedCacheRead"), &[caches[1], lengths, tables])?[0];

    let per_head = [(0, 0), (1, 1)];
    let scores = q.dot_general(keys, &per_head, &[(2, 3)]) / (KEY_SIZE as f64).sqrt();
    let position = builder.iota(scores.shape(), 2, DType::I32);
    let is_seen = position.lt(lengths.broadcast_in_dim(scores.shape(), &[0]));
    let attention = softmax(is_seen.select(scores, f32::MIN));
    let mixed = attention.dot_general(values, &per_head, &[(2, 2)]);
    let x = x + mixed.dot_general(wo, &[], &[(1, 0), (2, 1)]);

    let logits = x.dot_general(embeddings, &[], &[(1, 1)]);
    let sample = Op::new("Categorical").attr("top_k", TOP_K).attr("top_p", TOP_P);
    let drawn = apply(sample, &[logits, key])?;
    Ok(vec![caches[0], caches[1], drawn[1], drawn[0], logits])
}

fn softmax(scores: Tensor) -> Tensor {
    let top = scores.reduce(&[2], f32::MIN, |a, b| a.max(b));
    let weights = (scores - top.broadcast_in_dim(scores.shape(), &[0, 1])).exp();
    weights / weights.sum(&[2]).broadcast_in_dim(scores.shape(), &[0, 1])
}

fn step_module(arguments: &[TensorType]) -> Result<String> {
    let context = hlo::context();
    let location = Location::unknown(&context);
    let module = Module::new(location);
    let mut builder = ModuleBuilder::new(&context, &module);
    builder.function("main", Visibility::Public, arguments, location, step)?;

    // The first two results take the place of the two caches, so a step copies neither.
    let others = ", {}".repeat(arguments.len() - 2);
    let aliases = "{tf.aliasing_output = 0 : i32}, {tf.aliasing_output = 1 : i32}";
    let aliases =
        Attribute::parse(&context, &format!("[{aliases}{others}]")).ok_or("bad aliases")?;
    module.body().first_operation_mut().ok_or("no @main")?.set_attribute("arg_attrs", aliases);
    Ok(hlo::print(&module))
}

pub(crate) fn random_weights(client: &Client) -> Result<Vec<Array>> {
    let total: usize = WEIGHTS.iter().map(|shape| shape.iter().product::<usize>()).sum();
    let normal = Op::new("Normal").attr("shape", [total]).attr("std", 0.4);
    let lowered = randhlo::lower(&Registry::standard(), &normal, &[])?;
    let drawn = client.compile(lowered.text())?.run(&[Array::key(7)])?.remove(0);
    let mut numbers = drawn.numbers();
    let weight = |shape| {
        let ty = TensorType::new(shape, DType::F32);
        Ok(Array::from_numbers(ty.clone(), numbers.by_ref().take(ty.size()))?)
    };
    WEIGHTS.into_iter().map(weight).collect()
}

#[derive(Debug)]
pub(crate) struct Sequence {
    pub tokens: Vec<i32>,
    /// The logits that each token after the first was drawn from.
    pub logits: Vec<Vec<f32>>,
    pub blocks: Vec<i32>,
}

/// The tokens, lengths and block tables of a step. A sequence that has not joined has length 0 and
/// no block, so the cache skips it.
fn batch(sequences: &[Sequence]) -> randhlo::Result<[Array; 3]> {
    const COLUMNS: usize = STEPS.div_ceil(BLOCK_SIZE);
    let (mut tokens, mut lengths, mut tables) = ([0; BATCH], [0; BATCH], [[-1; COLUMNS]; BATCH]);
    for (row, sequence) in sequences.iter().enumerate() {
        tokens[row] = sequence.tokens[sequence.tokens.len() - 1];
        lengths[row] = sequence.tokens.len() as i32;
        tables[row][..sequence.blocks.len()].copy_from_slice(&sequence.blocks);
    }
    let tables = Array::new(&[BATCH, COLUMNS], tables.as_flattened())?;
    Ok([Array::new(&[BATCH], &tokens)?, Array::new(&[BATCH], &lengths)?, tables])
}

pub(crate) fn generate(client: &Client, weights: &[Array], seed: u64) -> Result<Vec<Sequence>> {
    let device = client.default_device();
    let upload = |arrays: &[Array]| -> Result<Vec<Buffer>> {
        arrays.iter().map(|array| Ok(device.upload(array)?)).collect()
    };
    // NaN, to show that a slot is never read before it is written.
    let cache = |size| format!("{BLOCKS}x{HEADS}x{BLOCK_SIZE}x{size}xf32=nan").parse::<Array>();
    let state = [cache(KEY_SIZE)?, cache(VALUE_SIZE)?, Array::key(seed)];
    let arguments = [&state, &batch(&[])?, weights].concat();
    let types: Vec<_> = arguments.iter().map(|array| array.ty().clone()).collect();
    let executable = client.compile(step_module(&types)?)?;

    let (mut state, weights) = (upload(&state)?, upload(weights)?);
    let (mut sequences, mut free_blocks) = (vec![], 0..BLOCKS as i32);
    for now in 0..STEPS {
        for &(_, token) in STARTS.iter().filter(|&&(start, _)| start == now) {
            sequences.push(Sequence { tokens: vec![token], logits: vec![], blocks: vec![] });
        }
        for sequence in &mut sequences {
            if sequence.tokens.len() > sequence.blocks.len() * BLOCK_SIZE {
                sequence.blocks.push(free_blocks.next().ok_or("the cache is full")?);
            }
        }
        let donated = state.into_iter().chain(upload(&batch(&sequences)?)?).map(Argument::Donated);
        state =
            executable.execute(&device, donated.chain(weights.iter().map(Argument::Borrowed)))?;

        let drawn = state.split_off(3);
        let (tokens, logits) = (drawn[0].download()?.to_vec()?, drawn[1].download()?.to_vec()?);
        for (row, sequence) in sequences.iter_mut().enumerate() {
            // Categorical marks an invalid row with -1, which the next step would look up as token 0.
            if tokens[row] < 0 {
                return Err(format!("the logits of sequence {row} hold a NaN").into());
            }
            sequence.tokens.push(tokens[row]);
            sequence.logits.push(logits[row * VOCABULARY..][..VOCABULARY].to_vec());
        }
    }
    Ok(sequences)
}

fn main() -> Result<()> {
    let client = Client::new()?;
    for sequence in generate(&client, &random_weights(&client)?, 42)? {
        println!("tokens {:?} in blocks {:?}", sequence.tokens, sequence.blocks);
    }
    Ok(())
}
