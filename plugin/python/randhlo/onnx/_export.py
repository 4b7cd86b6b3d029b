"""An ONNX model as one StableHLO module."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from randhlo._bridge import pipeline
from randhlo._op import Target
from randhlo.onnx._check import Check
from randhlo.onnx._examples import given_inputs
from randhlo.onnx._lowering import lowered
from randhlo.onnx._model import Source, prepared
from randhlo.onnx._refusals import refuse_unsupported, suggesting_shapes
from randhlo.onnx._sizes import Shapes


def export(
    model_or_path: Source,
    target: Target = "xla-cpu",
    *,
    algorithm: str = "three_fry",
    shapes: Shapes | None = None,
    check: bool = True,
    examples: Mapping[str, ArrayLike] | None = None,
) -> str:
    """The model as StableHLO, whose `@main` is `(*inputs, key) -> (*outputs, key)`.

    Initializers become constants. `shapes` pins the symbolic sizes of the inputs that it names.
    With `check`, the module must agree with ONNX's reference evaluator on `examples`, which has an
    array for each input, or else on inputs that are made up.

    Raises `randhlo.Error`, which lists the nodes that cannot be lowered.
    """
    pipeline.check_options(target, algorithm)
    model = prepared(model_or_path, shapes or {})
    with suggesting_shapes(model):
        refuse_unsupported(model, target)
        inputs = None if examples is None else given_inputs(model, examples)
        text = lowered(model, target, algorithm)
        if check:
            Check(model, target, algorithm).run(text, inputs)
    return text
