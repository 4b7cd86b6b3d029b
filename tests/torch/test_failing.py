"""Where eager PyTorch raises, `torch.compile` raises, and an exported step marks its results."""

import pytest
import torch
import torch.nn.functional as F
from models import Function
from reference import KEY, assert_close, call, seeded

import randhlo
from randhlo.torch import export

ALL_ONES = torch.full((2, 2), -1, dtype=torch.int32)


def written(w, index):
    w = w.clone()
    w[index] = 0.0
    return w


# A function of an input and a 3x3 parameter, a good input, and a bad one.
CASES = {
    "label": (lambda y, w: F.cross_entropy(w, y), [0, -100, 2], [0, 7, 2]),
    "index": (lambda i, w: w[i[:1], i[1:]], [0, -3], [0, 5]),
    "weights": (lambda p, w: w[torch.multinomial(p, 1)], [0.0, 1.0, 0.0], [1.0, torch.nan, 1.0]),
    "write": (lambda i, w: written(w, i), [-1], [3]),
    "embedding": (lambda i, w: F.embedding(i, w), [2], [-1]),
    "one_hot": (lambda i, w: F.one_hot(i, 3) * w, [2], [3]),
    "division": (lambda n, w: w * (7 // n), [2], [0]),
    "bernoulli": (lambda p, w: w * torch.bernoulli(p), [1.0], [1.00001]),
    "poisson": (lambda rate, w: w * torch.poisson(rate), [0.0], [-1.0]),
    "normal": (lambda std, w: w * torch.normal(1.0, std), [0.0], [-1.0]),
    "probability": (lambda p, w: w * F.binary_cross_entropy(p, p), [0.5], [1.5]),
}


def case(name):
    function, good, bad = CASES[name]
    model = Function(function, torch.randn(3, 3))
    with pytest.raises((IndexError, RuntimeError)) as caught:
        model(torch.tensor(bad))
    return model, torch.tensor(good), torch.tensor(bad), caught.type


def assert_marked(results):
    assert all(it.isnan().all() for it in results[:-1]) and torch.equal(results[-1], ALL_ONES)


@pytest.mark.parametrize("name", CASES)
def test_an_exported_step_gives_nan_and_an_invalid_key(name):
    model, good, bad, error = case(name)
    exported = export(model, (good,), torch.sum)
    assert_close(exported(good, key=KEY)[:1], [model(good).sum()])
    assert_marked(call(exported.text, *exported.state.values(), bad, KEY))
    assert_marked(call(exported.text, *exported.state.values(), good, ALL_ONES))
    with pytest.raises(error):
        exported(bad, key=KEY)


@pytest.mark.parametrize("name", [*list(CASES)[:3], *seeded(list(CASES)[3:], 2)])
def test_a_compiled_model_raises(name):
    model, good, bad, error = case(name)
    ours = torch.compile(model, backend="randhlo", fullgraph=True)
    assert_close([ours(good)], [model(good)])
    with pytest.raises(error):
        ours(bad)


def test_a_distribution_validates_its_arguments():
    model = Function(
        lambda scale: torch.distributions.Normal(0.0, scale, validate_args=True).rsample()
    )
    exported = export(model, (torch.ones(2),))
    assert_marked(call(exported.text, torch.tensor([1.0, -1.0]), KEY))


def test_example_inputs_on_which_the_model_raises_are_not_compared():
    model, _, bad, _ = case("label")
    with pytest.warns(match="no result was checked: Target 7"):
        export(model, (bad,))


@pytest.mark.parametrize(
    ("size", "function", "good", "bad", "condition"),
    [
        (torch.export.Dim("n", max=8), lambda x, w: x + w[torch.arange(x.shape[0])], 8, 9, "<= 8"),
        (torch.export.Dim("n", min=3), lambda x, w: x * 2, 3, 2, ">= 3"),
        (torch.export.Dim.DYNAMIC, lambda x, w: x if x.shape[0] > 4 else -x, 5, 4, "> 4"),
    ],
)
def test_a_size_that_the_trace_did_not_allow_fails(size, function, good, bad, condition):
    model = Function(function, torch.randn(8))
    exported = export(model, (torch.ones(6),), None, {"inputs": ({0: size},)}, check=False)
    assert_close(exported(torch.ones(good), key=KEY), [model(torch.ones(good)), KEY])
    assert_marked(call(exported.text, *exported.state.values(), torch.ones(bad), KEY))
    with pytest.raises(randhlo.Error, match=f"exported for sizes with .*{condition}"):
        exported(torch.ones(bad), key=KEY)


def test_sizes_that_share_a_dim_must_be_equal():
    shapes = {"inputs": ({0: torch.export.Dim("n")},) * 2}
    exported = export(Function(lambda x, y: x + y), (torch.ones(3), torch.ones(3)), None, shapes)
    with pytest.raises(randhlo.Error, match=r"args\[1\].shape\[0\]"):
        exported(torch.ones(4), torch.ones(1), key=KEY)
