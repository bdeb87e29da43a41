"""Pay: allowances for energy, the selector's bonuses, and the payout rule's shares."""

from collections.abc import Mapping, Sequence

from fedsense.round.judge import Judgement
from fedsense.round.methods import Methods
from fedsense.round.report import Decision
from fedsense.round.state import copy_state
from fedsense.rules.checks import MethodState
from fedsense.rules.integers import apportion
from fedsense.rules.participation import Participation
from fedsense.rules.payout import PayoutContext
from fedsense.rules.verdicts import Verdict


def pay(
    methods: Methods, judgement: Judgement, worth: Mapping[str, int], participation: Participation
) -> Decision:
    """Members of one contribution share its worth, and are paid one by one."""
    state = copy_state(judgement.public_state)
    payees = {who.address: worth[it.name] for it in judgement.accepted for who in it.members}
    amounts = {}
    if payees:
        shares = share_reward(methods, participation, list(payees), list(payees.values()), state)
        amounts = dict(zip(payees, shares, strict=True))

    def paid(verdict: Verdict) -> Verdict:
        own = tuple(amounts[member.address] for member in verdict.members)
        return Verdict(**dict(verdict) | {"worth": worth[verdict.name], "pay": own})

    verdicts = tuple(paid(it) if it.accepted else it for it in judgement.verdicts)
    return Decision(void=judgement.void, verdicts=verdicts, tallies=state)


def share_reward(
    methods: Methods,
    participation: Participation,
    payees: Sequence[str],
    worth: Sequence[int],
    public_state: dict[str, MethodState],
) -> list[int]:
    """An amount for each payee. Together they are at most the reward."""
    reward, payout = methods.reward, methods.payout
    allowances = payout.allowances(reward, payees, participation)
    bonuses = methods.selector.bonuses(reward, payees, participation)
    terms = methods.round_terms(participation.number, len(participation.selected), public_state)
    funds = reward - sum(allowances) - sum(bonuses)
    shares = payout.pay(PayoutContext(terms, funds, payees, worth, participation), public_state)
    amounts = [max(sum(parts), 0) for parts in zip(allowances, bonuses, shares, strict=True)]
    # A plug-in may promise too much, and the contract would refuse that round for ever.
    return amounts if sum(amounts) <= reward else apportion(reward, amounts)
