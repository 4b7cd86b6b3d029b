"""Values and gradients of several ops together. test_table.py has each op alone."""

import pytest
import torch
import torch.nn.functional as F
from models import Function, loss
from reference import assert_close, run, seeded, step

import randhlo.torch

ROWS, COLUMNS = torch.tensor([2, -1, 0, 2]), torch.tensor([[1], [-2]])
PLACES = torch.tensor([[[0, 2], [1, 1]], [[3, 0], [2, 2]]])
LABELS = torch.tensor([1, -100, 3])
BOX, IMAGE = (3, 4, 5), (2, 4, 7, 6)


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


# The function, and the shape of each argument.
DIFFERENTIABLE = {
    "index": (lambda x: x[ROWS], BOX),
    "index, neighbours": (lambda x: x[:, ROWS, COLUMNS], BOX),
    "index, apart": (lambda x: x[ROWS, :, COLUMNS], BOX),
    "index_put": (lambda x, y: written(x, (slice(None), ROWS[:3]), y), BOX, (5,)),
    "index_put, a mask": (lambda x: written(x, x[..., 0] > 0, 2.0), BOX),
    "index_add": (lambda x, y: x.index_add(1, ROWS.abs(), y), BOX, BOX),
    "index_select": (lambda x: x.index_select(2, ROWS.abs()), BOX),
    "gather": (lambda x: x.gather(1, PLACES), BOX),
    "scatter": (lambda x, y: x.scatter(2, PLACES[:, :1], y), BOX, (2, 1, 2)),
    "scatter_add": (lambda x, y: x.scatter_add(-2, PLACES, y), BOX, (2, 2, 2)),
    "embedding": (lambda x: F.embedding(PLACES, x, padding_idx=2), (4, 3)),
    "slices": (lambda x: x[1:, ::2, -4:-1:2] * x[-1, 1:3, :2], BOX),
    "slice, written": (lambda x, y: written(x, (..., slice(-3, None)), y), BOX, (3,)),
    "split": (lambda x: torch.cat(x.split([1, 3], 1)[::-1], 1) * x.unbind(0)[1], BOX),
    "roll, flip": (lambda x: x.roll(2, -1) * x.flip(0, 1), BOX),
    "repeat": (lambda x: x.repeat(2, 1, 1) + x.repeat_interleave(2, 0), BOX),
    "pad": (lambda x: F.pad(x, (1, -1, 0, 2), value=3.0), BOX),
    "pad, reflect": (lambda x: F.pad(x, (1, 2, 2, 0), mode="reflect"), IMAGE),
    "diagonal": (lambda x: x.diagonal(1, 1, 2), BOX),
    "triangles": (lambda x: x.tril(1) - 2 * x.triu(), BOX),
    "unfold": (lambda x: x.unfold(2, 3, 2), BOX),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=2), BOX, (2, 4, 2)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, (1, 2), (2, 1), 2), IMAGE, (6, 2, 3, 2), (6,)),
    "conv3d": (lambda x, w: F.conv3d(x, w, padding=1), (1, *IMAGE), (3, 2, 2, 3, 3)),
    "conv, transposed": (
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, (1, 0), 2),
        IMAGE,
        (4, 3, 3, 2),
    ),
    "max_pool1d": (lambda x: F.max_pool1d(x, 2), BOX),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGE),
    "max_pool2d, ties": (lambda x: F.max_pool2d(x + x.detach().round() - x.detach(), 2), IMAGE),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 3, 2, 1, True), IMAGE),
    "avg_pool2d, plain": (lambda x: F.avg_pool2d(x, 2), IMAGE),
    "avg_pool2d, inside": (lambda x: F.avg_pool2d(x, (2, 3), 2, 1, True, False), IMAGE),
    "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, (3, 2)), IMAGE),
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, (9, 4), mode="bilinear"), IMAGE),
    "group_norm": (lambda x, w: F.group_norm(x, 2, w, w), IMAGE, (4,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, [5], w), BOX, (5,)),
    "norm": (lambda x: F.normalize(x) + x.norm(1, -1, True), BOX),
    "var, std": (lambda x: x.var(1) + x.std((0, 1), correction=0) + x.mean(), BOX),
    "max, min": (lambda x: x.max(1).values + x.amin(1) + x.max(), BOX),
    "cumsum": (lambda x: x.cumsum(1), BOX),
    "sort": (lambda x: x.sort(1, descending=True).values, BOX),
    "topk": (lambda x: x.topk(2).values, BOX),
    "logsumexp": (lambda x: x.logsumexp(1) + x.log_softmax(0)[:, 0], BOX),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1), (3, 4)),
    "losses": (
        lambda x, y: F.huber_loss(x, y) + F.binary_cross_entropy_with_logits(x, y),
        BOX,
        BOX,
    ),
    "gelu": (lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"), BOX),
    "activations": (lambda x: F.silu(x) + F.elu(x) + F.softplus(x) + F.leaky_relu(x), BOX),
    "more activations": (lambda x: F.hardswish(x) + F.logsigmoid(x) + F.relu6(x) + F.mish(x), BOX),
    "clamp": (lambda x, y: x.clamp(-0.5, 0.5) + x.clamp(max=y) + x.maximum(y), BOX, (5,)),
    "powers": (lambda x, y: x**3 + 2**x + x.abs() ** y + x.abs().rsqrt(), BOX, (5,)),
    "remainder": (lambda x, y: x % 0.7 + x.remainder(y) + x.fmod(y), BOX, (5,)),
    "erf": (lambda x: x.erf() + x.erfc() + (x.tanh() / 2).erfinv(), BOX),
    "lgamma": (lambda x: (x.abs() + 1).lgamma(), BOX),
    "einsum": (lambda x, y: torch.einsum("abc,dc->adb", x, y) @ x[0, :, 0], BOX, (2, 5)),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), IMAGE),
}


