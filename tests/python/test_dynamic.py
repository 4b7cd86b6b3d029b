"""Dynamic sizes give what static ones do: on XLA after refinement, and on IREE with one binary."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import assert_same_bits, for_iree, on_xla, refined, run_on_iree, run_on_vulkan
from flax import linen
from jax import export
from numpy.testing import assert_allclose
from tiers import by_default, every

import randhlo
import randhlo.jax as rj
from randhlo._op import DTYPES

KEY = np.array([[1, 2], [-3, 4]], np.int32)

# A letter in a type is a dynamic size. An operand's values repeat; they are a ramp by default.
CASES = """
Dropout a,f32 drop_prob=0.25
Dropout a,6,f32 drop_prob=0.25 mask=bool
Dropout a,b,3,f32 drop_prob=0.5 mask=none
Dropout a,b,f32 drop_prob=0.25 algorithm=philox
Dropout a,b,f32 drop_prob=0.25 random_bits=16
Dropout a,b,f32 drop_prob=0.25 algorithm=mix32
Dropout a,3,f32 drop_prob=0.25 mask=packed pack_axis=0 algorithm=mix32
Dropout a,8,64,f32 drop_prob=0.25 mask=packed random_bits=8
Dropout a,b,f32 drop_prob=0.25 mask=packed pack_axis=0
Dropout a,b,4,f32 a,1,1,f32=0.25,0.75,2 broadcast_dims=[1]
DropoutBackward a,b,f32 a,b,i1=1,0,1 f32=0.25 mask=bool
DropoutBackward a,3,f32 a*3,ui8=1,0 drop_prob=0.25
AlphaDropout a,b,f32 drop_prob=0.25
RRelu a,b,f32
RReluBackward a,f32 a,f32
RngBitGenerator shape=a,b,c dtype=ui16
RngBitGenerator shape=a,3 algorithm=philox
Uniform a,1,f32 b,f32=2,3
Normal shape=a,2 mean=1
TruncatedNormal a,f32=-1,4 f32=5
Exponential a,b,f32=1,2,-1
Gumbel shape=a algorithm=philox
Gamma a,f32=0.5,3 f32=2
LogGamma shape=a,8 alpha=0.1
Beta a,b,f32=0.5,3 b,f32=2,1
Bernoulli a,f32=0.2,0.7
RandInt shape=a low=-5 high=1000
Poisson a,f32=3,40
Poisson shape=a,b lam=30 algorithm=mix32
Binomial shape=a,b n=100 p=0.25
Dirichlet a,b,f32=0.5,3,1
Categorical a,b,70,f32 top_p=0.5
Categorical a,20,f32 a,f32=0,1,0.5 temperature=operand top_k=3
Multinomial a,9,f32=1,0,2.5 num_samples=3
Multinomial a,9,f32=1,0,2.5 num_samples=3 replacement=true
Shuffle a,5,b,f32 axis=1
CacheAppend a,b,2,f32 a,c,2,f32=7,8,9 i32=1
CacheAppend a,4,f32 a,1,f32=7,8 a,i32=1,4,0
CacheAppendBackward a,b,f32 i32=1 length=2
CacheRead a,b,f32 a,i32=1,3
CachePrune a,b,f32 a,i1=0,1,1
PagedCacheWrite a,1,2,f32 a,1,2,f32 5,1,2,2,f32=0 5,1,2,2,f32=0 a,i32=1,2,0,9 a,b,i32=3,1,4,0,2,9,9
PagedCacheRead 5,1,2,2,f32 a,i32=3,9 a,b,i32=3,1,4,7
Normal a,3,f32 a,f32=1,2 batch_dims=1
CacheAppend a,b,f32 a,c,f32=7,8 a,i32=1,4,0
TruncatedNormal a,f32=-1,4 a,f32=5
Gamma shape=a alpha=2.5
Poisson a,b,f32=3,40
ShuffleBackward a,5,b,f32 5,i32=2,0,1,9,-3 axis=1
PagedCacheWrite a,2,1,2,f32 a,2,1,2,f32 a,5,1,2,2,f32=0 a,5,1,2,2,f32=0 a,2,i32=1,2,0,9 a,2,3,i32=3,1,4,0,2,9,9 batch_dims=1
Poisson a,4,f32=3,40
Gamma shape=3,a alpha=2.5
Binomial a,3,i32=9,500 f32=0.25
TruncatedNormal shape=a,b,4 lower=-1 upper=2
Dirichlet a,3,f32=0.5,3,1
Beta a,4,f32=0.5,3 f32=2 method=direct algorithm=mix32
Poisson a,4,f32=3,40 method=direct
FilterLogits a,70,f32 top_k=9 top_p=0.7
VerifyDraft a,2,i32=1,0,2,-1 a,2,3,f32 a,3,3,f32
PermutationAt a,b,i32=0,7,4000,99999 n=65536
Categorical a,70,f32 a,i32=0,3,66 top_k=operand top_p=0.5
StochasticRound a,b,f32
CacheAppend a,b,f32 a,c,f32=7,8 a,i32=1,4,0 a,i32=1,0,2
PagedCacheWrite a,1,c,2,f32 a,1,c,2,f32 5,1,2,2,f32=0 5,1,2,2,f32=0 a,i32=2,0,9 a,b,i32=3,1,4,0,2,9,9 a,i32=1,0,2,9,9,9,9,9
FilterLogits a,5000,f32 top_k=2000
Categorical a,5000,f32 a,i32=0,3,666 top_k=operand top_p=0.5
""".strip().splitlines()


class Case:
    def __init__(self, line):
        self.op, *words = line.split()
        pairs = [word.partition("=")[::2] for word in words]
        self.operands = [
            (ty.split(","), values) for ty, values in pairs if ty.split(",")[-1] in DTYPES
        ]
        self.attrs = {name: value for name, value in pairs if name.split(",")[-1] not in DTYPES}
        self.shape = self.attrs.pop("shape", "").split(",") if "shape=" in line else None
        if next(op for op in randhlo.signatures() if op["name"] == self.op)["has_key"]:
            self.operands.append((["a"] * ("batch_dims" in line) + ["2", "2", "i32"], "1,2,-3,4,7"))

    def dynamic(self, target):
        def unknown(sizes):
            return [size if size.isdigit() else "?" for size in sizes]

        types = ["x".join([*unknown(ty[:-1]), ty[-1]]) for ty, _ in self.operands]
        if not self.shape:
            return randhlo.lower(self.op, *types, target=target, **self.attrs)
        types.insert(-1, f"{len(self.shape)}xi32")
        return randhlo.lower(
            self.op, *types, shape=unknown(self.shape), target=target, **self.attrs
        )

    def at(self, sizes):
        """The dynamic form's inputs, and the static op's results."""

        def shape(words):
            return [
                int(np.prod([int(sizes.get(it, it)) for it in word.split("*")])) for word in words
            ]

        def array(ty, values):
            ramp = np.sin(np.arange(97) * 0.7)
            return np.resize(
                np.array(values.split(","), float) if values else ramp, shape(ty[:-1])
            ).astype(DTYPES[ty[-1]])

        inputs = [array(*operand) for operand in self.operands]
        attrs = self.attrs | ({"shape": shape(self.shape)} if self.shape else {})
        expected = on_xla(randhlo.lower(self.op, *inputs, **attrs), inputs)
        if self.shape:
            inputs.insert(-1, np.array(attrs["shape"], np.int32))
        return inputs, expected


def some_sizes(line):
    """Seeded by the case: an empty one, then sizes from 1, odd and even in every order."""
    choose = random.Random(line).choice
    pools = [(0, 3, 4), (1, 3, 5), (1, 2, 7, 8), (2, 6, 41)]
    sizes = [{name: choose(pool) for name in "abc"} for pool in pools]
    return [sizes[0] | {choose("aab"): 0}, *sizes[1:]]


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        if ours.dtype == DTYPES["bf16"]:
            ours, theirs = np.float32(ours), np.float32(theirs)
        assert_allclose(ours, theirs, rtol=1e-5 if ours.dtype.kind == "f" else 0, atol=1e-6)


@pytest.mark.parametrize("line", every(6, CASES, start=4))
def test_each_size_gives_the_static_ops_results(line):
    case = Case(line)
    portable = case.dynamic("portable")
    assert not re.search(r"tensor<[^>]*64>|dynamic_reshape|mhlo\.", portable)

    def on_both(numbered):
        index, sizes = numbered
        inputs, expected = case.at(sizes)
        # XLA also runs the portable form at the first sizes, one of which is 0.
        own = case.dynamic("xla-gpu" if index == 2 else "xla-cpu")
        for text in [own, portable] if index == 0 else [own]:
            assert_same_bits(on_xla(refined(text, inputs), inputs), expected)
        return inputs, expected

    with ThreadPoolExecutor(2) as pool:
        binary = pool.submit(for_iree, portable)
        for inputs, expected in pool.map(on_both, enumerate(some_sizes(line))):
            assert_close(run_on_iree(binary.result(), inputs), expected)


ON_VULKAN = {
    "Dropout a,b,f32 drop_prob=0.25": (3, 5),
    "DropoutBackward a,7,bf16 a,7,i1=1,0,1 f32=0.25 mask=bool": (3, 1),
    "CachePrune a,b,f32 a,i1=0,1,1": (1001, 2),
    "Categorical a,1500,f32 top_k=3": (3, 1),
    "Dropout a,1024,f32 drop_prob=0.25": (7, 1),
    "CacheAppend a,5,ui8=3 a,1,ui8=7,8 a,i32=1,4,9": (3, 1),
    "Bernoulli a,f32=0.7": (4099, 1),
    "Poisson a,4,f32=3,40 method=direct": (65, 1),
}


def on_vulkan(case, binary, a, b):
    inputs, expected = case.at({"a": a, "b": b})
    return run_on_vulkan(binary, inputs, expected), expected


@pytest.mark.parametrize("line", by_default(ON_VULKAN, *list(ON_VULKAN)[:3]))
def test_iree_on_vulkan_loses_no_last_byte_and_ends_no_sort_early(line):
    binary = for_iree(Case(line).dynamic("portable"), "vulkan-spirv")
    assert_close(*on_vulkan(Case(line), binary, *ON_VULKAN[line]))


def test_rows_of_a_dynamic_length_are_invalid_on_vulkan_only_if_they_would_lose_bytes():
    case = Case("DropoutBackward a,b,f32 a,b,i1=1,0,1 drop_prob=0.25 mask=bool")
    binary = for_iree(case.dynamic("portable"), "vulkan-spirv")
    assert_close(*on_vulkan(case, binary, 6, 10))
    assert np.isnan(on_vulkan(case, binary, 3, 7)[0]).all()


def test_iree_runs_a_dynamic_op_inside_a_callers_loop():
    source = """func.func public @main(%x: X, %key: K) -> X {
        %zero = stablehlo.constant dense<0> : I
        %one = stablehlo.constant dense<1> : I
        %last:3 = stablehlo.while(%i = %zero, %y = %x, %k = %key) : I, X, K cond {
            %more = stablehlo.compare LE, %i, %one : (I, I) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
        } do {
            %next = stablehlo.add %i, %one : I
            %d:2 = "randhlo.Dropout"(%y, %k) {drop_prob = 0.5, mask = "none"} : (X, K) -> (X, K)
            stablehlo.return %next, %d#0, %d#1 : I, X, K
        }
        return %last#1 : X }"""
    types = {"X": "?x16xf32", "I": "i32", "K": "2x2xi32"}
    source = re.sub(r"\b[XIK]\b", lambda it: f"tensor<{types[it[0]]}>", source)
    inputs = [np.ones((5, 16), np.float32), KEY]
    (found,) = run_on_iree(for_iree(randhlo.legalize(source, target="portable")), inputs)
    (expected,) = on_xla(randhlo.legalize(source.replace("?", "5")), inputs)
    np.testing.assert_array_equal(found, expected)


def test_a_dynamic_batch_of_loops_runs_on_xla():
    line = "Gamma a,3,f32=0.5,3 alpha=operand batch_dims=1"
    case = Case(line)
    for sizes in some_sizes(line):
        inputs, expected = case.at(sizes)
        assert_same_bits(on_xla(refined(case.dynamic("xla-cpu"), inputs), inputs), expected)


@pytest.mark.parametrize(
    "line",
    [
        "Gamma a,3,f32=0.5,3 alpha=operand batch_dims=1",
        "Permutation n=5 batch_dims=1",
        "Shuffle a,5,f32 batch_dims=1",
        "Categorical a,70,f32 top_p=0.5 batch_dims=1",
        "Categorical a,70,f32 a,i32=0,3,66 top_k=operand batch_dims=1",
        "FilterLogits a,70,f32 top_p=0.7",
        "PermutationAt a,i32=0,7 n=5000",
        "Dropout a,4,f16 drop_prob=0.5",
    ],
)
def test_portable_refuses_what_iree_cannot_run(line):
    with pytest.raises(randhlo.Error, match="IREE.*take the target generic") as refusal:
        Case(line).dynamic("portable")
    assert refusal.value.kind == "unsupported" and Case(line).dynamic("generic")


def test_sizes_that_disagree_give_nothing_plausible():
    text = randhlo.lower("DropoutBackward", "?x3xf32", "?xui8", drop_prob=0.5, target="portable")
    binary, dy = for_iree(text), np.ones((2, 3), np.float32)
    for size in 1, 5, 7:
        assert np.isnan(run_on_iree(binary, [dy, np.ones(size, np.uint8)])[0]).all()
    text = randhlo.lower("DropoutBackward", "?x3xf32", "?xui8", drop_prob=0.5)
    inputs = [dy, np.ones(1, np.uint8)]
    assert np.isnan(on_xla(refined(text, inputs), inputs)[0]).all()
    with pytest.raises(ValueError, match="Error refining shapes"):
        refined(text, [dy, np.ones(5, np.uint8)])


def test_sizes_from_an_operand_are_checked():
    text = randhlo.lower("Normal", "3xf32", "f32", "1xi32", KEY, shape=["?"], target="portable")
    binary, one = for_iree(text), np.ones((), np.float32)
    for size in 1, 3, 5, -1:
        sample, _ = run_on_iree(binary, [np.ones(3, np.float32), one, np.int32([size]), KEY])
        assert np.isnan(sample).tolist() == [size not in (1, 3)] * 3


def test_a_size_of_1_broadcasts_at_run_time():
    inputs = [np.float32([1, 2, 3]), np.float32([0]), KEY]
    text = randhlo.lower("Normal", "?xf32", "?xf32", target="portable")
    assert run_on_iree(for_iree(text), inputs)[0].tolist() == [1, 2, 3]
    text = randhlo.lower("Normal", "?xf32", "?xf32")
    assert on_xla(refined(text, inputs), inputs)[0].tolist() == [1, 2, 3]


def test_refinement_keeps_the_cipher_out_of_line():
    inputs = [np.ones((6, 64), np.float32), KEY]
    text = refined(randhlo.lower("Dropout", "?x64xf32", drop_prob=0.1), inputs)
    assert re.search(r'call @randhlo_keep.*inlineable = "false"', text)


class Transformer(linen.Module):
    @linen.compact
    def __call__(self, x, key):
        for keys in jax.random.split(key, (2, 3)):
            q, k, v = (linen.Dense(8)(linen.LayerNorm()(x)) for _ in range(3))
            x += rj.dropout(
                keys[1], rj.dropout(keys[0], jax.nn.softmax(q @ k.mT), 0.25) @ v, 0.25, mask="none"
            )
            x += rj.dropout(
                keys[2], linen.Dense(8)(linen.gelu(linen.Dense(16)(x))), 0.25, mask="bytes"
            )
        return jnp.mean(x * x)


def symbolic(function, *arguments):
    """A string stands for an f32 array of that symbolic shape."""
    scope = export.SymbolicScope()
    types = [
        jax.ShapeDtypeStruct(export.symbolic_shape(it, scope=scope), np.float32)
        if isinstance(it, str)
        else it
        for it in arguments
    ]
    return export.export(jax.jit(function))(*types)


def test_a_flax_transformer_exports_once():
    model, key = Transformer(), jax.random.PRNGKey(0)
    weights = jax.jit(model.init)(key, jnp.ones((1, 1, 8)), key)
    step = jax.value_and_grad(model.apply)
    exported = symbolic(step, weights, "batch, length, 8", key)
    for shape in (1, 1, 8), (3, 5, 8), (2, 6, 8):
        x = jax.random.normal(key, shape)
        assert_close(
            *(jax.tree.leaves(it(weights, x, key)) for it in (exported.call, jax.jit(step)))
        )


def test_jaxs_symbolic_sizes_reach_samplers_their_gradients_and_vmap():
    def program(x, key):
        def total(std):
            return (rj.normal(key, (x.shape[0], 3), std=std) * x).sum()

        rows = jax.vmap(lambda key: rj.uniform(key, x.shape[:1]))(jax.random.split(key, x.shape[0]))
        return jax.grad(total)(2.0), rows, rj.categorical(key, x, temperature=x[:, 0] ** 2)

    key = jax.random.PRNGKey(1)
    exported = symbolic(program, "n, 3", key)
    assert str(exported.out_avals[1].shape) == "(n, n)"
    for rows in 1, 4:
        x = jax.random.normal(key, (rows, 3))
        assert_close(exported.call(x, key), jax.jit(program)(x, key))


def test_placeholders_and_generators_as_jax_exports_them():
    def program(x, state, words):
        def like(shape):
            return jax.ShapeDtypeStruct(shape, x.dtype), jax.typeof(state)

        noise, state = jax.ffi.ffi_call("randhlo.Normal", like((2 * x.shape[0], 3)))(state)
        y, state = jax.ffi.ffi_call("randhlo.Dropout", like(x.shape))(
            x, state, drop_prob=0.5, mask="none"
        )
        z, state = jax.ffi.ffi_call("randhlo.Dropout", like(noise.shape))(
            noise, state, drop_prob=0.5, mask="none"
        )
        return y, z, jax.random.bits(jax.random.wrap_key_data(words, impl="rbg"), x.shape)

    x, words = np.ones((5, 3), np.float32), np.arange(4, dtype=np.uint32)
    allowed = [
        export.DisabledSafetyCheck.custom_call(f"randhlo.{op}") for op in ("Normal", "Dropout")
    ]
    any_batch = jax.ShapeDtypeStruct(export.symbolic_shape("b, 3"), x.dtype)
    source = export.export(jax.jit(program), disabled_checks=allowed)(
        any_batch, KEY, words
    ).mlir_module()
    text = randhlo.legalize(source, expand_rng=True)
    assert "dynamic_rng_bit_generator" in source and "dynamic_rng_bit_generator" not in text

    noise, state = rj.call("Normal", KEY, shape=(10, 3))
    y, state = rj.call("Dropout", x, state, drop_prob=0.5, mask="none")
    z, _ = rj.call("Dropout", noise, state, drop_prob=0.5, mask="none")
    bits = jax.random.bits(jax.random.wrap_key_data(words, impl="rbg"), x.shape)
    assert_same_bits(on_xla(refined(text, [x, KEY, words]), [x, KEY, words]), [y, z, bits])
