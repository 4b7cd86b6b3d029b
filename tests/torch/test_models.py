"""Whole models train as they do in eager PyTorch, given the same masks."""

import copy
import itertools

import pytest
import torch
from backends import on_iree
from models import MODELS, bert, convolutional, encoder, gpt2, loss
from reference import KEY, SameMasks, assert_close, next_key, run, seeded, step
from tiers import by_default

import randhlo.torch

BATCH = 3


def assert_all_differ(masks):
    assert len(masks) >= 4
    for left, right in itertools.combinations(masks, 2):
        assert not torch.equal(left, right)


@pytest.mark.parametrize("build", by_default(MODELS, encoder, bert, convolutional))
def test_the_exported_step_is_eagers(build):
    model, inputs_for = build()
    inputs, key, masks = inputs_for(BATCH), KEY, []
    exported = randhlo.torch.export(model, inputs, loss)
    assert "f64" not in exported.text
    for _ in range(2):
        found = run(exported, *inputs, key=key)
        with SameMasks(key) as eager:
            expected = step(model, inputs, loss)
        assert_close(found, [*expected, eager.key])
        key, masks = found[-1], masks + eager.masks
    assert_all_differ(masks)


@pytest.mark.parametrize("build", seeded(MODELS, 2))
def test_the_compiled_step_is_eagers(build):
    model, inputs_for = build()
    inputs, masks = inputs_for(BATCH), []
    compiled = torch.compile(copy.deepcopy(model), backend="randhlo", fullgraph=True)
    for _ in range(2):
        key = next_key()
        found = step(compiled, inputs, loss)
        with SameMasks(key) as eager:
            assert_close(found, step(model, inputs, loss))
        masks += eager.masks
    assert_all_differ(masks)


def test_the_portable_step_runs_on_iree():
    model, inputs_for = gpt2()
    inputs = inputs_for(BATCH)
    exported = randhlo.torch.export(model, inputs, loss, target="portable")
    assert "f64" not in exported.text and "custom_call" not in exported.text
    found = on_iree(exported.text, [it.numpy() for it in (*exported.state.values(), *inputs, KEY)])
    with SameMasks(KEY) as eager:
        expected = step(model, inputs, loss)
    assert_close(map(torch.tensor, found), [*expected, eager.key])


@pytest.mark.parametrize("build", seeded(MODELS, 2))
def test_one_exported_step_takes_any_batch(build):
    model, inputs_for = build()
    examples, batch = inputs_for(BATCH), torch.export.Dim("batch")
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = {0: batch}
    exported = randhlo.torch.export(model, examples, loss, shapes, check=False)
    inputs = inputs_for(BATCH + 2)
    found = run(exported, *inputs)
    with SameMasks(KEY) as eager:
        assert_close(found, [*step(model, inputs, loss), eager.key])
