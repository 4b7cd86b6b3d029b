"""Calls that the OpInfo samples lack. Each is recorded op by op, forward and backward."""

import functools

import torch
import torch.nn.functional as F
from torch import nn

aten = torch.ops.aten


def x(*shape):
    return (3 * torch.randn(shape)).requires_grad_()


def plain(*shape):
    return 3 * torch.randn(shape)


def ones(*shape):
    return torch.ones(shape, requires_grad=True)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int64)


def batch_norm(shape, training):
    statistics = plain(shape[1]), plain(shape[1]).abs()
    scales = plain(shape[1]), plain(shape[1])
    aten._native_batch_norm_legit_functional(
        plain(*shape), *scales, *statistics, training, 0.1, 1e-5
    )


def fused_layer(norm_first, mask, mask_type):
    layer = nn.TransformerEncoderLayer(8, 2, 6).requires_grad_(False)
    attention = [8, 2, *layer.self_attn.parameters()]
    rest = (
        it
        for name in ("norm1", "norm2", "linear1", "linear2")
        for it in getattr(layer, name).parameters()
    )
    tokens = plain(2, 4, 8)
    aten._native_multi_head_attention(
        tokens, tokens, tokens, *attention, mask, True, norm_first, mask_type
    )
    aten._transformer_encoder_layer_fwd(
        tokens, *attention, norm_first, norm_first, 1e-5, *rest, mask, mask_type
    )


ROWS, COLUMNS = torch.tensor([2, -1, 0]), torch.tensor([[1], [-2]])
AHEAD, PADDING = torch.ones(4, 4, dtype=bool).triu(1), torch.arange(4) >= torch.tensor([[2], [3]])
COMPARISONS = [aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge]
ARITHMETIC = [aten.add, aten.sub, aten.mul, aten.div, aten.fmod, aten.remainder, aten.rsub]
BITWISE = [aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor]
SHIFTS = [aten.__lshift__, aten.__rshift__]
NAMED_SHIFTS = [aten.bitwise_left_shift, aten.bitwise_right_shift]

