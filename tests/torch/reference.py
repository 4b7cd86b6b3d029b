"""Runs a module on XLA, and eager PyTorch under the masks that a key stands for."""

import functools

import jax
import jax.extend
import torch
from jax._src.interpreters.mlir import refine_polymorphic_shapes
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

import randhlo

KEY = torch.tensor([[42, 0], [0, 0]], dtype=torch.int32)


@functools.lru_cache(maxsize=256)
def on_xla(text):
    client = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(1, 1)
    executable = client.compile_and_load(text, client.local_devices()[:1], options)

    def run(*tensors):
        with jax.enable_x64():
            arrays = [jax.dlpack.from_dlpack(it.detach().contiguous()) for it in tensors]
            return [
                torch.from_dlpack(it) for it in jax.block_until_ready(executable.execute(arrays))
            ]

    return run


def refined(text, *tensors):
    """The module for the sizes of these arguments."""
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(
            text.replace("func.func @main", "func.func private @inner").replace(
                "public @main", "private @inner"
            )
        )
        inner = ir.SymbolTable(module.operation)["inner"]
        types = [ir.Type.parse(f"tensor<{type_of(it)}>") for it in tensors]
        main = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
        with ir.InsertionPoint(main.add_entry_block()):
            operands = list(map(stablehlo.convert, inner.type.inputs, main.arguments))
            func.ReturnOp(func.CallOp(inner, operands).results)
        return str(refine_polymorphic_shapes(module))


def type_of(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    element = "i1" if name == "bool" else name.replace("float", "f").replace("int", "i")
    return "x".join([*map(str, tensor.shape), element])


def call(text, *tensors):
    return on_xla(refined(text, *tensors) if "?x" in text else text)(*tensors)


def run(exported, *inputs, key=KEY):
    return call(exported.text, *exported.state.values(), *inputs, key)


def rule(op, *operands, **attributes):
    return on_xla(randhlo.lower(op, *map(type_of, operands), **attributes))(*operands)


def next_key():
    """The key that the next call of a compiled graph will take."""
    with torch.random.fork_rng():
        return torch.randint(-(2**31), 2**31, (2, 2), dtype=torch.int32)


class SameMasks(torch.utils._python_dispatch.TorchDispatchMode):
    """Every dropout of eager PyTorch on the CPU fills its noise by `bernoulli_`."""

    def __init__(self, key, **attributes):
        super().__init__()
        self.key, self.attributes, self.masks = key, attributes, []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is not torch.ops.aten.bernoulli_.float:
            return op(*args, **(kwargs or {}))
        noise, kept = (*args, 0.5)[:2]
        attributes = {"drop_prob": 1 - kept, "mask": "bool", **self.attributes}
        _, mask, self.key = rule("Dropout", torch.ones(noise.shape), self.key, **attributes)
        self.masks.append(mask)
        return noise.copy_(mask)


def step(model, inputs, loss):
    """The loss, the gradients and the buffers."""
    model.zero_grad()
    value = loss(model(*inputs))
    value.backward()
    gradients = (torch.zeros_like(it) if it.grad is None else it.grad for it in model.parameters())
    return [value.detach(), *gradients, *model.buffers()]


def assert_close(found, expected, tolerance=1e-5):
    torch.testing.assert_close(
        list(found), list(expected), rtol=10 * tolerance, atol=tolerance / 10
    )
