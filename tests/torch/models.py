"""Small models, each with a function that gives its inputs for a batch size."""

import torch
from torch import nn

WIDTH, WORDS, LENGTH = 16, 40, 6
SIZES = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": WIDTH}
SIZES |= {"vocab_size": WORDS, "max_position_embeddings": 2 * LENGTH}


class Function(nn.Module):
    """A function of the inputs and then of the parameters."""

    def __init__(self, function, *parameters):
        super().__init__()
        self.function, self.weights = function, nn.ParameterList(parameters)

    def forward(self, *inputs):
        return self.function(*inputs, *self.weights)


def words(batch, length=LENGTH):
    return (torch.randint(WORDS, (batch, length)),)


def encoder():
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True)
    return nn.TransformerEncoder(layer, 2), lambda batch: (torch.randn(batch, LENGTH, WIDTH),)


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(config), words


def bert():
    from transformers import BertConfig, BertForMaskedLM

    def inputs(batch):
        attended = torch.arange(LENGTH) < torch.randint(2, LENGTH, (batch, 1))
        return *words(batch), attended.long()

    return BertForMaskedLM(BertConfig(**SIZES, intermediate_size=2 * WIDTH)), inputs


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        **SIZES, intermediate_size=2 * WIDTH, num_key_value_heads=1, attention_dropout=0.1
    )
    return LlamaForCausalLM(config), words


def convolutional():
    def block(inputs, outputs, pool):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.Dropout2d(0.3), pool

    layers = *block(3, 8, nn.MaxPool2d(2)), *block(8, 8, nn.AdaptiveAvgPool2d(1))
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5))
    return model, lambda batch: (torch.randn(batch, 3, 8, 8),)


MODELS = [encoder, gpt2, bert, llama, convolutional]


def loss(outputs):
    """Each element has another weight, so that no gradient is zero by symmetry."""
    y = getattr(outputs, "logits", outputs).float()
    return (y * (3 * y.detach()).sin()).mean()
