"""Makes JAX's discrete samplers compute in f32 when their parameter is a narrower float.

JAX draws its noise in the type of the probabilities or the logits. A bf16 uniform has only 128
values, so a rare outcome comes far too often or never. The results are integers, flags or counts,
whose type does not depend on the parameter's, so we can widen the parameter first.
"""

import functools
import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np

from randhlo.jax._install import patch
from randhlo.jax._install.patch import Function, Patch
from randhlo.jax._install.stand_in import applies_to


def patches() -> list[Patch]:
    """`categorical` is patched in `samplers`, since our rule takes narrow logits as they are."""
    with_wide_p = functools.partial(with_wide, "p")
    return [
        patch.helper("_bernoulli", with_wide_p, "key p shape mode", "out_sharding"),
        patch.helper("_geometric", with_wide_p, "key p shape dtype", "out_sharding"),
        *patch.public("choice", with_wide_p, "key a shape replace p axis mode"),
        *patch.public(
            "multinomial", functools.partial(with_wide, "n p"), "key n p shape dtype unroll"
        ),
    ]


@functools.cache
def with_wide(parameters: str, stock: Function) -> Function:
    """A function like `stock`, which first widens the arguments for these parameters."""
    names, chosen = list(inspect.signature(stock).parameters), parameters.split()
    places = [names.index(name) for name in chosen]

    @functools.wraps(stock, updated=())
    def sampler(*positional: Any, **keywords: Any) -> Any:
        if applies_to(positional[0] if positional else keywords.get("key")):
            positional = tuple(_wide(it) if i in places else it for i, it in enumerate(positional))
            keywords |= {name: _wide(keywords[name]) for name in chosen if name in keywords}
        return stock(*positional, **keywords)

    return sampler


def _wide(x: Any) -> Any:
    is_narrow = (
        hasattr(x, "dtype") and x.dtype.itemsize < 4 and jnp.issubdtype(x.dtype, np.floating)
    )
    return jnp.asarray(x, np.float32) if is_narrow else x
