"""What the rules write down about each contribution to a round."""

from enum import StrEnum

from fedsense.wire.messages import Conduct
from fedsense.wire.records import Address, Record


class Reason(StrEnum):
    ACCEPTED = "accepted"
    VOID = "void"
    NO_ROWS = "no-rows"
    EMPTY = "empty"
    UNREADABLE = "unreadable"
    WRONG_ROOT = "wrong-root"
    OUT_OF_RANGE = "out-of-range"
    TOO_LARGE = "too-large"
    HARMFUL = "harmful"
    DUPLICATE = "duplicate"
    IMPLAUSIBLE = "implausible"

    @property
    def advice(self) -> str:
        """The verdict in plain words, with what to do about it."""
        return _ADVICE[self]


_ADVICE = {
    Reason.ACCEPTED: "Your update was accepted and paid.",
    Reason.VOID: "Too few usable updates came, so the round did not count. Nobody is blamed.",
    Reason.NO_ROWS: "Your update was trained on no readings. Check that your data has some.",
    Reason.EMPTY: "Your update changed nothing. Check that your readings vary.",
    Reason.UNREADABLE: "Your update could not be opened. Reinstall or upgrade fedsense.",
    Reason.WRONG_ROOT: "Your update was not the one you signed. Reinstall or upgrade fedsense.",
    Reason.OUT_OF_RANGE: "Your update held impossible numbers. Look for wild readings.",
    Reason.TOO_LARGE: "Your update was far larger than the others. Check your units.",
    Reason.HARMFUL: "Your update made the model much worse than others did. Check your sensor's "
    "calibration, its units, and which column is which.",
    Reason.DUPLICATE: "Your update was nearly the same as another's. Join once for each sensor.",
    Reason.IMPLAUSIBLE: "Your update did not look trained on real readings. Check that your "
    "sensor is not stuck.",
}


class Member(Record):
    address: Address
    rows: int


class Measurement(Record):
    """What was seen in an update. It is public, and all that a verdict may depend on."""

    fault: Reason | None = None
    exponents: dict[str, int] = {}
    # Figures that any machine repeats to the unit, and floats written down in millionths.
    exact: dict[str, int] = {}
    approximate: dict[str, int] = {}


class Case(Record):
    """A contribution as the judge sees it."""

    members: tuple[Member, ...]
    measurement: Measurement

    @property
    def name(self) -> str:
        return self.members[0].address

    @property
    def rows(self) -> int:
        return sum(member.rows for member in self.members)


class Verdict(Case):
    reason: Reason
    conduct: Conduct
    # For each section, what the update's values are multiplied by in the sum.
    weights: dict[str, int]
    worth: int = 0
    # For each member, in token units.
    pay: tuple[int, ...]

    @property
    def accepted(self) -> bool:
        return self.reason == Reason.ACCEPTED
