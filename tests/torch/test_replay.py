"""`replay` is eager PyTorch with the draws of the exported module."""

import threading

import pytest
import torch
import torch.nn.functional as F
from models import Function, encoder, loss
from reference import KEY, SameMasks, assert_close, rule, step
from torch import nn

import randhlo
from randhlo.torch import export, replay


@pytest.mark.parametrize("algorithm", ["three_fry", "mix32"])
def test_a_model_takes_the_masks_of_the_key(algorithm):
    model, inputs_for = encoder()
    inputs, state = inputs_for(2), torch.get_rng_state()
    with replay(42, algorithm) as draws:
        found = step(model, inputs, loss)
    assert torch.equal(state, torch.get_rng_state())
    with SameMasks(KEY, algorithm=algorithm) as eager:
        assert_close([*found, draws.key], [*step(model, inputs, loss), eager.key])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_attention_drops_alike_in_each_grad_mode(mode):
    model = Function(lambda x: F.dropout(F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)))
    x = torch.randn(2, 2, 4, 8)
    with SameMasks(KEY):
        expected = model(x)
    with mode(), replay(KEY):
        assert_close([model(x)], [expected])


def test_other_threads_and_later_code_keep_pytorchs_draws():
    def drop():
        found.append(F.dropout(torch.ones(100)))

    found = []
    with replay(KEY) as draws:
        thread = threading.Thread(target=drop)
        thread.start()
        thread.join()
        drop()
    drop()
    expected, _, key = rule("Dropout", torch.ones(100), KEY, drop_prob=0.5, mask="bool")
    assert [torch.equal(it, expected) for it in found] == [False, True, False]
    assert torch.equal(draws.key, key)


def test_a_draw_that_no_module_could_make_is_refused():
    with replay(KEY), pytest.raises(randhlo.Error, match="own torch.Generator"):
        torch.rand(2, generator=torch.Generator())
    with replay(KEY), pytest.raises(randhlo.Error, match="seeds PyTorch's generator .*test_replay"):
        torch.manual_seed(1)
        torch.rand(2)


def test_draws_after_fork_rng_do_not_overlap():
    def function():
        with torch.random.fork_rng():
            inside = torch.rand(2)
        return inside, torch.rand(100), torch.rand(100)

    first, key = rule("Uniform", KEY, shape=[100])
    expected = [rule("Uniform", KEY, shape=[2])[0], first, *rule("Uniform", key, shape=[100])]
    assert_close(export(Function(function), ())(key=KEY), expected, 0)
    with replay(KEY) as draws:
        assert_close([*function(), draws.key], expected, 0)


class LayerDrop(nn.Sequential):
    def forward(self, x):
        for layer in self:
            x = torch.cond(torch.rand(()) < 0.5, torch.clone, layer, (x,))
        return x


def test_layerdrop():
    layers = [nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3)) for _ in range(2)]
    model, x = nn.Sequential(LayerDrop(*layers), nn.Linear(4, 1)), torch.randn(6, 4)
    key, dropped = KEY, set()
    exported = export(model, (x,), loss)
    for _ in range(12):
        with replay(key) as draws:
            expected = step(model, (x,), loss)
            model.zero_grad()
        *found, key = exported(x, key=key)
        assert_close([*found, key], [*expected, draws.key])
        dropped.add((bool(found[1].any()), bool(found[3].any())))
        if len(dropped) == 3:
            break
    assert len(dropped) == 3


def test_a_branch_that_is_not_taken_neither_fails_nor_spoils_a_gradient():
    def function(index, w):
        return torch.cond(index < 3, lambda: (w[index] * w[index]).log(), lambda: w[:1] * 2, ())

    model = Function(function, torch.tensor([1.0, 2.0, 0.0]))
    exported = export(model, (torch.tensor([1]),), torch.sum)
    expected = [torch.tensor(2.0), torch.tensor([2.0, 0, 0]), KEY]
    assert_close(exported(torch.tensor([5]), key=KEY), expected)


def test_a_branch_that_writes_to_a_buffer_is_refused():
    with pytest.raises(randhlo.Error, match="a branch at .*test_replay.* writes to a tensor"):
        export(LayerDrop(nn.BatchNorm1d(4)), (torch.ones(2, 4),))
