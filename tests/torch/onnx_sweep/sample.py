"""One node with its inputs, and the model that holds it."""

from dataclasses import dataclass, field

import numpy as np
from onnx import defs, helper, numpy_helper

from randhlo.onnx._table import NEWEST_OPSET, SHAPE_INPUTS, formal, main_type_parameter

SUBJECT = "subject"


@dataclass(frozen=True)
class Sample:
    name: str
    op: str
    # An input that is left out is None.
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    opset: int = NEWEST_OPSET
    # The results that ONNX's own test expects, until the sample is varied.
    expected: tuple | None = None
    # The places of the inputs that are initializers.
    constants: frozenset = frozenset()
    # The (place, axis) of each size that is symbolic.
    symbolic: frozenset = frozenset()
    # The places of the inputs that the model computes from the sizes of other inputs.
    measured: frozenset = frozenset()

    @property
    def schema(self):
        return defs.get_schema(self.op, self.opset)

    def places(self, wanted):
        ports = formal(self.schema.inputs, len(self.inputs))
        pairs = enumerate(zip(ports, self.inputs, strict=True))
        return [place for place, (port, array) in pairs if array is not None and wanted(port)]

    @property
    def data_places(self):
        """Those of the inputs that have the op's main type."""
        main = main_type_parameter(self.schema)
        return self.places(lambda port: port.type_str == main)

    @property
    def shape_places(self):
        if self.op == "ConstantOfShape":
            return [0]
        return self.places(lambda port: port.name in SHAPE_INPUTS)

    def model(self, results=None):
        """The model and its arguments. `results` give the outputs their types."""
        graph, arguments, names = helper.make_graph([], "sample", [], []), {}, []

        def take(name, array, shape):
            graph.input.append(_value(name, array, shape))
            arguments[name] = array

        for place, array in enumerate(self.inputs):
            names.append(name := "" if array is None else f"x{place}")
            if array is None:
                continue
            if place in self.constants:
                graph.initializer.append(numpy_helper.from_array(array, name))
            elif place in self.measured:
                _measure(graph, name, array, take)
            else:
                axes = enumerate(array.shape)
                take(name, array, [None if (place, i) in self.symbolic else it for i, it in axes])
        outputs = [f"y{place}" for place in range(self.outputs)]
        graph.node.append(helper.make_node(self.op, names, outputs, SUBJECT, **self.attributes))
        for place, name in enumerate(outputs):
            if results is None:
                graph.output.add(name=name)
            else:
                is_dynamic, result = self.symbolic or self.measured, results[place]
                shape = [None] * result.ndim if is_dynamic else result.shape
                graph.output.append(_value(name, result, shape))
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), arguments


def _value(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _measure(graph, name, array, take):
    """Computes integers as an exporter would: a small positive one is the size of a tensor."""

    def add(op, *inputs, **attributes):
        output = f"{name}.{len(graph.node)}"
        graph.node.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def part(place, number):
        if not 0 < number < 100:
            return add("Constant", value_ints=[number])
        take(ruler := f"{name}.ruler{place}", np.zeros(number, np.float32), [None])
        return add("Shape", ruler)

    joined = add("Concat", *(part(*it) for it in enumerate(array.ravel().tolist())), axis=0)
    if array.ndim == 0:
        add("Gather", joined, add("Constant", value_int=0))
    graph.node[-1].output[0] = name
