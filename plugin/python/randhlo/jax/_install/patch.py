"""Replacements for parts of JAX that are not public.

Making a patch checks that JAX has the part, in the form that we know, and changes nothing. So an
unknown JAX is refused before the first one is applied.
"""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from jax.interpreters import xla

from randhlo._native import Error

Function: TypeAlias = Callable[..., Any]

_MLIR = "jax._src.interpreters.mlir"
_RANDOM = "jax._src.random.core"


@dataclasses.dataclass(frozen=True)
class Patch:
    table: dict[Any, Any]
    entry: Any
    stock: Any
    ours: Any

    def apply(self) -> None:
        self.table[self.entry] = self.ours

    def undo(self) -> None:
        self.table[self.entry] = self.stock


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
    """A part of JAX's lowering. With `fields`, it is a dataclass that has them."""
    found = find(f"{_MLIR}.{name}")
    for field in fields:
        require(field in getattr(found, "__dataclass_fields__", ()), f"{_MLIR}.{name}.{field}")
    return found


def require_parameters(function: Function, name: str, needed: str, optional: str = "") -> None:
    """An unknown parameter might change the law, and ours would ignore it."""
    parameters = inspect.signature(function).parameters.values()
    named = [it.name for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    own = [parameter for parameter in named if parameter not in optional.split()]
    require(own == needed.split(), f"{name} to take `{needed}`, not `{' '.join(named)}`")


def stock_lowering(primitive: Any, platform: str | None = None) -> Function:
    rule: Function = _tables(primitive, platform)[0][primitive].rule
    return rule


def lowerings(primitive: Any, rule: Function, platform: str | None = None) -> list[Patch]:
    """For one platform or for all. `rule` gets JAX's own as its first argument."""
    patches = []
    for table in _tables(primitive, platform):
        stock = table[primitive]
        ours = dataclasses.replace(stock, rule=functools.partial(rule, stock.rule))
        patches.append(Patch(table, primitive, stock, ours))
    return patches


def _tables(primitive: Any, platform: str | None) -> list[dict[Any, Any]]:
    """JAX has no public way to read a rule back."""
    common, specific = from_mlir("_lowerings"), from_mlir("_platform_specific_lowerings")
    tables = [specific.get(platform, {})] if platform else [common, *specific.values()]
    entry = from_mlir("LoweringRuleEntry", "rule")
    require(isinstance(tables[0].get(primitive), entry), f"a lowering rule for {primitive}")
    return [table for table in tables if primitive in table]


def always_lowered(primitive: Any) -> Patch:
    """Outside `jit`, JAX would compute the primitive without its lowering rule."""
    table = getattr(primitive, "__dict__", {})
    require("impl" in table, f"{primitive}.impl")
    return Patch(table, "impl", table["impl"], functools.partial(xla.apply_primitive, primitive))


def helper(name: str, wrap: Callable[[Function], Function], needed: str, optional: str) -> Patch:
    """For a private function behind `jax.random`. The public ones look it up on each call, so it
    does not matter how or when they were imported."""
    stock = find(f"{_RANDOM}.{name}")
    require_parameters(stock, f"{_RANDOM}.{name}", needed, optional)
    return Patch(vars(find(_RANDOM)), name, stock, wrap(stock))


def is_default(key: Any) -> bool:
    """Whether a key, or its type, is of JAX's default generator."""
    return str(key.dtype) == "key<fry>"


def is_static_on_cpu(context: Any) -> bool:
    """`jax.export` allows other platforms and symbolic sizes."""
    platforms = context.platforms or context.module_context.platforms
    return list(platforms) == ["cpu"] and not context.dim_var_values


def is_jit_of(function: str, /, name: str, jaxpr: Any, **_: Any) -> bool:
    """Whether a `jit` with these parameters is of jax.random's `function`. A user's may have that
    name too."""
    source = jax.random.bernoulli.__code__.co_filename
    return name == function and bool(jaxpr.jaxpr.debug_info.func_filename == source)


def partitions_by_itself() -> bool:
    """Under this experimental flag JAX splits each primitive by a rule, and ours has none."""
    return bool(getattr(jax.config, "jax_partitioning", False))
