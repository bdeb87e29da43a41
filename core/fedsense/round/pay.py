"""A round's pay: allowances for energy, the selector's bonuses, and the payout rule's shares."""

from collections.abc import Sequence

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.rules.checks import Tally
from fedsense.rules.integers import apportion
from fedsense.rules.participation import Participation
from fedsense.rules.payout import Payroll


def closes_early(methods: Methods) -> bool:
    """Whether some who are selected may find the round full."""
    return methods.selector.has_spares and methods.places < LIMITS.participants


def vet_timing(methods: Methods) -> None:
    """Refuses methods that would spoil a rule that goes by who delivers when."""
    settings = methods.settings
    if closes_early(methods) and settings.topology.name == "edge":
        raise BadInputError(
            "an edge sends all its updates at once, so a round cannot close as its places fill: "
            "set the selection's spare_percent, and under fedcs its trial_percent, to 0"
        )
    # Partial work is quick by being less.
    for family, name in (("selection", "fedcs"), ("payout", "menu")):
        if methods.trainer.partial and getattr(settings, family).name == name:
            raise BadInputError(
                f'{family} "{name}" goes by the time that a whole update takes, and the '
                f"{settings.trainer.name} trainer takes partial ones"
            )


def pay_round(
    methods: Methods,
    selected: int,
    participation: Participation,
    payees: Sequence[str],
    worth: Sequence[int],
    tallies: dict[str, Tally],
) -> list[int]:
    """An amount for each payee. Together they are at most the reward."""
    reward, payout = methods.settings.reward, methods.payout
    allowances = payout.allowances(reward, payees, participation)
    bonuses = methods.selector.bonuses(reward, payees, participation)
    prospect = methods.prospect(participation.number, selected, tallies)
    funds = reward - sum(allowances) - sum(bonuses)
    shares = payout.pay(Payroll(prospect, funds, payees, worth, participation), tallies)
    amounts = [max(sum(parts), 0) for parts in zip(allowances, bonuses, shares, strict=True)]
    # A plug-in may promise too much, and the contract would refuse that round for ever.
    return amounts if sum(amounts) <= reward else apportion(reward, amounts)
