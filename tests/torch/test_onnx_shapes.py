"""Symbolic sizes: pinned with `shapes`, or left for XLA to refine."""

import runpy
import sys

import numpy as np
import onnx
import pytest
from backends import on_iree
from huggingface_hub import hf_hub_download
from onnx_support import KEY, assert_close, call, model, normal
from onnx_sweep.verdicts import on_onnxruntime

import randhlo
from randhlo.onnx import export

PAIR = "g (float[N,M,2] a, float[N,1,2] b) => (float[N,M,2] y) { y = Add(a, b) }"


def signature(text):
    return next(line for line in text.splitlines() if "@main" in line)


def test_a_pinned_symbol_holds_for_every_input():
    assert "?" not in export(model(PAIR), shapes={"a": (3, 5, 2)})
    partly = signature(export(model(PAIR), shapes={"a": [3, None, None]}))
    assert "tensor<3x?x2xf32>" in partly and "tensor<3x1x2xf32>" in partly


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"c": (1,)}, r"names 'c', but the model's inputs are \['a', 'b'\]"),
        ({"a": (1, 2)}, "'a' has 3 axes, but its shape 2"),
        ({"a": (1, 2, 3)}, "axis 2 of 'a' is 2, and cannot be 3"),
        ({"a": (1, 2, 2), "b": (4, 1, 2)}, "axis 0 of 'b' is 'N', which is 1, and cannot be 4"),
        ({"a": (-1, 2, 2)}, "must be from 0"),
    ],
)
def test_shapes_that_do_not_fit(shapes, message):
    with pytest.raises(randhlo.Error, match=message):
        export(model(PAIR), shapes=shapes)


def test_the_shapes_that_an_exporter_computes_become_static():
    """This is how PyTorch writes `x.expand(y.shape[0], -1)`. ONNX's inference stops at Where."""
    source = model("""g (float[1,3] x, float[N] y) => (float[A,B] z) <int64[1] open = {-1}> {
        rows = Shape(y)
        wanted = Concat<axis = 0>(rows, open)
        rank = Shape(wanted)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)
        is_open = Equal(wanted, open)
        shape = Where(is_open, ones, wanted)
        z = Expand(x, shape)
    }""")
    text, x = export(source, shapes={"y": [4]}), normal(1, 3)
    assert "?" not in text
    assert_close(call(text, x, normal(4), KEY), [x.repeat(4, 0), KEY], 0)


@pytest.mark.parametrize(
    "node",
    ["ArgMax<select_last_index = 1>(x)", "MaxPool<kernel_shape = [2], ceil_mode = 1>(x)"],
)
def test_an_error_names_shapes_when_they_would_help(node):
    element = "int64" if "ArgMax" in node else "float"
    source = model(f"g (float[1,1,N] x) => ({element}[1,1,M] y) {{ y = {node} }}")
    with pytest.raises(randhlo.Error, match="pin the sizes of 'x', with `shapes=` or `--shape`"):
        export(source)
    assert "?" not in export(source, shapes={"x": (1, 1, 5)})


def test_an_error_does_not_name_shapes_when_they_would_not():
    with pytest.raises(randhlo.Error, match="is not supported$"):
        export(model("g (float[N,N] x) => (float y) { y = Det(x) }"))


def test_the_command_takes_shapes(tmp_path, monkeypatch, capsys):
    onnx.save(model(PAIR), path := str(tmp_path / "pair.onnx"))

    def command(*options):
        monkeypatch.setattr(sys, "argv", ["randhlo.onnx", path, *options])
        runpy.run_module("randhlo.onnx", run_name="__main__")
        return capsys.readouterr().out

    assert "tensor<3x5x2xf32>" in command("--shape", "a=?x5x2", "--shape", "b=3,1,2", "--no-check")
    with pytest.raises(SystemExit):
        command("--shape", "a=three")
    assert "a form such as input_ids=1x128" in capsys.readouterr().err


def whole(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape)


