"""`torch.compile(model, backend="randhlo")` behaves as PyTorch's users expect."""

import copy
import functools
import random
import re

import jax
import pytest
import torch
import torch.nn.functional as F
from aten_sweep.samples import opinfos
from models import WIDTH, Function, convolutional, encoder, loss
from reference import SameMasks, assert_close, next_key, seeded, step
from torch import nn
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from randhlo._bridge.repairs.aten import decompositions


def compiled(model, **options):
    return torch.compile(model, backend="randhlo", fullgraph=True, **options)


def layer():
    return nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True)


def assert_steps_as_eager(ours, eager, inputs, tolerance=1e-5, **attributes):
    key = next_key()
    found = step(ours, inputs, loss)
    with SameMasks(key, **attributes):
        assert_close(found, step(eager, inputs, loss), tolerance)


def test_other_batch_sizes_and_lengths():
    model = layer()
    ours = compiled(copy.deepcopy(model))
    for batch, length in [(2, 6), (3, 6), (5, 4)]:
        assert_steps_as_eager(ours, model, (torch.randn(batch, length, WIDTH),))


@pytest.mark.parametrize("build", [encoder, convolutional])
def test_eval_mode_draws_nothing(build):
    model, inputs_for = build()
    inputs, ours = inputs_for(3), compiled(model)
    with torch.no_grad():
        trained = ours(*inputs)
        state = torch.get_rng_state()
        ours.eval()
        assert_close([ours(*inputs)], [model(*inputs)], 1e-4)
        assert torch.equal(state, torch.get_rng_state())
        assert not torch.allclose(trained, ours(*inputs))
        ours.train()
        assert not torch.equal(ours(*inputs), ours(*inputs))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_eval_mode(norm_first):
    activation = "gelu" if norm_first else "relu"
    encode = nn.TransformerEncoderLayer(WIDTH, 2, 8, 0.1, activation, 1e-5, True, norm_first).eval()
    x, ahead = torch.randn(2, 4, WIDTH), torch.ones(4, 4, dtype=bool).triu(1)
    padding = torch.arange(4) >= torch.tensor([[2], [3]])

    def function(x):
        attended = encode.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return *attended, encode(x, ahead, padding), encode(x, None, padding)

    with torch.no_grad():
        assert_close(compiled(function)(x), function(x), 1e-4)


def test_a_nan_survives_a_maximum():
    x = torch.tensor([1.0, torch.nan, 2.0])
    assert all(it.isnan().any() for it in compiled(lambda x: (x.max(), x.amin(), x.relu()))(x))


def test_manual_seed_replays_it_whether_or_not_it_compiles_first():
    ours, x = compiled(nn.Dropout()), torch.ones(200)

    def draws(seed):
        torch.manual_seed(seed)
        return torch.stack([ours(x), ours(x), torch.rand(200)])

    first = draws(1)
    assert torch.equal(first, draws(1))
    assert not torch.equal(first[0], first[1])
    assert not any(map(torch.equal, first, draws(2)))


def test_bf16_autocast():
    class Autocast(nn.Sequential):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                return super().forward(x)

    # A ReLU's gradient would jump where rounding changes a sign.
    smooth = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, activation="gelu", batch_first=True)
    model, x = nn.Sequential(smooth, nn.Linear(WIDTH, 4)), torch.randn(4, 6, WIDTH)
    inside = copy.deepcopy(model)
    for ours in (Autocast(compiled(copy.deepcopy(model))), compiled(Autocast(*inside))):
        assert ours(x).dtype == torch.bfloat16
        key = next_key()
        found = step(ours, (x,), loss)
        with SameMasks(key):
            expected = step(Autocast(*model), (x,), loss)
        with SameMasks(key):
            exact = step(copy.deepcopy(model), (x,), loss)
        for mine, theirs, wanted in zip(found, expected, exact, strict=True):
            assert mine.dtype == theirs.dtype
            assert (mine - wanted).norm() <= 2 * (theirs - wanted).norm() + 0.01 * wanted.norm()


class Checkpointed(nn.Sequential):
    def __init__(self, blocks, is_reentrant):
        super().__init__(*blocks)
        self.is_reentrant = is_reentrant

    def forward(self, x):
        for block in self:
            x = checkpoint(block, x, use_reentrant=self.is_reentrant)
        return x