@pytest.mark.parametrize("name", seeded(DIFFERENTIABLE, 12))
def test_the_gradient_is_atens(name):
    function, *shapes = DIFFERENTIABLE[name]
    model = Function(function, *map(torch.randn, shapes))
    exported = randhlo.torch.export(model, (), loss)
    assert_close(run(exported)[:-1], step(model, (), loss), 1e-4)
    assert "f64" not in exported.text


FLOATS = torch.tensor([-2.5, -1.0, -0.0, 0.5, 1.5, 2.0, float("inf"), float("nan")])
INTEGERS = torch.tensor([-7, -2, -1, 0, 1, 2, 3, 2**40 + 1])
EXACT = {
    "comparisons": lambda x, n: (
        n > 1.5,
        n == 2.5,
        n <= x,
        x.ne(x),
        n.int() < x.double(),
        n >= -1.5,
    ),
    "logic": lambda x, n: (n.logical_not(), x.logical_and(n), n.logical_xor(x), ~n, ~(n > 0)),
    "flags": lambda x, n: ((n > 0) + (n > 1), (n > 0) * (n > 1), (n > 0) > (n > 1), (n > 0).sum()),
    "any, all": lambda x, n: (n.any(), n.all(), x.any(0), n[:3].all(0), x.view(2, 4).all((0, 1))),
    "division": lambda x, n: (n // 2, n % 3, n % -3, n / 2, n.div(-2, rounding_mode="trunc")),
    "division by a tensor": lambda x, n: (n // n[1], n % n[6], n.fmod(n[6]), x[:6] // x[0]),
    "rounding": lambda x, n: (x.round(), x.trunc(), x.sign(), x[:6].long(), x.bool(), x[:6].frac()),
    "classes": lambda x, n: (x.isnan(), x.isinf(), x.isfinite(), x.nan_to_num()),
    "extremes": lambda x, n: (x.max(), x.argmax(), x.argmin(), n.amax(), n.argmin(), *x.max(0)),
    "ties": lambda x, n: ((n > 0).int().argmax(), (n < 2).float().argmin(), (n > 0).max()),
    "infinite extremes": lambda x, n: (x[6:7].amin(), (-x[6:7]).amax(), *(-x[6:7]).max(0)),
    "NaN": lambda x, n: (x.relu(), x.clamp(0, 1), x.clamp_min(0), x.minimum(-x), F.leaky_relu(x)),
    "order": lambda x, n: (*x.sort(stable=True), *x.topk(3), n.argsort(descending=True)),
    "ranges": lambda x, n: (torch.arange(5, -4, -2), torch.arange(0.5, 2, 0.25), torch.eye(3)),
    "one_hot": lambda x, n: (F.one_hot(n[3:7], 5), n.cumsum(0), (n > 0).cumsum(0), n[4:7].prod()),
    "promotion": lambda x, n: (n * 0.5, n + x, torch.where(n > 0, n, x), n[:7] ** 2, 1 - n),
    "halves": lambda x, n: (x.bfloat16() * 0.1, x.half() / 1e5, x[5].bfloat16().expand(999).sum()),
    "doubles": lambda x, n: (
        x.double() * 0.1,
        torch.where(n > 0, x.double(), 0.1),
        x.double() - 0.1,
    ),
    "bytes": lambda x, n: (n.byte() + 1, n.byte() > 100, n.byte().float(), n.char().abs()),
    "pooling": lambda x, n: (F.avg_pool2d(x[:7].view(1, 1, 7), 2, 1, 1, divisor_override=4),),
    "floors": lambda x, n: ((n.char() * 0 - 127) // 3, x[1] // x[6], x[3] // -x[6]),
    "long 16-bit sums": lambda x, n: (
        F.avg_pool2d((-x[1]).bfloat16().expand(1, 32, 32), 32),
        F.normalize((x[5] * 150).half().expand(1, 4)),
        x[:2].bfloat16().scatter_add(0, n[3].expand(1000), (x[3] * 2).bfloat16().expand(1000)),
    ),
    "integers from floats": lambda x, n: (
        torch.arange(0.5, 4, 1.5, dtype=torch.int64),
        x[3:6].half().sum(dtype=torch.int32),
    ),
    "rounding to 16 bits": lambda x, n: ((x * 1.001).bfloat16().float(), (x * 1e5).half().float()),
    "indices of infinities": lambda x, n: F.max_pool2d(
        (-x[6]).expand(2, 4, 4), 3, 2, 1, return_indices=True
    ),
    "constant operands": lambda x, n: (
        torch.zeros(6).xlogy(x[:6]),
        torch.tensor(0.0).heaviside(x[:6]),
        x.new_zeros(3).any((0,)),
        (x**0 * 0).sinc(),
    ),
    "numbers on either side": lambda x, n: (
        x.clamp_max(1),
        7 % n[4:],
        1 << n[3:7],
        torch.bitwise_and(6, n),
        torch.bitwise_right_shift(n, 1),
        torch.isin(n, 2),
    ),
    "rolls by a whole axis": lambda x, n: (x.roll(0), n.view(2, 4).roll((1, 4), (0, 1))),
    "empty": lambda x, n: (x[:0].sum(), torch.cat([x[:0], x]), x[5:2] * 2),
}


@pytest.mark.parametrize("name", EXACT)
def test_the_values_at_the_edges_are_atens(name):
    found = run(randhlo.torch.export(Function(EXACT[name]), (FLOATS, INTEGERS)), FLOATS, INTEGERS)
    expected = list(EXACT[name](FLOATS, INTEGERS))
    torch.testing.assert_close(found[:-1], expected, rtol=0, atol=0, equal_nan=True)


def test_an_infinite_gradient_stays_in_its_window():
    weights = torch.tensor([[[1.0, torch.inf], [2.0, 3.0]]])
    for pool in (lambda x: F.avg_pool2d(x, 2), lambda x: F.adaptive_avg_pool2d(x, 2)):
        model = Function(lambda x, pool=pool: pool(x) * weights, torch.ones(1, 4, 4))
        exported = randhlo.torch.export(model, (), torch.sum)
        assert torch.equal(run(exported)[1], step(model, (), torch.sum)[1])
        assert "dot" not in exported.text
