"""The one check that a task's methods fit together, by what each needs and rules out.

A method may declare `needs` and `rules_out` (see `fedsense.spec.needs`), and may object to the
task's other settings in `objections(methods)`. Stored tasks pass through here whenever they are
loaded, so a released rules version may only come to accept more.
"""

from collections.abc import Iterator, Mapping, Sequence
from inspect import getattr_static
from itertools import permutations
from typing import NamedTuple

from fedsense.errors import BadInputError
from fedsense.privacy.modes import mode_of
from fedsense.privacy.secure_aggregation import MaskedUploads
from fedsense.round.filter import can_run
from fedsense.round.methods import Methods
from fedsense.round.open import UploadProtocol
from fedsense.round.select import closes_early
from fedsense.rules.checks import Check
from fedsense.rules.defences import DEFENCES
from fedsense.rules.payout.rule import PayoutRule
from fedsense.rules.v2.likeness import SameData
from fedsense.rules.v2.qualification import Qualification
from fedsense.spec.needs import Need, Needs
from fedsense.spec.published import TaskDefinition
from fedsense.topologies import topology_of


class _Part(NamedTuple):
    title: str
    needs: Needs
    rules_out: Needs
    objections: list[str]


def check_compatibility(methods: Methods) -> None:
    """Raises `BadInputError`, naming both methods and what one needs that the other rules out."""
    parts = list(_parts(methods))
    for one, other in permutations(parts, 2):
        for need in Need:
            if need in one.needs & other.rules_out:
                raise BadInputError(need.value.format(one.title, other.title))
    for part in parts:
        for objection in part.objections:
            raise BadInputError(f"{part.title} {objection}")
    if methods.places < (least := methods.uploads.min_selected):
        settings = methods.settings
        what = "min_updates" if least == methods.min_updates else methods.uploads.title
        raise BadInputError(
            f"the {settings.selection.name} selection and the {settings.payout.name} payout give a "
            f"round only {methods.places} places, and {what} needs {least}"
        )


def uploads_of(definition: TaskDefinition) -> UploadProtocol:
    # A task file turns this protocol on with a switch, and the others through its topology.
    if definition.settings.privacy.secure_aggregation:
        return MaskedUploads(definition)
    return topology_of(definition).uploads(definition)


def ruled_out(definition: TaskDefinition) -> dict[Need, str]:
    """The needs that a task's circumstances do not meet, each with the cause."""
    causes = reversed(_circumstances(definition))
    return {need: title for title, needs in causes for need in needs}


def left_out_notes(definition: TaskDefinition) -> list[str]:
    """For the operator: what its defence cannot do in this task, and why."""
    causes = ruled_out(definition)
    checks = definition.method(DEFENCES).checks(definition.has_reference)
    notes = [
        f"This task runs without {getattr(check, 'title', check.name)}: "
        f"{_why_left_out(check, causes, definition.settings.kind)}."
        for check in checks
        if not can_run(check, definition.sizes, frozenset(causes))
    ]
    caveat = getattr(uploads_of(definition), "filter_caveat", None)
    return [*notes, caveat] if caveat and not _is_unfiltered(checks) else notes


def _why_left_out(check: Check, causes: Mapping[Need, str], kind: str) -> str:
    for need in Need:
        if need in causes and need in getattr(check, "left_out_without", ()):
            return need.value.format("it", causes[need])
    return f"it does not work for {kind} tasks"


def _is_unfiltered(checks: Sequence[Check]) -> bool:
    return all(getattr(check, "optional", False) for check in checks)


def _circumstances(definition: TaskDefinition) -> list[tuple[str, Needs]]:
    settings, uploads = definition.settings, uploads_of(definition)
    declaring = {
        f"the {settings.topology.name} topology": topology_of(definition),
        uploads.title: uploads,
        f"{settings.privacy.mode} privacy": mode_of(definition),
    }
    # These are plain settings, which have no class to declare for them.
    plain = {
        f'sharing = "{settings.sharing}"': {
            Need.WHOLE_MODEL: settings.sharing == "train-all-share-head"
        },
        "this task": {Need.REFERENCE: not definition.has_reference},
    }
    return [
        *((title, getattr(it, "rules_out", frozenset())) for title, it in declaring.items()),
        *((title, _those_that_hold(conditions)) for title, conditions in plain.items()),
    ]


