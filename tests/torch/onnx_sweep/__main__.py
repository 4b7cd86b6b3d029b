"""Runs the samples whose verdicts are not cached yet, and then writes the table."""

import argparse

from onnx_sweep import cache, table
from onnx_sweep.sources import by_op

parser = argparse.ArgumentParser(prog="python -m onnx_sweep", description=__doc__)
parser.add_argument("ops", nargs="*", help="run these ops again, whatever is cached")
for op in parser.parse_args().ops:
    cache.forget(op)
cache.complete(list(by_op()))
table.write([it for op in by_op() for it in cache.verdicts(op)])
