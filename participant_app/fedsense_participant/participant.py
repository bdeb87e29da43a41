"""What a person can do with their home. The app, the command line and Python all call this."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedsense.errors import (
    BadInputError,
    FedsenseError,
    ForbiddenError,
    RemovedError,
    UnreachableError,
)
from fedsense.spec.data import ReadOptions
from fedsense.topologies import topology_of
from fedsense.wire.amounts import format_amount
from fedsense_chain.records import Earnings
from fedsense_client import Link, Platform
from fedsense_participant.enrolment import Enrolment, Intent, TaskFolder
from fedsense_participant.home import Home
from fedsense_participant.jobs.job import Job
from fedsense_participant.jobs.manager import JobManager, Listener
from fedsense_participant.jobs.resource_usage import usage_of
from fedsense_participant.offer import Offer, linked_task, read_offer
from fedsense_participant.rewards.bid import set_bid
from fedsense_participant.rewards.earnings import claim, earnings
from fedsense_participant.rewards.results import read_results
from fedsense_participant.storage.progress import State
from fedsense_participant.training.readings import read_readings
from fedsense_participant.verification import ReceiptStatus, auditors

_WATCH_SECONDS = 1


@dataclass(frozen=True, eq=False)
class Invitation:
    """A link that has been followed, and what it offers. Nothing is agreed or sent yet."""

    platform: Platform
    offer: Offer
    auditors: tuple[str, ...]


@dataclass(frozen=True)
class PlatformAccount:
    """One platform's contract, and the operators there who may owe something."""

    platform: Platform
    operators: tuple[str, ...]


def follow_link(link: str | Link) -> Invitation:
    platform = Platform(link)
    task = linked_task(platform)
    return Invitation(platform, read_offer(platform, task), tuple(auditors(platform, task)))


