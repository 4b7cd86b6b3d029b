"""Published models with their real weights, cut to a layer or two. They come from Hugging Face."""

import copy

import pytest
import torch
import torch.nn.functional as F
from reference import step
from torch import nn

from randhlo.torch import export, replay

pytestmark = pytest.mark.exhaustive


class Loss(nn.Module):
    """`model` as a function from its inputs to its loss."""

    def __init__(self, model, loss):
        super().__init__()
        self.model, self.loss = model.train(), loss

    def forward(self, *inputs):
        return self.loss(self.model, *inputs)


def distilgpt2():
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", n_layer=2, use_cache=False)
    return Loss(model, lambda it, x: it(x, labels=x).loss), (torch.randint(5000, (2, 12)),)


def t5():
    from transformers import T5ForConditionalGeneration

    sizes = {"num_layers": 1, "num_decoder_layers": 1, "use_cache": False}
    model = T5ForConditionalGeneration.from_pretrained("google-t5/t5-small", **sizes)
    inputs = torch.randint(5000, (2, 12)), torch.randint(5000, (2, 7))
    return Loss(model, lambda it, x, y: it(x, labels=y).loss), inputs


def resnet18():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, drop_rate=0.2)
    for name in ("layer1", "layer2", "layer3", "layer4"):
        setattr(model, name, getattr(model, name)[:1])
    inputs = torch.randn(4, 3, 64, 64), torch.randint(1000, (4,))
    return Loss(model, lambda it, x, y: F.cross_entropy(it(x), y)), inputs


def wav2vec2():
    from transformers import Wav2Vec2ForCTC

    # This checkpoint lacks the embedding that SpecAugment writes.
    settings = {"num_hidden_layers": 2, "apply_spec_augment": False, "mask_time_prob": 0.0}
    model = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h", **settings)
    inputs = torch.randn(2, 4000), torch.randint(1, 32, (2, 4))
    return Loss(model, lambda it, x, y: it(x, labels=y).loss), inputs


def assert_same_step(found, expected):
    """A gradient that is zero but for rounding is judged by the size of the largest."""
    scale = max(it.double().norm() for it in expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).double().norm() <= 2e-3 * theirs.double().norm() + 1e-6 * scale


@pytest.mark.parametrize("build", [distilgpt2, t5, resnet18, wav2vec2])
def test_it_trains_through_compile(build):
    model, inputs = build()
    before = copy.deepcopy(model).eval()
    ours = torch.compile(model, backend="randhlo")
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, foreach=True)
    for _ in range(4):
        optimizer.zero_grad()
        ours(*inputs).backward()
        optimizer.step()
    # The batch's statistics, as in training, but no dropout.
    for it in (*before.modules(), *model.eval().modules()):
        it.training = isinstance(it, nn.BatchNorm2d)
    with torch.no_grad():
        assert model(*inputs) < 0.95 * before(*inputs)


@pytest.mark.parametrize("build", [distilgpt2, t5, resnet18])
def test_its_export_equals_eager_mode_with_dropout_on(build):
    model, inputs = build()
    exported = export(model, inputs, lambda loss: loss)
    *found, key = exported(*inputs, key=7)
    assert found[0] != exported(*inputs, key=8)[0]
    with replay(7) as draws:
        assert_same_step(found, step(model, inputs, lambda loss: loss))
    assert torch.equal(key, draws.key)
