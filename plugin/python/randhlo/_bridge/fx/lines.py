"""Which line of the user's code a traced op came from."""

import inspect
import random
import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx import traceback as fx_traceback
from torch.overrides import TorchFunctionMode

_LIBRARIES = (
    *(f"{Path(it).parent}/" for it in (torch.__file__, Path(__file__).parents[1])),
    random.__file__,
    "<frozen",
    "<eval_with_key",
)
_FRAME = re.compile(r'File "(.+)", line (\d+)')


def line_in(stack_trace: str | None) -> str:
    """The innermost line outside PyTorch and randhlo, or else the innermost."""
    frames = _FRAME.findall(stack_trace or "")
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARIES)] or frames
    return ":".join(own[-1]) if own else "an unknown line"


def current_line() -> str:
    """The line of the op that is being traced, or else the line that is running."""
    traced = fx_traceback.get_current_meta().get("stack_trace")
    return line_in(traced or "".join(traceback.format_stack()))


class RecordLines(TorchFunctionMode):
    """Gives each traced op its line, as Dynamo does for `torch.compile`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            if frame.f_globals.get("__name__", "torch").partition(".")[0] not in (
                "torch",
                "randhlo",
            ):
                fx_traceback.set_stack_trace([f'File "{frame.f_code.co_filename}", line {line}\n'])
                break
        return func(*args, **(kwargs or {}))
