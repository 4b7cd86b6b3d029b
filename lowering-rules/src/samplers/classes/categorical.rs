//! Categorical, with temperature, top-k, top-p and min-p, each for all rows or for each row.
//!
//! `top_k` leaves each row a pool of classes. A draw from the pool applies `top_p` and `min_p` as it
//! goes, so it sorts nothing and never finds where the nucleus ends.

use super::{
    NEVER, as_indices,
    choice::{group_size, group_size_of},
    filter, index_dtype, matrix,
    nucleus::Nucleus,
    pool::{Pool, Rows, Weighed},
    settings::Settings,
    table::Place,
    take,
};
use crate::Derivative::{Through, Zero};
use crate::Framework::Onnx;
use crate::{
    Attribute, AttributeKind, Call, Results, Role, Rule, Signature, results,
    samplers::parameters::dtype_attribute,
};
use randhlo_hlo::{DType, Result, Tensor, dims};
use randhlo_targets::ops::{Source, is_any};

/// Labels the noise of the rows that a `top_k` of their own cuts. No round of `top_p` has this label.
const OWN_TOP_K: u64 = u64::from_be_bytes(*b"top_k\0\0\0");

pub(super) fn rules() -> Vec<Rule> {
    let log_prob = Attribute::new("log_prob", AttributeKind::Flag, "whether to give `log_prob`");
    let index = "[...], in [0, K); -1 for a row with a NaN or with no possible class";
    let law = Signature::new("Categorical", "Draws a class from softmax(logits / temperature)")
        .operand("logits", DType::FLOATS, "the log-weights [..., K]; -inf is never drawn")
        .with_settings()
        .attribute(dtype_attribute(DType::INTEGERS))
        .attribute(log_prob.with_default(false))
        .result_as(Role::Class, "index", index)
        .result_as(Role::Class, "log_prob", "[...]: what FilterLogits gives for the class drawn")
        .any_size()
        .draws()
        .known_as([Onnx
            .calls(&["Multinomial"])
            .with("input", "logits")
            .noting("for `sample_size` = 1, the default; their result has an axis more")]);
    let rule = Rule::new(law, categorical).derivative("logits", Through(filter::LOG_PROB_TANGENT));
    vec![rule.derivative("top_p", Zero).derivative("min_p", Zero)]
}

fn categorical<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (builder, (logits, batch)) = (op.builder(), matrix(op, "logits")?);
    let (dtype, settings) = (index_dtype(op, logits)?, Settings::read(op, batch, logits)?);
    let (count, classes, has_log_prob) =
        (logits.shape()[0], logits.static_size(1), op.flag("log_prob")?);

    // How far the key advances must not depend on the settings of any one row.
    let shared = [settings.kept, settings.top_k].into_iter().find(|count| count.rank() == 0);
    let noise = group_size_of(shared.unwrap_or(builder.scalar(classes, DType::I32)));
    let (source, key) = Source::reserve_part(op.key()?, &dims![count, group_size(classes)], noise);

    let mut class = builder.full(-1, &[count], DType::I32);
    let mut log_prob = builder.full(f64::NAN, &[count], logits.dtype().widened());
    if !logits.is_empty() {
        let rows = Rows::new(logits, settings);
        let draw = |pool: &Pool<'b>, is_wanted, end| draw(&rows, pool, &source, is_wanted, end);
        if has_log_prob {
            [class, log_prob] = rows.by_pool([class, log_prob], |pool, is_wanted| {
                let nucleus = Nucleus::of(&rows, pool, is_wanted);
                let class = draw(pool, is_wanted, Some(nucleus.last));
                [class, rows.log_weight(rows.whole.table.score(class)) - nucleus.weight.ln()]
            });
        } else {
            [class] = rows.by_pool([class], |pool, is_wanted| [draw(pool, is_wanted, None)]);
        }
    }
    let log_prob = has_log_prob.then(|| log_prob.reshape(batch));
    Ok(results![as_indices(class, dtype).reshape(batch), log_prob, key])
}

/// A class from each wanted row's pool. `end` is the last place of the nucleus, if that is known.
fn draw<'b>(
    rows: &Rows<'b>,
    pool: &Pool<'b>,
    source: &Source<'b>,
    is_wanted: Tensor<'b>,
    end: Option<Place<'b>>,
) -> Tensor<'b> {
    let own_noise = |ranks: usize| match rows.settings.top_k.rank() {
        0 => source.copy(),
        _ => source.branch(OWN_TOP_K + ranks as u64),
    };
    match pool {
        Pool::Best => rows.ranking.best(),
        &Pool::Whole(pool) => from_nucleus(rows, pool, source, is_wanted, end),
        &Pool::Listed(list, pool) => {
            let source = own_noise(list.scores.static_size(1));
            take(list.classes, from_nucleus(rows, pool, &source, is_wanted, None))
        }
        Pool::Deep(deep) => deep.draw(rows, &own_noise(rows.whole.table.classes - 1), is_wanted),
    }
}

/// A column from each row's nucleus (Holtzman et al., "The curious case of neural text
/// degeneration", 2020).
///
/// A class is in the nucleus if the classes ahead of it weigh less than `top_p` of the total. If a
/// draw is not, the nucleus lies ahead of it, so the next draw is among those classes alone. Each
/// round halves their weight on average. With a known `end`, a draw needs no pass to be accepted.
fn from_nucleus<'b>(
    rows: &Rows<'b>,
    pool: Weighed<'b>,
    source: &Source<'b>,
    is_wanted: Tensor<'b>,
    end: Option<Place<'b>>,
) -> Tensor<'b> {
    let (Weighed { choice, totals }, builder, settings) = (pool, source.builder(), rows.settings);
    let class = choice.draw(source.branch(0), totals, |logits, _| rows.common_log_weight(logits));
    if settings.has_top_p.known() == Some(0.0) {
        return class;
    }
    // The classes that `min_p` cuts only add to the quota, so a draw within this much is in the nucleus.
    let least_quota = settings.quota(totals.sum(&[1]));
    let unless_inside = |is_open: Tensor<'b>, class| match end {
        Some(end) => is_open & !end.covers(choice.table.score(class), class),
        None => is_open,
    };
    let is_open = unless_inside(is_wanted & settings.has_top_p, class);
    let [_, class, _] = builder.while_loop(
        [builder.scalar(1, DType::U64), class, is_open],
        |[round, _, is_open]| round.le(choice.table.classes) & is_any(is_open),
        |[round, class, is_open]| {
            let before = Place { score: choice.table.score(class), class: class - 1 };
            let log_weight = |logits, classes| {
                before.covers(logits, classes).select(rows.log_weight(logits), NEVER)
            };
            let totals = choice.totals(log_weight);
            let (next, ahead) =
                (choice.draw(source.branch(round), totals, log_weight), totals.sum(&[1]));
            let is_outside = if end.is_some() {
                is_open
            } else {
                let is_doubtful = is_open & ahead.ge(least_quota);
                is_doubtful & ahead.ge(rows.quota(pool, is_doubtful))
            };
            [round + 1, is_outside.select(next, class), unless_inside(is_outside, next)]
        },
    );
    class
}