def blocks():
    return [nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Tanh()) for _ in range(2)]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_within_the_graph_repeats_its_masks(is_reentrant):
    model, x = nn.Sequential(*blocks()), torch.randn(5, 8, requires_grad=True)
    ours = compiled(Checkpointed(copy.deepcopy(model), is_reentrant))
    assert_steps_as_eager(ours, model, (x,))

    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda it: kept.append(it.dtype), lambda _: None):
        ours(x)
    assert kept and torch.bool not in kept


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_around_the_graph_repeats_its_masks(is_reentrant):
    ours, x = [compiled(it) for it in blocks()], torch.randn(5, 8, requires_grad=True)
    torch.manual_seed(1)
    expected = step(nn.Sequential(*ours), (x,), loss)
    torch.manual_seed(1)
    assert_close(step(Checkpointed(ours, is_reentrant), (x,), loss), expected, 0)


def test_each_part_of_a_broken_graph_draws_afresh():
    def function(x):
        first = F.dropout(x)
        torch._dynamo.graph_break()
        return first, F.dropout(x)

    x = torch.ones(200, requires_grad=True)
    first, second = torch.compile(function, backend="randhlo")(x)
    (first + second).sum().backward()
    assert not torch.equal(first, second)
    assert torch.equal(x.grad, first + second)


def test_the_option_chooses_the_generator():
    model = nn.Sequential(*blocks())
    ours = compiled(copy.deepcopy(model), options={"algorithm": "mix32"})
    assert_steps_as_eager(ours, model, (torch.randn(5, 8),), algorithm="mix32")


def test_tensors_cross_without_a_copy(monkeypatch):
    addresses = []

    def spy(convert, address_of):
        def spied(source):
            result = convert(source)
            addresses.append((address_of[0](source), address_of[1](result)))
            return result

        return spied

    address_of = torch.Tensor.data_ptr, lambda array: array.unsafe_buffer_pointer()
    monkeypatch.setattr(jax.dlpack, "from_dlpack", spy(jax.dlpack.from_dlpack, address_of))
    monkeypatch.setattr(torch.utils.dlpack, "from_dlpack", spy(torch.from_dlpack, address_of[::-1]))
    x = torch.randn(64, 32).T
    y = compiled(lambda x: x * 2)(x)
    assert {(x.data_ptr(),) * 2, (y.data_ptr(),) * 2} <= {*addresses}
    assert torch.equal(y, x * 2) and y.stride() == x.stride()


def test_any_layout_and_alignment_gives_the_same_values():
    ours, x = compiled(lambda x: x.reshape(-1).cumsum(0)), torch.arange(25.0)
    for view in (x[1:].view(4, 6), x[:24].view(4, 6)[:, ::2], x[:3].expand(2, 3)):
        assert torch.equal(ours(view), view.reshape(-1).cumsum(0))


def test_writes_and_views_reach_the_callers_tensors():
    def function(x):
        return x.mul_(2)[1:], x + 1

    x = torch.ones(3)
    view, total = compiled(function)(x)
    view += 1
    total += 1
    assert x.tolist() == [2, 3, 3] and total.tolist() == [4, 4, 4]


def own_generator(x):
    return x + torch.rand(3, generator=GENERATOR)


GENERATOR = torch.Generator()


def test_a_generator_of_the_users_is_honoured():
    GENERATOR.manual_seed(5)
    expected = own_generator(torch.ones(3))
    GENERATOR.manual_seed(5)
    assert torch.equal(torch.compile(own_generator, backend="randhlo")(torch.ones(3)), expected)


@pytest.mark.parametrize("budget", [0.0, 0.3])
def test_a_memory_budget_repeats_the_masks(budget):
    model = nn.Sequential(*blocks())
    with torch._functorch.config.patch(activation_memory_budget=budget):
        assert_steps_as_eager(compiled(copy.deepcopy(model)), model, (torch.randn(5, 8),))


def test_a_regional_budget_repeats_the_masks():
    class Budgeted(nn.Sequential):
        def forward(self, x):
            with torch.autograd.graph.region_activation_memory_budget(0.0):
                return super().forward(x)

    model = nn.Sequential(*blocks())
    assert_steps_as_eager(compiled(Budgeted(*copy.deepcopy(model))), model, (torch.randn(5, 8),))


def test_each_call_of_a_nested_region_draws_afresh():
    @torch.compiler.nested_compile_region
    def block(x, w):
        return F.dropout(x @ w).tanh()

    model = Function(lambda x, w: block(block(x, w), w), torch.randn(8, 8))
    assert_steps_as_eager(compiled(copy.deepcopy(model)), model, (torch.randn(5, 8),))


