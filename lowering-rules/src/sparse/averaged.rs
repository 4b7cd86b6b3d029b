//! The averaged perceptron's update (Collins, "Discriminative training methods for hidden Markov
//! models", EMNLP 2002), done lazily: a weight's total catches up only when the weight changes.

use super::{MAX_COUNT, search::first_equal};
use crate::{Call, Results, Rule, Signature, results};
use randhlo_hlo::{
    DType::{self, I64},
    Result, Tensor,
};

pub(super) fn rules() -> Vec<Rule> {
    let update = Signature::new("AveragedUpdate", "One lazy step of an averaged perceptron")
        .operand("weights", DType::NUMBERS, "[V,C]: the weights")
        .operand("totals", DType::NUMBERS, "[V,C]: each weight summed over time, up to its stamp")
        .operand("stamps", DType::NUMBERS, "[V,C]: the time of each weight's last update")
        .operand("rows", DType::INTEGERS, "[N]: each update's row; one out of range is skipped")
        .operand("classes", DType::INTEGERS, "[N]: each update's class; likewise")
        .operand("deltas", DType::NUMBERS, "[N]: what each update adds")
        .operand("time", DType::NUMBERS, "the time now, a scalar")
        .result_in_place("weights", "with every delta added")
        .result_in_place("totals", "brought up to `time` in the touched cells")
        .result_in_place("stamps", "`time` in the touched cells");
    vec![Rule::new(update, averaged_update)]
}

fn averaged_update<'b>(op: &Call<'b>) -> Result<Results<'b>> {
    let (weights, _) = op.shaped("weights", ["V", "C"])?;
    let (height, width) = (weights.static_size(0), weights.static_size(1));
    let (totals, _) = op.shaped("totals", ["V", "C"])?;
    let (stamps, _) = op.shaped("stamps", ["V", "C"])?;
    let (rows, [updates]) = op.shaped("rows", ["N"])?;
    let (classes, _) = op.shaped("classes", ["N"])?;
    let (deltas, _) = op.shaped("deltas", ["N"])?;
    let (time, []) = op.shaped("time", [])?;
    op.require_dtype_of("deltas", "weights")?;
    op.require_dtype_of("time", "stamps")?;
    if totals.dtype().is_integer() {
        for (name, factor) in [("weights", weights), ("stamps", stamps)] {
            let expectation = format_args!("hold floats as `{name}` does");
            op.require(factor.dtype().is_integer(), "totals", expectation)?;
        }
        let (total, weight) = (totals.dtype(), weights.dtype());
        let has_room = total.bits() >= weight.bits() && (total.is_signed() || !weight.is_signed());
        op.require(has_room, "totals", format_args!("be able to hold a weight of {weight}"))?;
    }
    op.limit("rows", updates, "updates", MAX_COUNT)?;

    let (rows, classes) = (rows.cast(I64), classes.cast(I64));
    let is_inside = rows.ge(0) & rows.lt(height) & classes.ge(0) & classes.lt(width);
    // An update outside the tables adds 0 to the cell of one that is inside.
    let cells = is_inside.select(rows * width + classes, 0);
    let cells = is_inside.select(cells, cells.reduce(&[0], 0, Tensor::max));
    let deltas = is_inside.select(deltas, 0);
    let read = |table: Tensor<'b>| table.flatten().take(cells).cast(table.dtype().widened());

    // Updates of one cell all compute the same total from the old tables, so it catches up once.
    let wide = totals.dtype().widened();
    let elapsed = time.cast(time.dtype().widened()) - read(stamps);
    let caught_up = read(totals) + elapsed.cast(wide) * read(weights).cast(wide);

    // The branch puts those reads before the writes. Unless a compiler sees that, it copies the tables.
    let write = || {
        let now = time.broadcast_to(&[updates]);
        [add(weights, cells, deltas), set(totals, cells, caught_up), set(stamps, cells, now)]
    };
    let [weights, totals, stamps] = is_inside.any(&[0]).branch(write, || [weights, totals, stamps]);
    Ok(results![weights, totals, stamps])
}

/// `table[cells] += deltas`. A 16-bit float sums a cell's deltas in f32 first, and rounds once.
fn add<'b>(table: Tensor<'b>, cells: Tensor<'b>, deltas: Tensor<'b>) -> Tensor<'b> {
    let wide = table.dtype().widened();
    if wide == table.dtype() {
        return update(table, cells, deltas, |sum, delta| sum + delta);
    }
    let (old, first) = (table.flatten().take(cells).cast(wide), first_equal(cells));
    set(table, cells, update(old, first, deltas, |sum, delta| sum + delta).take(first))
}

fn set<'b>(table: Tensor<'b>, cells: Tensor<'b>, values: Tensor<'b>) -> Tensor<'b> {
    update(table, cells, values, |_, value| value)
}

/// `cells` are row-major indices.
fn update<'b>(
    table: Tensor<'b>,
    cells: Tensor<'b>,
    values: Tensor<'b>,
    combine: fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
) -> Tensor<'b> {
    let values = values.cast(table.dtype());
    table.flatten().scatter(&[0], cells.unsqueeze(1), values, combine).reshape(table.shape())
}
