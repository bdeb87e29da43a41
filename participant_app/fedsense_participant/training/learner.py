"""Training on its owner's terms: it shows its progress, can be stopped, and fits the machine."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.kinds.dataset import Dataset
from fedsense.learner import Learner
from fedsense.limits import LIMITS
from fedsense.models.network import Network
from fedsense.spec.published import Spec
from fedsense.topologies import topology_of
from fedsense.training.evidence import has_sizes
from fedsense.training.memory import bounded_outputs
from fedsense.training.problem import Problem

# For each parameter: the model in several forms, its gradient and the optimiser's two moments.
_BYTES_PER_PARAMETER = 40
# For each value that a layer puts out: its gradient, and a recurrent layer's gates.
_BYTES_PER_OUTPUT = 32


class MonitoredLearner(Learner):
    """`on_step` hears the share that is done before each step, and may raise to stop."""

    def __init__(
        self,
        spec: Spec,
        examples: Examples,
        address: str,
        on_step: Callable[[float], None],
        counted: int | None = None,
    ) -> None:
        checked_problem(spec)
        super().__init__(spec, examples, address, counted)
        topology_of(spec).equip(self)
        self.on_step = on_step

    def use(self, examples: Examples) -> None:
        super().use(examples)
        check_memory(self.problem, self.network, self.dataset)


def check_memory(problem: Problem, network: Network, dataset: Dataset) -> None:
    each = bytes_per_example(network, dataset.inputs(slice(1)))
    needed = min(problem.settings.train.batch_size, len(dataset)) * each
    needed += _BYTES_PER_PARAMETER * sum(problem.sizes.values())
    LIMITS.enforce("training_bytes", needed, "the memory that this task's training takes")


def checked_problem(spec: Spec) -> Problem:
    problem = Problem(spec.settings, spec.data_schema, spec.rules_version)
    if not has_sizes(problem, spec.sizes):
        raise BadInputError("the task's model is not of the size that its spec declares")
    # The floor goes by the widths that the spec states, as publishing wrote them out.
    stated = spec.settings.model
    if stated.completed_by(problem.architecture).options.get("hidden") != stated.options.get(
        "hidden"
    ):
        raise BadInputError("the task's spec does not state the widths of its model in full")
    return problem


@torch.no_grad()
def bytes_per_example(network: Network, example: Tensor) -> int:
    """An upper estimate, from what each layer puts out for one example."""
    values = [example.numel()]

    def count(layer: nn.Module, inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
        values.append((output[0] if isinstance(output, tuple) else output).numel())

    hooks = [layer.register_forward_hook(count) for layer in network.module.modules()]
    network.module.eval()
    with bounded_outputs(network.module):
        network.run(example)
    for hook in hooks:
        hook.remove()
    return _BYTES_PER_OUTPUT * sum(values)
