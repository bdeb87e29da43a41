"""A round's sum as the contract sees it: the chain's weights, and the updates that have any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedsense.errors import BadInputError, FedsenseError
from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.round.open import PlainUploads
from fedsense.rules.aggregation import Term, step
from fedsense.spec.published import Spec
from fedsense.task.methods import load_methods
from fedsense.topologies import model_file_bytes
from fedsense.wire.encryption import SealingKey
from fedsense.wire.layout import chunks
from fedsense.wire.model import Model
from fedsense.wire.update import Update
from fedsense_chain.content import ContentStore
from fedsense_chain.events import SettledRound
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import Entry


@dataclass(frozen=True, eq=False)
class SealedUpdates:
    """Opens a round's updates on demand. Only plain uploads give a sum that can be challenged."""

    methods: Methods
    store: ContentStore
    key: SealingKey

    def __call__(self, entry: Entry) -> Update:
        submission = entry.submission
        sealed = self.store.get(submission.update, self.methods.uploads.upload_bytes)
        update = PlainUploads(self.methods.definition).open_one(submission, sealed, self.key).update
        if not isinstance(update, Update):
            raise FedsenseError(f"the update of {submission.author} has weight, but is {update}")
        return update


@dataclass(frozen=True, eq=False)
class RecordedSum:
    """What an auditor looks through for a chunk to challenge, and a coordinator answers from."""

    settled: SettledRound
    old: Model
    new: Model
    update_of: SealedUpdates

    def wrong_chunks(self) -> list[int]:
        """One update at a time, since a linear rule's sum is the sum of its parts."""
        sections, aggregator = sorted(self.old.sizes), self.update_of.methods.aggregator
        total = None
        for entry in self.settled.settlement.entries:
            if any(entry.weights):
                weights = dict(zip(sections, entry.weights, strict=True))
                part = aggregator.sum([Term(self.update_of(entry), weights)])
                total = part if total is None else total + part
        return differing_chunks(self.old if total is None else step(self.old, total), self.new)


def read_sum(
    ledger: Ledger,
    store: ContentStore,
    task: int,
    round: int,
    key: SealingKey,
    transactions: Mapping[int, Sequence[str]] | None = None,
) -> RecordedSum:
    """`transactions` are those that settled this round and the one before, by round, if known."""
    known = transactions or {}
    terms, settled = ledger.publication(task).terms, ledger.round(task, round, known.get(round, ()))
    if settled is None:
        raise BadInputError(f"round {round} of task {task} is not settled")
    if settled.end.outcome.void or not terms.linear:
        raise BadInputError(
            f"round {round} is void, or its task has no sum that the contract can redo"
        )
    before = ledger.round(task, round - 1, known.get(round - 1, ()))
    spec = Spec.parse(store.get(terms.spec, LIMITS.document_bytes), "the spec")
    LIMITS.enforce("parameters", sum(spec.sizes.values()), "the spec's model")
    old, new = (
        Model.from_bytes(store.get(cid, model_file_bytes(spec)), spec.sizes)
        for cid in (before.end.outcome.model if before else terms.model, settled.end.outcome.model)
    )
    return RecordedSum(settled, old, new, SealedUpdates(load_methods(spec), store, key))


def differing_chunks(one: Model, other: Model) -> list[int]:
    return [
        index
        for index, (section, _, span) in enumerate(chunks(one.sizes))
        if not np.array_equal(one.sections[section][span], other.sections[section][span])
    ]


def first_wrong_chunk(
    ledger: Ledger, store: ContentStore, task: int, round: int, key: SealingKey
) -> int:
    if not (wrong := read_sum(ledger, store, task, round, key).wrong_chunks()):
        raise BadInputError(f"round {round}'s sum is right, so a challenge would be lost")
    return wrong[0]
