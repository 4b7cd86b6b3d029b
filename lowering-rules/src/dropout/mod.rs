//! Dropout: y = x / (1 - p) where an element is kept, and 0 elsewhere.
//!
//! AlphaDropout makes the same decisions and takes the same attributes, so it shares all of this file
//! but the formula. A framework can pass a forward op's attributes on to its gradient.

mod alpha;
mod rrelu;

use crate::Derivative::{Linear, Through};
use crate::Framework::{Aten, MegEngine, Onnx};
use crate::{
    Alias, Attribute, AttributeKind, Call, Results, Role, Rule, Signature, Step, Value,
    registry::shape_text, results,
};
use randhlo_hlo::{DType, Dim, Error, Result, Tensor};
use randhlo_targets::ops::{Form, Mask, zero_unless};

const RATE: &[&str] = &["drop_prob"];
const CHANNELS: &str = "`broadcast_dims` lists the axes after the channels";

pub(crate) fn rules() -> Vec<Rule> {
    let help = "Zeroes each element with probability p, and scales the rest by 1/(1-p)";
    let dropout = forward_signature("Dropout", help, "x / (1 - p) where kept, 0 elsewhere")
        .known_as([
            MegEngine
                .calls(&["Dropout"])
                .with("inp", "x")
                .with("drop_prob", "drop_prob")
                .noting("the same results, bit for bit"),
            Onnx.calls(&["Dropout"])
                .with("data", "x")
                .with_default("ratio", "drop_prob", 0.5)
                .with_default("training_mode", "training", false)
                .fixing("mask", "bool"),
            in_aten(&["dropout", "native_dropout"]),
            in_aten(&["feature_dropout"]).noting(CHANNELS),
        ]);
    let gradient = backward_signature("DropoutBackward", "The gradient of Dropout").known_as([
        MegEngine
            .calls(&["DropoutBackward"])
            .with("doup", "dy")
            .with("mask", "mask")
            .with("drop_prob", "drop_prob"),
        Aten.calls(&["native_dropout_backward"])
            .with("grad_output", "dy")
            .with("mask", "mask")
            .fixing("mask", "bool")
            .noting("`drop_prob` is 1 - 1 / `scale`"),
    ]);
    let masked = Step::new("DropoutBackward", "dy");
    let dropout = Rule::new(dropout, |op| forward(op, rescale))
        .derivative("x", Through(masked))
        .derivative("x", Linear(Step::new("Dropout", "x")))
        .slopes("DropoutSlope", RATE, |op| slope(op, "y", |y, p| y / (1.0 - p)));
    let gradient = Rule::new(gradient, |op| backward(op, rescale))
        .derivative("dy", Linear(masked))
        .slopes("DropoutBackwardSlope", RATE, |op| slope(op, "dx", |dx, p| dx / (1.0 - p)));
    [vec![dropout, gradient], alpha::rules(), rrelu::rules()].concat()
}

/// What an op makes of `x`, given which elements to keep and a valid p below 1, in the type of `x`.
type Formula = for<'b> fn(x: Tensor<'b>, keep: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b>;

/// It selects and does not multiply by the mask, so a dropped NaN or infinity is 0.
fn rescale<'b>(x: Tensor<'b>, keep: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    zero_unless(keep, x * (1.0 / (1.0 - p)).broadcast_to(x.shape()))
}

fn forward<'b>(op: &Call<'b>, formula: Formula) -> Result<Results<'b>> {
    let x = op.operand("x")?;
    let (mask, key) = (mask(op, x)?, op.key()?.shared_along(&op.axes("broadcast_dims", x)?));
    let Some((p, random_bits)) = rate(op, &mask.shape)? else {
        return Ok(results![x, mask.encode(op.builder().full(1, &mask.shape, DType::Bool)), key]);
    };
    let (y, stored, key) =
        key.keep(&mask, p, random_bits, x, move |x, keep, p| apply(formula, x, keep, p));
    Ok(results![y, stored, key])
}

