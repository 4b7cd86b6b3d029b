"""ONNX models."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from reference import KEY, assert_close, call, rule
from scipy import stats

import randhlo
from randhlo.onnx import export

LEVEL = 1e-5


def model(text, opset=22):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


def run(source, *inputs, key=KEY, **options):
    return call(export(source, **options), *map(torch.tensor, map(np.asarray, inputs)), key)


def node_tests():
    """The cases that the package itself makes for these two ops."""
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import bernoulli, dropout  # noqa: F401

    return {case.name: case for case in node._NodeTestCases}


CASES = node_tests()
DRAWS = 200


def test_the_package_has_the_node_tests():
    assert {"test_training_dropout_mask", "test_dropout_default_old", "test_bernoulli_seed"} <= {
        *CASES
    }


@pytest.mark.parametrize("name", CASES)
def test_onnxs_own_node_test(name):
    ((inputs, expected),) = CASES[name].data_sets
    text, tensors = export(CASES[name].model), [torch.tensor(np.asarray(it)) for it in inputs]
    runs = [call(text, *tensors, KEY)]
    for found, wanted in zip(runs[0][:-1], expected, strict=True):
        assert (found.numpy().dtype, found.shape) == (wanted.dtype, wanted.shape)
    is_training = "training" in name and inputs[1] > 0
    if "bernoulli" not in name and not is_training:
        for found, wanted in zip(runs[0], expected, strict=False):
            np.testing.assert_array_equal(found, wanted)
        return
    while len(runs) < DRAWS:
        runs.append(call(text, *tensors, runs[-1][-1]))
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
    x = torch.rand(3, 4)
    a, key = rule("Normal", KEY, shape=[2, 3], mean=1, std=2)
    b, key = rule("Normal", key, shape=[3, 4], dtype="f64")
    c, key = rule("Uniform", key, shape=[5], low=-1, dtype="f16")
    d, key = rule("Uniform", key, shape=[3, 4], high=3)
    _, key = rule("Uniform", key, shape=[3, 4])
    e, key = rule("Bernoulli", x, key)
    f, key = rule("Categorical", x, key, dtype="i64")
    last = rule("Dropout", x, key, drop_prob=0.5, mask="bool")
    assert_close(run(model(text), x), [a, b, c, d, e.int(), f[:, None], *last], 0)


def test_multinomial_takes_logits():
    text = "g (float[N,3] x) => (int32[N,4000] y) { y = Multinomial<sample_size = 4000>(x) }"
    logits = torch.tensor([[1000.0, 1001.0, 999.0], [-500.0, -500.5, -torch.inf]])
    samples, _ = run(model(text), logits)
    for row, chances in zip(samples, logits.softmax(1), strict=True):
        for count, chance in zip(row.bincount(minlength=3), chances, strict=True):
            assert stats.binomtest(int(count), 4000, float(chance)).pvalue > LEVEL


DROPOUT = """g (float[N,M] x, float ratio, bool training) => (float[N,M] y, bool[N,M] mask) {
    y, mask = Dropout(x, ratio, training)
}"""


@pytest.mark.parametrize("shape", [(1, 7), (6, 4)])
def test_the_ratio_the_mode_and_the_sizes_come_at_run_time(shape):
    x, ratio = torch.randn(shape), np.float32(0.3)
    expected = rule("Dropout", x, KEY, drop_prob=0.3, mask="bool")
    assert_close(run(model(DROPOUT), x, ratio, True), expected, 0)
    assert_close(run(model(DROPOUT), x, ratio, False)[:2], [x, torch.ones(shape, dtype=bool)], 0)


def test_a_seed_picks_a_stream_that_still_moves_with_the_key():
    def draws(seed, key=KEY):
        text = f"g () => (float[2000] y) {{ y = RandomNormal<shape = [2000], seed = {seed}>() }}"
        return run(model(text), key=key)

    first, key = draws(1.5)
    assert torch.equal(first, draws(1.5)[0])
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
    x = torch.randn(5)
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
    assert_close(run(model(text), torch.ones(3)), [1 + sum(rows), torch.stack(rows), key])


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
    total, key, steps = torch.zeros(()), KEY, 0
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
        graph.graph.initializer.append(numpy_helper.from_array(torch.randn(shape).numpy(), name))
    return graph


def test_the_command_reads_external_data_and_keeps_the_batch_symbolic(tmp_path):
    source, x = network(), torch.randn(3, 2, 6, 6)
    (expected,) = ReferenceEvaluator(source).run(None, {"x": x.numpy()})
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
    assert_close(found, [torch.tensor(expected), KEY], 1e-4)
    with pytest.raises(randhlo.Error, match="'kernel' is in another file"):
        export(onnx.load(tmp_path / "net.onnx", load_external_data=False))


def test_a_local_function_draws_at_each_call():
    source = parser.parse_model("""<ir_version: 10, opset_import: ["" : 22, "own" : 1]>
        g (float[4] x) => (float[4] a, float[4] b) { a = own.Noise(x)  b = own.Noise(x) }
        <domain: "own", opset_import: ["" : 22]> Noise (x) => (y) { y = RandomNormalLike(x) }""")
    a, key = rule("Normal", KEY, shape=[4], algorithm="mix32")
    expected = [a, *rule("Normal", key, shape=[4], algorithm="mix32")]
    assert_close(run(source, torch.ones(4), algorithm="mix32"), expected, 0)


def test_names_stay_text():
    name = '"} \\ randhlo.Dropout\n{-#'
    x, y = (helper.make_tensor_value_info(name + it, TensorProto.FLOAT, [2]) for it in "xy")
    weight = numpy_helper.from_array(np.float32([1, 2]), name)
    node = helper.make_node("Add", [x.name, name], [y.name], name=name)
    source = helper.make_model(
        helper.make_graph([node], name, [x], [y], [weight]), producer_name=name
    )
    assert run(source, torch.ones(2))[0].tolist() == [2, 3]


EDGES = np.float32([[np.nan, -7.5, 0], [0, 0, 0], [3, -4, 9]])
MENDED = {
    "g (float[3,3] x) => (bool[3,3] y) { y = Equal(x, x) }": EDGES,
    "g (int32[6] x) => (int32[2,6] y) <int32[2,1] d = {3, -3}> { y = Mod(x, d) }": np.int32(
        [-7, -3, 0, 1, 5, 2**31 - 1]
    ),
    "g (float[2,3] x) => (float[2,3] y) { y = LpNormalization(x) }": EDGES[1:],
    """g (float[N,1,6,7] x) => (float[N,1,4,3] y) {
        y = MaxPool<kernel_shape = [3,2], strides = [2,3], pads = [1,0,1,0], ceil_mode = 1>(x)
    }""": -np.arange(42, dtype=np.float32).reshape(1, 1, 6, 7),
}


@pytest.mark.parametrize("text", MENDED, ids=range(len(MENDED)))
def test_a_node_that_torch_mlir_gets_wrong_is_mended(text):
    (expected,) = ReferenceEvaluator(model(text)).run(None, {"x": MENDED[text]})
    np.testing.assert_allclose(run(model(text), MENDED[text])[0], expected, rtol=1e-6)


REFUSED = {
    "AveragePool node that gives 'y': it is faulty over three axes": """
        g (float[1,1,2,2,2] x) => (float[1,1,1,1,1] y) { y = AveragePool<kernel_shape = [2,2,2]>(x) }""",
    "Pad node that gives 'y': it is faulty in any mode but constant": """
        g (float[3] x) => (float[5] y) <int64[2] p = {1, 1}> { y = Pad<mode = "wrap">(x, p) }""",
    "ReduceMax node that gives 'y': it is faulty on booleans": """
        g (bool[3] x) => (bool[1] y) { y = ReduceMax(x) }""",
    "MaxPool node that gives 'y': it ignores `ceil_mode`": """
        g (float[1,1,N] x) => (float[1,1,M] y) { y = MaxPool<kernel_shape = [2], ceil_mode = 1>(x) }""",
    "the RandomNormal node that gives 'y'.*`std` must": """
        g () => (float[2] y) { y = RandomNormal<shape = [2], scale = -1.0>() }""",
    "cannot lower the Det node that gives 'y'": "g (float[2,2] x) => (float y) { y = Det(x) }",
    "not valid ONNX": "g (float[2] x) => (float[2] y) { y = Add(x, missing) }",
    "Loop node that gives 'all' has a scan output": """g (int64 n) => (float[N,2] all) <bool yes = {1}> {
        all = Loop(n, yes) <body = b (int64 i, bool on) => (bool still, float[2] row) {
            still = Identity(on)  row = RandomNormal<shape = [2]>() }> }""",
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_error_names_the_node(message):
    with pytest.raises(randhlo.Error, match=message):
        export(model(REFUSED[message]))


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "net.onnx").write_text("module {}")
    with pytest.raises(randhlo.Error, match="cannot read .*net.onnx as an ONNX model"):
        export(tmp_path / "net.onnx")
