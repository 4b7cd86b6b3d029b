"""ONNX models, with their random ops and Dropout's training mode, as StableHLO."""

try:
    import onnx  # noqa: F401
    import torch_mlir  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install randhlo[onnx]", name=error.name) from None

from randhlo.onnx._export import export

__all__ = ["export"]
