"""Forks and coalitions on the real chain: what holds, and which cheats are caught."""

import pytest

from fedsense.api import DisputeStage
from fedsense.errors import BadInputError
from fedsense.round.state import ServerState
from fedsense.rules.verdicts import Reason
from fedsense.task.draft import draft_task
from fedsense.topologies.coalitions import anchors
from fedsense.topologies.coalitions.anchors import Anchor, Card, SigningScope, Statement
from fedsense.topologies.coalitions.grid import Profile
from fedsense.wire.cluster_models import ClusterModels, GroupModel
from fedsense.wire.messages import Conduct
from fedsense.wire.signatures import sign_submission
from fedsense_auditor.disputes import advance_sum_challenge, sign_sum_challenge
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import answer_sum
from fedsense_chain.events import SumChallenged
from tests.auditor.coordinator import PEOPLE, Coordinator, caught, small_draft
from tests.chain.world import WINDOW, changed, one_unit_off
from tests.core.tasks import readings
from tests.node.homes import examples, task_settings


class Forking(Coordinator):
    """Two of its five people call everything by the other label."""

    def __init__(self, world, store):
        super().__init__(world, store, small_draft(topology={"name": "forks", "min_members": 2}))
        self.run_round()

    @staticmethod
    def readings_of(author):
        return readings(PEOPLE.index(author), flipped=float(author in PEOPLE[:2]))


def with_figures(name, **figures):
    def change(updates):
        return [
            changed(it, measurement=changed(it.measurement, exact=it.measurement.exact | figures))
            if it.name == name
            else it
            for it in updates
        ]

    return change


def test_a_round_that_forks_passes_its_audit_and_a_challenge_of_its_sum(world, store):
    c = Forking(world, store)
    c.run_round()
    assert len(ClusterModels.of(c.before.model).groups) == 2
    assert all(c.earned(each.address) for each in PEOPLE)
    assert caught(c.audit()) == set()

    own, recorded = c.name_auditor(), read_sum(c.ledger, c.store, c.task, 1, c.key)
    assert recorded.wrong_chunks() == []
    signed = sign_sum_challenge(c.ledger, own.signer, task=c.task, round=1, chunk=0)
    advance_sum_challenge(world.stranger, signed)
    [challenge] = c.ledger.events(SumChallenged, task=c.task)
    answer_sum(world.relayer, challenge, recorded.old, recorded.new, recorded.update_of)
    assert advance_sum_challenge(world.stranger, signed).stage == DisputeStage.DISMISSED


def test_cheats_on_a_fork_are_caught(world, store):
    c = Forking(world, store)
    report, models = c.judge(c.collect()), ClusterModels.of(c.after.model)
    groups = [models.groups[0], GroupModel(one_unit_off(models.groups[1].model, "weights", 0))]
    c.settle(c.with_model(report, ClusterModels(models.main, groups, models.rounds).packed()))
    c.settle(c.judge(c.collect(), with_figures(PEOPLE[0].address, misfit=1)))
    assert caught(c.audit()) == {("aggregate", 2), ("measurements", 3)}


def test_nobody_is_blamed_for_training_on_a_false_fork(world, store):
    c = Forking(world, store)
    true, models = c.before, ClusterModels.of(c.before.model)
    c.before = ServerState(ClusterModels(models.main, models.groups[::-1], models.rounds).packed())
    misled = c.submit(PEOPLE[0])
    c.before = true
    report = c.judge(c.issue([misled, *map(c.submit, PEOPLE[1:])]))
    [verdict] = [it for it in report.outcome.decision.verdicts if it.name == PEOPLE[0].address]
    assert (verdict.reason, verdict.conduct) == (Reason.WRONG_BASE, Conduct.NEUTRAL)


class Anchoring(Coordinator):
    """One coalition of five. `says(witness, author)` is a reason, or None if it heard nothing."""

    def __init__(self, world, store):
        settings = task_settings(dispute_window=WINDOW)
        super().__init__(world, store, draft_task(settings, examples(9), seed=1))
        self.says = lambda witness, author: Reason.ACCEPTED
        self.shown = lambda witness, author: self.statement(author)
        self.run_round()

    def statement(self, author, model=b"model"):
        return Statement.of(author, SigningScope(self.spec), self.round, model)

    def submit(self, author):
        if self.round == 1:
            profile = Profile.of(examples(0), PEOPLE.index(author), 0)
            anchor = Anchor(round=1, card=Card(url="http://a:1", key="0" * 64, profile=profile))
        else:
            heard = [
                anchors.Attestation(statement=self.shown(author, other), reason=reason)
                for other in PEOPLE
                if (reason := self.says(author, other))
            ]
            anchor = Anchor(round=self.round, sent=self.statement(author), heard=heard)
        return sign_submission(
            author,
            self.world.domain,
            task=self.task,
            round=self.round,
            base_root=self.before.model.tree.root,
            update=self.store.add(anchor.content),
            update_root=anchor.digest,
            rows=100,
        )

    def verdicts(self):
        found = {it.name: it for it in self.reports[-1].outcome.decision.verdicts}
        return [(found[each.address].reason, found[each.address].conduct) for each in PEOPLE]


def test_peers_are_judged_by_what_their_neighbours_can_prove(world, store):
    c = Anchoring(world, store)
    refused, two_faced, unheard, framed, slanderer = PEOPLE

    def says(witness, author):
        if author is unheard:
            # Its word for itself is none.
            return Reason.ACCEPTED if witness is unheard else None
        return Reason.HARMFUL if author is refused or witness is slanderer else Reason.ACCEPTED

    def shown(witness, author):
        if witness is slanderer and author is framed:
            return changed(c.statement(slanderer, b"other"), author=framed.address)
        second = witness is slanderer and author is two_faced
        return c.statement(author, b"other" if second else b"model")

    c.says, c.shown = says, shown
    c.run_round()
    assert c.verdicts() == [
        (Reason.OUTVOTED, Conduct.BAD),
        (Reason.TWO_FACED, Conduct.BAD),
        (Reason.UNWITNESSED, Conduct.NEUTRAL),
        *[(Reason.ACCEPTED, Conduct.GOOD)] * 2,
    ]
    result = c.audit(full=False)
    assert caught(result) == caught(c.audit()) == set()
    assert any("peers' models" in line for line in result.not_checked)
    with pytest.raises(BadInputError, match="no sum"):
        read_sum(c.ledger, c.store, c.task, 2, c.key)


def test_anyone_catches_a_false_attestation_or_a_changed_coalition(world, store):
    c = Anchoring(world, store)
    c.settle(c.judge(c.collect(), with_figures(PEOPLE[0].address, vouched=0)))
    assert c.verdicts()[0] == (Reason.OUTVOTED, Conduct.BAD)

    report = c.judge(c.collect())
    decision = report.outcome.decision
    public_state = decision.tallies | {"coalitions": {"rounds": 3}}
    c.settle(
        changed(
            report,
            outcome=changed(report.outcome, decision=changed(decision, tallies=public_state)),
        )
    )
    assert caught(c.audit(full=False)) == {("verdicts", 2), ("verdicts", 3)}
