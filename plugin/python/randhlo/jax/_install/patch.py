"""Replacements for parts of JAX that are not public.

Making a patch changes nothing. It only checks that JAX has the part, in the form that we know. So
we refuse an unknown version of JAX before we apply the first patch.
"""

import dataclasses
import functools
import inspect
import operator
import pkgutil
import threading
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import jax

from randhlo._native import Error

Function: TypeAlias = Callable[..., Any]
Wrap: TypeAlias = Callable[[Function], Function]

RANDOM = "jax._src.random.core"
_MLIR = "jax._src.interpreters.mlir"


@dataclasses.dataclass(frozen=True)
class Patch:
    write: Callable[[Any], None]
    stock: Any
    ours: Any


class SharedPatches:
    """A context manager that keeps some patches applied while any thread is inside it."""

    def __init__(self, make: Callable[[], list[Patch]]) -> None:
        self._make = make
        self._patches: list[Patch] = []
        self._users = 0
        self._lock = threading.RLock()

    def prepare(self) -> None:
        """Makes the patches, and so checks JAX, unless they are already applied."""
        with self._lock:
            if not self._users:
                self._patches = self._make()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                for patch in self._patches:
                    patch.write(patch.ours)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for patch in reversed(self._patches):
                    patch.write(patch.stock)


def require(holds: object, need: str) -> None:
    if not holds:
        error = Error(
            f"install() does not know JAX {jax.__version__}: it needs {need}. Upgrade randhlo, or "
            "call the functions of randhlo.jax, which work without it"
        )
        error.kind = "unsupported"
        raise error


def find(path: str) -> Any:
    try:
        found = pkgutil.resolve_name(path)
    except (AttributeError, ImportError):
        found = None
    require(found is not None, path)
    return found


def primitive(name: str) -> Any:
    return find(f"jax.extend.core.primitives.{name}_p")


def from_mlir(name: str, *fields: str) -> Any:
    """Finds a part of JAX's lowering. With `fields`, it must be a dataclass that has them."""
    found = find(f"{_MLIR}.{name}")
    for field in fields:
        require(field in getattr(found, "__dataclass_fields__", ()), f"{_MLIR}.{name}.{field}")
    return found


def require_parameters(function: Function, name: str, needed: str, optional: str = "") -> None:
    """An unknown parameter might change the distribution, and our sampler would ignore it."""
    parameters = inspect.signature(function).parameters.values()
    named = [it.name for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    own = [parameter for parameter in named if parameter not in optional.split()]
    require(own == needed.split(), f"{name} to take `{needed}`, not `{' '.join(named)}`")


def stock_lowering(primitive: Any, platform: str | None = None) -> Function:
    rule: Function = _tables(primitive, platform)[0][primitive].rule
    return rule


def lowerings(primitive: Any, rule: Function, platform: str | None = None) -> list[Patch]:
    """Replaces the rule of one platform, or of all. `rule` gets JAX's as its first argument."""
    patches = []
    for table in _tables(primitive, platform):
        stock = table[primitive]
        ours = dataclasses.replace(stock, rule=functools.partial(rule, stock.rule))
        patches.append(Patch(functools.partial(operator.setitem, table, primitive), stock, ours))
    return patches


def _tables(primitive: Any, platform: str | None) -> list[dict[Any, Any]]:
    """The tables that hold the primitive's rules. JAX has no public way to read a rule back."""
    common, specific = from_mlir("_lowerings"), from_mlir("_platform_specific_lowerings")
    tables = [specific.get(platform, {})] if platform else [common, *specific.values()]
    entry = from_mlir("LoweringRuleEntry", "rule")
    require(isinstance(tables[0].get(primitive), entry), f"a lowering rule for {primitive}")
    return [table for table in tables if primitive in table]


def attribute(owner: Any, name: str, ours: Any) -> Patch:
    return Patch(functools.partial(setattr, owner, name), getattr(owner, name, None), ours)


def helper(name: str, wrap: Wrap, needed: str, optional: str = "", module: str = RANDOM) -> Patch:
    """Replaces a private function behind `jax.random`. The public functions look it up on each
    call, so it does not matter how or when a user imported them."""
    stock = find(f"{module}.{name}")
    require_parameters(stock, f"{module}.{name}", needed, optional)
    return attribute(find(module), name, wrap(stock))


def public(name: str, wrap: Wrap, needed: str, optional: str = "") -> list[Patch]:
    """Replaces a function of `jax.random` that does its work without a helper.

    A user may have imported the function by name, so we keep the object and replace its code.
    """
    function = find(f"jax.random.{name}")
    is_plain = inspect.isfunction(function) and not function.__closure__
    require(is_plain, f"jax.random.{name} to be a plain function")
    require_parameters(function, f"jax.random.{name}", needed, optional)
    stock = _copy(function)
    defaults = {**(function.__kwdefaults__ or {}), "_ours": wrap(stock)}
    return [
        attribute(function, "__signature__", inspect.signature(function)),
        attribute(function, "__kwdefaults__", defaults),
        attribute(function, "__code__", _forward.__code__),
    ]


def _forward(*positional: Any, _ours: Function, **keywords: Any) -> Any:
    return _ours(*positional, **keywords)


@functools.cache
def _copy(function: Any) -> Function:
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def is_default(key: Any) -> bool:
    """Whether a key, or its type, belongs to ThreeFry, which is JAX's default generator."""
    dtype = str(getattr(key, "dtype", None))
    if dtype == "uint32":
        return bool(jax.config.jax_default_prng_impl == "threefry2x32")
    return dtype == "key<fry>"


def sampler_name(name: str, jaxpr: Any, **_: Any) -> str | None:
    """The name of a `jit` with these parameters, if its function is one of jax.random's."""
    source = jax.random.bernoulli.__code__.co_filename
    return name if jaxpr.jaxpr.debug_info.func_filename == source else None


def partitions_by_itself() -> bool:
    """Under this experimental flag JAX partitions each primitive by a rule, and ours has none."""
    return bool(getattr(jax.config, "jax_partitioning", False))
