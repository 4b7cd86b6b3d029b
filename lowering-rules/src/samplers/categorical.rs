//! Categorical, with temperature, top-k, top-p and min-p, each for all rows or for each row.
//!
//! A row takes one of three ways: the first maximum if it keeps one class, a draw from the whole row
//! if it keeps all, and else a draw from its top k. Each draw applies `top_p` and `min_p` as it goes.

use super::{
    choice::{FEW_CLASSES, Kept, choose, group_size, group_size_of},
    interval::Format,
    parameters::{dtype_attribute, number},
    rows::{across, as_indices, classes, classes_of, first_greatest, greatest, take, top},
};
use crate::Framework::Onnx;
use crate::{
    Attribute, AttributeKind, Call, Results, Role, Rule, Signature,
    registry::{flushed, shape_text},
    results,
};
use randhlo_hlo::{DType, Dim, Result, Tensor, dims};
use randhlo_targets::ops::{Source, rows_without_nan};

const NEVER: f64 = f64::NEG_INFINITY;
/// The likeliest class has more probability than this, so any smaller `top_p` keeps only that class.
const LEAST_TOP_P: f64 = 1e-10;
/// For a run-time `top_k`, we rank the smallest of these numbers of classes that covers it.
const RANKED: [usize; 3] = [FEW_CLASSES, 1 << 10, usize::MAX];
/// Labels the noise of the rows that a `top_k` of their own cuts. No round of `top_p` has this label.
const OWN_TOP_K: u64 = u64::from_be_bytes(*b"top_k\0\0\0");

pub(super) fn rules() -> Vec<Rule> {
    let temperature = number("temperature", "divides the logits; 0 takes the first maximum");
    let top_k =
        "keeps this many of the likeliest classes, lower first among equals; 0 or less keeps all";
    let top_p = "then keeps the fewest likeliest classes that have this probability, one at least";
    let min_p = "then keeps the classes that are at least this likely, relative to the likeliest";
    let law = Signature::new("Categorical", "Draws a class from softmax(logits / temperature)")
        .operand("logits", DType::FLOATS, "the log-weights [..., K]; -inf is never drawn")
        .parameter(temperature.within(0.0..=f64::INFINITY).with_default(1))
        .parameter(
            Attribute::new("top_k", AttributeKind::Integer, top_k).within(..).with_default(0),
        )
        .parameter(number("top_p", top_p).within(0.0..=1.0).with_default(1))
        .parameter(number("min_p", min_p).within(0.0..=1.0).with_default(0))
        .attribute(dtype_attribute(DType::INTEGERS))
        .result_as(
            Role::Class,
            "index",
            "[...], in [0, K); -1 for a row with a NaN or with no possible class",
        )
        .any_size()
        .draws()
        .known_as([Onnx
            .calls(&["Multinomial"])
            .with("input", "logits")
            .noting("for `sample_size` = 1, the default; their result has an axis more")]);
    vec![Rule::new(law, categorical)]
}

