"""Where onnxruntime raises an error, a module gives NaN and a key of all ones."""

import numpy as np
import pytest
from onnx_support import FAILED, KEY, assert_close, call, model, normal, run
from onnx_sweep.verdicts import on_onnxruntime

from randhlo.onnx import export


def assert_failed(results):
    *outputs, key = results
    np.testing.assert_array_equal(key, FAILED)
    assert all(np.isnan(it).all() for it in outputs if it.dtype.kind == "f")


# For each node on x[3,4]: the shapes of its indices and its result, valid indices, invalid ones.
INDEXING = {
    "Gather(x, i)": ("2", "2,4", [-3, 2], [[0, 3], [-4, 0], [2**32, 0]]),
    "Gather<axis = -1>(x, i)": ("1,1", "3,1,1", [[3]], [[[4]], [[-5]]]),
    "GatherElements<axis = 1>(x, i)": ("1,2", "1,2", [[-4, 3]], [[[0, 4]], [[-5, 0]]]),
    "GatherND(x, i)": ("1,2", "1", [[-3, 3]], [[[3, 0]], [[0, 4]], [[1, -5]]]),
    "ScatterElements(x, i, two)": ("1,2", "3,4", [[2, 0]], [[[3, 0]], [[0, -4]]]),
}


@pytest.mark.parametrize(
    ("node", "rows"), [*((it, "3") for it in INDEXING), *((it, "N") for it in [*INDEXING][:3])]
)
def test_an_index_out_of_range(node, rows):
    indices, result, valid, invalid = INDEXING[node]
    source = model(f"""g (float[{rows},4] x, int64[{indices}] i) => (float[{result}] y, float[{rows},4] z)
        <float[1,2] two = {{1, 2}}> {{ y = {node}  z = Relu(x) }}""")
    text, x = export(source), normal(3, 4)
    expected = on_onnxruntime(source, {"x": x, "i": np.int64(valid)})
    assert_close(call(text, x, valid, KEY), [*expected, KEY], 0)
    for places in invalid:
        with pytest.raises(Exception, match="(?i)invalid|out of|must be within"):
            on_onnxruntime(source, {"x": x, "i": np.int64(places)})
        assert_failed(call(text, x, places, KEY))


def test_a_constant_index_past_a_symbolic_size():
    text = export(model("g (float[N] x) => (float y) <int64 i = {2}> { y = Gather(x, i) }"))
    assert_close(call(text, np.float32([4, 5, 6]), KEY), [np.float32(6), KEY], 0)
    assert_failed(call(text, np.float32([4, 5]), KEY))


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_an_integer_divided_by_zero(op):
    text = export(model(f"g (int32[2] a, int32[2] b) => (int32[2] y) {{ y = {op}(a, b) }}"))
    np.testing.assert_array_equal(call(text, np.int32([7, 7]), np.int32([2, 1]), KEY)[-1], KEY)
    assert_failed(call(text, np.int32([7, 7]), np.int32([2, 0]), KEY))


@pytest.mark.parametrize("count", [1, 3])
def test_the_token_of_invalid_logits_is_not_looked_up(count):
    text = f"""g (float[2,3] logits, float[3] table) => (float[2,{count}] y) {{
        tokens = Multinomial<sample_size = {count}>(logits)
        y = Gather(table, tokens)
    }}"""
    assert_failed(run(model(text), np.float32([[0, 1, 2], [0, np.nan, 0]]), normal(3)))


def test_an_invalid_probability():
    coin = export(model("g (float[2] p) => (float[2] y) { y = Bernoulli(p) }"))
    assert call(coin, np.float32([0, 1.00001]), KEY)[0].tolist() == [0, 1]
    for p in (np.nan, 1.5, -0.5):
        assert_failed(call(coin, np.float32([0.5, p]), KEY))
    text = (
        "g (float[2] x, float p, bool on) => (float[2] y, bool[2] m) { y, m = Dropout(x, p, on) }"
    )
    dropout, x = export(model(text)), normal(2)
    assert_failed(call(dropout, x, np.float32(1.5), True, KEY))
    assert_close(call(dropout, x, np.float32(1.5), False, KEY)[:1], [x], 0)


def test_only_the_branch_that_is_taken_can_fail():
    source = model("""g (bool flag, float[3] x, int64 i) => (float y) {
        y = If(flag) <then_branch = t () => (float a) { a = Gather(x, i) },
                      else_branch = e () => (float b) { b = ReduceSum<keepdims = 0>(x) }>
    }""")
    text, x = export(source), np.float32([1, 2, 3])
    assert_close(call(text, False, x, 7, KEY), [np.float32(6), KEY])
    assert_failed(call(text, True, x, 7, KEY))


def test_a_failure_ends_a_loop():
    """With a clamped index, the search would go on for as long as its count allows."""
    source = model("""g (float[3] x, int64 n) => (float last) <bool yes = {1}, float zero = {0}> {
        last = Loop(n, yes, zero) <body = b (int64 i, bool on, float old) => (bool still, float new) {
            new = Gather(x, i)
            still = Greater(new, zero)
        }>
    }""")
    text = export(source)
    assert_close(call(text, np.float32([1, -2, 3]), 2**62, KEY), [np.float32(-2), KEY])
    assert_failed(call(text, np.float32([1, 2, 3]), 2**62, KEY))


def test_the_key_of_a_failed_run_fails_the_next():
    source = model("g () => (float[2] y) { y = RandomNormal<shape = [2]>() }")
    assert_failed(run(source, key=FAILED))
