"""The list of checks. The code, the output and docs/auditing.md all go by these numbers."""

from enum import Enum


class Check(Enum):
    CONTRACT = 1, "The deployed code is fedsense's ledger, byte for byte"
    HISTORY = 2, "The rounds hash to the task's head, and extend every head seen before"
    TERMS = 3, "The terms on the chain are those that the spec promises"
    OBJECTS = 4, "Every object is available and matches its CID"
    REPORTS = 5, "Each report is well formed and follows the one before"
    SIGNATURES = 6, "Each update is signed for this round and model, and has one receipt"
    REPUTATION = 7, "Each roster holds the reputation that the chain held"
    SELECTION = 8, "The rules select those who were selected, and nobody else took part"
    VERDICTS = 9, "Each verdict and weight follows from the recorded measurements"
    PAYMENTS = 10, "Each payment follows from the verdicts and the recorded worth"
    SETTLEMENT = 11, "The chain recorded and paid what the report says"
    PROMISES = 12, "Every receipt shown is recorded, and the contract has found no fault"
    MEASUREMENTS = 13, "Measuring the updates again gives the recorded figures"
    AGGREGATE = 14, "Each model is the aggregate of its round's updates, bit for bit"

    def __init__(self, number: int, title: str) -> None:
        self.number, self.title = number, title

    @property
    def label(self) -> str:
        return self.name.lower()


NEED_THE_KEY = (Check.MEASUREMENTS, Check.AGGREGATE)
# Those that cannot be made on a round whose report is unreadable.
NEED_THE_REPORT = (
    Check.SIGNATURES,
    Check.REPUTATION,
    Check.SELECTION,
    Check.VERDICTS,
    Check.PAYMENTS,
    Check.SETTLEMENT,
)
NEED_THE_SPEC = (Check.OBJECTS, Check.REPORTS, *NEED_THE_REPORT, *NEED_THE_KEY)
