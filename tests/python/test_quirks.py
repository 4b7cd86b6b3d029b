"""The faults of backends that targets/src/quirks works around, each shown without randhlo.

A test here passes while its backend has the fault. When one fails, its workaround can go.
"""

import re

import iree.compiler
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import for_iree, iree_stage, on_interpreter, on_iree, on_vulkan, on_xla, refined


def main(arguments, body, results):
    """A module whose `body` gives %y."""
    return f"module {{ func.func public @main({arguments}) -> {results} {{ {body}\n return %y : {results} }} }}"


GATHER_ROWS = """"stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1>, dimension_numbers =
    #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}"""
SIZE = """%n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
    %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>"""


def test_the_interpreter_scatters_into_the_operand():
    body = """%i = stablehlo.constant dense<0> : tensor<1xi32>
        %new = stablehlo.constant dense<7.0> : tensor<f32>
        %scattered = "stablehlo.scatter"(%x, %i, %new) ({
          ^bb0(%old: tensor<f32>, %update: tensor<f32>): stablehlo.return %update : tensor<f32>
        }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0], index_vector_dim = 0>}
          : (tensor<2xf32>, tensor<1xi32>, tensor<f32>) -> tensor<2xf32>
        %y = stablehlo.subtract %scattered, %x : tensor<2xf32>"""
    text, x = main("%x: tensor<2xf32>", body, "tensor<2xf32>"), np.ones(2, np.float32)
    assert on_xla(text, [x])[0].tolist() == [6, 0]
    assert on_interpreter(text, [x])[0].tolist() == [0, 0]


def test_refinement_stops_at_a_bitcast_to_another_width():
    def bitcast(result):
        body = f"%y = stablehlo.bitcast_convert %x : (tensor<?xui32>) -> {result}"
        return refined(main("%x: tensor<?xui32>", body, result), [np.ones(3, np.uint32)])

    assert "?" not in bitcast("tensor<?xi32>")
    with pytest.raises(Exception, match="refining shapes"):
        bitcast("tensor<?x4xui8>")


def test_refinement_refuses_a_gather_of_nothing_from_nothing():
    body = f"%y = {GATHER_ROWS} : (tensor<?xf32>, tensor<?x1xi32>) -> tensor<?xf32>"
    text = main("%x: tensor<?xf32>, %i: tensor<?x1xi32>", body, "tensor<?xf32>")
    assert "?" not in refined(text, [np.ones(1, np.float32), np.ones((0, 1), np.int32)])
    with pytest.raises(Exception, match="refining shapes"):
        refined(text, [np.ones(0, np.float32), np.ones((0, 1), np.int32)])


IREE_LACKS = {
    "dynamic_reshape": """%y = stablehlo.dynamic_reshape %m, %shape
        : (tensor<?x?xf32>, tensor<1xi32>) -> tensor<?xf32>""",
    "dynamic_pad": """%zero = stablehlo.constant dense<0.0> : tensor<f32>
        %none = stablehlo.constant dense<0> : tensor<1xi32>
        %y = stablehlo.dynamic_pad %z, %zero, %none, %shape, %none
        : (tensor<?xf32>, tensor<f32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>""",
    "a_gather_along_the_first_axis": f"""%y = {GATHER_ROWS}
        : (tensor<?xf32>, tensor<?x1xi32>) -> tensor<?xf32>""",
}


def for_dynamic_iree(body):
    arguments = "%x: tensor<?xf32>, %z: tensor<?xf32>, %m: tensor<?x?xf32>, %i: tensor<?x1xi32>"
    return for_iree(main(arguments, f"{SIZE}\n{body}", "tensor<?xf32>"))


def test_iree_takes_a_plain_op_on_dynamic_sizes():
    assert for_dynamic_iree(
        "%y = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>"
    )


@pytest.mark.parametrize("op", IREE_LACKS)
def test_iree_lacks(op):
    with pytest.raises(iree.compiler.CompilerToolError) as refusal:
        for_dynamic_iree(IREE_LACKS[op])
    assert "custom op" not in str(refusal.value) and "expected" not in str(refusal.value)


@pytest.mark.parametrize(
    ("dtype", "size", "is_right"),
    [("uint8", 1024, False), ("uint8", 1025, True), ("float16", 1025, False)],
)
def test_iree_on_vulkan_misreads_narrow_types_unless_the_length_is_odd(dtype, size, is_right):
    x = np.arange(size).astype(dtype)
    (y,) = on_vulkan(jax.jit(lambda x: x.astype(np.int32)).lower(x).as_text(), [x])
    assert np.array_equal(y[:1024], x[:1024]) == is_right


