"""Copies of a drafted task with other settings, for runs that are compared."""

from dataclasses import replace

from fedsense.spec.settings import DefenceChoice, PayoutChoice
from fedsense.task.draft import Draft, with_evidence


def with_settings(draft: Draft, **changes: object) -> Draft:
    """The data, scaler and first model stay. The changes are not validated."""
    settings = draft.definition.settings.model_copy(update=changes)
    definition = draft.definition.model_copy(update={"settings": settings})
    return with_evidence(replace(draft, definition=definition))


def with_equal_pay(draft: Draft, defence: str) -> Draft:
    """With another defence. Equal pay takes no measuring, so the copy's rounds are quick."""
    return with_settings(
        draft, defence=DefenceChoice(name=defence), payout=PayoutChoice(name="equal")
    )
