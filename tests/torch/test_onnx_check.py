"""`export` compares its module with ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx_support import model, normal

import randhlo
from randhlo._bridge import arrays
from randhlo._bridge.repairs.onnx import LOWERINGS
from randhlo.onnx import export

NOISY = """g (float[N,8] x) => (float[N,8] y) <bool yes = {1}> {
    noise = RandomNormalLike(x)
    sum = Add(x, noise)
    kept = Dropout(sum, , yes)
    bent = Tanh(kept)
    y = Add(bent, x)
}"""


@pytest.fixture
def spoil(monkeypatch):
    """Makes Tanh come out as the given function of its operand."""

    def spoil(function):
        def lowering(node, operands, types):
            return [function(*operands)]

        monkeypatch.setitem(LOWERINGS, lowering, lambda node: node.op == "Tanh")

    return spoil


@pytest.mark.parametrize(("target", "algorithm"), [("xla-cpu", "three_fry"), ("portable", "mix32")])
def test_a_wrong_node_is_named(spoil, target, algorithm):
    options = {"algorithm": algorithm, "shapes": {"x": (3, 8)} if target == "portable" else None}
    export(model(NOISY), target, **options)
    spoil(lambda x: arrays.apply("sine", x))
    with pytest.raises(
        randhlo.Error, match="result of the Tanh node that gives 'bent' is"
    ) as raised:
        export(model(NOISY), target, **options)
    assert raised.value.kind == "bug"
    assert "stablehlo.sine" in export(model(NOISY), check=False)


def test_examples_reach_a_fault_that_made_up_inputs_miss(spoil):
    spoil(lambda x: arrays.select(arrays.compare(x, "LT", 50), arrays.apply("tanh", x), 0))
    export(model(NOISY))
    with pytest.raises(randhlo.Error, match="the Tanh node .* is 0.0 at .*, not 1.0"):
        export(model(NOISY), examples={"x": 100 + normal(3, 8)})


def test_a_rounding_error_that_later_nodes_magnify_is_no_fault(spoil):
    spoil(lambda x: arrays.apply("multiply", arrays.apply("tanh", x), 1 + 1e-5))
    text = """g (float[64] x) => (float[64] y) <float large = {100000}> {
        bent = Tanh(x)  scaled = Mul(bent, large)  whole = Floor(scaled)  y = Sin(whole)
    }"""
    assert "stablehlo.floor" in export(model(text))


def test_sizes_are_tried_until_the_model_takes_them(spoil):
    spoil(lambda x: x)
    text = """g (float[N,1,H,W] x, float[1,1,9,9] w) => (float[N,1,A,B] y) {
        sums = AveragePool<kernel_shape = [9,9]>(x)  y = Tanh(sums)
    }"""
    with pytest.raises(randhlo.Error, match="the Tanh node"):
        export(model(text))


def test_a_model_that_takes_no_made_up_input_is_reported_as_unchecked():
    source = model("""g (float[3] x, int64 i) => (float y) <int64 offset = {100}> {
        place = Sub(i, offset)  y = Gather(x, place)
    }""")
    with pytest.warns(UserWarning, match="unchecked.*the Gather node.*`examples=`"):
        export(source)
    export(source, examples={"x": normal(3), "i": 101})
    with pytest.raises(randhlo.Error, match="does not run on `examples`: the Gather node"):
        export(source, examples={"x": normal(3), "i": 0})


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({"z": normal(2, 8)}, r"has \['z'\], but the model's inputs are \['x'\]"),
        ({"x": np.ones((2, 8))}, r"is float64\[2, 8\], but that input is float32\[None, 8\]"),
        ({"x": normal(2, 7)}, r"is float32\[2, 7\]"),
    ],
)
def test_examples_that_do_not_fit(examples, message):
    with pytest.raises(randhlo.Error, match=message):
        export(model(NOISY), examples=examples)
