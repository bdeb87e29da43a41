"""What a round's report says about each contribution."""

from enum import StrEnum

from fedsense.wire.messages import Conduct, Uint32
from fedsense.wire.records import Address, Record


class Reason(StrEnum):
    ACCEPTED = "accepted"
    VOID = "void"
    UNJUDGED = "unjudged"
    NO_ROWS = "no-rows"
    EMPTY = "empty"
    GROUP_TOO_SMALL = "group-too-small"
    GROUP_REFUSED = "group-refused"
    SUSPECTED = "suspected"
    UNREADABLE = "unreadable"
    WRONG_ROOT = "wrong-root"
    OUT_OF_RANGE = "out-of-range"
    TOO_LARGE = "too-large"
    HARMFUL = "harmful"
    DUPLICATE = "duplicate"
    IMPLAUSIBLE = "implausible"
    UNORIGINAL = "unoriginal"
    BACKWARDS = "backwards"
    MISLABELLED = "mislabelled"
    MISCALIBRATED = "miscalibrated"
    RAISED_ERROR = "raised-error"
    LOOKALIKE = "lookalike"
    OUTLYING = "outlying"
    OPPOSED = "opposed"
    ELIMINATED = "eliminated"
    WRONG_BASE = "wrong-base"
    UNWITNESSED = "unwitnessed"
    OUTVOTED = "outvoted"
    TWO_FACED = "two-faced"
    NO_SKILL = "no-skill"
    WRONG_UNITS = "wrong-units"
    STUCK = "stuck"
    SHUFFLED = "shuffled"

    @property
    def advice(self) -> str:
        """The verdict in plain words, with what to do about it."""
        return _ADVICE[self]


_ADVICE = {
    Reason.ACCEPTED: "Your update was accepted and paid.",
    Reason.VOID: "Too few usable updates came, so the round did not count. Nobody is blamed.",
    Reason.UNJUDGED: "The task's rules failed on this round, and the task was ended. Everyone who "
    "sent an update got an equal share of the reward. Nobody is blamed.",
    Reason.NO_ROWS: "Your update was trained on no readings. Check that your data has some.",
    Reason.EMPTY: "Your update changed nothing. Check that your readings vary.",
    Reason.GROUP_TOO_SMALL: "Too few of your masked group stayed to the end, so its sum was never "
    "opened. Nobody is blamed.",
    Reason.GROUP_REFUSED: "The sum of your masked group was refused. Any member may be the cause, "
    "so it is not held against you. Next round's group is another.",
    Reason.SUSPECTED: "The masked groups that you are in keep looking wrong, whoever else is in "
    "them. This lowers your reputation. Check your sensor, its units and your labels.",
    Reason.UNREADABLE: "Your update could not be opened. Reinstall or upgrade fedsense.",
    Reason.WRONG_ROOT: "Your update was not the one you signed. Reinstall or upgrade fedsense.",
    Reason.OUT_OF_RANGE: "Your update held impossible numbers. Look for wild readings.",
    Reason.TOO_LARGE: "Your update was far larger than the others. Check your units.",
    Reason.HARMFUL: "Your update made the model much worse than others did. Check your sensor's "
    "calibration, its units, and which column is which.",
    Reason.RAISED_ERROR: "On its own, your update did too badly on the operator's readings. That "
    "also befalls sound sensors in unusual places. If it goes on, check your calibration.",
    Reason.LOOKALIKE: "Over time your updates were much like another's. Join once for each sensor.",
    Reason.OUTLYING: "This task drops the least typical updates of every round, and yours was one. "
    "It is not held against you.",
    Reason.OPPOSED: "Your update pointed away from one trained on the operator's readings. It is "
    "not held against you. If it goes on, check which column is which.",
    Reason.ELIMINATED: "Your updates did badly too often, so this task takes no more of them. "
    "Check your sensor before you join another.",
    Reason.WRONG_BASE: "Your update was for another model or round than this. It is not held "
    "against you. If it goes on, audit the task.",
    Reason.UNWITNESSED: "No neighbour had your model this round, so nobody could vouch for it. It "
    "is not held against you. Unless you stand alone, check that they can reach your peer.",
    Reason.OUTVOTED: "Most of your neighbours refused your model. Check your meter and its units.",
    Reason.TWO_FACED: "Your key signed two models for one round. Run one peer for each key.",
    Reason.DUPLICATE: "Your readings or your update were nearly the same as another key's, and "
    "only one is paid. Join once for each sensor, and check that the file is your own.",
    Reason.UNORIGINAL: "Your update repeated the last change to the model, or what a group of "
    "others sent. Train on readings from your own sensor.",
    Reason.BACKWARDS: "Your update undid what the model has learnt. Check your labels, your "
    "sensor's calibration, and which column is which.",
    Reason.NO_SKILL: "What your readings teach does not hold for real ones. Check that the file is "
    "your sensor's own, that its rows keep their times and labels, and which column is which. "
    "If the file is short, add more.",
    Reason.WRONG_UNITS: "Your readings are far larger or smaller than the task's. Check their unit "
    "and their decimal mark.",
    Reason.STUCK: "Many of your readings only repeat the one before. Leave out the times at which "
    "your sensor was stuck.",
    Reason.SHUFFLED: "Your readings do not follow on from one another, as real ones do. Check that "
    "each still has its own time, and that the file holds one sensor.",
    Reason.MISLABELLED: "Your update taught most labels as other ones. Check which label is which.",
    Reason.MISCALIBRATED: "Your readings seem all higher, or all lower, than the others'. Check "
    "your sensor's zero and its units.",
    Reason.IMPLAUSIBLE: "Your update did not look trained on real readings. Check that your "
    "sensor is not stuck.",
}


