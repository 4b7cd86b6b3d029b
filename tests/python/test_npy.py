"""The CLI's .npy inputs and .npz outputs, against NumPy."""

import io
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from randhlo._op import DTYPES

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
X = np.arange(24).reshape(2, 3, 4)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def run(folder, content, op, *arguments):
    (folder / "x.npy").write_bytes(content)
    command = [TARGET / "debug/randhlo", "run", op, "x.npy", *arguments, "-o", "out.npz"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def results(folder, *arguments):
    done = run(folder, *arguments)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return np.load(folder / "out.npz")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", ">f8"])
def test_either_memory_order_and_either_byte_order(tmp_path, dtype, order):
    content = npy(np.array(X, dtype, order=order))
    saved = results(tmp_path, content, "Dropout", "--attr", "drop_prob=0.5", "--seed", "3")

    assert list(saved) == ["y", "mask", "key"]
    assert 0 < saved["mask"].sum() < X.size
    np.testing.assert_array_equal(saved["y"], 2 * X * saved["mask"].reshape(X.shape))
    assert saved["y"].dtype == np.dtype(dtype).newbyteorder("=")
    assert saved["key"].tolist() == [[3, 0], [12, 0]]


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "i4", "i8", "u1", "u2", ">u4", "u8"])
def test_every_other_element_type(tmp_path, dtype):
    x = (X % 3).astype(dtype)
    saved = results(tmp_path, npy(x, version=(2, 0)), "Shuffle")
    np.testing.assert_array_equal(saved["y"], x[saved["indices"]].astype(x.dtype.name), strict=True)


@pytest.mark.parametrize("x", [np.float32(1.5), np.ones((0, 3)), X.astype(ml_dtypes.bfloat16)])
def test_a_scalar_an_empty_array_and_bf16(tmp_path, x):
    saved = results(tmp_path, npy(np.asarray(x)), "Dropout", "--attr", "drop_prob=0")
    assert saved["y"].shape == x.shape
    np.testing.assert_array_equal(saved["y"], x.astype(np.float32))


@pytest.mark.parametrize("dtype", ["<c8", ">c8", ">c16", ml_dtypes.float8_e5m2])
def test_complex_and_the_float8_type_that_a_file_can_name(tmp_path, dtype):
    is_complex = np.dtype(dtype).kind == "c"
    x = (X - 1j if is_complex else X).astype(dtype)
    saved = results(tmp_path, npy(x), "CacheRead", "i32=3")["values"]
    np.testing.assert_array_equal(
        saved, x.astype(x.dtype.name if is_complex else "f4"), strict=True
    )


@pytest.mark.parametrize("dtype", [it for name, it in DTYPES.items() if name.startswith("f8")])
def test_float8_literals_round_as_ml_dtypes_does(tmp_path, dtype):
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    x = np.concatenate([values, *(values[:-1] + np.diff(values) * t for t in (0.25, 0.5, 0.75))])
    literal = f"{dtype}[1,{x.size}]=" + ",".join(map(repr, x.tolist()))
    command = [TARGET / "debug/randhlo", "run", "CacheRead", literal, "i32=9999", "-o", "out.npz"]
    subprocess.run(command, cwd=tmp_path, check=True)
    saved = np.load(tmp_path / "out.npz")["values"][0]
    np.testing.assert_array_equal(saved, x.astype(dtype).astype(np.float32))


WHOLE = npy(X.astype(np.float32))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WHOLE[:-5], "truncated: 2x3x4xf32 takes 96 bytes, but 91 follow"),
        (WHOLE[:40], "truncated within the header"),
        (b"", "not a .npy file"),
        (b"PK\x03\x04" + WHOLE, ".npz archive"),
        (WHOLE.replace(b"descr", b"descx"), "header is malformed"),
        (WHOLE.replace(b"(2, 3, 4), }" + b" " * 20, b"(4294967296,4294967296,2), }    "), "2^56"),
        (npy(X.astype(np.clongdouble)), "<c32'` is not supported"),
        (npy(X.astype(ml_dtypes.float8_e4m3fn)), "does not say which it holds"),
        (npy(np.array([None])), "not supported"),
        (npy(np.zeros(2, [("a", "f4")])), "not a plain array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    done = run(tmp_path, content, "Dropout", "--attr", "drop_prob=0.5")
    assert (done.returncode, done.stdout) == (1, "")
    assert "x.npy" in done.stderr
    assert cause in done.stderr
    assert not (tmp_path / "out.npz").exists()
