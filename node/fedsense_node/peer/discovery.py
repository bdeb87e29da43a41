"""Learning who one's neighbours are, from the round that formed the coalitions."""

from fedsense.errors import BadInputError
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.topologies.coalitions.anchors import ANCHOR_BYTES, Anchor, Card
from fedsense.topologies.coalitions.formation import neighbours
from fedsense.topologies.coalitions.topology import coalitions_of
from fedsense.topologies.coalitions.witnesses import profiles_in
from fedsense.wire.signatures import submission_is_signed
from fedsense_client import Platform
from fedsense_node.peer.store import CoalitionPlan
from fedsense_participant.offer import Offer


def read_plan(platform: Platform, offer: Offer, address: str) -> CoalitionPlan | None:
    """None until a round has counted. The peer forms the coalitions again for itself."""
    task = platform.task(offer.task)
    if not task.completed and not platform.watch(offer.task, task.settled).completed:
        return None
    first = next(each for each in platform.rounds(offer.task) if not each.void)
    report = Report.parse(platform.get(first.report, LARGEST_REPORT_BYTES), "the first report")
    profiles = profiles_in(report.outcome.decision.verdicts)
    if address not in profiles:
        raise BadInputError(f"task {offer.task} formed its coalitions before this peer came")
    coalitions = coalitions_of(offer.spec)
    [ring] = [each for each in coalitions.form(profiles) if address in each]
    submissions = {each.submission.author: each.submission for each in report.receipts}

    def card_of(who: str) -> Card:
        given = submissions.get(who)
        if given and given.task == offer.task and submission_is_signed(offer.domain, given):
            card = Anchor.parse(platform.get(given.update, ANCHOR_BYTES), "a card").card
            if card is not None and card.profile == profiles[who]:
                return card
        raise BadInputError(f"the platform's first report is not what {who} signed")

    cards = {who: card_of(who) for who in ring}
    linked = neighbours([ring], coalitions.reach)[address]
    return CoalitionPlan(coalition=tuple(ring), neighbours={who: cards[who] for who in linked})
