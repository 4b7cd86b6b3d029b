"""The arguments and results of an exported module, and what cannot be exported."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from models import LENGTH, Function, convolutional, encoder, loss
from reference import KEY, SameMasks, assert_close, call, rule, run, step
from torch import nn
from torch.utils.checkpoint import checkpoint

import randhlo
from randhlo._bridge.repairs.aten import decompositions
from randhlo.torch import export


def test_the_forward_pass_gives_the_outputs_the_buffers_and_the_key():
    model, inputs_for = convolutional()
    inputs = inputs_for(4)
    before = [it.clone() for it in model.buffers()], torch.get_rng_state()
    exported = export(model, inputs)
    assert_close([*model.buffers(), torch.get_rng_state()], [*before[0], before[1]], 0)
    assert list(exported.state) == [*dict(model.named_parameters()), *dict(model.named_buffers())]
    found = run(exported, *inputs)
    with SameMasks(KEY) as eager:
        assert_close(found, [model(*inputs), *model.buffers(), eager.key])


def test_a_model_in_eval_mode_returns_its_key_unchanged():
    model, inputs_for = encoder()
    inputs = inputs_for(2)
    assert_close(run(export(model.eval(), inputs), *inputs), [model(*inputs), KEY], 1e-4)


def test_keywords_nests_and_numbers():
    class Model(nn.Module):
        def forward(self, pair, scale, *, shift):
            return {"sum": pair[0] + scale * pair[1], "rest": [None, shift - pair[0]]}

    x, y, z = torch.randn(3, 4)
    exported = export(Model(), ((x, x), 2.0), kwargs={"shift": x})
    assert_close(run(exported, x, y, z), [x + 2 * y, z - x, KEY])


def test_a_size_stays_a_size():
    model = Function(
        lambda x, size, w: (x.new(size).fill_(2), w.new(x.shape).fill_(3)), torch.ones(1)
    )
    inputs = torch.ones(4), torch.Size([2, 3])
    assert_close(run(export(model, inputs), inputs[0]), [*model(*inputs), KEY])


def test_a_tied_a_frozen_and_an_unused_parameter():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    model[0].bias.requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2))
    x = torch.randn(2, 3)
    assert_close(run(export(model, (x,), loss), x), [*step(model, (x,), loss), KEY])


def test_a_buffer_that_is_assigned_comes_back():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.ones(2))

        def forward(self, x):
            self.total = self.total + x
            return -x

    x = torch.tensor([1.0, 2.0])
    assert_close(run(export(Counter(), (x,)), x), [-x, x + 1, KEY])


def test_a_parameter_in_a_list_keeps_its_gradient():
    model, x = nn.Linear(3, 3), torch.randn(2, 3)
    decayed = list(model.parameters())

    def with_decay(y):
        return loss(y) + sum(it.square().sum() for it in decayed)

    exported = export(model, (x,), with_decay)
    model.weight.data.add_(1)
    assert_close(run(exported, x), [*step(model, (x,), with_decay), KEY])


def test_a_view_of_a_parameter_is_not_frozen():
    model = Function(lambda w: w + view, torch.ones(3))
    view = model.weights[0].detach()[:1]
    with pytest.raises(randhlo.Error, match="reaches `weights.0` by another reference at .*test_"):
        export(model, ())


@pytest.mark.parametrize("write", [lambda it, x: it.add_(1), lambda it, x: it[:1].add_(x)])
def test_a_write_to_a_tensor_that_is_no_buffer_is_refused(write):
    model = Function(lambda x: write(model.count, x))
    model.count = torch.zeros(2)
    with pytest.raises(randhlo.Error, match=r"no buffer at .*test_export.py"):
        export(model, (torch.ones(1),))
    assert not model.count.any()


def test_the_model_is_left_as_it_was():
    class Caching(nn.Linear):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(3.0)
            return super().forward(x) + self.table

    model, x = Caching(3, 3), torch.randn(2, 3)
    model.bias.grad = torch.ones(3)
    exported = export(model, (x,), loss)
    assert model.table is None and model.weight.grad is None and model.bias.grad.tolist() == [1] * 3
    assert_close(run(exported, x), [*step(model, (x,), loss), KEY])


@pytest.mark.parametrize(
    ("kind", "options"), [(nn.LSTM, {"batch_first": True}), (nn.GRU, {"bidirectional": True})]
)
def test_a_recurrent_net_drops_between_its_layers(kind, options):
    model, x = kind(3, 4, num_layers=3, dropout=0.5, **options), torch.randn(2, 2, 3)
    found = run(export(model, (x,)), x)
    with SameMasks(KEY) as eager, torch.backends.mkldnn.flags(False, allow_tf32=None):
        y, finals = model(x)
    assert len(eager.masks) == 2
    assert_close(found, [y, *(finals if kind is nn.LSTM else [finals]), eager.key])


def test_a_transformer_takes_a_causal_mask():
    model, inputs_for = encoder()
    inputs = *inputs_for(2), nn.Transformer.generate_square_subsequent_mask(LENGTH)
    found = run(export(model, inputs), *inputs)
    with SameMasks(KEY) as eager:
        assert_close(found, [model(*inputs), eager.key], 1e-4)


def test_a_size_that_the_trace_fixes_is_refused():
    def export_along(axis, size, function):
        return export(Function(function), (torch.ones(6, 6, 6),), None, {"inputs": ({axis: size},)})

    rows = torch.export.Dim("rows")
    with pytest.raises(randhlo.Error, match="does not allow these `dynamic_shapes`"):
        export_along(1, rows, lambda x: x.reshape(3, 72))
    x = torch.randn(6, 3, 6)
    assert_close(run(export_along(1, rows, lambda x: x.std(1)), x), [x.std(1), KEY])


def test_wrt_chooses_the_gradients_and_their_order():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)), torch.randn(5, 3)
    value, *gradients = step(model, (x,), loss)
    exported = export(model, (x,), loss, wrt=["1.bias", "0.weight"])
    assert len(exported.state) == 4
    assert_close(exported(x, key=KEY), [value, gradients[3], gradients[0], KEY])
    with pytest.raises(randhlo.Error, match="`2.bias`, which is no parameter"):
        export(model, (x,), loss, wrt=["2.bias"])
    with pytest.raises(randhlo.Error, match="needs a `loss`"):
        export(model, (x,), wrt=["0.bias"])


def test_a_call_takes_the_models_arguments_or_only_the_tensors():
    class Model(nn.Module):
        def forward(self, x, scale, *, low, high):
            return (x * scale).clamp(low, high) + torch.rand(3)

    x, low, high = torch.randn(3), -torch.ones(3), torch.ones(3)
    exported = export(Model(), (x, 2), kwargs={"low": low, "high": high})
    expected = call(exported.text, x, low, high, KEY)
    assert_close(exported(x, 2, high=high, low=low, key=42), expected, 0)
    assert_close(exported(x, low, high, key=KEY.numpy()), expected, 0)
    for args, key, message in [
        ((x, 3, low, high), 0, "fixed as"),
        ((x, low), 0, "takes 3 tensors, got 2"),
        ((x.double(), low, high), 0, r"args\[0\] must be a torch.float32\[3\]"),
        ((x, low, high), -1, "a seed must be in"),
        ((x, low, high), KEY.long(), "2x2 array of int32"),
    ]:
        with pytest.raises((randhlo.Error, TypeError), match=message):
            exported(*args, key=key)


def test_the_check_finds_a_model_that_acts_otherwise_when_traced():
    model = Function(lambda w: w * (1.001 if torch.compiler.is_compiling() else 1), torch.ones(9))
    with pytest.raises(randhlo.Error, match="fails its check.* the loss"):
        export(model, (), torch.sum)
    assert_close(run(export(model, (), torch.sum, check=False))[:1], [torch.tensor(9.009)])


def test_the_check_finds_a_wrong_lowering(monkeypatch):
    monkeypatch.setitem(decompositions(), torch.ops.aten.cos.default, torch.sin)
    with pytest.raises(randhlo.Error, match="the gradient of `weights.0`") as caught:
        export(Function(torch.sin, torch.ones(9)), (), torch.sum)
    assert caught.value.kind == "bug"


def test_the_check_allows_a_gradient_that_is_nothing_but_rounding():
    def function(x, bias):
        return F.batch_norm(x + bias, None, None, training=True)

    export(Function(function, torch.randn(4)), (torch.randn(64, 4),), loss)


@pytest.mark.parametrize("objective", [None, loss])
def test_the_check_allows_the_rounding_of_a_large_value_on_the_way(objective, monkeypatch):
    def function(x, w):
        return F.batch_norm(x + 1000, None, None, w, w, training=True).sin()

    model, x = Function(function, torch.randn(4) / 4), torch.randn(8, 4, 5, 5)
    export(model, (x,), objective)
    monkeypatch.setitem(decompositions(), torch.ops.aten.sin.default, torch.cos)
    with pytest.raises(randhlo.Error, match="fails its check"):
        export(model, (x,), objective)


def test_every_op_that_is_refused_is_named_at_once():
    def function(x):
        first = torch.linalg.eigvalsh(x)
        second = torch.fft.rfft(x)
        return first, second, x.to(torch.uint64), x.cumsum(0)

    line = function.__code__.co_firstlineno
    shapes = {"inputs": ({0: torch.export.Dim.DYNAMIC},)}
    with pytest.raises(randhlo.Error) as caught:
        export(Function(function), (torch.eye(3).expand(2, 3, 3),), None, shapes)
    named = re.findall(r"cannot lower aten\.(\w+).* at .*test_export.py:(\d+)", str(caught.value))
    assert {(op, int(it) - line) for op, it in named} >= {
        ("_linalg_eigh", 1),
        ("_fft_r2c", 2),
        ("_to_copy", 3),
        ("cumsum", 3),
    }


def test_a_generator_that_the_model_seeds_is_a_constant():
    def function(x):
        return x * random.Random(1).random() * np.random.default_rng(1).random()

    assert_close(
        run(export(Function(function), (torch.ones(2),)), torch.ones(2))[:1],
        [function(torch.ones(2))],
    )


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_repeats_its_masks(is_reentrant):
    def block(x):
        return F.dropout(x).tanh()

    def twice(x):
        return checkpoint(
            block, checkpoint(block, x, use_reentrant=is_reentrant), use_reentrant=is_reentrant
        )

    x = torch.randn(50)
    found = run(export(Function(twice, x), (), loss))
    with SameMasks(KEY) as eager:
        assert_close(found, [*step(Function(lambda x: block(block(x)), x), (), loss), eager.key])


@pytest.mark.parametrize("target", ["xla-cpu", "xla-gpu"])
def test_a_draw_of_any_size(target):
    model = Function(lambda x: F.dropout(x, 0.25) + torch.randn(x.shape[0], 1))
    shapes = {"inputs": ({0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")},)}
    exported = export(model, (torch.ones(4, 6),), None, shapes, target, algorithm="philox")
    for x in (torch.randn(1, 1), torch.randn(3, 7)):
        y, _, key = rule("Dropout", x, KEY, drop_prob=0.25, mask="bool", algorithm="philox")
        noise, key = rule("Normal", key, shape=[len(x), 1], algorithm="philox")
        assert_close(run(exported, x), [y + noise, key])


def test_the_command_converts_a_saved_program(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 8), nn.Dropout()), torch.randn(5, 4)
    program = torch.export.export(model, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    torch.export.save(program, tmp_path / "net.pt2")
    command = [sys.executable, "-m", "randhlo.torch", "net.pt2", "-o", "net.mlir"]
    subprocess.run(command, check=True, cwd=tmp_path)
    found = call((tmp_path / "net.mlir").read_text(), *model.parameters(), x, KEY)
    with SameMasks(KEY) as eager:
        assert_close(found, [model(x), eager.key])

    (tmp_path / "net.pt2").write_text("module {}")
    refusal = subprocess.run(command, check=False, cwd=tmp_path, capture_output=True, text=True)
    assert refusal.returncode == 1 and "error: cannot read net.pt2" in refusal.stderr


def test_importing_randhlo_imports_no_framework():
    code = "import sys, randhlo, randhlo.jax; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "randhlo" in modules and not {"torch", "onnx", "torch_mlir"} & {*modules}


GENERATOR = torch.Generator()
AT_A_LINE = {
    "cannot lower aten._linalg_eigh": lambda x: torch.linalg.eigvalsh(x),
    "cannot lower aten.as_strided": lambda x: x.as_strided((2,), (2,)),
    "aten._fused_dropout.* no rule draws": lambda x: torch._fused_dropout(x, 0.5),
    "aten.rand.* has its own torch.Generator": lambda x: torch.rand(3, generator=GENERATOR),
    "aten.normal.* has its own torch.Generator": lambda x: x.normal_(generator=GENERATOR),
    "seeds PyTorch's generator": lambda x: (torch.manual_seed(1), F.dropout(x))[1],
    "needs a tensor's value in Python": lambda x: x if torch.rand(()) < 0.5 else -x,
    "cannot be exported; unroll": lambda x: torch.while_loop(torch.any, lambda x: (x * 0,), (x,)),
    "draws from `random`": lambda x: x * random.Random().gauss(),
    "draws from `numpy.random`": lambda x: x * np.random.default_rng().random(),
    "assigns to `.data`": lambda x: setattr(x, "data", -x),
    "`drop_prob` must": lambda x: torch.dropout(x, 1.5, True),
    "past the whole numbers": lambda x: x.half().random_(5000),
}


@pytest.mark.parametrize("cause", AT_A_LINE)
def test_an_error_names_the_cause_and_the_users_line(cause):
    function = AT_A_LINE[cause]
    with pytest.raises(randhlo.Error, match=cause) as caught:
        export(Function(function), (torch.eye(3),))
    assert f"test_export.py:{function.__code__.co_firstlineno}" in str(caught.value)


PYTHONS, NUMPYS = random.Random(0), np.random.default_rng(0)
REFUSED = {
    "draws from `random`": (lambda w: w * random.random(), None),
    "draws from `numpy.random`": (lambda w: w * np.random.rand(), None),
    "draws from `random` at": (lambda w: w * PYTHONS.random(), None),
    "draws from `numpy.random`,": (lambda w: w * NUMPYS.normal(), None),
    "changes its parameter `weights.0`": (lambda w: w.detach().add_(1), None),
    "changes its parameter `weights.0`;": (lambda w: w.data.split(2)[1].clamp_(0, 0.5), None),
    "returns a str": (lambda w: (w, "done"), None),
    r"one float, got torch.float32\[3\]": (lambda w: w, lambda y: y),
    "does not depend on any parameter": (lambda w: w.detach(), torch.sum),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_model_that_is_no_pure_step_is_refused(cause):
    function, objective = REFUSED[cause]
    with pytest.raises(randhlo.Error, match=cause):
        export(Function(function, torch.ones(3)), (), objective, check=False)


def test_wrong_arguments_are_refused():
    model, x = nn.Linear(3, 3), torch.ones(2, 3)
    with pytest.raises(TypeError, match="must be a torch.nn.Module"):
        export(torch.sin, (x,))
    with pytest.raises(TypeError, match="must be a tuple"):
        export(model, x)
    with pytest.raises(RuntimeError, match="geometric_ expects p"):
        export(Function(lambda x: x.geometric_(1.0)), (x,))
    with pytest.raises(RuntimeError, match="cauchy_ expects sigma"):
        export(Function(lambda x: x.cauchy_(sigma=0)), (x,))
    with pytest.raises(randhlo.Error, match='"portable" takes only static sizes'):
        export(model, (x,), None, [{0: torch.export.Dim("batch")}], "portable")
    with pytest.raises(randhlo.Error, match="tpu"):
        export(model, (x,), target="tpu")
    with pytest.raises(randhlo.Error, match="does not allow these `dynamic_shapes`"):
        export(model, (x,), dynamic_shapes=[{1: torch.export.Dim("width")}])
