"""Every op of the registry gives a known answer through the C library and through JAX."""

import ctypes
import os
from pathlib import Path

import jax
import pytest

import randhlo
import randhlo.jax
from randhlo._op import DTYPES
from randhlo.check import answers

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
LIBRARY = ctypes.CDLL(str(TARGET / "debug/librandhlo_c.so"))


def from_c(function, op, *lists):
    def array(words):
        return (ctypes.c_char_p * (len(words) + 1))(*(word.encode() for word in words))

    out = ctypes.c_char_p()
    status = function(op.encode(), *map(array, lists), ctypes.byref(out))
    text = out.value.decode()
    LIBRARY.randhlo_free(out)
    assert status == 0, text
    return text


@pytest.mark.parametrize("op", [op["name"] for op in randhlo.signatures()])
def test_an_op_is_in_c_and_in_jax(op):
    case = min((it for it in answers.cases() if it.op == op), key=lambda it: len(str(it.answers)))
    with jax.enable_x64():
        results = randhlo.jax.call(op, *case.inputs, **case.attrs)
    assert case.mismatches(jax.tree.leaves(results)) == []

    names = {dtype: name for name, dtype in DTYPES.items()}
    types = ["x".join([*map(str, x.shape), names[x.dtype]]) for x in case.inputs]
    attributes = [f"{name}={value}" for name, value in case.attrs.items()]
    # test_known_answers.py runs this very text.
    expected = randhlo.lower(op, *case.inputs, **case.attrs)
    assert from_c(LIBRARY.randhlo_lower, op, types, attributes, []) == expected
    ports = from_c(LIBRARY.randhlo_result_types, op, types, attributes).split()
    assert [port.split("=")[1] for port in ports] == [it.split("=")[0] for it in case.answers]
