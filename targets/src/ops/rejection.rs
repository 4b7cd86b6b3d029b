//! The abstract op behind rejection sampling: each element's first accepted candidate.
//!
//! An element's candidates are numbered, so the order of the work never shows in the result. Trying
//! every element until the unluckiest has succeeded would waste most of that work. So after one try
//! for all, [neighbours](Teams) share a try per step. That takes no gather or scatter, which would
//! not shard.

use super::{
    Bits, Expansion, Key, Source,
    teams::{Progress, ROOM_FOR_TRIES, Teams},
};
use randhlo_hlo::{DType, Tensor, TensorType};

/// Every method here accepts more than 2 in 3 candidates, so with a sound generator fewer than one team
/// in 10^37 needs this many steps. The limit only rules out an endless loop.
const MOST_STEPS: usize = 128;
const _: () = assert!(MOST_STEPS < Key::VARIANTS && MOST_STEPS + 1 < ROOM_FOR_TRIES);
/// Stands for a rejected candidate. As a second result, a mask would make a backend run the cipher twice.
const REJECTED: f64 = f64::INFINITY;

impl<'b> Source<'b> {
    /// Each wanted element's first accepted candidate, or NaN if it runs out of tries. The others are 0.
    ///
    /// `propose` gets the float `parameters`, bits for the candidate and bits to judge it by. It
    /// returns the candidate, in the parameters' type, and whether it is accepted.
    pub fn first_accepted<const N: usize>(
        self,
        is_wanted: Tensor<'b>,
        mut parameters: [Tensor<'b>; N],
        propose: impl for<'c> Fn([Tensor<'c>; N], [Bits<'c>; 2]) -> [Tensor<'c>; 2] + 'static,
    ) -> Tensor<'b> {
        // A NaN marks an unwanted element, which spares the loop a mask.
        parameters[0] = is_wanted.select(parameters[0], f64::NAN);
        let shape = self.shape().to_vec();
        let sample = TensorType::of(&shape, parameters[0].dtype());
        self.key.abstract_op(
            "first_accepted",
            &parameters,
            [sample],
            move |how, key, parameters| {
                let parameters = std::array::from_fn(|place| parameters[place]);
                vec![Source::at(&key, &shape).retry(how, parameters, &propose)]
            },
        )[0]
    }

    fn retry<const N: usize>(
        self,
        how: Expansion,
        parameters: [Tensor<'b>; N],
        propose: impl Fn([Tensor<'b>; N], [Bits<'b>; 2]) -> [Tensor<'b>; 2],
    ) -> Tensor<'b> {
        let (builder, teams, real) = (self.builder(), Teams::of(how, &self), parameters[0].dtype());
        let parameters = parameters.map(|parameter| teams.padded(parameter));
        let attempt = |source: Self, own: [Tensor<'b>; N], index: Tensor<'b>, tries: Tensor<'b>| {
            let bits = source.pair(real, |source| match source.key.native(how) {
                // `rng_bit_generator` has no variants, but branch n has the key of variant n of branch 0.
                Some(_) => source.branch(tries.cast(DType::U64)).narrowed(index.shape()).bits(),
                None => {
                    source.branch(0).varied_bits(source.key.in_whole(source.shape(), index), tries)
                }
            });
            let [candidate, is_accepted] = propose(own, bits);
            own[0].eq(own[0]).select(is_accepted.select(candidate, REJECTED), 0)
        };
        let try_all = |source, own| {
            let index = how.flat_index(builder, &teams.padded_shape());
            attempt(source, own, index, builder.scalar(0, DType::U32))
        };
        let try_next = |source, inner: &[Tensor<'b>]| {
            let progress = Progress::of(&teams, inner[1]);
            // A team of one has tried once per step, and `rng_bit_generator` needs that scalar.
            let tries = if teams.size() == 1 { inner[0] } else { progress.tries() };
            let own =
                std::array::from_fn(|input| teams.pick(how, inner[2 + input], progress.member()));
            attempt(source, own, teams.index(progress.member()), tries)
        };

        // For teams of one the loop's first step is the same pass, which is then compiled once.
        let (sample, progress) = if teams.size() == 1 {
            (builder.full(REJECTED, &teams.padded_shape(), real), Progress::none(&teams))
        } else {
            let sample = self.copy().once("try", parameters, try_all);
            (sample, Progress::after_one_try(how, &teams, sample.ne(REJECTED)))
        };
        let [_, _, sample] = builder.while_loop(
            [builder.scalar(0, DType::U32), progress.stored(), teams.grouped(sample)],
            |[step, stored, _]| step.lt(MOST_STEPS) & (how.backend.any_below)(stored, teams.done()),
            |[step, stored, sample]| {
                let inputs = [&[step, stored], &parameters[..]].concat();
                let drawn = self.once_over("retry", &inputs, try_next);
                let progress = Progress::of(&teams, stored);
                // A selection would compile to masked stores, which are slow on AMD's processors.
                let news =
                    teams.is(progress.member()).select(drawn.spread_to(sample.shape()), REJECTED);
                // The last step marks what is still rejected, which spares the sample a pass after the loop.
                // The earlier steps compare with NaN, which nothing equals.
                let given_up =
                    step.eq(MOST_STEPS - 1).select(builder.scalar(REJECTED, real), f64::NAN);
                let sample = sample.min(news);
                let sample = sample.eq(given_up).select(f64::NAN, sample);
                [step + 1, progress.after(drawn.ne(REJECTED)).stored(), sample]
            },
        );
        teams.merge(sample)
    }

    /// Bits for two variates. For `F32` one draw serves both: each leads with a word of its own,
    /// and goes on with the other's least significant bits, which matter only far in its tail.
    fn pair(self, real: DType, draw: impl Fn(Self) -> Bits<'b>) -> [Bits<'b>; 2] {
        if real == DType::F64 {
            return self.split().map(draw);
        }
        let Bits { high, low, .. } = draw(self);
        [Bits::new(high, low << 16), Bits::new(low, high << 16)]
    }
}
