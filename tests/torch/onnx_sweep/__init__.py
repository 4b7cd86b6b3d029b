"""Finds the uses of ONNX's ops that we lower correctly, and writes the table of them.

Run it from `tests/torch`, with `python -m onnx_sweep`.
"""
