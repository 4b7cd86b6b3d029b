"""An ONNX model as one StableHLO module."""

import os

import onnx

from randhlo._bridge import pipeline
from randhlo._op import Target
from randhlo.onnx._flaws import mend
from randhlo.onnx._functions import Functions
from randhlo.onnx._model import prepared, typed
from randhlo.onnx._scope import Scope


def export(
    model_or_path: onnx.ModelProto | str | os.PathLike[str],
    target: Target = "xla-cpu",
    *,
    algorithm: str = "three_fry",
) -> str:
    """The model as StableHLO, whose `@main` is `(*inputs, key) -> (*outputs, key)`.

    Initializers become constants. Raises `randhlo.Error`, with the node, for what it cannot lower.
    """
    pipeline.check_options(target, algorithm)
    model = prepared(model_or_path)
    mend(model.graph, Scope())
    return pipeline.legalized(Functions(typed(model), algorithm).module(), target)
