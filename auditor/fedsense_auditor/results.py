"""What an audit answers, and the notes from which that is drawn up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Literal

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.wire.messages import Domain
from fedsense.wire.records import Address, Cid, Digest, Record
from fedsense_auditor.checks import Check
from fedsense_chain.errors import RpcError

CheckOutcome = Literal["pass", "fail", "partial", "skipped"]

# A hostile report must not be able to flood the answer.
_MOST_FINDINGS, _LONGEST_MESSAGE = 10, 400
_NO_VERDICT = "could not check: "


class Finding(Record):
    check: str
    number: int
    # None where it concerns the task as a whole.
    round: int | None
    message: str

    def __str__(self) -> str:
        place = "" if self.round is None else f", round {self.round}"
        return f"Check {self.number} ({self.check}){place}: {self.message}"


class CheckResult(Record):
    number: int
    name: str
    title: str
    outcome: CheckOutcome


class RoundSummary(Record):
    round: int
    void: bool
    updates: int
    weighted: int
    paid: int
    report: Cid
    # The members whom the operator removed, as the round's report lists them.
    removed: tuple[Address, ...] = ()


class Audit(Record):
    ok: bool
    task: int | None
    name: str | None
    domain: Domain | None
    full: bool
    rounds: int
    # The contract's running hash: now, and after the publication and each round.
    head: Digest | None
    heads: tuple[Digest, ...]
    checks: tuple[CheckResult, ...]
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    history: tuple[RoundSummary, ...]
    # False where a store went out of reach, once there were findings to report.
    finished: bool = True


@contextmanager
def reaching_stores() -> Iterator[None]:
    """A store that fails, or a node that refuses to answer, shows nothing about the record."""
    try:
        yield
    except (UnreachableError, RpcError) as error:
        cause = str(error).removeprefix(_NO_VERDICT)
        raise UnreachableError(_NO_VERDICT + cause) from None


class AuditNotes:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        # What no audit of this particular task could show.
        self.limits: list[str] = []
        self.removed: dict[int, tuple[str, ...]] = {}
        self._counts = Counter[tuple[Check, int | None]]()
        self._made: set[Check] = set()
        self._skipped: dict[tuple[Check, str], set[int]] = defaultdict(set)

    def fail(self, check: Check, round: int | None, message: str) -> None:
        self._counts[check, round] += 1
        if (count := self._counts[check, round]) > _MOST_FINDINGS:
            if count > _MOST_FINDINGS + 1:
                return
            message = "there are more findings like these"
        message = " ".join(message.split())
        shown = message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}…"
        self.findings.append(
            Finding(check=check.label, number=check.number, round=round, message=shown)
        )

    def skip(self, checks: Iterable[Check], round: int | None, why: str) -> None:
        for check in checks:
            self._skipped[check, why].update([] if round is None else [round])

    def make(self, check: Check, round: int | None, faults: Iterable[str]) -> None:
        """Note what a check yields. It is a generator, so it runs under the guard."""
        with self.making(check, round):
            for message in faults:
                self.fail(check, round, message)

    @contextmanager
    def making(self, check: Check, round: int | None) -> Iterator[None]:
        """The rules were not written for hostile records, so whatever breaks them is a finding."""
        self._made.add(check)
        try:
            yield
        except (UnreachableError, RpcError, ImportError, OSError):
            raise
        except FedsenseError as error:
            self.fail(check, round, str(error))
        except Exception as error:
            self.fail(check, round, f"the rules cannot be replayed on this record: {error!r}")

    def results(self) -> tuple[CheckResult, ...]:
        return tuple(
            CheckResult(
                number=check.number, name=check.label, title=check.title, outcome=self._of(check)
            )
            for check in Check
        )

    def omissions(self) -> list[str]:
        """What was skipped, with the checks that share a reason and rounds on one line."""
        alike = defaultdict(list)
        for (check, why), rounds in self._skipped.items():
            alike[_in_rounds(rounds), why].append(check.number)
        return [
            f"Check{'s' * (len(numbers) > 1)} {_runs(numbers)}{rounds}: {why}."
            for (rounds, why), numbers in alike.items()
        ]

    def _of(self, check: Check) -> CheckOutcome:
        if any(failed == check for failed, _ in self._counts):
            return "fail"
        if any(skipped == check for skipped, _ in self._skipped):
            return "partial" if check in self._made else "skipped"
        return "pass"


def _in_rounds(rounds: set[int]) -> str:
    return f" in round{'s' * (len(rounds) > 1)} {_runs(rounds)}" if rounds else ""


def _runs(numbers: Iterable[int]) -> str:
    """1, 2, 3 and 5 give "1-3, 5"."""
    grouped = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in grouped]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
