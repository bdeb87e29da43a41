"""A researcher's own attack, named in a task file as `FILE.py:FUNCTION`."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.errors import BadInputError
from fedsense.wire.records import suggest
from fedsense_lab.attacks.base import Attack, Knowledge, Vector


class CustomAttack(Attack):
    function: Callable[..., Any]

    def forge(self, knowledge: Knowledge) -> Vector:
        own = knowledge.own()
        # Copies, so that the function cannot change what honest participants send.
        given = (own.copy(), knowledge.honest().copy(), knowledge.previous.copy())
        try:
            forged = np.asarray(self.function(*given, knowledge.rng), np.float32)
        except Exception as error:
            raise BadInputError(f"the attack's function failed: {error!r}") from error
        if forged.shape != own.shape:
            raise BadInputError(
                f"the attack's function returned shape {forged.shape}; an update's is {own.shape}"
            )
        return forged


def load_function(path: Path, name: str) -> Any:
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise BadInputError(f"cannot load the attack in {path}: {error}") from error
    functions = [key for key, value in defined.items() if callable(value)]
    if name not in functions:
        raise BadInputError(f"{path} has no function {name!r}{suggest(name, functions)}")
    return defined[name]
