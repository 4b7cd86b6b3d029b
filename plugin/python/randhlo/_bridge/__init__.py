"""The way from torch-mlir's Torch dialect to StableHLO, which PyTorch and ONNX models share.

Each op's location is a name that tells the user which op of theirs it came from.
"""