fn backward<'b>(op: &Call<'b>, formula: Formula) -> Result<Results<'b>> {
    let dy = op.operand("dy")?;
    let mask = mask(op, dy)?;
    let Some(expected) = mask.ty(op.builder()) else {
        return Err(Error::input(
            "`mask=none` leaves no mask to read; the gradient of Dropout is then Dropout on dy \
             with the same key, and that key also draws any other mask again",
        ));
    };
    let form = op.word("mask")?;
    let expectation = format_args!("be {expected} for this dy with mask={form}");
    op.require(op.operand("mask")?.dtype() == expected.dtype(), "mask", expectation)?;
    let keep = mask.decode(op.fitted("mask", expected.shape(), expectation)?);
    Ok(results![rate(op, &mask.shape)?.map_or(dy, |(p, _)| apply(formula, dy, keep, p))])
}

/// `formula`, but 0 where p is 1 and NaN where p is invalid. A 16-bit float is computed in f32 and
/// rounded once, because a scale that is rounded to bf16 would bias y.
fn apply<'b>(formula: Formula, x: Tensor<'b>, keep: Tensor<'b>, p: Tensor<'b>) -> Tensor<'b> {
    let (real, shape) = (x.dtype().widened(), x.shape());
    let y = formula(x.cast(real), keep.broadcast_to(shape), p.cast(real));
    let zero_or_nan = (1.0 - p).cast(real).broadcast_to(shape);
    p.lt(1).broadcast_to(shape).select(y, zero_or_nan).cast(x.dtype())
}

/// The derivative of the operand `result` in p with the mask held fixed, which `formula` gives from
/// the two. It is 0 if p is 1, if `random_bits` is below 32, or if the op is not training.
fn slope<'b>(
    op: &Call<'b>,
    result: &str,
    formula: fn(Tensor<'b>, Tensor<'b>) -> Tensor<'b>,
) -> Result<Tensor<'b>> {
    let y = op.operand(result)?;
    let y = y.cast(y.dtype().widened());
    let [p] = op.parameters_like(y)?;
    let is_smooth = p.ne(1) & u8::from(matches!(rate(op, y.shape())?, Some((_, 32))));
    // The p that was checked is clamped at 0, so its own derivative there would be 0 and not 1.
    let given = op.given("drop_prob")?.cast(y.dtype()).broadcast_to(y.shape());
    Ok(is_smooth.select(formula(y, is_smooth.select(given, 0)), 0))
}

/// The attributes `mask`, `broadcast_dims` and `pack_axis`, for the input `x`.
fn mask(op: &Call, x: Tensor) -> Result<Mask> {
    let mut shape = x.shape().to_vec();
    for axis in op.axes("broadcast_dims", x)? {
        shape[axis] = Dim::Static(1);
    }
    let form = match op.word("mask")? {
        "bytes" => Form::Bytes,
        "bool" => Form::Bool,
        "packed" => Form::Packed,
        _ => Form::None,
    };
    let pack_axis = op.has("pack_axis").then(|| op.axis("pack_axis", x)).transpose()?;
    let mask = Mask { shape, form, pack_axis };
    if !mask.has_type(op.builder()) {
        return Err(Error::unsupported(format!(
            "the static sizes of {} do not settle which axis `mask=packed` packs; give it as `pack_axis`",
            x.ty()
        )));
    }
    Ok(mask)
}

