"""From a task's spec to the methods that its rounds run with."""

from fedsense.codecs import CODECS
from fedsense.privacy.modes import mode_of
from fedsense.privacy.secure_aggregation import MaskedUploads
from fedsense.round.filter import defence_filter
from fedsense.round.layers import ModelLayers
from fedsense.round.methods import Methods
from fedsense.rules.payout import PAYOUTS
from fedsense.rules.selection import SELECTORS
from fedsense.spec.needs import Need
from fedsense.spec.published import TaskDefinition
from fedsense.task.compatibility import check_compatibility
from fedsense.topologies import topology_of
from fedsense.training.trainers import TRAINERS


def load_methods(definition: TaskDefinition) -> Methods:
    """Publisher, participant and auditor all load a task here, so all refuse the same ones."""
    settings, mode = definition.settings, mode_of(definition)
    uploads = topology_of(definition).uploads(definition)
    # A task file turns this protocol on with a switch, and the others through its topology.
    if settings.privacy.secure_aggregation:
        uploads = MaskedUploads(definition)
    methods = Methods(
        definition=definition,
        selector=definition.method(SELECTORS),
        trainer=definition.method(TRAINERS),
        codec=definition.method(CODECS),
        uploads=uploads,
        filter=mode.wrap(uploads.wrap(defence_filter(definition)), settings),
        payout=definition.method(PAYOUTS),
        layers=ModelLayers(definition),
        publishes_timings=Need.TIMINGS not in mode.rules_out,
        reward=settings.reward,
        min_updates=settings.min_updates,
    )
    check_compatibility(methods)
    return methods
