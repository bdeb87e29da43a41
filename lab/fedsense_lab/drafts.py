"""Copies of a task for runs in which only the verdicts or the model matter."""

from dataclasses import replace

from fedsense.spec.settings import DefenceChoice, PayoutChoice
from fedsense.task.draft import Draft


def with_equal_pay(draft: Draft, defence: str) -> Draft:
    """With another defence, and with equal pay, which takes no measuring."""
    methods = {"defence": DefenceChoice(name=defence), "payout": PayoutChoice(name="equal")}
    settings = draft.blueprint.settings.model_copy(update=methods)
    return replace(draft, blueprint=draft.blueprint.model_copy(update={"settings": settings}))
