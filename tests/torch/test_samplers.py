"""Each ATen sampler keeps its law, its type and its gradient."""

import pytest
import torch
import torch.distributions as D
import torch.nn.functional as F
from models import Function, loss
from reference import KEY, SameMasks, assert_close, next_key, rule, run, step
from scipy import stats
from tiers import by_default

import randhlo
import randhlo.torch
from randhlo._aliases import aliases

N, LEVEL = 20_000, 1e-5
aten = torch.ops.aten

# Each takes N ones. The names are ATen's.
SAMPLERS = {
    "rand": lambda x: (torch.rand(N), torch.rand(N, dtype=torch.float64, out=x.double())),
    "rand_like": lambda x: (
        torch.rand_like(x, dtype=torch.float16),
        torch.rand_like(x, dtype=torch.cdouble).imag,
    ),
    "uniform_": lambda x: (x.uniform_(-2, 3),),
    "randn": lambda x: (torch.randn(N), *torch.view_as_real(torch.randn(N, dtype=torch.cfloat)).T),
    "randn_like": lambda x: (torch.randn_like(x.bfloat16()),),
    "normal": lambda x: (torch.normal(x, 2), torch.normal(3, x / 2), torch.normal(2, 3, (N,))),
    "normal_": lambda x: (x[::2].normal_(1, 2), x),
    "log_normal_": lambda x: (x.log_normal_(),),
    "exponential_": lambda x: (x.exponential_(3),),
    "cauchy_": lambda x: (x.cauchy_(1, 2),),
    "geometric_": lambda x: (x.long().geometric_(0.2), x.geometric_(0.9)),
    "_standard_gamma": lambda x: (torch._standard_gamma(x / 2), torch._standard_gamma(x / 100)),
    "_sample_dirichlet": lambda x: (torch._sample_dirichlet(torch.stack([x, 3 * x], 1))[:, 0],),
    "bernoulli": lambda x: (torch.bernoulli(x * 0.3), torch.bernoulli(x, 0.8)),
    "bernoulli_": lambda x: (x.bool().bernoulli_(), x.int().bernoulli_(x[:1] / 4)),
    "randint": lambda x: (torch.randint(-3, 9, (N,)), torch.randint(7, (N,), dtype=torch.float32)),
    "randint_like": lambda x: (torch.randint_like(x, 5), torch.randint_like(x.byte(), 250, 256)),
    "random_": lambda x: (
        x.long().random_(),
        x.bfloat16().random_(),
        x.bool().random_(),
        x.char().random_(-5, None),
        x.random_(3),
    ),
    "poisson": lambda x: (torch.poisson(x * 4), torch.poisson(x.double() * 50)),
    "binomial": lambda x: (torch.binomial(x * 20, x / 3),),
    "multinomial": lambda x: (
        torch.multinomial(x[:4].cumsum(0), N, True),
        torch.multinomial(x.view(-1, 4).cumsum(1), 2)[:, 1],
    ),
    "randperm": lambda x: (torch.randperm(N).diff(), torch.randperm(N, dtype=torch.float32)),
    "rrelu": lambda x: (F.rrelu(-x, training=True), F.rrelu(-x), F.rrelu_(-x, 0.5, 2, True)),
}


def everything(x):
    """Dynamo leaves `random_` to eager mode."""
    return {name: sampler(x.clone()) for name, sampler in SAMPLERS.items() if name != "random_"}


def test_every_sampler_in_the_registry_is_tried():
    assert {it for it in aliases("ATen") if "dropout" not in it and "noise" not in it} == {
        *SAMPLERS
    }


def assert_same_laws(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert stats.ks_2samp(ours.double(), theirs.double(), method="asymp").pvalue > LEVEL


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_law_is_atens(name):
    exported = randhlo.torch.export(Function(SAMPLERS[name]), (torch.ones(N),))
    *found, key = run(exported, torch.ones(N))
    assert_same_laws(found, SAMPLERS[name](torch.ones(N)))
    assert not torch.equal(found[0], run(exported, torch.ones(N), key=key)[0])


def test_the_laws_are_atens_through_compile():
    found = torch.compile(everything, backend="randhlo", fullgraph=True)(torch.ones(N))
    for name, expected in everything(torch.ones(N)).items():
        assert_same_laws(found[name], expected)


def test_multinomial_goes_on_to_the_classes_of_weight_zero():
    weights = torch.tensor([1.0, 0, 0, 2]).expand(50, 4)
    exported = randhlo.torch.export(Function(lambda w: torch.multinomial(w, 3)), (weights,))
    classes, _ = run(exported, weights)
    assert {(*sorted(row[:2]), row[2] in (1, 2)) for row in classes.tolist()} == {(0, 3, True)}


def test_a_parameter_that_aten_takes_gives_no_marker():
    def function(count, p, mean, std):
        return torch.binomial(count, p), torch.normal(mean, 1.0), torch.normal(0.0, std).abs()

    infinite = torch.tensor([torch.inf, -torch.inf])
    inputs = torch.tensor([5.0, 5, -1]), torch.tensor([1.5, -1, 0.5]), infinite, infinite.abs()
    found = run(randhlo.torch.export(Function(function), inputs), *inputs)
    assert_close(found[:-1], function(*inputs), 0)


@pytest.mark.parametrize("dtype", by_default([torch.float32, torch.float64], torch.float32))
def test_a_count_may_have_any_mean(dtype):
    def function(mean):
        return torch.poisson(mean), torch.binomial(2 * mean, torch.full_like(mean, 0.5))

    mean = torch.full((N,), 2.0**35, dtype=dtype)
    exported = run(randhlo.torch.export(Function(function), (mean,)), mean)[:-1]
    for counts in (exported, torch.compile(function, backend="randhlo", fullgraph=True)(mean)):
        for count, variance in zip(counts, (2**35, 2**34), strict=True):
            assert stats.kstest((count - mean).double() / variance**0.5, "norm").pvalue > LEVEL


def test_each_op_takes_the_key_of_the_one_before():
    def function(x):
        first = torch.randn(3)
        torch.rand(2)
        return first, torch.randint(9, (4,)), F.dropout(x, 0.0), F.dropout(x, 0.25, inplace=True)

    x = torch.randn(2, 5)
    first, key = rule("Normal", KEY, shape=[3])
    _, key = rule("Uniform", key, shape=[2])
    second, key = rule("RandInt", key, low=0, high=9, shape=[4], dtype="i64")
    y, _, key = rule("Dropout", x, key, drop_prob=0.25, mask="bool")
    assert_close(
        run(randhlo.torch.export(Function(function), (x,)), x), [first, second, y, y, key], 0
    )


DROPOUTS = {
    "dropout": lambda x: F.dropout(x.transpose(1, 3), 0.3).transpose(1, 3).view(-1),
    "channels": lambda x: F.dropout1d(x[0], 0.4) + F.dropout2d(x * 1, 0.5, inplace=True),
    "channels, unbatched": lambda x: F.dropout3d(x, 0.5),
    "alpha": lambda x: F.alpha_dropout(x, 0.3, True) + F.feature_alpha_dropout(x, 0.4, True),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.4, is_causal=True),
}