def test_the_gradient_of_a_branch_has_the_branchs_mask():
    def function(x):
        y = torch.cond(torch.rand(()) < 0.5, lambda x: F.dropout(x), lambda x: -x, (x * 1,))
        return y + 0

    ours, signs = compiled(function), set()
    for _ in range(8):
        x = torch.ones(200, requires_grad=True)
        y = ours(x)
        y.sum().backward()
        assert torch.equal(x.grad, y)
        signs.add(frozenset(y.tolist()))
    assert signs == {frozenset({-1}), frozenset({0, 2})}


def test_a_loop_runs():
    def function(x):
        start = torch.tensor(0), x * 2
        return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), start)[1] + 1

    x = torch.randn(4)
    assert_close([compiled(function)(x)], [(x * 2).sin().sin().sin() + 1])


def test_a_jagged_tensor():
    rows = [torch.ones(40, 8), torch.ones(24, 8)]
    x = torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=True)
    y = compiled(lambda x: F.dropout(x * 3).values())(x)
    y.sum().backward()
    assert {*y.flatten().tolist()} == {0, 6} and torch.equal(x.grad.values(), y)


def test_uint64():
    def function(x):
        return x.to(torch.uint64), torch.randint(2**40, (64,), dtype=torch.uint64)

    same, drawn = compiled(function)(torch.arange(3))
    assert same.dtype == drawn.dtype == torch.uint64 and same.tolist() == [0, 1, 2]
    assert 2**38 < max(drawn.tolist()) < 2**40


WITHOUT_A_LOWERING = {
    "eigvalsh": lambda x: torch.linalg.eigvalsh(x @ x.T),
    "fft": lambda x: torch.fft.rfft(x * 2).abs(),
    "complex product": lambda x: (torch.complex(x, x.T) * torch.complex(x, -x)).real,
    "empty_like": lambda x: torch.empty_like(x).copy_(x * 2),
    "as_strided": lambda x: (x.T * 2)[1:].as_strided((2, 2), (1, 3)),
    "a mask's selection": lambda x: x[x > 0].sum() * x,
    "weight_norm": lambda x: torch._weight_norm(x, x[:, :1] * 2, 0),
}


@pytest.mark.parametrize("name", WITHOUT_A_LOWERING)
def test_any_op_runs_among_our_draws(name):
    function = WITHOUT_A_LOWERING[name]
    model = Function(lambda x: F.dropout(function(F.dropout(x, 0.2) + 1)), torch.randn(4, 4))
    assert_steps_as_eager(compiled(copy.deepcopy(model)), model, (), 1e-4)


def test_a_proven_op_that_torch_mlir_refuses_runs_eagerly(monkeypatch, caplog):
    def refuse(x):
        raise NotImplementedError("not this time")

    monkeypatch.setitem(decompositions(), torch.ops.aten.cos.default, refuse)
    x = torch.randn(5)
    with caplog.at_level("INFO", "randhlo.torch"):
        assert_close([compiled(lambda x: (x + 1).cos().exp() * x)(x)], [(x + 1).cos().exp() * x])
    (message,) = caplog.messages
    assert re.match(r"aten.cos.* at .*test_compile.py:\d+ runs eagerly: .*not this time", message)


@functools.cache
def sampled_opinfos():
    """The jiterator's ops claim the CPU, but need CUDA."""
    usable = [
        it
        for name, it in sorted(opinfos().items())
        if torch.float32 in it.supported_dtypes("cpu") and not name.startswith("jiterator")
    ]
    return random.Random(0).sample(usable, 120)


@pytest.mark.parametrize("place", seeded(range(120), 2))
def test_a_sampled_opinfo_runs(place):
    info = sampled_opinfos()[place]
    sample = next(iter(info.sample_inputs("cpu", torch.float32)))

    def function(x):
        return info.op(x, *sample.args, **sample.kwargs)

    found = torch.compile(function, backend="randhlo")(
        tree_map_only(torch.Tensor, torch.clone, sample.input)
    )
    with NoticesDraws() as noticed:
        expected = function(tree_map_only(torch.Tensor, torch.clone, sample.input))
    if noticed.draws or info.has_nondeterministic_output or "empty" in info.name:
        # The values are open, so we compare only the shapes and the types.
        found, expected = tree_map_only(torch.Tensor, torch.zeros_like, (found, expected))
    torch.testing.assert_close(
        found, expected, rtol=1e-3, atol=1e-3, equal_nan=True, msg=f"{info.full_name}: {{}}".format
    )


class NoticesDraws(torch.utils._python_dispatch.TorchDispatchMode):
    draws = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.draws |= torch.Tag.nondeterministic_seeded in op.tags
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "portable"}, "the only option is `algorithm`"), ({"algorithm": "mix"}, "mix32")],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        compiled(nn.Dropout(), options=options)(torch.ones(3))
