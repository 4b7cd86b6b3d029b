"""jax.random's own ThreeFry, through the rule ThreeFry2x32."""

import jax
from jax.extend.mlir import ir
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

from randhlo._op import Op
from randhlo.jax._module import emit_call

_CIPHER = Op("ThreeFry2x32", (), "fused")
# JAX has no public way to read a rule back.
_CPU_RULES = mlir._platform_specific_lowerings["cpu"]
_STOCK = _CPU_RULES[threefry2x32_p]


def install() -> None:
    """Makes `jax.random`, and so Flax, faster on CPU. Every value stays the same.

    Functions that were compiled before are compiled again on their next call.
    """
    _use(_lower, inline=True)


def uninstall() -> None:
    """Undoes `install`."""
    _use(_STOCK.rule, inline=_STOCK.inline)


def _use(rule: mlir.LoweringRule, inline: bool) -> None:
    if _CPU_RULES[threefry2x32_p].rule is not rule:
        mlir.register_lowering(threefry2x32_p, rule, platform="cpu", inline=inline)
        jax.clear_caches()


def _lower(context: mlir.LoweringRuleContext, *words: ir.Value) -> object:
    # `jax.export` may have symbolic sizes, which the rules do not take.
    if not all(isinstance(size, int) for size in context.avals_out[0].shape):
        return _STOCK.rule(context, *words)
    return emit_call(context, *words, op=_CIPHER)
