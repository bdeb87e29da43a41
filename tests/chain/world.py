"""A deployed ledger and tasks on it, with real keys, models, updates and sums."""

import secrets
from contextlib import contextmanager

import numpy as np
import pytest
from coincurve.utils import GROUP_ORDER_INT

from fedsense.wire.amounts import TOKEN
from fedsense.wire.cid import cid_of
from fedsense.wire.layout import chunks
from fedsense.wire.messages import Conduct
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer, sign_claim, sign_receipt, sign_submission
from fedsense.wire.update import Section, Update
from fedsense_chain.deploy import deploy
from fedsense_chain.disputes import answer_sum, challenge_sum
from fedsense_chain.errors import RevertError
from fedsense_chain.pages import pack_pages
from fedsense_chain.records import Entry, Outcome, Settlement, Terms, least_bond
from fedsense_chain.relayer import Relayer

WINDOW = 3600
REWARD = 100 * TOKEN
BOND = least_bond(REWARD)
SIZES = {"buffers": 5, "weights": 70}
BURN = "0x000000000000000000000000000000000000dead"


def people(count):
    return [Signer.generate() for _ in range(count)]


def any_cid():
    return cid_of(secrets.token_bytes(8))


def mirrored(signature):
    """The other valid signature of the same message, which anyone can compute."""
    s, v = int(signature[64:128], 16), int(signature[128:], 16)
    return f"{signature[:64]}{GROUP_ORDER_INT - s:064x}{55 - v:02x}"


def one_unit_off(model, section, at):
    sections = {name: values.copy() for name, values in model.sections.items()}
    sections[section][at] += 1
    return Model(sections)


def changed(record, **fields):
    return record.model_copy(update=fields)


class World:
    """`relayer` is the coordinator's. `stranger` has gas and nothing else."""

    def __init__(self, url, fund):
        self.url, self.fund = url, fund
        self.coordinator = self.funded()
        self.ledger = deploy(url, self.coordinator)
        self.domain = self.ledger.domain
        self.relayer = Relayer(self.ledger, self.coordinator)
        self.stranger = Relayer(self.ledger, self.funded())

    def funded(self):
        signer = Signer.generate()
        self.fund(signer.address)
        return signer

    def wait(self, seconds=WINDOW + 1):
        """Time passes and, as on any idle development chain, no block shows it."""
        self.ledger.rpc.call("evm_increaseTime", seconds)

    def claim(self, earner, operators, payout=None):
        nonce = self.ledger.claim_nonce(earner.address)
        payout = payout or earner.address
        claim = sign_claim(earner, self.domain, payout=payout, operators=operators, nonce=nonce)
        return self.stranger.claim(claim)


class Task:
    def __init__(self, world, *, operator=None, sizes=SIZES, **terms):
        self.world, self.sizes = world, sizes
        self.rng = np.random.default_rng(0)
        self.operator = operator or Signer.generate()
        model = Model(
            {name: self.rng.integers(-(2**24), 2**24, n, np.int32) for name, n in sizes.items()}
        )
        self.models, self.updates, self.round = [model], {}, 1
        usual = {"rounds": 3, "min_updates": 1, "linear": True, "window": WINDOW, "bond": BOND}
        self.terms = Terms(
            operator=self.operator.address,
            coordinator=world.relayer.address,
            spec=any_cid(),
            model=model.cid,
            model_root=model.tree.root,
            chunks=len(chunks(sizes)),
            sections=len(sizes),
            reward=REWARD,
            **usual | terms,
        )
        world.relayer.mint(self.operator.address, self.terms.escrow + self.terms.bond)
        self.published = world.relayer.publish(self.operator, self.terms)
        self.id = self.published.task

    @property
    def state(self):
        return self.world.ledger.task(self.id)

    def earned(self, signer):
        return self.world.ledger.earnings(signer.address, [self.operator.address]).earned

    def submit(self, author, domain=None, **fields):
        update = Update(
            {
                name: Section(self.rng.integers(-(2**15), 2**15, size, np.int16), 0)
                for name, size in self.sizes.items()
            }
        )
        self.updates[update.tree.root] = update
        usual = {
            "task": self.id,
            "round": self.round,
            "base_root": self.models[-1].tree.root,
            "update": any_cid(),
            "update_root": update.tree.root,
            "rows": 1234,
        }
        return sign_submission(author, domain or self.world.domain, **usual | fields)

    def receipts(self, authors):
        return [self.receipt(self.submit(each), number) for number, each in enumerate(authors)]

    def receipt(self, submission, number):
        return sign_receipt(self.world.coordinator, self.world.domain, submission, number)

    def accepted(self, submissions):
        weights = self.rng.integers(1, 2**26, (len(submissions), len(self.sizes))).tolist()
        pay = REWARD // (len(submissions) + 1)
        return [
            Entry(submission=submission, conduct=Conduct.GOOD, pay=pay, weights=each)
            for submission, each in zip(submissions, weights, strict=True)
        ]

    def unjudged(self, submission):
        weights = [0] * len(self.sizes)
        return Entry(submission=submission, conduct=Conduct.NEUTRAL, pay=0, weights=weights)

    def load_update(self, entry):
        return self.updates[entry.submission.update_root]

    def summed(self, entries):
        sections = {}
        for index, name in enumerate(sorted(self.sizes)):
            total = sum(
                entry.weights[index] * self.load_update(entry).sections[name].values.astype(int)
                for entry in entries
                if entry.weights[index]
            )
            sections[name] = (self.models[-1].sections[name] + (total >> 22)).astype(np.int32)
        return Model(sections)

    def draft(self, entries, model=None, **flags):
        """A settlement of the open round. `advance` takes it as done."""
        self.drafted = model = model or self.summed(entries)
        outcome = Outcome(report=any_cid(), model=model.cid, model_root=model.tree.root, **flags)
        return Settlement(task=self.id, round=self.round, entries=entries, outcome=outcome)

    def advance(self):
        self.models.append(self.drafted)
        self.round += 1

    def settle(self, entries, model=None, **flags):
        self.settlement = self.draft(entries, model, **flags)
        settled = self.world.relayer.settle(self.settlement)
        self.advance()
        return settled

    def run_round(self, authors, **flags):
        return self.settle(self.accepted([self.submit(each) for each in authors]), **flags)

    def begin_split(self, settlement):
        """Send the first page alone, as a coordinator that then crashes would."""
        page = pack_pages(settlement.entries)[0]
        place = (self.id, settlement.round, 0, page, settlement.outcome.void)
        return self.world.relayer.transact("recordPage", *place, gas=6_000_000)

    def answer(self, challenge):
        old, new = self.models[challenge.round - 1 : challenge.round + 1]
        return answer_sum(self.world.relayer, challenge, old, new, self.load_update)

    def challenge(self, auditor, round=1, chunk=1):
        return challenge_sum(self.world.stranger, auditor, task=self.id, round=round, chunk=chunk)

    def stop(self):
        return self.settle([], void=True, last=True)

    def auditor(self):
        """A named auditor who holds one deposit."""
        auditor, relayer = Signer.generate(), self.world.relayer
        relayer.grant_auditor(
            self.operator, self.id, auditor=auditor.address, public_key="ab" * 32, sealed_key=b"k"
        )
        relayer.mint(auditor.address, REWARD)
        return auditor


@contextmanager
def refused(name):
    """Expect the contract's error of this name, in words."""
    with pytest.raises(RevertError) as raised:
        yield
    assert raised.value.name == name
    assert name not in str(raised.value)