def _parts(methods: Methods) -> Iterator[_Part]:
    """Some needs follow from the rest of a method's interface, so no plug-in can forget them."""
    definition, settings = methods.definition, methods.settings
    trainer, selector, payout = methods.trainer, methods.selector, methods.payout
    defence = definition.method(DEFENCES)
    checks = defence.checks(definition.has_reference)

    def part(
        title: str,
        *declaring: object,
        needs: Mapping[Need, object] | None = None,
        rules_out: Mapping[Need, object] | None = None,
    ) -> _Part:
        objecting = [it.objections for it in declaring if hasattr(it, "objections")]
        return _Part(
            title,
            _those_that_hold(needs).union(*(getattr(it, "needs", ()) for it in declaring)),
            _those_that_hold(rules_out).union(*(getattr(it, "rules_out", ()) for it in declaring)),
            [objection for objections in objecting for objection in objections(methods)],
        )

    of_a_claim = (Need.SINGLE_UPDATES, Need.UPDATES_AT_COORDINATOR, Need.ONE_MODEL)
    yield part(
        f"the {settings.trainer.name} trainer",
        trainer,
        needs={Need.DATA_WITHOUT_NOISE: trainer.claims or not trainer.reads_only_gradients}
        | dict.fromkeys(of_a_claim, trainer.claims),
        rules_out={Need.WHOLE_UPDATES: trainer.partial},
    )
    yield part(
        f"the {settings.selection.name} selection",
        selector,
        needs={Need.DECLARATIONS: selector.asks, Need.EARLY_CLOSE: closes_early(methods)},
    )
    yield part(
        "an energy allowance (payout.energy_cap)",
        needs={Need.TIMINGS: payout.most_allowances(methods.reward)},
    )
    yield part(
        f"the {settings.payout.name} payout",
        payout,
        needs={Need.DECLARATIONS: payout.asks, Need.PUBLIC_MEASUREMENTS: _appraises(payout)},
    )
    yield part(
        f"the {settings.defence.name} defence",
        defence,
        *checks,
        needs={
            Need.REFERENCE: any(check.needs_reference for check in methods.filter.checks),
            Need.PUBLIC_MEASUREMENTS: not _is_unfiltered(checks),
        },
        rules_out={Need.WEIGHTED_MEAN: not defence.aggregator().linear},
    )
    # A spec must not make its participants send evidence that its other terms forbid.
    for check in (Qualification, SameData):
        if check.section in definition.sizes:
            yield part(check.title, needs=dict.fromkeys(check.left_out_without, True))
    yield part(
        f"the {settings.codec.name} codec",
        # It is not inherited, as a subclass of an exact codec may well drop something.
        rules_out={Need.UNCOMPRESSED: vars(type(methods.codec)).get("compresses", True)},
    )
    yield part(f"the {settings.topology.name} topology", topology_of(definition))
    yield part(methods.uploads.title, methods.uploads)
    yield part(f"{settings.privacy.mode} privacy", mode_of(definition))

    # These are plain settings, which have no class to declare for them.
    yield part("privacy.upload_epsilon", needs={Need.UNCOMPRESSED: settings.privacy.upload_epsilon})
    yield part(f'sharing = "{settings.sharing}"', needs={Need.ONE_MODEL: settings.sharing != "all"})
    patience = settings.stopping.patience
    yield part("stopping.patience", needs={Need.ONE_MODEL: patience, Need.REFERENCE: patience})
    yield part("this task", rules_out={Need.REFERENCE: not definition.has_reference})


def _appraises(payout: object) -> bool:
    return getattr_static(payout, "appraise") is not PayoutRule.appraise


def _those_that_hold(conditions: Mapping[Need, object] | None) -> Needs:
    return frozenset(need for need, holds in (conditions or {}).items() if holds)
