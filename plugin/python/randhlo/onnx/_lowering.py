"""Lowers a prepared model, whatever the table says about its nodes."""

from onnx import ModelProto

from randhlo._bridge import pipeline
from randhlo._bridge.onnx.graphs import Scope
from randhlo._bridge.onnx.nodes import respell
from randhlo._bridge.repairs.onnx import RESPELLINGS
from randhlo._op import Target
from randhlo.onnx._functions import Functions
from randhlo.onnx._guards import add_guards
from randhlo.onnx._refusals import refuse_dynamic_ops
from randhlo.onnx._sizes import inferred


def lowered(source: ModelProto, target: Target, algorithm: str) -> str:
    model = ModelProto()
    model.CopyFrom(source)
    add_guards(model)
    for spelling in RESPELLINGS:
        if respell(model.graph, Scope(), spelling):
            model = inferred(model)
    module = Functions(model, algorithm).module()
    if target == "portable":
        refuse_dynamic_ops(module)
    return pipeline.legalized(module, target)