fn categorical<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let logits = op.operand("logits")?;
    let no_classes = || op.invalid("logits", "have an axis of classes");
    let (_, batch) = logits.shape().split_last().ok_or_else(no_classes)?;
    let rows = op.builder().product(batch);
    let (classes, dtype) = classes(op, "logits", rows)?;
    let logits = logits.reshape(&dims![rows, classes]).cast(logits.dtype().widened());
    let filters = Filters::read(op, batch, logits)?;
    let Filters { top_k, kept, .. } = filters;

    // How far the key advances must not depend on the settings of any one row.
    let shared = [kept, top_k].into_iter().find(|count| count.rank() == 0);
    let noise = group_size_of(shared.unwrap_or(op.builder().scalar(classes, DType::I32)));
    let (source, key) = Source::reserve_part(op.key()?, &dims![rows, group_size(classes)], noise);
    let mut class = op.builder().full(-1, &[rows], DType::I32);
    if logits.is_empty() {
        return Ok(results![as_indices(class.reshape(batch), dtype), key]);
    }
    let among_top = |source: &Source<'b>, count, kept| {
        let [logits, classes] = filters.ranked.unwrap_or_else(|| top(logits, count));
        take(classes, filters.draw(source, logits, kept))
    };
    let is_cut = kept.gt(1) & kept.lt(classes);
    class = for_rows(kept.eq(1), class, || first_greatest(flushed(logits)));
    class = for_rows(kept.gt(1) & !is_cut, class, || filters.draw(&source, logits, Kept::All));
    if let Some(count) = top_k.known() {
        class = for_rows(is_cut & top_k.gt(1) & top_k.lt(classes), class, || {
            among_top(&source, count as usize, Kept::All)
        });
    } else {
        let mut too_few = 1;
        for count in RANKED.map(|count| count.min(classes - 1)) {
            if count > too_few {
                class = for_rows(kept.gt(too_few) & kept.le(count), class, || match top_k.rank() {
                    0 => among_top(&source, count, Kept::First(top_k.min(count))),
                    _ => {
                        let noise = group_size(count).min(group_size(classes));
                        let own = source.branch(OWN_TOP_K + count as u64);
                        among_top(&own, count, Kept::ByRow { count: top_k, noise })
                    }
                });
            }
            too_few = count;
        }
    }
    let is_whole = rows_without_nan(logits);
    let class = (filters.is_valid & is_whole & filters.peak.gt(NEVER)).select(class, -1);
    Ok(results![as_indices(class, dtype).reshape(batch), key])
}

/// `class`, with what `draw` gives in the `chosen` rows. If there are none, that does not run.
fn for_rows<'b>(
    chosen: Tensor<'b>,
    class: Tensor<'b>,
    draw: impl FnOnce() -> Tensor<'b>,
) -> Tensor<'b> {
    let is_any = chosen.any(&chosen.axes());
    is_any.branch(|| [chosen.select(draw(), class)], || [class])[0]
}

