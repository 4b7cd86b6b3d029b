"""Compares ATen's ops through torch-mlir with eager PyTorch. `python -m aten_sweep` writes the table
of those that are right, and test_table.py holds each entry to its samples."""
