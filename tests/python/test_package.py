"""`lower` and `legalize`, which need no JAX until their result runs."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from backends import on_xla
from numpy.testing import assert_array_equal

import randhlo

X = np.arange(1, 33, dtype=np.float32).reshape(4, 8)
STATE = np.array([[1, 2], [3, 4]], np.int32)
KEYLESS = """func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = "mine.Dropout"(%x) {drop_prob = 0.5, mask = "none"} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}"""


def assert_is_dropout(results):
    y, _, key = randhlo.jax.call("Dropout", X, STATE, drop_prob=0.5)
    assert_array_equal(results[0], y)
    assert_array_equal(results[-1], key)


def test_a_lowered_op_runs():
    for emit in "fused", "native":
        text = randhlo.lower("Dropout", "4x8xf32", drop_prob=0.5, emit=emit)
        assert ("rng_bit_generator" in text) == (emit == "native")
        assert_is_dropout(on_xla(text, [X, STATE]))


def test_spellings_of_types_and_values():
    types = ["4x8xf32", "float32[4, 8]", X, jax.ShapeDtypeStruct((4, 8), np.float32)]
    rates = [0.5, "0.5", np.float32(0.5), jax.numpy.array(0.5)]
    axes = [[1], (-1,), np.array([1]), "[1]"]
    cases = zip(types, rates, axes, strict=True)
    assert (
        len({randhlo.lower("Dropout", t, drop_prob=p, broadcast_dims=a) for t, p, a in cases}) == 1
    )
    dtypes = ["ui8", "uint8", np.uint8, np.dtype("uint8"), jax.numpy.uint8]
    assert len({randhlo.lower("RngBitGenerator", shape=3, dtype=dtype) for dtype in dtypes}) == 1


@pytest.mark.parametrize(
    ("types", "attrs", "error", "message"),
    [
        (["4xf32"], {}, randhlo.Error, "`drop_prob` .* must be given"),
        (["?x?xf32"], {"drop_prob": 0.5, "mask": "packed"}, randhlo.Error, "`pack_axis`"),
        (["4x\0f32"], {"drop_prob": 0.5}, randhlo.Error, "is not a type"),
        (["4xf32"], {"drop_prob": float("nan")}, randhlo.Error, "must lie in"),
        (["4xf32"], {"drop_prob": 10**400}, randhlo.Error, "must lie in"),
        (["4xf32"], {"drop_prob": {}}, TypeError, "`drop_prob` must be a number"),
        ([(4, 8)], {"drop_prob": 0.5}, TypeError, r"got \(4, 8\)"),
    ],
)
def test_lower_names_mistakes(types, attrs, error, message):
    with pytest.raises(error, match=message):
        randhlo.lower("Dropout", *types, **attrs)


def test_an_error_keeps_its_kind():
    for kind, op, attrs in (
        ("input", "Permutation", {"n": -1}),
        ("limit", "Permutation", {"n": 3e9}),
    ):
        with pytest.raises(randhlo.Error) as raised:
            randhlo.lower(op, **attrs)
        assert raised.value.kind == kind


def test_result_types_and_signatures():
    results = randhlo.result_types("Dropout", X, drop_prob=0.5, mask="packed")
    assert [(it.name, it.shape, it.dtype) for it in results[:2]] == [
        ("y", (4, 8), "float32"),
        ("mask", (4, 1), "uint8"),
    ]
    gamma = next(op for op in randhlo.signatures() if op["name"] == "Gamma")
    assert gamma["derivatives"][0] == {"operand": "alpha", "kind": "slope", "op": "GammaSlope"}


def test_an_array_for_a_parameters_keyword_is_an_operand():
    top_p = np.float32([0.1, 0.5, 0.9, 1])
    text = randhlo.lower("Categorical", X, top_p=top_p, top_k=5)
    assert text == randhlo.lower("Categorical", X, top_p, top_p="operand", top_k=5)
    traced = jax.jit(lambda top_p: randhlo.jax.categorical(STATE, X / 9, top_p=top_p, top_k=5))
    assert_array_equal(traced(top_p), on_xla(text, [X / 9, top_p, STATE])[0])


def test_legalize_takes_what_jax_exports():
    types = [jax.typeof(array) for array in (X, np.zeros(32, np.uint8), STATE)]
    placeholder = jax.ffi.ffi_call("randhlo.Dropout", types)
    step = jax.jit(lambda x, key: placeholder(x, key, drop_prob=0.5))
    lowered = step.lower(X, STATE)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("randhlo.Dropout")]
    artifact = jax.export.export(step, disabled_checks=allowed)(X, STATE).mlir_module_serialized
    for source in lowered.as_text(), lowered.as_text(debug_info=True).encode(), artifact:
        text = randhlo.legalize(source)
        assert "custom_call" not in text
        assert_is_dropout(on_xla(text, [X, STATE]))


def test_legalize_takes_options_and_adds_a_key():
    text = randhlo.legalize(KEYLESS, prefix="mine.", emit="native", pretty=True)
    assert "= stablehlo.rng_bit_generator" in text
    assert_is_dropout(on_xla(text, [X, STATE]))


def test_legalize_names_mistakes():
    with pytest.raises(randhlo.Error, match=r":2:8: .*`drop_prob` must lie in \[0, 1\], got `2"):
        randhlo.legalize(KEYLESS.replace("0.5", "2.0"), prefix="mine.")
    with pytest.raises(randhlo.Error):
        randhlo.legalize("func.func \0")
    with pytest.raises(TypeError, match="str or bytes, got int"):
        randhlo.legalize(3)


def test_a_donated_cache_is_updated_in_place():
    append = jax.jit(lambda *operands: randhlo.jax.call("CacheAppend", *operands), donate_argnums=0)
    cache = np.zeros((8, 4096), np.float32)
    program = append.lower(cache, cache[:, :1], 0).compile()
    assert program.memory_analysis().alias_size_in_bytes == cache.nbytes
    assert not re.search(r"\[8,4096\]\S* copy", program.as_text())


def test_threads():
    def work(size):
        return randhlo.lower("Gumbel", shape=size), randhlo.legalize(KEYLESS, prefix="mine.")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == list(map(work, range(8)))


def test_jax_is_imported_on_first_use():
    script = "import sys, randhlo; assert 'jax' not in sys.modules; randhlo.jax.dropout"
    subprocess.run([sys.executable, "-c", script], check=True)