/// The sampling settings. Each is a scalar, or has an element for each row.
#[derive(Clone, Copy)]
struct Filters<'b> {
    /// The greatest logit.
    peak: Tensor<'b>,
    /// For a known `top_k` that cuts the rows: the logits that it keeps, and their classes.
    ranked: Option<[Tensor<'b>; 2]>,
    /// A logit's log-weight is (logit - peak) / temperature, and these factors make that without
    /// overflow: one for the logits, and two for their difference.
    factors: [Tensor<'b>; 3],
    /// From 1 to the number of classes.
    top_k: Tensor<'b>,
    /// The same, but 1 at a temperature of 0.
    kept: Tensor<'b>,
    has_top_p: Tensor<'b>,
    top_p: Tensor<'b>,
    min_p: Tensor<'b>,
    is_valid: Tensor<'b>,
}

impl<'b> Filters<'b> {
    fn read(op: &Call<'b>, batch: &[Dim], logits: Tensor<'b>) -> Result<Self> {
        let (real, classes) = (logits.dtype(), logits.static_size(1));
        let per_row = |x: Tensor<'b>| match x.rank() {
            0 => x,
            _ => x.broadcast_to(batch).reshape(&logits.shape()[..1]),
        };
        let mut is_valid = op.builder().scalar(1, DType::Bool);
        let mut read = |name| {
            let (value, holds) = op.real(name, op.precision(name, real)?)?;
            let expectation = format!("broadcast to the rows, {}", shape_text(batch));
            op.require(value.broadcasts_to(batch), name, expectation)?;
            is_valid = is_valid & per_row(holds);
            Result::<_>::Ok(per_row(value))
        };
        let (temperature, count) = (read("temperature")?, read("top_k")?);
        let (top_p, min_p) = (read("top_p")?, read("min_p")?);

        let given = op.given("top_k")?;
        op.require(op.has("top_k") || given.dtype().is_integer(), "top_k", "hold integers")?;
        let is_cut = count.gt(0) & count.le(classes);
        let top_k = is_cut.select(per_row(given).cast(DType::I32), classes).min(classes);

        let (step, Format { least, greatest: most, .. }) = (2f64.powi(64), Format::of(real));
        let one = temperature.full_like(1);
        let before = temperature.gt(step).select(1.0 / step, one);
        let between = temperature.lt(1.0 / step).select(step, one);
        let after = (1.0 / (temperature * (before * between))).max(least).min(most);
        let kept = temperature.eq(0).select(top_k.min(1), top_k);
        let ranked = match kept.known().map(|count| count as usize) {
            Some(count @ 2..) if count < classes && !logits.is_empty() => Some(top(logits, count)),
            _ => None,
        };
        Ok(Self {
            peak: flushed(greatest(ranked.map_or(logits, |[best, _]| best))),
            ranked,
            factors: [before, between, after].map(|factor| factor.cast(real)),
            top_k,
            kept,
            has_top_p: top_p.lt(1),
            top_p: top_p.max(LEAST_TOP_P).cast(real),
            min_p: min_p.cast(real),
            is_valid,
        })
    }

    /// (logit - peak) / temperature. Classes at +inf all get 0, so they are equally likely.
    fn log_weight(&self, logits: Tensor<'b>) -> Tensor<'b> {
        let scaled = |x: Tensor<'b>, factor: Tensor<'b>| match factor.known() {
            Some(1.0) => x,
            _ => x * across(factor, x),
        };
        let [before, between, after] = self.factors;
        let (logits, peak) =
            (scaled(flushed(logits), before), across(scaled(self.peak, before), logits));
        scaled(logits.eq(peak).select(0, scaled(logits - peak, between)), after)
    }

    /// The log-weights of the classes that `min_p` keeps, and of the others.
    fn parted(&self, logits: Tensor<'b>) -> [Tensor<'b>; 2] {
        let log_weight = self.log_weight(logits);
        let is_rare =
            across(self.min_p.gt(0), logits) & log_weight.lt(across(self.min_p.ln(), logits));
        [is_rare.select(NEVER, log_weight), is_rare.select(log_weight, NEVER)]
    }

    /// A class from each row's nucleus (Holtzman et al., "The curious case of neural text
    /// degeneration", 2020).
    ///
    /// A class is in the nucleus if the classes ahead of it weigh less than `top_p` of the total. If a
    /// draw is not, the nucleus lies ahead of it, so the next draw is among those classes alone. Each
    /// round halves their weight on average, and nothing is sorted.
    fn draw(&self, source: &Source<'b>, mut logits: Tensor<'b>, kept: Kept<'b>) -> Tensor<'b> {
        let (builder, classes) = (source.builder(), logits.static_size(1));
        if let Kept::First(count) | Kept::ByRow { count, .. } = kept {
            logits = classes_of(logits).lt(across(count, logits)).select(logits, NEVER);
        }
        let is_whole_row = self.has_top_p.known() == Some(0.0);
        if !is_whole_row {
            // Otherwise `choose` would pad the rows to whole groups again in each round.
            let padding = classes.next_multiple_of(kept.group_size(classes)) - classes;
            logits = logits.pad(1, 0, padding, NEVER);
        }
        let [class, mut total] =
            choose(source.branch(0), logits, kept, |logits, _| self.parted(logits)[0]);
        if is_whole_row {
            return class;
        }
        let rare = self.min_p.gt(0).any(&self.min_p.axes());
        [total] = rare.branch(|| [total + self.parted(logits)[1].exp().sum(&[1])], || [total]);
        let [_, class, _] = builder.while_loop(
            [builder.scalar(1, DType::U64), class, total.gt(0) & self.has_top_p & self.is_valid],
            |[round, _, is_unchecked]| round.le(classes) & is_unchecked.any(&[0]),
            |[round, class, is_unchecked]| {
                let logit = flushed(take(logits, class));
                let [next, ahead] =
                    choose(source.branch(round), logits, kept, |logits, classes| {
                        let logits = flushed(logits);
                        let (logit, class) = (across(logit, logits), across(class, logits));
                        let is_ahead = logits.gt(logit) | logits.eq(logit) & classes.lt(class);
                        is_ahead.select(self.log_weight(logits), NEVER)
                    });
                let is_outside = is_unchecked & ahead.ge(total * self.top_p);
                [round + 1, is_outside.select(next, class), is_outside]
            },
        );
        class
    }
}