def test_iree_on_vulkan_writes_bytes_right_from_a_kernel_that_reads_an_iota():
    def narrowed(function):
        return on_vulkan(jax.jit(lambda x: function(x).astype(np.uint8)).lower(x).as_text(), [x])[0]

    x = np.arange(1024, dtype=np.int32) % 199
    assert not np.array_equal(narrowed(lambda x: x), x)
    assert np.array_equal(narrowed(lambda x: x + ((x + jax.lax.iota(np.int32, 1024)) << 8)), x)


def test_iree_on_vulkan_loses_the_bytes_past_a_buffers_last_word():
    x = np.ones(7, np.uint8)
    (y,) = on_vulkan(jax.jit(lambda x: x.astype(np.int32)).lower(x).as_text(), [x])
    assert y.tolist() == [1, 1, 1, 1, 0, 0, 0]


def test_mesas_driver_cuts_irees_sort_short():
    x = np.random.default_rng(0).random(1024, np.float32)
    (y,) = on_vulkan(jax.jit(jnp.sort).lower(x).as_text(), [x])
    assert y.tolist() != sorted(x)


def test_iree_overwrites_an_argument_that_is_also_returned():
    x, at = np.zeros(8, np.float32), np.array(3, np.int32)
    text = jax.jit(lambda x, at: (x.at[at].set(1), x)).lower(x, at).as_text()
    updated, returned = on_iree(text, [x, at])
    assert returned.tolist() == updated.tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


def test_iree_takes_f64_for_f32():
    body = """%wide = stablehlo.convert %x : (tensor<i32>) -> tensor<f64>
        %hidden = stablehlo.optimization_barrier %wide : tensor<f64>
        %y = stablehlo.convert %hidden : (tensor<f64>) -> tensor<i32>"""
    text = main("%x: tensor<i32>", body, "tensor<i32>")
    assert on_iree(text, [np.array(2**24 + 1, np.int32)])[0] == 2**24


def test_iree_unrolls_an_elementwise_kernel_only_beside_a_reduction():
    def is_unrolled(function):
        text = jax.jit(function).lower(np.ones((1024, 64), np.float32)).as_text()
        return "vector_common_parallel = [8, 0]" in iree_stage(text, "executable-configurations")

    assert is_unrolled(lambda x: jnp.exp(x) + x.max(1, keepdims=True))
    assert not is_unrolled(lambda x: jnp.exp(x) + x[:, :1])


def optimized(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


def test_xlas_cpu_backend_leaves_a_product_unrounded_unless_an_abs_follows():
    x = np.full(64, 1 + 2.0**-12, np.float32)
    assert (jax.jit(lambda a, b, c: jnp.abs(a * b) - c)(x, x, x * x) == 0).all()
    assert (jax.jit(lambda a, b, c: a * b - c)(x, x, x * x) != 0).all()


def test_xlas_cpu_backend_widens_a_bf16_tensor_to_update_it():
    def update(dtype):
        write = lambda x, row: jax.lax.dynamic_update_slice(x, x[:1], (row, 0))
        return optimized(write, jnp.ones((64, 8), dtype), 1)

    assert "f32[64,8]" in update(jnp.bfloat16)
    assert "32[64,8]" not in update(jnp.uint16)


def test_xlas_cpu_backend_reduces_only_floats_in_one_kernel():
    assert "reduce-window" not in optimized(jnp.min, jnp.ones(1 << 16, jnp.float32))
    assert "reduce-window" in optimized(jnp.min, jnp.ones(1 << 16, jnp.uint32))


def is_vectorized(folder, function, *arguments):
    """Whether LLVM stores vectors in any of the kernels that XLA makes."""
    jax.jit(function).lower(*arguments).compile({"xla_dump_to": str(folder)})
    kernels = [path.read_text() for path in folder.glob("*with-opt*.ll")]
    assert kernels
    return any(re.search(r"store <\d+ x ", kernel) for kernel in kernels)


@pytest.mark.parametrize(("width", "is_fast"), [(64, False), (256, True)])
def test_xlas_cpu_backend_copies_a_short_gathered_row_by_scalars(tmp_path, width, is_fast):
    x, rows = np.ones((4096, width), np.float32), np.ones(4096, np.int32)
    take = lambda x, rows: x.at[rows].get(mode="promise_in_bounds")
    assert is_vectorized(tmp_path, take, x, rows) == is_fast


@pytest.mark.parametrize(("size", "is_fast"), [(3201, False), (3200, True)])
def test_xlas_cpu_backend_keeps_an_odd_vector_scalar_on_two_threads(tmp_path, size, is_fast):
    """XLA finds this much work worth two threads, however many more it has."""

    def hashed(key):
        x = jnp.arange(size, dtype=np.uint32) + key
        for _ in range(12):
            x = (x ^ x >> 15) * np.uint32(0x21F0AAAD)
        return x

    assert is_vectorized(tmp_path, hashed, np.uint32(1)) == is_fast
