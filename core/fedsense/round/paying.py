"""A round's pay: allowances for energy, the selector's bonuses, and the payout rule's shares."""

from collections.abc import Sequence

from fedsense.errors import BadInputError
from fedsense.round.rulebook import Rulebook
from fedsense.rules.checks import Tally
from fedsense.rules.payout import Payroll
from fedsense.rules.turnout import Turnout


def vet_timing(rulebook: Rulebook) -> None:
    """Partial work is quick by being less, which a rule that goes by time would reward."""
    settings = rulebook.settings
    for family, name in (("selection", "fedcs"), ("payout", "menu")):
        if rulebook.trainer.partial and getattr(settings, family).name == name:
            raise BadInputError(
                f'{family} "{name}" goes by the time that a whole update takes, and the '
                f"{settings.trainer.name} trainer takes partial ones"
            )


def pay_round(
    rulebook: Rulebook,
    selected: int,
    turnout: Turnout,
    payees: Sequence[str],
    worth: Sequence[int],
    tallies: dict[str, Tally],
) -> list[int]:
    """An amount for each payee. Together they are at most the reward."""
    reward, payout = rulebook.settings.reward, rulebook.payout
    allowances = payout.allowances(reward, payees, turnout)
    bonuses = rulebook.selector.bonuses(reward, payees, turnout)
    prospect = rulebook.prospect(turnout.number, selected, tallies)
    funds = reward - sum(allowances) - sum(bonuses)
    shares = payout.pay(Payroll(prospect, funds, payees, worth, turnout), tallies)
    return [sum(parts) for parts in zip(allowances, bonuses, shares, strict=True)]