# Each model, with its inputs for a given batch.
MODELS = {
    "reshape": (
        """g (float[N,6] x, float[K,1,1] scale) => (float[M,2,3] y)
            <int64[3] shape = {0, 2, 3}, bool yes = {1}> {
            cells = Reshape(x, shape)  scaled = Mul(cells, scale)  y = Dropout(scaled, , yes)
        }""",
        lambda n: [normal(n, 6), normal(n if n > 3 else 1, 1, 1)],
    ),
    "dense": (
        """g (float[N,3,3,3] x, float[5,27] weights, float[5] bias)
            => (float[N,5] y) {
            rows = Flatten(x)
            hidden = Gemm<transB = 1>(rows, weights, bias)
            normal = LayerNormalization(hidden, bias)
            y = Softmax(normal)
        }""",
        lambda n: [normal(n, 3, 3, 3), normal(5, 27), normal(5)],
    ),
    "attention": (
        """g (int64[B,S] ids, float[9,8] words, float[16,8] places) => (float[B,S,8] y)
            <int64[1] zero = {0}, int64[2] heads = {2, 4}, int64[3] joined = {0, 0, 8}> {
            found = Gather(words, ids)  length = Shape<start = 1>(ids)
            own = Slice(places, zero, length, zero)  x = Add(found, own)
            leading = Shape(ids)  shape = Concat<axis = 0>(leading, heads)  split = Reshape(x, shape)
            q = Transpose<perm = [0,2,1,3]>(split)  k = Transpose<perm = [0,2,3,1]>(split)
            scores = MatMul(q, k)  weights = Softmax(scores)  mixed = MatMul(weights, q)
            back = Transpose<perm = [0,2,1,3]>(mixed)  y = Reshape(back, joined)
        }""",
        lambda n: [whole(n, n + 2), normal(9, 8), normal(16, 8)],
    ),
    "control": (
        """g (float[N] x, bool flag) => (float[N] total) <int64 n = {3}, bool yes = {1}> {
            total = Loop(n, yes, x) <body = b (int64 i, bool on, float[N] sum) => (bool still, float[N] next) {
                still = Identity(on)
                next = If(flag) <
                    then_branch = t () => (float[N] a) { u = RandomUniformLike(sum)  a = Add(u, sum) },
                    else_branch = e () => (float[N] b) { b = Neg(sum) }>
            }>
        }""",
        lambda n: [normal(n), np.array(True)],
    ),
}
# IREE takes long to compile, so the default run has only the first.
ON_IREE = ["reshape", *(pytest.param(it, marks=pytest.mark.exhaustive) for it in [*MODELS][1:])]


@pytest.mark.parametrize("name", ON_IREE)
def test_pinned_sizes_on_iree_agree_with_symbolic_ones_on_xla(name):
    text, inputs_for = MODELS[name]
    source, inputs = model(text), inputs_for(3)
    shapes = {it.name: array.shape for it, array in zip(source.graph.input, inputs, strict=True)}
    found = on_iree(export(source, "portable", shapes=shapes), [*inputs, KEY])
    assert_close(found, call(export(source, check=False), *inputs, KEY), 1e-4)


def test_portable_refuses_symbolic_inputs():
    with pytest.raises(randhlo.Error) as raised:
        export(model(PAIR), "portable", shapes={"b": (3, 1, 2)})
    assert str(raised.value).splitlines() == [
        """the input 'a' has a symbolic size, but the target "portable" takes only static sizes""",
        "It may help to pin the sizes of 'a', with `shapes=` or `--shape`.",
    ]


def test_portable_refuses_a_size_that_comes_from_a_value():
    source = model("""g (int64 n) => (int64[N] y) <int64 zero = {0}, int64 one = {1}> {
        y = Range(zero, n, one)
    }""")
    with pytest.raises(randhlo.Error, match="^the Range node .* needs a size at run time"):
        export(source, "portable")


@pytest.mark.exhaustive
def test_minilm_equals_onnxruntime():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    places = np.arange(16)
    inputs = {
        "input_ids": np.random.default_rng(0).integers(30522, size=(2, 16)),
        "attention_mask": np.int64([places < 16, places < 11]),
        "token_type_ids": np.int64([places >= 8, places >= 5]),
    }
    text = export(path, shapes={"input_ids": (2, 16)})
    assert "?" not in signature(text)
    assert_close(call(text, *inputs.values(), KEY), [*on_onnxruntime(path, inputs), KEY])
