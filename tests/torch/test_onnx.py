"""ONNX models: their random ops, their control flow, their files, and what is refused."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from onnx_support import KEY, assert_close, call, model, normal, rule, run
from scipy import special, stats

import randhlo
from randhlo.onnx import export
from randhlo.onnx._xla import compiled

LEVEL = 1e-5


def node_tests():
    """The cases that the package itself makes for these two ops."""
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import bernoulli, dropout  # noqa: F401

    cases = node._NodeTestCases
    return {it.name: it for it in cases if "dropout" in it.name or "bernoulli" in it.name}


CASES = node_tests()
DRAWS = 200


def test_the_package_has_the_node_tests():
    assert {"test_training_dropout_mask", "test_dropout_default_old", "test_bernoulli_seed"} <= {
        *CASES
    }


@pytest.mark.parametrize("name", CASES)
def test_onnxs_own_node_test(name):
    ((inputs, expected),) = CASES[name].data_sets
    inputs = list(map(np.asarray, inputs))
    main = compiled(export(CASES[name].model), [*inputs, KEY])
    runs = [main(*inputs, KEY)]
    for found, wanted in zip(runs[0][:-1], expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    is_training = "training" in name and inputs[1] > 0
    if "bernoulli" not in name and not is_training:
        for found, wanted in zip(runs[0], expected, strict=False):
            np.testing.assert_array_equal(found, wanted)
        return
    while len(runs) < DRAWS:
        runs.append(main(*inputs, runs[-1][-1]))
    samples = np.stack([it[0] for it in runs])
    chances = np.broadcast_to(1 - inputs[1] if is_training else inputs[0], samples.shape[1:])
    if "expanded" in name:
        # ONNX expands Bernoulli into `Greater(uniform, p)`, which is its opposite.
        assert "Greater" in {node.op_type for node in CASES[name].model.graph.node}
        chances = 1 - chances
    for count, chance in zip((samples != 0).sum(0).flat, chances.flat, strict=True):
        assert stats.binomtest(count, DRAWS, chance).pvalue > LEVEL
    scaled = inputs[0] / (1 - inputs[1]) if is_training else 1
    np.testing.assert_allclose(samples, (samples != 0) * scaled, rtol=1e-6)
    if len(expected) > 1:
        np.testing.assert_array_equal(np.stack([it[1] for it in runs]), samples != 0)


def test_each_op_takes_the_key_of_the_one_before():
    text = """g (float[3,4] x) => (float[2,3] a, double[3,4] b, float16[5] c, float[3,4] d,
                                   int32[3,4] e, int64[3,1] f, float[3,4] y, bool[3,4] mask) {
        a = RandomNormal<shape = [2,3], mean = 1.0, scale = 2.0>()
        b = RandomNormalLike<dtype = 11>(x)
        c = RandomUniform<shape = [5], low = -1.0, dtype = 10>()
        d = RandomUniformLike<high = 3.0>(x)
        unused = RandomUniformLike(x)
        e = Bernoulli<dtype = 6>(x)
        f = Multinomial<dtype = 7>(x)
        yes = Constant<value = bool {1}>()
        y, mask = Dropout(x, , yes)
    }"""
    x = special.expit(normal(3, 4))
    a, key = rule("Normal", KEY, shape=[2, 3], mean=1, std=2)
    b, key = rule("Normal", key, shape=[3, 4], dtype="f64")
    c, key = rule("Uniform", key, shape=[5], low=-1, dtype="f16")
    d, key = rule("Uniform", key, shape=[3, 4], high=3)
    _, key = rule("Uniform", key, shape=[3, 4])
    e, key = rule("Bernoulli", x, key)
    f, key = rule("Categorical", x, key, dtype="i64")
    last = rule("Dropout", x, key, drop_prob=0.5, mask="bool")
    assert_close(run(model(text), x), [a, b, c, d, np.int32(e), f[:, None], *last], 0)


def test_multinomial_takes_logits():
    text = "g (float[N,3] x) => (int32[N,4000] y) { y = Multinomial<sample_size = 4000>(x) }"
    logits = np.float32([[1000.0, 1001.0, 999.0], [-500.0, -500.5, -np.inf]])
    samples, _ = run(model(text), logits)
    for row, chances in zip(samples, special.softmax(logits, 1), strict=True):
        for count, chance in zip(np.bincount(row, minlength=3), chances, strict=True):
            assert stats.binomtest(int(count), 4000, float(chance)).pvalue > LEVEL


DROPOUT = """g (float[N,M] x, float ratio, bool training) => (float[N,M] y, bool[N,M] mask) {
    y, mask = Dropout(x, ratio, training)
}"""


@pytest.mark.parametrize("shape", [(1, 7), (6, 4)])
def test_the_ratio_the_mode_and_the_sizes_come_at_run_time(shape):
    x, ratio = normal(*shape), np.float32(0.3)
    expected = rule("Dropout", x, KEY, drop_prob=0.3, mask="bool")
    assert_close(run(model(DROPOUT), x, ratio, True), expected, 0)
    assert_close(run(model(DROPOUT), x, ratio, False)[:2], [x, np.ones(shape, bool)], 0)


@pytest.mark.parametrize("opset", [6, 7, 9, 10])
def test_an_old_dropout_gives_its_mask_in_its_own_type(opset):
    mask, mode = "float" if opset < 10 else "bool", ", is_test = 1" * (opset == 6)
    text = f"g (float[N,3] x) => (float[N,3] y, {mask}[N,3] m) {{ y, m = Dropout<ratio = 0.25{mode}>(x) }}"
    x = normal(2, 3)
    ones = np.ones_like(x, np.float32 if opset < 10 else bool)
    assert_close(run(model(text, opset), x), [x, ones, KEY], 0)


def test_a_dropout_of_opset_6_trains_by_default():
    text = """g (double[4,8] x) => (double[4,8] z, double[4,8] m) {
        y, m = Dropout<ratio = 0.25>(x)
        z = Softmax(y)
    }"""
    x = np.float64(normal(4, 8))
    y, mask, key = rule("Dropout", x, KEY, drop_prob=0.25, mask="bool")
    assert_close(run(model(text, 6), x), [special.softmax(y, 1), np.float64(mask), key])


def test_a_seed_picks_a_stream_that_still_moves_with_the_key():
    def draws(seed, key=KEY):
        text = f"g () => (float[2000] y) {{ y = RandomNormal<shape = [2000], seed = {seed}>() }}"
        return run(model(text), key=key, check=False)

    first, key = draws(1.5)
    assert np.array_equal(first, draws(1.5)[0])
    assert not (first == draws(1.25)[0]).any()
    assert not (first == draws(1.5, key)[0]).any()
    assert stats.kstest(first, "norm").pvalue > LEVEL


@pytest.mark.parametrize("flag", [False, True])
def test_only_the_branch_that_is_taken_draws(flag):
    text = """g (bool flag, float[N] x) => (float[N] y) {
        twice = Add(x, x)
        y = If(flag) <
            then_branch = t () => (float[N] a) { u = RandomUniformLike(x)  a = Add(u, twice) },
            else_branch = e () => (float[N] b) { b = Neg(twice) }>
    }"""
    x = normal(5)
    noise, key = rule("Uniform", KEY, shape=[5])
    assert_close(run(model(text), flag, x), [noise + 2 * x, key] if flag else [-2 * x, KEY])


def test_each_iteration_draws_afresh():
    text = """g (float[3] x) => (float[3] total, float[4,3] all) <int64 n = {4}, bool yes = {1}> {
        total, all = Loop(n, yes, x) <body = b (int64 i, bool on, float[3] sum) =>
                                               (bool still, float[3] next, float[3] row) {
            still = Identity(on)
            row = RandomNormal<shape = [3]>()
            next = Add(sum, row)
        }>
    }"""
    rows, key = [], KEY
    for _ in range(4):
        row, key = rule("Normal", key, shape=[3])
        rows.append(row)
    assert_close(run(model(text), np.ones(3, np.float32)), [1 + sum(rows), np.stack(rows), key])


@pytest.mark.parametrize("limit", [0, 2, 100])
def test_a_loop_stops_at_its_count_or_its_condition(limit):
    text = """g (int64 n, float bound) => (float total) <bool yes = {1}, float zero = {0}> {
        total = Loop(n, yes, zero) <body = b (int64 i, bool on, float sum) => (bool still, float next) {
            next = If(on) <
                then_branch = t () => (float a) { u = RandomUniformLike(zero)  a = Add(sum, u) },
                else_branch = e () => (float b) { b = Identity(sum) }>
            still = Less(next, bound)
        }>
    }"""
    total, key, steps = np.float32(0), KEY, 0
    while steps < limit and total < 3:
        noise, key = rule("Uniform", key, shape=[])
        total, steps = total + noise, steps + 1
    assert_close(run(model(text), limit, np.float32(3)), [total, key])


def network():
    graph = model("""g (float[N,2,6,6] x) => (float[N,T] y) <int64[2] flat = {0, -1}> {
        features = Conv<pads = [1,1,1,1]>(x, kernel)
        active = Relu(features)
        pooled = MaxPool<kernel_shape = [2,2], strides = [2,2]>(active)
        rows = Reshape(pooled, flat)
        hidden = Gemm<transB = 1>(rows, weights, bias)
        normal = LayerNormalization(hidden, bias)
        kept = Dropout(normal)
        y = Softmax(kept)
    }""")
    for name, shape in {"kernel": (3, 2, 3, 3), "weights": (5, 27), "bias": (5,)}.items():
        graph.graph.initializer.append(numpy_helper.from_array(normal(*shape), name))
    return graph


def test_the_command_reads_external_data_and_keeps_the_batch_symbolic(tmp_path):
    source, x = network(), normal(3, 2, 6, 6)
    (expected,) = ReferenceEvaluator(source).run(None, {"x": x})
    onnx.save(source, tmp_path / "net.onnx", save_as_external_data=True, size_threshold=64)
    command = [
        sys.executable,
        "-m",
        "randhlo.onnx",
        tmp_path / "net.onnx",
        "-o",
        tmp_path / "net.mlir",
    ]
    subprocess.run(command, check=True)
    found = call((tmp_path / "net.mlir").read_text(), x, KEY)
    assert_close(found, [expected, KEY], 1e-4)
    with pytest.raises(randhlo.Error, match="'kernel' is in another file"):
        export(onnx.load(tmp_path / "net.onnx", load_external_data=False))


def test_a_local_function_draws_at_each_call():
    source = parser.parse_model("""<ir_version: 10, opset_import: ["" : 22, "own" : 1]>
        g (float[4] x) => (float[4] a, float[4] b) { a = own.Noise(x)  b = own.Noise(x) }
        <domain: "own", opset_import: ["" : 22]> Noise (x) => (y) { y = RandomNormalLike(x) }""")
    a, key = rule("Normal", KEY, shape=[4], algorithm="mix32")
    expected = [a, *rule("Normal", key, shape=[4], algorithm="mix32")]
    assert_close(run(source, np.ones(4, np.float32), algorithm="mix32"), expected, 0)


def test_names_stay_text():
    name = '"} \\ randhlo.Dropout\n{-#'
    x, y = (helper.make_tensor_value_info(name + it, TensorProto.FLOAT, [2]) for it in "xy")
    weight = numpy_helper.from_array(np.float32([1, 2]), name)
    node = helper.make_node("Add", [x.name, name], [y.name], name=name)
    source = helper.make_model(
        helper.make_graph([node], name, [x], [y], [weight]), producer_name=name
    )
    assert run(source, np.ones(2, np.float32))[0].tolist() == [2, 3]


REFUSED = {
    "^the Det node that gives 'y' is not supported$": """
        g (float[2,2] x) => (float y) { y = Det(x) }""",
    "^the Pad node that gives 'y' is not supported with mode=wrap$": """
        g (float[3] x) => (float[5] y) <int64[2] p = {1, 1}> { y = Pad<mode = "wrap">(x, p) }""",
    "^the ArgMax node that gives 'y' is not supported on unsigned$": """
        g (uint8[3] x) => (int64[1] y) { y = ArgMax(x) }""",
    "the input 'x' has the unsupported type string": "g (string[3] x) => (string[3] x) {}",
    "the RandomNormal node that gives 'y'.*`std` must": """
        g () => (float[2] y) { y = RandomNormal<shape = [2], scale = -1.0>() }""",
    "not valid ONNX": "g (float[2] x) => (float[2] y) { y = Add(x, missing) }",
    "Loop node that gives 'all' has a scan output": """g (int64 n) => (float[N,2] all) <bool yes = {1}> {
        all = Loop(n, yes) <body = b (int64 i, bool on) => (bool still, float[2] row) {
            still = Identity(on)  row = RandomNormal<shape = [2]>() }> }""",
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_error_names_the_node(message):
    with pytest.raises(randhlo.Error, match=message):
        export(model(REFUSED[message]))


def test_one_error_lists_every_node_that_the_table_lacks():
    text = """g (float[2,2] x, bool flag) => (float a, float[2,2] b, float[2,2] c) {
        a = Det(x)
        fine = Relu(x)
        b = If(flag) <
            then_branch = t () => (float[2,2] inner) { inner = Hardmax(fine) },
            else_branch = e () => (float[2,2] same) { same = Identity(fine) }>
        c = own.Mystery(x)
    }"""
    source = model(text)
    source.opset_import.append(helper.make_opsetid("own", 1))
    with pytest.raises(randhlo.Error) as raised:
        export(source)
    assert raised.value.kind == "unsupported"
    assert str(raised.value).splitlines() == [
        "3 parts of the model cannot be lowered:",
        "  the Det node that gives 'a' is not supported",
        "  the Hardmax node that gives 'inner' is not supported",
        "  the Mystery node that gives 'c' is of the domain 'own', which has no rules",
    ]


def test_one_error_lists_every_node_that_torch_mlir_gives_up_on():
    text = """g (float[3,3] x) => (float[3] a, float[3] b, float c) {
        a = Einsum<equation = "ii->i">(x)
        fine = Relu(x)
        b = Einsum<equation = "ii->i">(fine)
        c = Einsum<equation = "ii->">(fine)
    }"""
    with pytest.raises(randhlo.Error) as raised:
        export(model(text))
    assert re.findall("the (.*) is beyond torch-mlir", str(raised.value)) == [
        f"Einsum node that gives {it!r}" for it in "abc"
    ]


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "net.onnx").write_text("module {}")
    with pytest.raises(randhlo.Error, match="cannot read .*net.onnx as an ONNX model"):
        export(tmp_path / "net.onnx")
