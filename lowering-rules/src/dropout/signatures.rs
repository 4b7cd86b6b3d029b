//! The signatures of the ops that make or read a mask. All take the same attributes, so a
//! framework can pass a forward op's on to its gradient.

use super::Mask;
use crate::{
    Alias, Attribute, AttributeKind,
    Framework::{Aten, MegEngine, Onnx},
    Signature, Value,
    bits::GENERATOR_NAMES,
};
use randhlo_hlo::DType;

const CHANNELS: &str = "`broadcast_dims` lists the axes after the channels";

pub(super) fn dropout() -> [Signature; 2] {
    let help = "Zeroes each element with probability p, and scales the rest by 1/(1-p)";
    [
        forward(Signature::new("Dropout", help), "x / (1 - p) where kept, 0 elsewhere").known_as([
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
        ]),
        backward(Signature::new("DropoutBackward", "The gradient of Dropout")).known_as([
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
        ]),
    ]
}

pub(super) fn alpha_dropout() -> [Signature; 3] {
    let help = "Dropout for SELU networks: keeps a mean of 0 and a variance of 1";
    let redrawn = "The gradient of AlphaDropout, from its key and not its mask";
    let y = "x where kept and SELU's lower limit elsewhere, shifted and scaled; 0 at p = 1";
    [
        forward(Signature::new("AlphaDropout", help), y).known_as([
            in_aten(&["alpha_dropout"]),
            in_aten(&["feature_alpha_dropout"]).noting(CHANNELS),
        ]),
        backward(Signature::new("AlphaDropoutBackward", "The gradient of AlphaDropout")),
        forward(
            Signature::new("AlphaDropoutRedrawn", redrawn),
            "the gradient of x, given that of y as x",
        ),
    ]
}

fn in_aten(names: &'static [&'static str]) -> Alias {
    let alias = Aten.calls(names).with("input", "x").with("p", "drop_prob");
    alias.with("train", "training").fixing("mask", "bool")
}

fn forward(op: Signature, y: &'static str) -> Signature {
    with_attributes(op.operand("x", DType::FLOATS, "the input"))
        .result("y", y)
        .result("mask", "which elements were kept; left out with mask=none")
        .draws()
}

fn backward(op: Signature) -> Signature {
    let algorithms = AttributeKind::Choice(GENERATOR_NAMES);
    let algorithm = Attribute::new("algorithm", algorithms, "the forward op's; it has no effect");
    let op = op.operand("dy", DType::FLOATS, "the gradient of y").operand(
        "mask",
        &[DType::U8, DType::Bool],
        "the mask that the forward op gave",
    );
    with_attributes(op).attribute(algorithm.optional()).result("dx", "the gradient of x")
}

fn with_attributes(op: Signature) -> Signature {
    use AttributeKind::{Choice, Flag, Integer, Integers, Number};
    let drop_prob = "the probability p of dropping an element";
    let mask = "the mask's form: flat ui8, i1, a bit per element, or no mask";
    let random_bits = "the bits spent per element; below 32, p is rounded to as many bits";
    let broadcast_dims = "the axes along which one decision is shared";
    let training = "if false, the op is the identity and draws nothing";
    let pack_axis = "the axis whose neighbours share a packed byte, or a word of fewer random bits";
    op.any_size()
        .parameter(Attribute::new("drop_prob", Number, drop_prob).within(0.0..=1.0))
        .attribute(Attribute::new("mask", Choice(Mask::FORMS), mask).with_default(Mask::FORMS[0]))
        .attribute(
            Attribute::new("random_bits", Choice(&["32", "16", "8"]), random_bits).with_default(32),
        )
        .attribute(
            Attribute::new("broadcast_dims", Integers, broadcast_dims)
                .with_default(Value::List(vec![])),
        )
        .attribute(Attribute::new("pack_axis", Integer, pack_axis).optional())
        .attribute(Attribute::new("training", Flag, training).with_default(true))
}