class Participant:
    def __init__(self, home: Path | str | None = None, job: type[Job] = Job) -> None:
        self.home, self._job = Home(home), job

    def expect_to_run(self, offer: Offer) -> None:
        if (command := topology_of(offer.spec).notices.command) != self._job.command:
            raise BadInputError(f"people take part in this task with `fedsense {command}`")

    def expect_admission(self, link: Link) -> None:
        """A home with no key cannot have joined before, so a spent link is refused at once."""
        if self.home.has_key or not (link.task and link.invitation):
            return
        if refusal := Platform(link).refusal(link.task, link.invitation):
            raise ForbiddenError(f"{refusal}: ask the task's operator for a link of your own")

    def enrol(self, invitation: Invitation, data: Path, options: ReadOptions) -> TaskFolder:
        """Agrees to the offer. A `JobManager` then takes part, in this process or another."""
        platform, offer = invitation.platform, invitation.offer
        self.expect_to_run(offer)
        if not (folder := self.home.folder_for(offer)).exists() or folder.is_removed():
            from fedsense_participant.training.learner import checked_problem

            # Names any plug-in that is missing here, before anything is agreed.
            checked_problem(offer.spec)
            # So that a spent invitation is refused now. This does not count as being online.
            platform.join(offer.task, self.home.signer, platform.link.invitation).leave()
        return self.remember(invitation, data, options)

    def remember(self, invitation: Invitation, data: Path, options: ReadOptions) -> TaskFolder:
        """Writes down the enrolment of a key that is a member already."""
        offer, link = invitation.offer, invitation.platform.link
        folder = self.home.folder_for(offer)
        before = folder.enrolment() if folder.exists() else None
        if before and folder.offer.spec != offer.spec:
            raise BadInputError(f"task {offer.task} is no longer the one that this home joined")
        enrolment = Enrolment(
            platform=link.platform,
            fingerprint=link.fingerprint,
            invitation=link.invitation or (before and before.invitation),
            task=offer.task,
            domain=offer.domain,
            operator=offer.operator,
            coordinator=offer.coordinator,
            auditors=invitation.auditors,
            data=data.expanduser().absolute(),
            options=options,
        )
        folder.enrol(enrolment, offer.spec)
        return folder

    def return_to(
        self,
        folder: TaskFolder,
        invitation: Invitation | None,
        data: Path | None,
        answered: Callable[[ReadOptions], ReadOptions],
    ) -> None:
        """Joining again. Earlier answers are remembered, and a running agent is left alone."""
        kept = folder.enrolment()
        path = data.expanduser().absolute() if data else kept.data
        options = answered(kept.options)
        if folder.is_running() and path != kept.data:
            raise BadInputError(
                f"this home is already in task {kept.task} with {kept.data}. Change that with "
                "`fedsense participant data`, or give a second sensor a --home of its own"
            )
        if kept.ended or (folder.is_running() and options == kept.options):
            return
        if invitation is None:
            folder.change(options=options, wish=Intent.TAKE_PART)
            return
        read_readings(folder.offer.spec, path, options)
        self.enrol(invitation, path, options)

    def find_task(self, link: Link, data: Path | None) -> tuple[TaskFolder, Invitation | None]:
        """The folder for a link's task. A joined task is found offline too, with no invitation."""
        try:
            invitation = follow_link(link)
        except UnreachableError:
            # A machine may well start before its network does.
            known = self.joined(link)
            if known is None or (data and data.expanduser().absolute() != known.enrolment().data):
                raise
            return known, None
        self.expect_to_run(invitation.offer)
        return self.home.folder_for(invitation.offer), invitation

    def joined(self, link: Link) -> TaskFolder | None:
        """The enrolment that a link leads to, as far as can be told without its platform."""
        for folder in self.home.tasks():
            kept = folder.enrolment()
            if (kept.platform, kept.task) == (link.platform, link.task) and not kept.ended:
                return folder if link.fingerprint in (None, kept.fingerprint) else None
        return None

    def set_intent(self, folder: TaskFolder, intent: Intent) -> None:
        if folder.enrolment().ended:
            raise BadInputError(f"task {folder.offer.task} is over")
        if folder.is_removed():
            raise RemovedError.of_task(folder.offer.task)
        folder.change(wish=intent)

    def take_part(self, folder: TaskFolder, listener: Listener | None = None) -> None:
        """Until the task is over or left. Raises whatever stops its agent."""
        self.expect_to_run(folder.offer)
        with JobManager(self.home, only=folder.name, listener=listener, job=self._job):
            while (progress := folder.progress()).state not in (State.OVER, State.LEFT):
                if progress.state == State.REMOVED:
                    raise RemovedError.of_task(folder.offer.task)
                if progress.state == State.FAILED:
                    failure = FedsenseError(progress.detail)
                    failure.exit_status = progress.exit_status
                    raise failure
                if folder.address != self.home.address:
                    raise FedsenseError("the home's key was replaced")
                time.sleep(_WATCH_SECONDS)

    def status(self, folder: TaskFolder) -> dict[str, Any]:
        """With the platform out of reach, only what this machine knows, and `unreachable`."""
        kept, progress = folder.enrolment(), folder.progress()
        known = {
            "task": kept.task,
            "id": folder.name,
            "name": folder.offer.spec.settings.name,
            "platform": kept.platform,
            "address": self.home.address,
            "data": str(kept.data),
            "receipts": len(folder.receipts),
            **progress.model_dump(mode="json", exclude={"format", "revision", "exit_status"}),
            "advice": [each.model_dump(mode="json") for each in folder.problems()],
            "privacy": self.home.budget.balance().words,
            "usage": usage.model_dump() if (usage := usage_of(progress.pid)) else None,
        }
        try:
            # First, since a chain that was rewritten may have lost the task.
            with suppress(OSError):  # A full disk only keeps the check from being saved.
                folder.verify()
            known |= read_results(folder.platform(), kept, self.home.address).as_json()
        except FedsenseError as error:
            known["unreachable"] = str(error)
        found = folder.verification()
        verified = sum(each.fate == ReceiptStatus.RECORDED for each in found.receipts)
        return known | {"verified": verified, "alerts": found.alerts}

    def accounts(self) -> list[PlatformAccount]:
        by_contract: dict[object, list[TaskFolder]] = {}
        for folder in self.home.tasks():
            by_contract.setdefault(folder.enrolment().domain, []).append(folder)
        return [
            PlatformAccount(
                folders[-1].platform(),
                tuple(dict.fromkeys(it.enrolment().operator for it in folders)),
            )
            for folders in by_contract.values()
        ]

    def account_on(self, link: str | Link) -> PlatformAccount:
        """For a key that was restored without the home in which it took part."""
        platform, address = Platform(link), self.home.address
        operators = sorted({task.operator for task in platform.tasks()})[:1000]
        owing = [each for each in operators if earnings(platform, address, [each]).earned]
        return PlatformAccount(platform, tuple(owing))

    def earnings(self, account: PlatformAccount) -> Earnings:
        return earnings(account.platform, self.home.address, account.operators)

    def claim_all(self, accounts: Sequence[PlatformAccount]) -> int:
        """A platform that is out of reach holds up no claim on another."""
        signer, payout = self.home.signer, self.home.profile.payout
        paid, failures = 0, []
        for account in accounts:
            try:
                paid += claim(account.platform, signer, account.operators, payout)
            except FedsenseError as error:
                failures.append(error)
        if failures and paid:
            raise FedsenseError(f"claimed {format_amount(paid)} tokens, but {failures[0]}")
        if failures:
            raise failures[0]
        return paid


def join(
    url: str,
    data: Path | str,
    *,
    home: Path | str | None = None,
    terms: Mapping[str, object] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Takes part in a task until it is over, and returns what `fedsense join --json` prints.

    `terms` are the command's, such as `{"least_reward": 2, "location": "57.15, -2.11"}`, and
    None withdraws one.
    `options` are reading options, such as `columns={"PM2.5": "P2"}` or `date_order="day-first"`.
    """
    participant, invitation = Participant(home), follow_link(url)
    path, answers = Path(data).expanduser(), ReadOptions.parse(options, "reading options")
    read_readings(invitation.offer.spec, path, answers)
    typed = {name: "" if it is None else str(it) for name, it in (terms or {}).items()}
    set_bid(participant.home.folder_for(invitation.offer), invitation.offer.methods, typed)
    folder = participant.enrol(invitation, path, answers)
    participant.take_part(folder)
    return participant.status(folder)
