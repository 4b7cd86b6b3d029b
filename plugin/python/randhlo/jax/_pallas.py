"""mix32's dropout as JAX primitives, for a Pallas kernel, whose compilers take no StableHLO.

It follows docs/streams.md, and the tests hold it to the op. Every word is an int32, and no array is
sliced or joined, since the compilers support little else.
"""

import functools
import math
import operator
import sys
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import randhlo
from randhlo._native import Error
from randhlo.jax._call import is_array, is_jax_key

Word: TypeAlias = Any
# The low word and the high word of a 64-bit number.
Pair: TypeAlias = tuple[Word, Word]

# A run is a stretch of 2^24 words that share a key.
_RUN_BITS = 24
_SIGN = np.int32(-(2**31))


def is_in_kernel() -> bool:
    """JAX has no public way to ask this."""
    core = sys.modules.get("jax._src.pallas.core")
    try:
        return core is not None and core.axis_frame() is not None
    except AssertionError:
        return False


def dropout(
    key: Any, x: Any, rate: Any, *, whole: Any = None, origin: Any = None, **attrs: Any
) -> Array:
    """`key` may be a reference, and `origin` a tuple of scalars. A block may overhang the array that a
    kernel works on, so only the elements outside `whole` are NaN."""
    if other := attrs.keys() - {"algorithm", "mask", "broadcast_dims"}:
        raise Error(f"dropout: a Pallas kernel does not take `{min(other)}`")
    if is_array(rate) or (whole is None) != (origin is None):
        raise Error(
            "dropout: in a Pallas kernel `rate` is a number, and `whole` comes with `origin`"
        )
    randhlo.result_types("Dropout", x, drop_prob=rate, **attrs)
    whole, origin = (x.shape, [0] * x.ndim) if whole is None else (whole, origin)
    whole, origin = ([it] if np.isscalar(it) else it for it in (whole, origin))
    if not x.ndim == len(whole) == len(origin) > 0:
        raise Error(f"dropout: `whole` and `origin` must have the {x.ndim} axes of x, one at least")
    if max(whole) > 2**31:
        raise Error(f"dropout: in a Pallas kernel an axis of `whole` is at most 2^31, got {whole}")
    if x.shape[-1] > 1 << _RUN_BITS:
        raise Error(f"dropout: in a Pallas kernel a row of x is at most 2^24 long, got {x.shape}")
    shared = {axis % x.ndim for axis in np.ravel(attrs.get("broadcast_dims", ())).tolist()}
    starts = [0 if axis in shared else origin[axis] for axis in range(x.ndim)]
    words = _words(
        _state(key),
        [1 if axis in shared else size for axis, size in enumerate(x.shape)],
        [1 if axis in shared else size for axis, size in enumerate(whole)],
        starts,
    )
    p = np.float32(rate)
    keep = ~_is_below(words, _word(math.ceil(float(p) * 2**32))) & bool(p < 1)
    real = jnp.promote_types(x.dtype, np.float32)
    scale = 1 / (1 - p.astype(real)) if p < 1 else 0
    y = jnp.where(keep, x.astype(real) * scale, 0)
    for axis, (start, size) in enumerate(zip(origin, whole, strict=True)):
        place = _places(x.shape, axis, start)
        y = jnp.where((place >= 0) & (place <= size - 1), y, np.nan)
    return y.astype(x.dtype)


def _state(key: Any) -> list[Word]:
    """The key's four words. A JAX key of two has a counter of 0."""
    key = jax.random.key_data(key) if isinstance(key, Array) and is_jax_key(key) else key
    if (np.dtype(key.dtype).name, key.shape) not in (
        ("uint32", (2,)),
        ("uint32", (4,)),
        ("int32", (2, 2)),
    ):
        raise Error(
            f"dropout: a Pallas kernel takes a key's 32-bit words, got {key.dtype}{list(key.shape)}"
        )

    def word(index: tuple[int, ...]) -> Word:
        if not isinstance(key, Array):
            return key[index].astype(np.int32)
        matches = (_places(key.shape, axis, 0) == it for axis, it in enumerate(index))
        return jnp.where(functools.reduce(operator.and_, matches), key.astype(np.int32), 0).sum(
            dtype=np.int32
        )

    words = list(map(word, np.ndindex(key.shape)))
    return [*words, *[jnp.int32(0)] * (4 - len(words))]


def _words(state: list[Word], shape: list[int], whole: list[int], origin: list[Any]) -> Word:
    """A row of a block lies in at most two runs, so it finds both keys and each element picks one."""
    start: Pair = jnp.int32(0), jnp.int32(0)
    for axis, first in enumerate(origin):
        place = _places((*shape[:-1], 1), axis, first)
        start = _sum(start, _product(place, math.prod(whole[axis + 1 :])))
    offset = _places(tuple(shape), len(shape) - 1, 0)
    if math.prod(whole) <= 1 << _RUN_BITS:
        a, b = _run_key(state, jnp.int32(0))
    else:
        run = start[1] << (32 - _RUN_BITS) | _shifted(start[0], _RUN_BITS)
        is_next = (start[0] & ((1 << _RUN_BITS) - 1)) + offset >= 1 << _RUN_BITS
        own, following = _run_key(state, run), _run_key(state, run + 1)
        a, b = (jnp.where(is_next, *words) for words in zip(following, own, strict=True))
    inner = _mix(start[0] + offset + a)
    return _mix(inner ^ b) + inner


def _mix(x: Word) -> Word:
    x = (x ^ _shifted(x, 16)) * _word(0x21F0AAAD)
    x = (x ^ _shifted(x, 15)) * _word(0x735A2D97)
    return x ^ _shifted(x, 15)


def _run_key(state: list[Word], run: Word) -> Pair:
    """ThreeFry's block at the key's counter plus `run`."""
    schedule = state[0], state[1], state[0] ^ state[1] ^ _word(0x1BD11BDA)
    a, b = _sum((state[2], state[3]), (run, 0))
    a, b = a + state[0], b + state[1]
    for group in range(1, 6):
        for distance in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = (b << distance | _shifted(b, 32 - distance)) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return a, b


def _sum(a: Pair, b: Pair) -> Pair:
    low = a[0] + b[0]
    return low, a[1] + b[1] + _is_below(low, b[0]).astype(np.int32)


def _product(word: Word, factor: int) -> Pair:
    """It multiplies halves of words, whose products a word holds."""
    halves, (low, high) = (
        (word & 0xFFFF, _shifted(word, 16)),
        (factor & 0xFFFF, factor >> 16 & 0xFFFF),
    )
    product = halves[0] * low, halves[1] * high + word * _word(factor >> 32)
    for middle in halves[0] * high, halves[1] * low:
        product = _sum(product, (middle << 16, _shifted(middle, 16)))
    return product


def _places(shape: tuple[int, ...], axis: int, start: Any) -> Word:
    return lax.broadcasted_iota(np.int32, shape, axis) + jnp.int32(start)


def _is_below(a: Word, b: Word) -> Array:
    """Compares words as unsigned numbers."""
    return jnp.less(a ^ _SIGN, b ^ _SIGN)


def _shifted(x: Word, distance: int) -> Word:
    return lax.shift_right_logical(x, jnp.full_like(x, distance))


def _word(number: int) -> np.int32:
    return np.uint32(number % 2**32).view(np.int32)
