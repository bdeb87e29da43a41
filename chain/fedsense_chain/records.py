"""What is written to the ledger and read from it. Amounts are in the token's smallest unit."""

from enum import IntEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from fedsense.rules.evidence import Evidence
from fedsense.wire.messages import Conduct, Submission, Uint32
from fedsense.wire.records import Address, Cid, Digest, Record

Pay = Annotated[int, Field(ge=0, lt=2**48)]
Weight = Annotated[int, Field(ge=0, lt=2**40)]

_MIN_BOND_IN_ROUNDS = 2


def least_bond(reward: int) -> int:
    """The wronged share half of a bond, which must make up for a round's pay."""
    return _MIN_BOND_IN_ROUNDS * reward


class Terms(Record):
    """What an operator commits to by publishing."""

    operator: Address
    coordinator: Address
    spec: Cid
    model: Cid
    model_root: Digest
    chunks: Uint32
    sections: Annotated[int, Field(ge=1, le=16)]
    # Whether each new model is the weighted sum that the contract can redo. If it is not, saying
    # so here would hand the bond to the first auditor to challenge.
    linear: bool
    rounds: Uint32
    reward: Pay
    min_updates: Annotated[int, Field(ge=0, lt=2**16)]
    # The dispute window, in seconds.
    window: Uint32
    bond: Annotated[int, Field(ge=0, lt=2**64)]

    @property
    def escrow(self) -> int:
        return self.rounds * self.reward


class Entry(Record):
    """What became of one receipt. There is a weight for each section, in order of name."""

    submission: Submission
    conduct: Conduct
    pay: Pay
    weights: tuple[Weight, ...]


class Outcome(Record):
    """How a round ended. `last` finishes the task."""

    report: Cid
    model: Cid
    model_root: Digest
    void: bool = False
    last: bool = False


class Settlement(Record):
    """A whole round, with an entry for each receipt in order of number."""

    task: Uint32
    round: Uint32
    entries: Annotated[tuple[Entry, ...], Field(max_length=2**16 - 1)]
    outcome: Outcome

    @model_validator(mode="after")
    def _entries_are_alike(self) -> Self:
        if len({len(entry.weights) for entry in self.entries}) > 1:
            raise ValueError("every entry needs one weight for each section")
        return self


class RoundRecord(Record):
    """What a dispute shows the contract of a settled round."""

    base_root: Digest
    model_root: Digest
    entries_root: Digest
    count: int
    void: bool
    settled_at: int


class Status(IntEnum):
    RUNNING = 1
    FINISHED = 2
    HALTED = 3


class TaskState(Record):
    """A task as it stands. Times are the chain's, in seconds, and 0 where there is none."""

    operator: Address
    coordinator: Address
    status: Status
    window: int
    rounds: int
    min_updates: int
    sections: int
    chunks: int
    linear: bool
    reward: int
    # The open round, and how many before it were not void.
    round: int
    completed: int
    # How far a split settlement has come.
    recorded: int
    recorded_void: bool
    recorded_pay: int
    recorded_root: Digest
    settled_at: int
    noticed_at: int
    halted_at: int
    open_challenges: int
    escrow: int
    bond: int
    compensation: int
    wronged: int
    owes_open_round: bool
    published_block: int
    model_root: Digest
    head: Digest


class Earnings(Record):
    """`earned` is the total so far, of which `claimed` has been paid out."""

    earned: int = 0
    claimed: int = 0

    @property
    def unclaimed(self) -> int:
        return self.earned - self.claimed


class Account(Earnings):
    """What one operator owes a participant, and its evidence as of their last round together."""

    evidence: Evidence


class Fault(IntEnum):
    OMISSION = 0
    WRONG_SUM = 1
    NEVER_SETTLED = 2


class Share(IntEnum):
    """Where a participant stands in a halted task's compensation."""

    NONE = 0
    OWED = 1
    PAID = 2


class ChallengeKey(Record):
    task: Uint32
    round: Uint32
    auditor: Address


class ChallengeState(Record):
    open: bool
    chunk: int
    made_at: int
    deposit: int
    summed: int
    sums_hash: Digest
