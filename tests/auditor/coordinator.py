"""A coordinator on the real chain and IPFS, in steps between which a test can cheat."""

from dataclasses import replace
from functools import cache, partial

from fedsense.learner import Learner
from fedsense.round.open import PlainUploads
from fedsense.round.report import Report, Uploads
from fedsense.round.select import select_participants
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation, Timing
from fedsense.spec.published import Spec
from fedsense.spec.seeds import derive
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.topologies import topology_of
from fedsense.wire.encryption import REFERENCE_PURPOSE, SealingKey, seal
from fedsense.wire.signatures import Signer, sign_receipt, sign_submission
from fedsense_auditor import audit
from fedsense_auditor.keys import KeyFile, seal_task_key
from fedsense_chain.conversions import read_roster, settlement_for, terms_for
from tests.chain.world import WINDOW, changed
from tests.core.tasks import readings, settings

PEOPLE = [Signer(derive("person", number)) for number in range(5)]


def small_draft(**changes):
    usual = {
        "rounds": 5,
        "min_updates": 2,
        "dispute_window": WINDOW,
        "model": {"hidden": [32, 32]},
        "train": {"lr": 0.01, "steps": 5},
    }
    return draft_task(settings(**usual | changes), readings(1000), seed=1)


def submissions(receipts):
    return [receipt.submission for receipt in receipts]


@cache
def _readings_of(author):
    return readings(int(author.address[-4:], 16))


class Coordinator:
    people = PEOPLE
    readings_of = staticmethod(_readings_of)
    timing = Timing(train_ms=1000, upload_ms=10)

    def __init__(self, world, store, draft, spell=Spec.to_bytes, **terms):
        self.world, self.store, self.ledger = world, store, world.ledger
        self.key, self.operator = SealingKey.generate(), Signer.generate()
        reference = seal(draft.reference, self.key.public_key, REFERENCE_PURPOSE)
        model, reference = store.add_many([draft.model.content, reference])
        self.spec = Spec(
            **dict(draft.definition),
            task_key=self.key.public_key,
            initial_model=model,
            reference=reference,
        )
        self.methods = load_methods(self.spec)
        self.reference = reference_evaluator(self.spec, draft.reference)
        self.previous = store.add(spell(self.spec))
        due = terms_for(
            self.spec,
            self.previous,
            draft.model.tree.root,
            self.operator.address,
            world.relayer.address,
        )
        self.terms = changed(due, **terms)
        world.relayer.mint(self.operator.address, self.terms.escrow + self.terms.bond)
        self.task = world.relayer.publish(self.operator, self.terms).task
        self.before, self.round = ServerState(draft.model), 1
        self.reports = []
        self._open()

    @property
    def state(self):
        return self.ledger.task(self.task)

    def earned(self, address):
        return self.ledger.earnings(address, [self.operator.address]).earned

    def submit(self, author, sealed=None):
        learner = Learner(self.spec, self.readings_of(author), author.address)
        topology_of(self.methods.definition).equip(learner)
        update = learner.update(self.before.model, self.round)
        purpose = (self.task, self.round, author.address)
        sealed = sealed or PlainUploads(self.spec).seal(update, self.spec.task_key, *purpose)
        return sign_submission(
            author,
            self.world.domain,
            task=self.task,
            round=self.round,
            base_root=self.before.model.tree.root,
            update=self.store.add(sealed),
            update_root=update.tree.root,
            rows=learner.rows,
        )

    def issue(self, given):
        return [
            sign_receipt(self.world.coordinator, self.world.domain, submission, number)
            for number, submission in enumerate(given)
        ]

    def collect(self):
        return self.issue([self.submit(each) for each in PEOPLE if each.address in self.selected])

    def judge(self, receipts, figures=None, worth=None):
        """`figures` may change the measured updates, and `worth` the list of their worth.

        The rules then go on from that.
        """
        contributions = self.methods.uploads.open(
            Uploads(self.task, self.round, submissions(receipts)),
            lambda cid: self.store.get(cid, 10**6),
            self.key,
        )
        timings = {each.name: self.timing for each in contributions}
        participation = Participation.of(self.round, self.roster, self.selected, timings)
        topology, given = topology_of(self.spec), (participation, contributions, self.reference)
        run = partial(topology.run_round, self.methods, self.before)
        outcome, self.after, updates = run(RoundInputs(*given))
        if figures:
            updates = figures(updates)
            outcome, self.after, _ = run(RoundInputs(*given, recorded=updates))
        if figures or worth:
            true = outcome.decision.worth
            forged = dict(zip(true, (worth or list)(list(true.values())), strict=True))
            decision = topology.replay_decision(
                self.methods, self.before.public, updates, forged, participation
            )
            outcome = changed(outcome, decision=decision)
            self.after = replace(self.after, public=decision.tallies)
        sealed = self.after.sealed_private(self.key.public_key)
        return Report(
            task=self.task,
            round=self.round,
            previous=self.previous,
            roster=self.roster,
            selected=tuple(self.selected),
            receipts=tuple(receipts),
            timings=timings,
            outcome=outcome,
            sealed_histories=sealed and self.store.add(sealed),
        )

    def with_model(self, report, model):
        self.after = replace(self.after, model=model)
        outcome = changed(report.outcome, model=model.cid, model_root=model.tree.root)
        return changed(report, outcome=outcome)

    def settle(self, report, *, on_chain=None, content=None, last=False):
        """The chain gets the entries of `on_chain`, and IPFS `content`, if not the report's."""
        cid, _ = self.store.add_many([content or report.to_bytes(), self.after.model.content])
        settlement = settlement_for(on_chain or report, cid, last=last)
        self.world.relayer.settle(changed(settlement, task=self.task, round=self.round))
        self.reports.append(report)
        self.before, self.previous, self.round = self.after, cid, self.round + 1
        self._open()

    def run_round(self):
        self.settle(self.judge(self.collect()))

    def stop(self):
        self._open(online=[])
        self.settle(self.judge([]), last=True)

    def audit(self, *, full=True, store=None, **options):
        key = self.key if full else None
        return audit(self.ledger, store or self.store, self.task, key=key, **options)

    def name_auditor(self):
        """One that holds a deposit."""
        own, relayer = KeyFile.for_new_auditor(), self.world.relayer
        relayer.grant_auditor(
            self.operator,
            self.task,
            auditor=own.auditor.address,
            public_key=own.auditor.public_key,
            sealed_key=seal_task_key(self.key, self.task, own.auditor),
        )
        relayer.mint(own.auditor.address, self.terms.reward)
        return own

    def _open(self, online=PEOPLE):
        candidates, block = sorted(each.address for each in online), self.ledger.block_number()
        self.roster = read_roster(self.ledger, self.spec, self.operator.address, candidates, block)
        self.selected = select_participants(
            self.methods, self.round, self.roster, self.before.public
        )


def caught(result):
    """Each check that failed, with its round."""
    return {(finding.check, finding.round) for finding in result.findings}


def let_the_window_pass(world):
    world.wait()
    world.ledger.rpc.call("evm_mine")