/// p as an `F32` that broadcasts to the decisions' `shape`, and `random_bits`. An invalid p is NaN.
/// It is `None` if the op is not training.
fn rate<'b>(op: &Call<'b>, shape: &[Dim]) -> Result<Option<(Tensor<'b>, u32)>> {
    let ((clamped, is_valid), given) = (op.real("drop_prob", DType::F32)?, op.given("drop_prob")?);
    // We require a float, so that an integer key in this position is not read as p.
    let expectation = "be an attribute, or an operand of a float type";
    op.require(given.dtype().is_float(), "drop_prob", expectation)?;
    let shape_text = shape_text(shape);
    let expectation =
        format_args!("broadcast to {shape_text}, the input's shape with 1 along `broadcast_dims`");
    op.require(given.broadcasts_to(shape), "drop_prob", expectation)?;
    if !op.flag("training")? {
        return Ok(None);
    }
    let [given, clamped, is_valid] =
        [given, clamped, is_valid].map(|x| if x.ty().size() == 1 { x.into_scalar() } else { x });
    let p = is_valid.select(clamped.max(to_normal_f32(given).min(1)), f32::NAN);
    let random_bits = op.integer("random_bits")? as u32;
    if random_bits == 32 {
        return Ok(Some((p, 32)));
    }
    // An operand may round to 0 or 1, since a schedule passes through tiny rates. An attribute that
    // does is probably a mistake, so we refuse it.
    let steps = 1u32 << random_bits;
    let rounded = (p * steps).round_ties_even() / steps;
    let end = rounded.known().unwrap_or_default();
    let expectation =
        format_args!("not round to {end} in steps of 1/{steps} (random_bits={random_bits})");
    op.check(rounded.eq(p) | rounded.gt(0) & rounded.lt(1), "drop_prob", expectation)?;
    Ok(Some((rounded, random_bits)))
}

/// Rounds to f32, and a subnormal away from zero. That changes neither the threshold nor the scale,
/// whereas flushing it to zero would change the threshold.
fn to_normal_f32(p: Tensor) -> Tensor {
    const SIGN: u32 = 1 << 31;
    const LEAST_NORMAL: u32 = f32::MIN_POSITIVE.to_bits();
    let bits = p.cast(DType::F32).bitcast(DType::U32);
    let magnitude = bits & !SIGN;
    let is_zero = match p.dtype() {
        DType::F64 => p.abs().le(f64::from(f32::from_bits(1)) / 2.0),
        _ => magnitude.eq(0),
    };
    is_zero.select(0, bits & SIGN | magnitude.max(LEAST_NORMAL)).bitcast(DType::F32)
}

fn forward_signature(name: &'static str, help: &'static str, y: &'static str) -> Signature {
    with_attributes(Signature::new(name, help).operand("x", DType::FLOATS, "the input"))
        .in_parts()
        .result("y", y)
        .result_as(Role::Mask, "mask", "which elements were kept; left out with mask=none")
        .draws()
}

fn backward_signature(name: &'static str, help: &'static str) -> Signature {
    let ignored =
        |name, kind| Attribute::new(name, kind, "the forward op's; it has no effect").optional();
    let op = Signature::new(name, help).operand("dy", DType::FLOATS, "the gradient of y");
    let op = op.operand("mask", &[DType::U8, DType::Bool], "the mask that the forward op gave");
    with_attributes(op)
        .attribute(ignored("whole", AttributeKind::Shape))
        .attribute(ignored("algorithm", AttributeKind::Generator))
        .result("dx", "the gradient of x")
}

fn with_attributes(op: Signature) -> Signature {
    use AttributeKind::{Choice, Flag, Integer, Integers, Number};
    let drop_prob = "the probability p of dropping an element";
    let mask = "the mask's form: flat ui8, i1, a bit per element, or no mask";
    let random_bits = "the bits spent per element; below 32, p is rounded to as many bits";
    let shared = "the axes along which one decision is shared";
    let broadcast_dims = Attribute::new("broadcast_dims", Integers, shared);
    let training = "if false, the op is the identity and draws nothing";
    let pack_axis = "the axis whose neighbours share a packed byte, or a word of fewer random bits";
    let (forms, widths) =
        (Choice(&["bytes", "bool", "packed", "none"]), Choice(&["32", "16", "8"]));
    op.any_size()
        .parameter(Attribute::new("drop_prob", Number, drop_prob).within(0.0..=1.0))
        .attribute(Attribute::new("mask", forms, mask).with_default("bytes"))
        .attribute(Attribute::new("random_bits", widths, random_bits).with_default(32))
        .attribute(broadcast_dims.with_default(Value::List(vec![])))
        .attribute(Attribute::new("pack_axis", Integer, pack_axis).optional())
        .attribute(Attribute::new("training", Flag, training).with_default(true))
}

fn in_aten(names: &'static [&'static str]) -> Alias {
    let alias = Aten.calls(names).with("input", "x").with("p", "drop_prob");
    alias.with("train", "training").fixing("mask", "bool")
}
