"""From a task's spec to the methods that its rounds run with."""

from fedsense.codecs import CODECS
from fedsense.privacy.modes import mode_of
from fedsense.round.filter import defence_filter
from fedsense.round.layers import ModelLayers
from fedsense.round.methods import Methods
from fedsense.rules.payout import PAYOUTS
from fedsense.rules.selection import SELECTORS
from fedsense.spec.needs import Need
from fedsense.spec.published import TaskDefinition
from fedsense.task.compatibility import check_compatibility, ruled_out, uploads_of
from fedsense.training.trainers import TRAINERS


def load_methods(definition: TaskDefinition) -> Methods:
    """Publisher, participant and auditor all load a task here, so all refuse the same ones."""
    settings, mode = definition.settings, mode_of(definition)
    uploads = uploads_of(definition)
    checks = defence_filter(definition, frozenset(ruled_out(definition)))
    methods = Methods(
        definition=definition,
        selector=definition.method(SELECTORS),
        trainer=definition.method(TRAINERS),
        codec=definition.method(CODECS),
        uploads=uploads,
        filter=mode.wrap(uploads.wrap(checks), settings),
        payout=definition.method(PAYOUTS),
        layers=ModelLayers(definition),
        publishes_timings=Need.TIMINGS not in mode.rules_out,
        reward=settings.reward,
        min_updates=settings.min_updates,
    )
    check_compatibility(methods)
    return methods
