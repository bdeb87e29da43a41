"""What a task learns: its kind and its architecture, bound to its schema."""

import threading
from functools import cache

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fedsense.data.features import are_greyscale_images
from fedsense.errors import BadInputError
from fedsense.kinds import KINDS
from fedsense.limits import LIMITS
from fedsense.models import MODELS, Dimensions
from fedsense.models.heads import head_of
from fedsense.models.network import Network, state_by_section
from fedsense.spec.published import Schema
from fedsense.spec.settings import TaskSettings
from fedsense.threads import keep_freed_memory
from fedsense.training.memory import bounded_outputs
from fedsense.training.trainers import TRAINERS
from fedsense.wire.layout import CLAIM, Layer
from fedsense.wire.model import Model

# Modules draw their first weights from torch's one global generator.
_BUILDING = threading.Lock()


@cache
def _ready_this_process() -> None:
    """Float sums depend on their split over threads, and BLAS threads spin on a busy machine."""
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    keep_freed_memory()


class Problem:
    def __init__(
        self, settings: TaskSettings, schema: Schema, rules_version: int | None = None
    ) -> None:
        """Without a version of the rules, it has the trainers that a new task gets."""
        self.trainers = TRAINERS.at(rules_version) if rules_version else TRAINERS
        self.settings = settings
        self.schema = schema
        self.kind = KINDS.member(settings.kind)(settings, schema)
        self.architecture = MODELS.build(settings.model.type, settings.model.options)
        self._dimensions = Dimensions(
            *schema.shape, outputs=self.kind.outputs, images=are_greyscale_images(settings.data)
        )
        # On the meta device, so that a model past the limit is refused before it takes memory.
        with _BUILDING, torch.device("meta"):
            module = self.architecture.build(self._dimensions)
        # Sharing is a setting with three values, and not a family of methods.
        self._head = None if settings.sharing == "all" else head_of(self.architecture, module)
        state = state_by_section(module, self._head)
        self.sizes = {
            section: sum(tensor.numel() for tensor in tensors.values())
            for section, tensors in state.items()
        }
        if self.trainers.member(settings.trainer.name).claims:
            self.sizes[CLAIM] = 1
        LIMITS.enforce("parameters", sum(self.sizes.values()), "the model")

    def network(self, seed: int = 0, device: torch.device | str = "cpu") -> Network:
        _ready_this_process()
        with _BUILDING, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = self.architecture.build(self._dimensions)
            return Network(module, device, self._head, frozen=self.settings.sharing == "head")

    def class_layer(self) -> Layer | None:
        """A single-label classifier's last layer, if that has a row for each class."""
        last = self.network().layers()[-1:] if self.kind.single_label else []
        return next((layer for layer in last if layer.rows == self.kind.outputs), None)

    def initial_model(self, seed: int) -> Model:
        network = self.network(seed)
        blank = {name: np.zeros(size, np.float32) for name, size in self.sizes.items()}
        model = Model.from_floats(blank | network.floats())
        # A plug-in's wrong shape could broadcast against the targets, and train on nonsense.
        with torch.no_grad(), bounded_outputs(network.module):
            shape = list(network.module.eval()(torch.zeros(2, *self.schema.shape)).shape)
        if shape != [2, self.kind.outputs]:
            raise BadInputError(
                f"the model {self.settings.model.type!r} puts out the shape {shape} for two "
                f"examples, where [2, {self.kind.outputs}] is needed"
            )
        return model
