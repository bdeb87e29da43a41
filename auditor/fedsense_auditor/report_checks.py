"""The checks on a round that anyone can make. Each yields what it finds wrong."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fedsense.errors import BadInputError
from fedsense.round.methods import Methods
from fedsense.round.report import Decision, Report
from fedsense.round.select import select_participants
from fedsense.round.unjudged import unjudged
from fedsense.rules.checks import MethodState
from fedsense.rules.verdicts import MeasuredUpdate, Verdict
from fedsense.topologies import topology_of
from fedsense.wire.messages import Domain
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.signatures import receipt_signer, submission_is_signed
from fedsense.wire.update import MAX_EXPONENT
from fedsense_chain.conversions import settlement_for
from fedsense_chain.records import Settlement


def report_faults(
    report: Report, content: bytes, settlement: Settlement, previous: str
) -> Iterator[str]:
    """Check 5."""
    if not report.is_spelled_by(content):
        yield "the report is not canonical JSON, so readers could disagree on what it says"
    if (report.task, report.round, report.track) != (settlement.task, settlement.round, 0):
        yield f"the report is of task {report.task}, round {report.round}, track {report.track}"
    if report.previous != previous:
        yield f"the report follows {report.previous}, not {previous}"
    if list(report.removed) != sorted(set(report.removed)):
        yield "those removed are not listed once each, in order of address"
    if (report.sealed_histories is None) != (report.outcome.histories is None):
        yield "the report gives the filter's private state without its hash, or the reverse"


def signature_faults(
    report: Report, settlement: Settlement, domain: Domain, coordinator: str, base_root: str
) -> Iterator[str]:
    """Check 6."""
    for place, receipt in enumerate(report.receipts):
        submission, author = receipt.submission, receipt.submission.author
        if not submission_is_signed(domain, submission):
            yield f"the update credited to {author} is not signed by that key"
        if (submission.task, submission.round) != (settlement.task, settlement.round):
            yield f"{author} signed for round {submission.round} of task {submission.task}"
        elif submission.base_root != base_root:
            yield f"{author} signed for another base model"
        if receipt_signer(domain, receipt) != coordinator:
            yield f"the receipt of {author} is not signed by the coordinator"
        if receipt.number != place:
            yield f"receipt {receipt.number} is in place {place}, so one was dropped or moved"
    for author, count in Counter(each.submission.author for each in report.receipts).items():
        if count > 1:
            yield f"{author} has {count} receipts"


def selection_faults(
    methods: Methods, report: Report, public_state: Mapping[str, MethodState]
) -> Iterator[str]:
    """Check 8."""
    expected = select_participants(methods, report.round, report.roster, public_state)
    for who in sorted(set(expected) - set(report.selected)):
        yield f"the rules select {who}, who was left out"
    for who in sorted(set(report.selected) - set(expected)):
        yield f"{who} was selected against the rules"
    if list(report.selected) != sorted(set(report.selected)):
        yield "those selected are not listed once each, in order of address"
    for who in sorted({each.submission.author for each in report.receipts} - set(report.selected)):
        yield f"{who} took part without being selected"


def recorded_updates(methods: Methods, report: Report) -> list[MeasuredUpdate]:
    """Each contribution as its members signed it, with what the report says was measured."""
    verdicts = {verdict.name: verdict for verdict in report.outcome.decision.verdicts}
    updates = []
    for members in methods.uploads.members(report.uploads):
        if (name := members[0].address) not in verdicts:
            raise BadInputError(f"the update of {name} has no verdict")
        measurement = verdicts[name].measurement
        exponents = measurement.exponents
        # The rules shift by these, and would try whatever number they were given.
        if measurement.fault is None and not (
            exponents.keys() == methods.definition.sizes.keys()
            and all(0 <= exponent <= MAX_EXPONENT for exponent in exponents.values())
        ):
            raise BadInputError(f"the update of {name} has impossible exponents")
        updates.append(MeasuredUpdate(members=members, measurement=measurement))
    return updates


def replayed_decision(
    methods: Methods, report: Report, public_state: Mapping[str, MethodState]
) -> Decision:
    if report.failure is not None:
        return unjudged(methods.definition, public_state, report.uploads.submissions)
    updates, worth = recorded_updates(methods, report), report.outcome.decision.worth
    topology = topology_of(methods.definition)
    return topology.replay_decision(methods, public_state, updates, worth, report.participation)


def verdict_faults(recorded: Decision, expected: Decision) -> Iterator[str]:
    """Check 9."""
    if recorded.void != expected.void:
        yield f"by the rules the round is {'void' if expected.void else 'not void'}"
    if [each.name for each in recorded.verdicts] != [each.name for each in expected.verdicts]:
        yield "the verdicts are not one for each receipt, in order of address"
    for given, due in _paired(recorded, expected):
        for field, stated, right in _differences(given, due, ignoring="pay"):
            yield f"{given.name} has {field} {stated}, where the rules give {right}"
    for name in sorted(recorded.tallies.keys() | expected.tallies.keys()):
        if recorded.tallies.get(name) != expected.tallies.get(name):
            yield f"the state of {name!r}, which later rounds use, is not what the rules give"


def public_measurement_faults(report: Report, measured: Sequence[MeasuredUpdate]) -> Iterator[str]:
    """Check 9, where uploads are public."""
    recorded = {verdict.name: verdict.measurement for verdict in report.outcome.decision.verdicts}
    for update in measured:
        if recorded.get(update.name) != update.measurement:
            yield f"what is recorded of {update.name} is not what the round's uploads say"


def payment_faults(recorded: Decision, expected: Decision) -> Iterator[str]:
    """Check 10."""
    for given, due in _paired(recorded, expected):
        if given.pay != due.pay:
            yield f"{given.name} is paid {list(given.pay)} units; the rules give {list(due.pay)}"
    judged = {verdict.name for verdict in expected.verdicts}
    for given in recorded.verdicts:
        if given.name not in judged and any(given.pay):
            yield f"{given.name} is paid without a receipt"


def settlement_faults(report: Report, settlement: Settlement) -> Iterator[str]:
    """Check 11, of the entries and the outcome."""
    outcome = settlement.outcome
    expected = settlement_for(report, outcome.report, last=outcome.last)
    for field, stated, right in _differences(outcome, expected.outcome):
        yield f"the chain has {field} {stated}, and the report {right}"
    if len(settlement.entries) != len(expected.entries):
        yield f"the chain has {len(settlement.entries)} entries, the report {len(expected.entries)}"
    for number, (entry, due) in enumerate(zip(settlement.entries, expected.entries, strict=False)):
        author = entry.submission.author
        if entry.submission != due.submission:
            yield f"entry {number}, of {author}, is not the report's receipt {number}"
            continue
        for field, stated, right in _differences(entry, due):
            yield f"the chain gives {author} {field} {stated}, and the report {right}"


def model_faults(model: Model, settlement: Settlement) -> Iterator[str]:
    """Check 11, of the model. Disputes are about the root, and participants load the file."""
    if model.tree.root != settlement.outcome.model_root:
        yield f"the model {settlement.outcome.model} does not have the root that the chain holds"


def _paired(recorded: Decision, expected: Decision) -> Sequence[tuple[Verdict, Verdict]]:
    due = {verdict.name: verdict for verdict in expected.verdicts}
    return [(given, due[given.name]) for given in recorded.verdicts if given.name in due]


def _differences(
    given: Record, due: Record, ignoring: str = ""
) -> Iterator[tuple[str, object, object]]:
    if given != due:
        stated, right = given.model_dump(mode="json"), due.model_dump(mode="json")
        for field in stated:
            if field != ignoring and stated[field] != right[field]:
                yield field, stated[field], right[field]
