"""Recounts spent privacy from the chain and the receipts, as the budget's file may be old or lost.

The chain lists every update that was given a receipt, also in tasks that the home has forgotten.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from fedsense.errors import BadInputError, FedsenseError
from fedsense.spec.data import ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.wire.messages import Domain, Submission
from fedsense.wire.signatures import Signer
from fedsense_chain.events import TaskPublished
from fedsense_chain.ledger import Ledger
from fedsense_chain.records import Status
from fedsense_client import Platform
from fedsense_participant.enrolment import TaskFolder, folder_name
from fedsense_participant.offer import asking_chain
from fedsense_participant.privacy.budget import Budget, account_of
from fedsense_participant.privacy.cost import Sent, Spending, lost_terms, priced


def recount_home(budget: Budget, home: Path, done: Domain | None = None) -> dict[str, Spending]:
    """For any key that the home has held. It only ever raises what is spent.

    Returns the most that tasks can have spent whose ledgers or terms are out of reach.
    """
    by_ledger: dict[Domain | None, list[TaskFolder]] = defaultdict(list)
    for folder in _folders(home):
        by_ledger[folder.enrolment().domain].append(folder)
    by_ledger.pop(done, None)
    unchecked: dict[str, Spending] = {}
    for folders in by_ledger.values():
        try:
            unchecked |= _recount_ledger(budget, folders[-1])
        except FedsenseError:
            unchecked |= _at_most(budget, folders)
    return unchecked


def recount_before(
    budget: Budget, folder: TaskFolder, signer: Signer | None
) -> dict[str, Spending]:
    """As `recount_home`, for a task that is about to send. It fails without that task's ledger."""
    return _recount_ledger(budget, folder, signer) | recount_home(
        budget, folder.home, folder.offer.domain
    )


def _recount_ledger(
    budget: Budget, through: TaskFolder, signer: Signer | None = None
) -> dict[str, Spending]:
    """With a `signer`, the platform is asked about the open round of the task `through`."""
    platform, home = through.platform(), through.home
    addresses = [path.name for path in home.glob("0x*")]
    unchecked = {}
    with asking_chain(platform) as ledger:
        for published in map(ledger.publication, range(1, ledger.task_count() + 1)):
            name = folder_name(platform.domain, published.task)
            folders = {each: TaskFolder(home / each / "tasks" / name) for each in addresses}
            settings = _settings(platform, published, list(folders.values()))
            if settings and settings.privacy.epsilon is None:
                continue
            state = ledger.task(published.task)
            recorded = _recorded(ledger, published.task, addresses)
            for address, folder in folders.items():
                given, doubtful = recorded[address], None
                if folder.exists():
                    given += [each.submission for each in folder.receipts.readable()]
                if state.status == Status.RUNNING:
                    doubtful = state.round
                    if signer and folder.path == through.path:
                        with suppress(BadInputError):
                            given += _in_open_round(platform, folder, signer, state.round)
                            doubtful = None
                if not given:
                    continue
                if settings is None:
                    unchecked[account_of(folder)] = lost_terms(published.task)
                    continue
                # Where the home has forgotten the task, nothing tells how its files were read.
                options = folder.enrolment().options if folder.exists() else ReadOptions()
                sent = _summed(given, settings, doubtful)
                budget.catch_up(account_of(folder), settings, options, sent)
    return unchecked


def _folders(home: Path) -> list[TaskFolder]:
    return [TaskFolder(path.parent) for path in sorted(home.glob("0x*/tasks/*/enrolment.json"))]


def _settings(
    platform: Platform, published: TaskPublished, folders: list[TaskFolder]
) -> TaskSettings | None:
    if known := next((each for each in folders if each.exists()), None):
        return known.offer.spec.settings
    with suppress(FedsenseError):
        return platform.spec(published.terms.spec).settings
    return None


def _recorded(ledger: Ledger, task: int, addresses: list[str]) -> dict[str, list[Submission]]:
    found: dict[str, list[Submission]] = {address: [] for address in addresses}
    for settled in ledger.rounds(task):
        for entry in settled.settlement.entries:
            if entry.submission.author in found:
                found[entry.submission.author].append(entry.submission)
    return found


def _in_open_round(
    platform: Platform, folder: TaskFolder, signer: Signer, number: int
) -> list[Submission]:
    kept = folder.enrolment()
    membership = platform.join(kept.task, signer, kept.invitation)
    receipt = membership.receipt(number)
    membership.leave()
    return [receipt.submission] if receipt else []


def _summed(given: list[Submission], settings: TaskSettings, doubtful: int | None) -> Sent:
    rounds = Counter(number for number, _ in {(each.round, each.update) for each in given})
    # Under masks a submission says 1, and not the count that set the noise. This reads the setting
    # itself, since a forgotten task's methods may need plug-ins that are gone.
    is_hidden = settings.privacy.secure_aggregation
    return Sent(rounds, None if is_hidden else given[0].rows, doubtful)


def _at_most(budget: Budget, folders: list[TaskFolder]) -> dict[str, Spending]:
    spent, most = budget.balance().tasks, {}
    for folder in folders:
        settings, kept = folder.offer.spec.settings, folder.enrolment()
        before = spent.get(account_of(folder))
        if settings.privacy.epsilon is not None and not (kept.ended and before):
            before = before or Spending.nothing(settings)
            most[account_of(folder)] = priced(before, settings, kept.options, settings.rounds)
    return most