class Member(Record):
    """One of a contribution's authors. Only under secure aggregation are there several."""

    address: Address
    rows: Uint32


class Measurement(Record):
    """What was seen in an update. It is public, and all that a verdict may depend on."""

    fault: Reason | None = None
    exponents: dict[str, int] = {}
    # Figures that any machine repeats to the unit, and floats rounded to millionths.
    exact: dict[str, int] = {}
    approximate: dict[str, int] = {}

    def with_exact(self, figures: dict[str, int]) -> "Measurement":
        return self.with_figures(figures, {})

    def with_figures(self, exact: dict[str, int], approximate: dict[str, int]) -> "Measurement":
        more = {"exact": self.exact | exact, "approximate": self.approximate | approximate}
        return self.model_copy(update=more)


class MeasuredUpdate(Record):
    """A contribution's members and figures, which are all that judging may use."""

    members: tuple[Member, ...]
    measurement: Measurement

    @property
    def name(self) -> str:
        return self.members[0].address

    @property
    def rows(self) -> int:
        return sum(member.rows for member in self.members)


class Verdict(MeasuredUpdate):
    reason: Reason
    conduct: Conduct
    # For each section, what the update's values are multiplied by in the sum.
    weights: dict[str, int]
    worth: int = 0
    # For each member, in token units.
    pay: tuple[int, ...]
    # The members of a masked group who are blamed, as their groups are doubted round after round.
    culprits: tuple[Address, ...] = ()

    def reason_for(self, address: str) -> Reason:
        """What a member is told. A group's fault need not be its own."""
        if address in self.culprits:
            return Reason.SUSPECTED
        is_own = self.reason in (Reason.ACCEPTED, Reason.VOID, Reason.GROUP_TOO_SMALL)
        return self.reason if is_own or len(self.members) == 1 else Reason.GROUP_REFUSED

    def conduct_of(self, address: str) -> Conduct:
        return Conduct.BAD if address in self.culprits else self.conduct

    @property
    def accepted(self) -> bool:
        return self.reason == Reason.ACCEPTED
