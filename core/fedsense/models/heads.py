"""Which of a module's tensors are its head. The rest are its backbone."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from torch import nn

from fedsense.errors import BadInputError


@runtime_checkable
class NamesItsHead(Protocol):
    """An architecture whose head is not simply its last layer."""

    def head(self, module: nn.Module) -> Sequence[str]:
        """The names of the submodules, or tensors, that make up the head."""
        ...


def head_of(architecture: object, module: nn.Module) -> frozenset[str]:
    """Names of tensors. By default, those of the last layer declared that has parameters."""
    parameters = [name for name, _ in module.named_parameters()]
    if isinstance(architecture, NamesItsHead):
        parts = architecture.head(module)
    else:
        parts = [name.rpartition(".")[0] for name in parameters[-1:]]
    prefixes = tuple(f"{part}." if part else "" for part in parts)
    head = frozenset(name for name in module.state_dict() if f"{name}.".startswith(prefixes))
    if head.isdisjoint(parameters):
        raise BadInputError(f"the model's head, {list(parts)}, has no parameters")
    return head