# Ops that only a trace has, such as those that stand for a write, and overloads for numbers.
ORDINARY = [
    *(lambda op=op: op.Scalar(plain(3, 4), 2) for op in (*COMPARISONS, *ARITHMETIC)),
    *(lambda op=op: op.Scalar(plain(3, 4).long(), 2) for op in (*BITWISE, *SHIFTS)),
    *(lambda op=op: op.Tensor(plain(3, 4).long(), zeros(4) + 2) for op in SHIFTS),
    lambda: aten.div.Scalar_mode(plain(3, 4), 2, rounding_mode="floor"),
    lambda: aten.div.Scalar_mode(plain(3, 4), 2, rounding_mode="trunc"),
    lambda: [x(3, 4) ** 2, x(3, 4) ** 3, x(5).abs() ** 0.5, x(5).abs() ** -0.5, 2 ** x(3, 4)],
    lambda: [aten.copy(plain(3, 4), it) for it in (plain(3, 4), plain(4), plain(3, 1).long())],
    lambda: [aten.fill(plain(3, 4), 2), aten.fill(plain(3, 4), plain()), aten.zero(plain(3, 4))],
    lambda: [aten.lift_fresh_copy(plain(3, 4)), aten.lift_fresh(plain(3, 4)), aten.alias(plain(3))],
    lambda: [aten._unsafe_view(plain(3, 4), [3, 2, 2]), aten.detach(plain(3, 4))],
    lambda: [aten.index_put(plain(3, 4, 5), it, plain()) for it in ([ROWS], [plain(3, 4) > 0])],
    lambda: aten.index_put(plain(3, 4, 5), [None, ROWS], plain(5)),
    lambda: aten._unsafe_index_put(plain(3, 4, 5), [None, ROWS], plain(3, 3, 5), True),
    lambda: [x(3, 4, 5)[ROWS], x(3, 4, 5)[:, ROWS, COLUMNS], x(3, 4, 5)[ROWS, :, COLUMNS]],
    lambda: aten.slice_scatter(plain(3, 4, 5), plain(3, 4, 3), 2, -3, 2**63 - 1),
    lambda: [F.embedding(ROWS.abs().int(), x(4, 3)), x(4, 3).index_select(0, ROWS.abs().int())],
    *(
        functools.partial(batch_norm, it, on)
        for it in ((4, 3), (2, 3, 4, 5))
        for on in (False, True)
    ),
    lambda: [fused_layer(False, None, None), fused_layer(True, AHEAD, 0)],
    lambda: fused_layer(False, PADDING, 1),
    lambda: [
        torch._weight_norm(x(4, 3, 2), x(*it), dim) for it, dim in (((4, 1, 1), 0), ((1, 1, 2), 2))
    ],
    lambda: [F.scaled_dot_product_attention(*[x(2, 2, 4, 3)] * 3, attn_mask=AHEAD.T)],
    lambda: aten._safe_softmax(plain(3, 4), -1),
    lambda: [torch.polar(x(3, 4), x(3, 4)), torch.view_as_real(torch.view_as_complex(x(3, 4, 2)))],
    *(lambda op=op: op.Scalar_Tensor(5, zeros(4) + 2) for op in (*BITWISE, *NAMED_SHIFTS)),
    *(lambda op=op: op.Tensor_Scalar(plain(3, 4).long(), 2) for op in NAMED_SHIFTS),
    lambda: [aten.clamp_max(plain(3, 4), it) for it in (3, 0.1, -2.5)],
    lambda: [aten.remainder.Scalar_Tensor(it, plain(3, 4)) for it in (7, -7, 0.1)],
    lambda: [aten.xlogy.Scalar_Self(it, plain(3, 4)) for it in (0, 0.1)],
    lambda: [aten.xlogy.Scalar_Other(plain(3, 4), it) for it in (0, 0.1)],
    lambda: [aten.isin.Tensor_Scalar(plain(3, 4).round(), 1, invert=it) for it in (False, True)],
]

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16]
DTYPES += [torch.int64, torch.int8, torch.uint8, torch.bool, torch.complex64]

