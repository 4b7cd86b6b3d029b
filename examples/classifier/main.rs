//! A small feed-forward classifier over hashed features, with merged minibatches and dropout.
//! `step.mlir` is a whole training step; this legalizes it, and feeds it a stream of examples.
//!
//! An example is three words. Its class is the sum of the first two modulo 3, which no linear model
//! can learn, and the third is noise.

use randhlo::{
    Array, LegalizeOptions, Op, Registry,
    host::{
        ThreeFry,
        rand_core::{Rng, SeedableRng},
    },
    runtime::Client,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The examples that a step is offered. It takes as many as fill its 32 rows.
const WINDOW: usize = 128;
const CLASSES: u64 = 3;
/// The table knows the words 1 to 4. The noise is also 0, a missing word, or 5, an unknown one.
const WORDS: u64 = 4;

fn example(random: &mut ThreeFry) -> [u64; 3] {
    [1 + random.next_u64() % WORDS, 1 + random.next_u64() % WORDS, random.next_u64() % (WORDS + 2)]
}

fn class_of(words: &[u64; 3]) -> u64 {
    (words[0] + words[1]) % CLASSES
}

fn run(client: &Client, op: Op, input: Array) -> Result<Array> {
    let lowered = randhlo::lower(&Registry::standard(), &op, &[input.ty().clone()])?;
    Ok(client.compile(lowered.text())?.run(&[input])?.remove(0))
}

/// The key of each known word in each of the three places, ascending.
fn table_keys(client: &Client) -> Result<Array> {
    let words: Vec<_> = (1..=WORDS).flat_map(|word| [word; 3]).collect();
    let hash = Op::new("FeatureHash").attr("templates", [[0], [1], [2]]);
    let mut keys = run(client, hash, Array::new(&[WORDS as usize, 3], &words)?)?.to_vec::<u64>()?;
    keys.sort();
    Ok(Array::new(&[keys.len()], &keys)?)
}

pub(crate) struct Progress {
    /// The examples that the step took.
    pub consumed: usize,
    /// Its rows, and those that it got wrong before it learned from them.
    pub rows: usize,
    pub mistakes: usize,
}

pub(crate) fn train(client: &Client, steps: usize, seed: u64) -> Result<Vec<Progress>> {
    let source = include_str!("step.mlir");
    let module = randhlo::legalize(&Registry::standard(), source, &LegalizeOptions::default())?;
    let (step, table_keys) = (client.compile(module.text())?, table_keys(client)?);

    let mut random = ThreeFry::seed_from_u64(seed);
    let mut parameters = vec![];
    for ty in &module.operands()?[..3] {
        let uniform = (0..ty.size()).map(|_| random.next_u32() as f64 / u32::MAX as f64 - 0.5);
        parameters.push(Array::from_numbers(ty.clone(), uniform)?);
    }

    // The module's Dropout has no key, so legalizing added one as the last argument and result.
    let (mut key, mut waiting, mut history) = (Array::key(random.next_u64()), vec![], vec![]);
    for _ in 0..steps {
        waiting.resize_with(WINDOW, || example(&mut random));
        let cost = |words| (0..CLASSES).map(move |class| f32::from(class != class_of(words)));
        let costs: Vec<_> = waiting.iter().flat_map(cost).collect();
        let atoms = Array::new(&[WINDOW, 3], waiting.as_flattened())?;
        let costs = Array::new(&[WINDOW, CLASSES as usize], &costs)?;

        let results =
            step.run(&[parameters, vec![table_keys.clone(), atoms, costs, key]].concat())?;
        (parameters, key) = (results[..3].to_vec(), results[6].clone());
        let (first, guesses) = (results[3].to_vec::<i32>()?, results[4].to_vec::<i32>()?);
        let rows = first.into_iter().zip(guesses).filter(|&(example, _)| example >= 0);
        let is_wrong = |&(at, guess): &(i32, i32)| guess as u64 != class_of(&waiting[at as usize]);
        let (rows, mistakes) = (rows.clone().count(), rows.filter(is_wrong).count());
        let consumed = results[5].to_vec::<i32>()?[0] as usize;
        history.push(Progress { consumed, rows, mistakes });
        waiting.drain(..consumed);
    }
    Ok(history)
}

fn main() -> Result<()> {
    for (period, steps) in train(&Client::new()?, 400, 42)?.chunks(40).enumerate() {
        let total = |count: fn(&Progress) -> usize| steps.iter().map(count).sum::<usize>();
        let (examples, rows) = (total(|step| step.consumed), total(|step| step.rows));
        let wrong = 100.0 * total(|step| step.mistakes) as f64 / rows as f64;
        println!(
            "step {:3}: {examples} examples in {rows} rows, {wrong:4.1}% wrong",
            40 * (period + 1)
        );
    }
    Ok(())
}
