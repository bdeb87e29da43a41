"""How a task ends on a round that its rules fail on. None of the task's methods runs here."""

import sys
from collections.abc import Mapping, Sequence
from traceback import walk_tb

from fedsense.round.report import Decision
from fedsense.rules.checks import MethodState
from fedsense.rules.verdicts import Measurement, Member, Reason, Verdict
from fedsense.spec.published import TaskDefinition
from fedsense.wire.messages import Conduct, Submission

_LIBRARIES = {"numpy", "pydantic", "torch", *sys.stdlib_module_names}


def unjudged(
    definition: TaskDefinition,
    public_state: Mapping[str, MethodState],
    submissions: Sequence[Submission],
) -> Decision:
    """The whole reward in equal shares, as the contract gives for a round that is never settled.

    So a coordinator saves nothing by saying that the rules failed.
    """
    is_void = len(submissions) < definition.settings.min_updates
    verdicts = tuple(
        Verdict(
            members=(Member(address=each.author, rows=each.rows),),
            measurement=Measurement(fault=Reason.UNJUDGED),
            reason=Reason.VOID if is_void else Reason.UNJUDGED,
            conduct=Conduct.NEUTRAL,
            weights=dict.fromkeys(definition.sizes, 0),
            pay=(0 if is_void else definition.settings.reward // len(submissions),),
        )
        for each in sorted(submissions, key=lambda each: each.author)
    )
    return Decision(void=is_void, verdicts=verdicts, tallies=dict(public_state))


def cause_of(error: Exception) -> str:
    """Fit to be public. It leaves out the message, which may quote an update or a reading."""
    places = [
        f" in {module}, line {line}"
        for frame, line in walk_tb(error.__traceback__)
        if (module := frame.f_globals.get("__name__", "")).partition(".")[0] not in _LIBRARIES
    ]
    return type(error).__name__ + "".join(places[-1:])