# Every one of these runs: sums too long for 16 bits, and arguments on which a lowering was wrong.
HARD = [
    lambda: [op(ones(2, 3000), 1) for op in (torch.sum, torch.mean, torch.cumsum, torch.nansum)],
    lambda: [op(ones(3000) * 30) for op in (torch.sum, torch.mean, torch.linalg.vector_norm)],
    lambda: [op(x(2, 3000), 1) for op in (torch.var, torch.std, torch.logsumexp, torch.var_mean)],
    lambda: [op(ones(2, 3000), 1) for op in (torch.softmax, torch.log_softmax)],
    lambda: F.normalize(ones(1, 4) * 300),
    lambda: [plain(3, 4).sum(dtype=torch.int32), plain(3, 4).cumsum(1, dtype=torch.int32)],
    lambda: [plain(3, 4).sum(0, dtype=torch.int32), plain(3, 4).prod(0, dtype=torch.int32)],
    lambda: [ones(2, 3000) @ ones(3000, 2), ones(2, 2, 3000) @ ones(2, 3000, 2)],
    lambda: [ones(3000) @ ones(3000), F.linear(ones(2, 3000), ones(2, 3000), ones(2))],
    lambda: F.conv1d(ones(1, 2, 3000), ones(1, 2, 1500), ones(1)),
    lambda: [F.avg_pool2d(ones(1, 1, 64, 64), 32), F.adaptive_avg_pool2d(ones(1, 1, 64, 64), 2)],
    lambda: F.avg_pool2d(x(2, 4, 7, 6), (2, 3), 2, 1, True, False),
    lambda: [F.max_pool2d(x(2, 3, 7, 6), 3, 2, 1, ceil_mode=it) for it in (False, True)],
    lambda: F.conv_transpose2d(x(2, 4, 7, 6), x(4, 3, 3, 2), None, 2, 1, (1, 0), 2),
    lambda: [F.layer_norm(x(2, 3000), [3000]), F.group_norm(x(2, 2, 3000), 1)],
    lambda: F.batch_norm(x(3000, 2), None, None, x(2), x(2), True),
    lambda: ones(2).scatter_add(0, zeros(3000), ones(3000)),
    lambda: ones(2).index_add(0, zeros(3000), ones(3000)),
    lambda: ones(2).index_put((zeros(3000),), ones(3000), True),
    lambda: F.embedding(zeros(3000), ones(2, 2)),
    lambda: [F.nll_loss(ones(3000, 2), zeros(3000)), F.mse_loss(x(3000), x(3000))],
    lambda: [torch.arange(0.5, 4, 1.5), torch.arange(5, -4, -2), torch.arange(3000.0)],
    lambda: [torch.arange(2**40, 2**40 + 3), torch.linspace(-3, 100, 7), torch.eye(3)],
    lambda: [torch.full((2, 3), it) for it in (0.1, -torch.inf, 2**40 + 1)],
    lambda: [aten._to_copy(plain(3, 4).abs(), dtype=it) for it in DTYPES],
    lambda: [x(8)[5:2], torch.cat([x(0), x(2, 3)]), torch.cat([x(2, 3), zeros(2, 3) > 0])],
    lambda: [x(0, 3).sum(0), x(2, 0) @ x(0, 3), F.pad(x(3, 4), (1, -1, 0, 2), value=0.1)],
    lambda: [torch.linspace(0.4, 1.9, 3), torch.logspace(4.3, 4, 2, 2.0)],
]


def convolution(stride, groups):
    x, weight = torch.randn(11, 4, 7, 6), torch.randn(6, 4 // groups, 3, 2)
    dy = torch.randn(11, 6, 6 // stride + 1, 6 // stride + 1)
    window = [stride] * 2, [1, 1], [1, 1], False, [0, 0], groups
    aten.convolution(x, weight, torch.randn(6), *window)
    aten.convolution_backward(dy, x, weight, [6], *window, [True] * 3)


def group_norm(channels, inner):
    x, weight, sizes = (
        torch.randn(11, channels, inner),
        torch.randn(channels),
        (11, channels, inner),
    )
    y, *statistics = aten.native_group_norm(x, weight, weight, *sizes, 2, 1e-5)
    aten.native_group_norm_backward(y, x, *statistics, weight, *sizes, 2, [True] * 3)


# These run first. Their batch is unlike their other sizes, so it can be dynamic alone.
BATCHED = [
    lambda: [convolution(*it) for it in ((1, 1), (2, 2), (2, 1))],
    lambda: [aten.split(torch.randn(11, 4, 6), it, -1) for it in (2, 3, 4)],
    lambda: [aten.unsafe_split(torch.randn(11, 4, 6), it, -1) for it in (2, 3, 4)],
    lambda: [aten.split_with_sizes(torch.randn(11, 6), [it, 6 - it], 1) for it in (1, 2, 3)],
    lambda: [aten.unbind(torch.randn(11, 2, 3), it) for it in (1, 2, -1)],
    lambda: aten.expand(torch.randn(11, 1, 3), [11, 4, 3]),
    lambda: aten._unsafe_view(torch.randn(11, 4, 3), [11, 12]),
    lambda: aten.slice_backward(torch.randn(11, 3), [11, 5], 1, 1, 4, 1),
    lambda: aten.nll_loss_backward(
        torch.randn(()), torch.randn(11, 3), torch.randint(3, (11,)), None, 1, -100, torch.rand(())
    ),
    lambda: [group_norm(*it) for it in ((4, 3), (6, 5))],
]
