"""Exports a program that `torch.export` has already traced."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from randhlo import Error
from randhlo._op import Target
from randhlo.torch._export import export


def export_program(program: ExportedProgram, target: Target, algorithm: str, check: bool) -> str:
    if program.example_inputs is None:
        raise Error("the program was saved without its example inputs")
    args, kwargs = program.example_inputs
    own = program.graph_signature.user_inputs
    traced = {it.name: it.meta["val"] for it in program.graph.find_nodes(op="placeholder")}
    dynamic: Any = torch.export.ShapesCollection()
    for example, name in zip(pytree.tree_leaves((args, kwargs)), own, strict=True):
        if isinstance(example, torch.Tensor):
            sizes = traced[name].shape
            dynamic[example] = [Dim.STATIC if isinstance(it, int) else Dim.DYNAMIC for it in sizes]
    model = program.module(check_guards=False)
    return export(
        model, args, None, dynamic, target, kwargs=kwargs, algorithm=algorithm, check=check
    ).text
