"""Seeded random histories, in which anybody tries anything at any time.

1. The ledger holds exactly the escrow, bonds, compensation, open deposits and unclaimed earnings.
2. Earnings and evidence are what the events say, and nobody has received more than they earned.
3. Rounds settle once each, in order, and within the reward.
4. An honest coordinator keeps its bond.
5. If the coordinator vanishes, every token can still be taken out.
"""

import random
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from fedsense.errors import BadInputError
from fedsense.rules.evidence import Evidence
from fedsense.wire.messages import Conduct
from fedsense_chain import disputes, events
from fedsense_chain.errors import RevertError
from fedsense_chain.records import Status
from tests.chain.world import REWARD, WINDOW, Task, changed, one_unit_off, people

STEPS = 36


def attempt(action, *arguments):
    with suppress(RevertError, BadInputError):
        return action(*arguments)


class History:
    """Two tasks of one operator, so that they share accounts and a clock."""

    def __init__(self, world, seed, honest):
        self.world, self.ledger, self.stranger = world, world.ledger, world.stranger
        self.random, self.honest = random.Random(seed), honest
        self.first_block = self.ledger.block_number() + 1
        self.held_before = self.ledger.balance(self.ledger.address)
        first = Task(world)
        self.tasks = [first, Task(world, operator=first.operator, rounds=2)]
        self.operator = first.operator
        self.authors, self.auditors = people(4), [task.auditor() for task in self.tasks]
        self.earners = [*self.authors, *self.auditors, world.coordinator]
        self.payouts = {each.address: people(1)[0].address for each in self.earners}
        self.receipts, self.challenges = defaultdict(list), []

    def step(self):
        often = {self.settle: 6, self.accuse: 4, self.issue: 3, self.wait: 2, self.challenge: 2}
        often |= dict.fromkeys([self.claim, self.top_up, self.tidy], 1)
        (action,) = self.random.choices(list(often), list(often.values()))
        attempt(action, self.random.choice(self.tasks))

    def issue(self, task):
        if not self.receipts[task.id, task.round] and task.state.status == Status.RUNNING:
            authors = self.random.sample(self.authors, self.random.randint(1, 4))
            self.receipts[task.id, task.round] = task.receipts(authors)

    def settle(self, task):
        self.issue(task)
        submissions = [receipt.submission for receipt in self.receipts[task.id, task.round]]
        cheat = None if self.honest else self.random.choice([None, "omit", "sum", "overpay"])
        if cheat == "omit":
            submissions = submissions[1:]
        last = self.random.random() < 0.1
        if self.random.random() < 0.2 or not submissions:
            task.settle([task.unjudged(each) for each in submissions], void=True, last=last)
            return
        most = REWARD if cheat == "overpay" else REWARD // len(submissions)
        entries = [
            changed(each, pay=self.random.randint(0, most), conduct=self.random.choice([*Conduct]))
            for each in task.accepted(submissions)
        ]
        model = one_unit_off(task.summed(entries), "weights", 0) if cheat == "sum" else None
        task.settle(entries, model, last=last)

    def accuse(self, task):
        for receipts in self.receipts_of(task)[-2:]:
            receipt = self.random.choice(receipts)
            for claim in (
                disputes.prove_omission,
                disputes.give_notice,
                disputes.present_unsettled,
            ):
                attempt(claim, self.stranger, receipt)

    def challenge(self, task):
        auditor = self.auditors[self.tasks.index(task)]
        self.world.relayer.mint(auditor.address, REWARD)
        challenge = task.challenge(auditor, round=max(task.round - 1, 1))
        self.challenges.append(challenge)
        task.answer(challenge)

    def wait(self, _):
        self.world.wait(self.random.choice([WINDOW * 2 // 5, WINDOW + 1]))

    def claim(self, _, earner=None):
        earner = earner or self.random.choice(self.authors)
        self.world.claim(earner, [self.operator.address], self.payouts[earner.address])

    def top_up(self, task):
        self.world.relayer.mint(self.operator.address, REWARD)
        self.world.relayer.top_up(self.operator, task.id, task.state.rounds + 1)

    def tidy(self, task):
        for challenge in self.challenges:
            attempt(disputes.prove_wrong_sum, self.stranger, challenge)
        for listed in self.ledger.events(events.WrongedListed, task=task.id):
            attempt(disputes.compensate, self.stranger, task.id, listed.participant)
        attempt(disputes.burn_unowed, self.stranger, task.id)
        self.stranger.refund(task.id)

    def receipts_of(self, task):
        return [each for (owner, _), each in self.receipts.items() if owner == task.id and each]

    def wind_down_without_the_coordinator(self):
        for task in self.tasks:
            attempt(disputes.give_operator_notice, self.stranger, self.operator, task.id)
        for _ in range(2):
            self.world.wait()
            for task in self.tasks:
                attempt(disputes.abandon, self.stranger, task.id)
                self.tidy(task)
        for earner in self.earners:
            attempt(self.claim, None, earner)

    @property
    def held(self):
        return self.ledger.balance(self.ledger.address) - self.held_before

    @property
    def accounts(self):
        return self.ledger.accounts(self.operator.address, list(self.payouts))

    def check_money(self):
        states = [task.state for task in self.tasks]
        in_tasks = sum(
            each.escrow + each.bond + each.compensation + each.open_challenges * REWARD
            for each in states
        )
        assert self.held == in_tasks + sum(each.unclaimed for each in self.accounts.values())

    def check_events(self):
        log = self.ledger.events(events.Event, first_block=self.first_block)
        earned, evidence = Counter(), defaultdict(Evidence)
        for each in events.settled_rounds(log):
            assert each.end.paid <= REWARD
            for entry in [] if each.end.outcome.void else each.settlement.entries:
                author = entry.submission.author
                earned[author] += entry.pay
                evidence[author] = evidence[author].after(entry.conduct, each.pages[0].clock)
        for event in log:
            if isinstance(event, events.Credited):
                earned[event.earner] += event.amount
        for earner, account in self.accounts.items():
            assert (account.earned, account.evidence) == (earned[earner], evidence[earner])
            assert self.ledger.balance(self.payouts[earner]) == account.claimed <= account.earned
        for task in self.tasks:
            numbers = [each.end.round for each in self.ledger.rounds(task.id)]
            assert numbers == list(range(1, task.round))
        return log


# The cheating seeds are ones whose histories reach a slashed bond: by omission, and by a wrong sum.
@pytest.mark.parametrize(("seed", "honest"), [(1, True), (2, True), (4, False), (5, False)])
def test_the_invariants_hold(world, seed, honest):
    history = History(world, seed, honest)
    for _ in range(STEPS):
        history.step()
        history.check_money()
    history.check_events()

    history.wind_down_without_the_coordinator()
    log = history.check_events()
    assert history.held == 0
    assert sum(isinstance(event, events.RoundSettled) for event in log) >= 2
    slashed = sum(event.slashed for event in log if isinstance(event, events.FaultProven))
    assert (slashed == 0) == honest
