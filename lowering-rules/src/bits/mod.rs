//! The generators: keys, two block ciphers and a hash, and the streams of bits on them.

mod cipher;
pub(crate) mod counter;
mod generator;
mod key;
pub(crate) mod lanes;
pub(crate) mod layouts;
mod mix32;
mod philox;
mod stream;
mod threefry;
pub(crate) mod words;

pub use generator::Generator;
pub use key::Key;

use crate::{Attribute, AttributeKind, Call, Result, Results, Rule, Signature, results};
use randhlo_hlo::DType;

/// The default comes first.
pub(crate) const GENERATORS: [Generator; 3] =
    [threefry::GENERATOR, philox::GENERATOR, mix32::GENERATOR];
pub(crate) const GENERATOR_NAMES: &[&str] =
    &[GENERATORS[0].name, GENERATORS[1].name, GENERATORS[2].name];

pub(crate) fn rules() -> Vec<Rule> {
    let dtype = Attribute::new("dtype", AttributeKind::DType(DType::UNSIGNED), "the element type");
    let generator =
        Signature::new("RngBitGenerator", "Uniform random bits, the same as XLA's own generator")
            .attribute(Attribute::new("shape", AttributeKind::Shape, "the shape of the result"))
            .attribute(dtype.with_default(DType::U32))
            .result("bits", "the random bits")
            .any_size()
            .draws();
    [vec![Rule::new(generator, rng_bit_generator)], cipher::rules()].concat()
}

fn rng_bit_generator<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (bits, key) = op.key()?.bits(&op.shape("shape")?, op.dtype("dtype")?);
    Ok(results![bits, key])
}
