"""PyTorch models in training mode: as StableHLO, or on XLA through `torch.compile`."""

try:
    import torch  # noqa: F401
    import torch_mlir  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install randhlo[torch]", name=error.name) from None

from randhlo.torch._backend import backend
from randhlo.torch._export import export
from randhlo.torch._exported import Exported
from randhlo.torch._replay import replay

__all__ = ["Exported", "backend", "export", "replay"]