@pytest.mark.parametrize("route", ["export", "compile"])
@pytest.mark.parametrize("name", DROPOUTS)
def test_a_dropout_has_atens_values_and_gradient(name, route):
    model = Function(DROPOUTS[name], torch.randn(4, 6, 2, 3))
    key = next_key()
    if route == "export":
        found = run(randhlo.torch.export(model, (), loss), key=key)[:-1]
    else:
        found = step(torch.compile(model, backend="randhlo", fullgraph=True), (), loss)
    with SameMasks(key):
        assert_close(found, step(model, (), loss))


def test_native_dropout_gives_its_mask_and_has_a_second_derivative():
    def function(w):
        y, mask = torch.native_dropout(w, 0.25, True)
        (slope,) = torch.autograd.grad((F.dropout(y, 0.5) ** 2).sum(), w, create_graph=True)
        return (slope * mask).sum()

    w = torch.randn(50)
    _, first, key = rule("Dropout", w, KEY, drop_prob=0.25, mask="bool")
    _, second, _ = rule("Dropout", w, key, drop_prob=0.5, mask="bool")
    _, gradient, _ = run(randhlo.torch.export(Function(function, w), (), lambda y: y))
    assert_close([gradient], [2 * (first & second) / 0.375**2])


@pytest.mark.parametrize("training", [False, True])
def test_rrelu_takes_the_drawn_slope_at_zero(training):
    model = Function(lambda x: F.rrelu(x, 0.2, 0.4, training), torch.tensor([-2.0, 0.0, 3.0]))
    total, slopes, _ = run(randhlo.torch.export(model, (), torch.sum))
    assert ((slopes[:2] >= 0.2) & (slopes[:2] <= 0.4)).all() and slopes[2] == 1
    assert_close([total], [3 - 2 * slopes[0]])


# Each takes two positive parameters.
DISTRIBUTIONS = {
    "Normal": D.Normal,
    "Uniform": lambda a, b: D.Uniform(a, a + b),
    "Exponential": lambda a, b: D.Exponential(a * b),
    "Laplace": D.Laplace,
    "LogNormal": lambda a, b: D.LogNormal(a, b / 9),
    "Gamma": D.Gamma,
    "Beta": D.Beta,
    "Dirichlet": lambda a, b: D.Dirichlet(torch.stack([a, b, b], -1)),
    "StudentT": lambda a, b: D.StudentT(9 * a, a, b),
}


RSAMPLES = [*(f"{it} export" for it in DISTRIBUTIONS), "Beta compile", "Gamma compile"]


@pytest.mark.parametrize(
    "case", by_default(RSAMPLES, "Normal export", "Gamma export", "Beta export", "Gamma compile")
)
def test_rsample_has_the_gradient_of_the_mean(case):
    name, route = case.split()

    def first(sample):
        return sample.view(N, -1)[:, 0].sum()

    parameters = torch.full((N,), 1.5), torch.full((N,), 2.5)
    model = Function(lambda a, b: DISTRIBUTIONS[name](a, b).rsample(), *parameters)
    if route == "export":
        found = run(randhlo.torch.export(model, (), first))[1:-1]
    else:
        found = step(torch.compile(model, backend="randhlo", fullgraph=True), (), first)[1:]
    exact = step(Function(lambda a, b: DISTRIBUTIONS[name](a, b).mean, *parameters), (), first)[1:]
    for ours, theirs in zip(found, exact, strict=True):
        assert abs(ours.mean() - theirs[0]) <= 4.5 * ours.std() / N**0.5 + 1e-5


def test_the_slopes_of_gamma_and_dirichlet_are_atens():
    def slopes(alpha, x):
        return aten._standard_gamma_grad(alpha, x), aten._dirichlet_grad(x, alpha, alpha + 2)

    inputs = torch.linspace(0.3, 4, 20), torch.linspace(0.05, 0.9, 20)
    found = run(randhlo.torch.export(Function(slopes), inputs), *inputs)[:-1]
    # ATen's own are rational approximations.
    torch.testing.assert_close(found, list(slopes(*inputs)), rtol=3e-3, atol=0)
