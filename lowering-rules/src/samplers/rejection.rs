//! Rejection sampling on a whole tensor.
//!
//! An element's candidates are numbered, and it takes the first that is accepted, so the order of
//! the work never shows in the result. Trying every element until the unluckiest has succeeded
//! would waste most of it. So neighbours form a *team* that shares one try per step, and the luck
//! of its members averages out. It takes no gather or scatter, which would not shard.

use super::source::{Bits, Source};
use crate::{
    Key, backend,
    bits::{
        counter::{flat_index, index_type},
        lanes::Lanes,
    },
};
use randhlo_hlo::{DType, Tensor};

/// Larger teams waste fewer tries, but take more steps, and each step rewrites the whole sample.
const TEAM: usize = 8;
/// Every method here accepts more than 2 in 3 candidates, so with a sound generator no element needs
/// this many. The limit only rules out an endless loop.
const MOST_TRIES: usize = 100;
const _: () = assert!(MOST_TRIES <= Key::VARIANTS);
/// Stands for a rejected candidate. As a second result, a mask would make XLA run the cipher twice.
const REJECTED: f64 = f64::INFINITY;

/// The elements to draw, as a mask.
pub(super) enum Wanted<'b> {
    /// All but the invalid ones.
    Valid(Tensor<'b>),
    /// Often none. The loop is then skipped, by a test that takes XLA several kernels to compile.
    Chosen(Tensor<'b>),
}

impl<'b> Source<'b> {
    /// Each `wanted` element's first accepted candidate, or NaN if it runs out of tries. The others are 0.
    ///
    /// `propose` gets the float `parameters`, bits for the candidate and a uniform to judge it by. It
    /// returns the candidate, of type `real`, and whether it is accepted.
    pub fn first_accepted<const N: usize>(
        self,
        real: DType,
        wanted: Wanted<'b>,
        parameters: [Tensor<'b>; N],
        propose: impl FnOnce([Tensor<'b>; N], Bits<'b>, Tensor<'b>) -> (Tensor<'b>, Tensor<'b>),
    ) -> Tensor<'b> {
        let (builder, teams) = (self.builder(), Teams::of(&self));
        let backend = backend::of(builder);
        let zero = builder.scalar(0, DType::U32);
        let (is_wanted, first) = match wanted {
            Wanted::Valid(mask) => (mask, zero),
            Wanted::Chosen(mask) => (mask, backend.any_below(!mask, 1).select(zero, teams.size)),
        };
        // A NaN marks an unwanted element, which spares the loop a mask.
        let mut inputs = parameters;
        inputs[0] = is_wanted.select(inputs[0], f64::NAN);
        let inputs = inputs.map(|input| teams.group(input));
        let try_once = |step: Tensor<'b>, member: Tensor<'b>, tries: Tensor<'b>| {
            // A team of one has tried once per step, and `rng_bit_generator` needs that scalar.
            let tries = if teams.size == 1 { step } else { tries };
            self.once_over("try", &[&[member, tries], &inputs[..]].concat(), |source, inner| {
                let (member, tries) = (inner[0], inner[1]);
                let own: [_; N] = std::array::from_fn(|input| teams.pick(inner[2 + input], member));
                let index = teams.index(member);
                let [bits, judge] = source.pair(real, |source| source.branch_bits(index, tries));
                let (candidate, is_accepted) = propose(own, bits, judge.uniform(real));
                own[0].eq(own[0]).select(is_accepted.select(candidate, REJECTED), 0)
            })
        };

        let [member, tries] = [first, zero].map(|start| start.broadcast_to(&teams.shape));
        let [_, member, _, sample] = builder.while_loop(
            [zero, member, tries, builder.full(0, &teams.dealt_shape(), real)],
            |[step, member, _, _]| {
                step.lt(MOST_TRIES * teams.size) & backend.any_below(member, teams.size)
            },
            |[step, member, tries, sample]| {
                let drawn = try_once(step, member, tries);
                let is_rejected = drawn.eq(REJECTED);
                [
                    step + 1,
                    is_rejected.select(member, member + 1),
                    is_rejected.select(tries + 1, 0),
                    teams.add(sample, member, is_rejected.select(0, drawn)),
                ]
            },
        );
        teams.collect(
            teams.members(member).lt(member.broadcast_to(sample.shape())).select(sample, f64::NAN),
        )
    }

    /// Bits for two variates. For `F32` one draw serves both: each leads with a word of its own,
    /// and goes on with the other's least significant bits, which matter only far in its tail.
    fn pair(self, real: DType, draw: impl Fn(Self) -> Bits<'b>) -> [Bits<'b>; 2] {
        if real == DType::F64 {
            return self.split().map(draw);
        }
        let Bits { high, low } = draw(self);
        [Bits { high, low: low << 16 }, Bits { high: low, low: high << 16 }]
    }
}

/// Elements that are neighbours in row-major order, in teams. A *dealt* tensor has an axis of
/// members and then the axes of the teams, so that a vector holds one member of several teams.
struct Teams<'b> {
    size: usize,
    /// One element per team. It keeps the sample's axes if it can, so that they can be sharded.
    shape: Vec<usize>,
    lanes: Lanes<'b>,
}

impl<'b> Teams<'b> {
    fn of(source: &Source<'b>) -> Self {
        let sample_shape = source.shape().to_vec();
        let builder = source.builder();
        let is_small = builder.product(&sample_shape) < backend::of(builder).least_for_teams();
        // With dynamic sizes, picking a member takes more arguments than IREE's kernels may have.
        let is_alone = source.is_native() || is_small || builder.keeps_sizes_dynamic();
        let size = if is_alone { 1 } else { TEAM };
        let lanes = Lanes::consecutive(builder, &sample_shape, size);
        Self { size, shape: lanes.cells(), lanes }
    }

    fn dealt_shape(&self) -> Vec<usize> {
        [&[self.size], &self.shape[..]].concat()
    }

    /// A tensor of the sample's shape, with the axes of the teams and then an axis of members. A
    /// scalar stays as it is. Dealing it would take longer to compile, and run no faster.
    fn group(&self, x: Tensor<'b>) -> Tensor<'b> {
        if x.rank() == 0 { x } else { self.lanes.split(x, f64::NAN) }
    }

    /// A dealt tensor in the sample's shape.
    fn collect(&self, dealt: Tensor<'b>) -> Tensor<'b> {
        self.lanes.merge(dealt.transpose(&(1..dealt.rank()).chain([0]).collect::<Vec<_>>()))
    }

    /// The row-major index of one member of each team.
    fn index(&self, member: Tensor<'b>) -> Tensor<'b> {
        let dtype = index_type(member.builder(), &self.dealt_shape());
        let team = flat_index(member.builder(), &self.shape).cast(dtype);
        if self.size == 1 { team } else { team * self.size + member.cast(dtype) }
    }

    /// The value of one member of each team, in what [`Self::group`] gave.
    fn pick(&self, grouped: Tensor<'b>, member: Tensor<'b>) -> Tensor<'b> {
        if grouped.rank() == 0 {
            return grouped;
        }
        let of = |member| grouped.at(self.shape.len(), member);
        (1..self.size).fold(of(0), |x, other| member.eq(other).select(of(other), x))
    }

    /// Which member each element of a dealt tensor is.
    fn members(&self, like: Tensor<'b>) -> Tensor<'b> {
        like.builder().iota(&self.dealt_shape(), 0, DType::U32)
    }

    /// Adds to the value of one member of each team, unless the team is past its last member.
    /// Replacing it would compile to masked stores, which are slow on AMD's processors.
    fn add(&self, dealt: Tensor<'b>, member: Tensor<'b>, value: Tensor<'b>) -> Tensor<'b> {
        let is_chosen = self.members(member).eq(member.broadcast_to(dealt.shape()));
        dealt + is_chosen.select(value.broadcast_to(dealt.shape()), 0)
    }
}
