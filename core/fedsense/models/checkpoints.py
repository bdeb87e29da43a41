"""The tensors in a PyTorch checkpoint, read without running any code that it names.

ultralytics pickles whole modules. Here each of their classes is replaced by one that only holds
attributes, and torch's restricted unpickler refuses everything else.
"""

import pickle
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedsense.errors import BadInputError

_MODULES_FROM = ("ultralytics.", "torch.nn.modules.")
_MOST_MODULES = 100_000
# torch keeps its list of allowed classes in a global.
_LOADING = threading.Lock()


class _Inert:
    """Takes the attributes of a pickled object, and does nothing with them."""


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """A state dict, or the averaged weights that a training run kept, or else its model."""
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if others := sorted(name for name in named if not name.startswith(_MODULES_FROM)):
            raise BadInputError(f"{path} is refused: loading it would run {others[0]}")
        with _LOADING, torch.serialization.safe_globals([(_Inert, name) for name in named]):
            found = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, ArithmeticError, AssertionError, AttributeError, EOFError,
            LookupError, OSError, RuntimeError, TypeError, ValueError) as error:  # fmt: skip
        reason = str(error).partition("\n")[0][:200]
        raise BadInputError(f"{path} is not a checkpoint that is safe to read: {reason}") from None
    if isinstance(found, dict):
        kept = (found.get(key) for key in ("ema", "model"))
        found = next((each for each in kept if isinstance(each, _Inert | dict)), found)
    entries = found.items() if isinstance(found, dict) else _state(found)
    tensors = {str(name): each.detach() for name, each in entries if isinstance(each, Tensor)}
    if not tensors:
        raise BadInputError(f"{path} holds no weights")
    return {name: it.float() if it.is_floating_point() else it for name, it in tensors.items()}


def _state(root: object) -> Iterator[tuple[str, Any]]:
    """Bounded, as a pickled module may contain itself."""
    waiting = [("", root)]
    for _ in range(_MOST_MODULES):
        if not waiting:
            return
        prefix, module = waiting.pop()
        for table in ("_parameters", "_buffers", "_modules"):
            entries = getattr(module, table, None)
            for name, each in entries.items() if isinstance(entries, dict) else ():
                if not isinstance(each, _Inert):
                    yield f"{prefix}{name}", each
                elif len(prefix) < 1000:
                    waiting.append((f"{prefix}{name}.", each))
