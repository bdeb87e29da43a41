"""Secure aggregation through the real services: what it costs, and what drop-outs do to it."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from fedsense.api import RoundStatusQuery
from fedsense.privacy.groups import UnmaskRequest
from fedsense.privacy.masked_updates import GroupSum, in_units
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.spec.seeds import generator
from fedsense.task.methods import load_methods
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Conduct
from fedsense.wire.update import Update
from fedsense_benchmarks.system.rounds import cycles
from fedsense_benchmarks.workloads import Workload
from fedsense_client import Platform
from fedsense_lab.runner import AgentSpec
from fedsense_participant.offer import Offer, read_offer
from fedsense_participant.uploaders.masked import MaskedUploader

_MASKED = {"privacy": {"secure_aggregation": True}}
# Where someone falls silent: before learning their group, before uploading, before answering.
_GROUP, _UPLOAD, _ANSWER, _NEVER = range(4)


def measure_cost(
    platform: Platform, workload: Workload, rounds: int, repeats: int, processes: int
) -> dict[str, Any]:
    """Plain and masked tasks take turns, so that both meet the same load on the machine."""
    works = {"plain": workload, "masked": replace(workload, settings=_MASKED)}
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(repeats):
        for name, work in works.items():
            records = work.run(platform, 1 + rounds, processes, lambda done: None)
            seconds[name] += cycles(records, warm_up=1)["each_round"]
    typical = {name: median(each) for name, each in seconds.items()}
    return {
        "seconds": typical,
        "masked_over_plain": typical["masked"] / typical["plain"],
        "upload_bytes": {
            name: load_methods(it.draft(1).definition).uploads.upload_bytes
            for name, it in works.items()
        },
        "each_round": [seconds],
    }


def measure_drop_outs(
    platform: Platform,
    workload: Workload,
    rounds: int,
    percent: int,
    deadline: int,
    key_of: Callable[[str], SealingKey],
) -> dict[str, Any]:
    """In each round, that share of the agents falls silent, each at a step drawn by chance."""
    draft = replace(workload, settings=_MASKED | {"deadline": deadline, "open": True}).draft(rounds)
    task = platform.publish(draft)
    offer, key = read_offer(platform, task.id), key_of(task.spec)
    crowd = [
        _DropOutAgent(Platform(platform.link), offer, each)
        for each in workload.factories(offer.spec, 1)[0]()
    ]
    counts, rng = Counter[str](), generator("drop-outs")
    with ThreadPoolExecutor(len(crowd)) as pool:
        for number in range(1, rounds + 1):
            steps = np.full(len(crowd), _NEVER)
            silent = rng.permutation(len(crowd))[: len(crowd) * percent // 100]
            steps[silent] = rng.integers(_NEVER, size=len(silent))
            for act in (_DropOutAgent.upload, _DropOutAgent.come_back, _DropOutAgent.answer):
                list(pool.map(act, crowd, [number] * len(crowd), steps.tolist()))
            while platform.watch(task.id, number - 1).settled < number:
                pass
            settled = platform.rounds(task.id, number - 1)[0]
            report = Report.parse(platform.get(settled.report, LARGEST_REPORT_BYTES))
            counts += _checked(platform, offer, key, report, crowd)
    names = ("groups", "opened", "exact", "blamed", "uploads", "uploads_in_opened_groups")
    return {"task": task.id, "void_share": 1 - counts["opened"] / counts["groups"]} | {
        name: counts[name] for name in names
    }


class _DropOutAgent:
    """An agent's own uploader, whose steps are taken or left out."""

    def __init__(self, platform: Platform, offer: Offer, agent_spec: AgentSpec) -> None:
        self._uploader = MaskedUploader(
            platform, offer, agent_spec.signer, lambda request: request()
        )
        self._contributor, self.address = agent_spec.contributor, agent_spec.signer.address
        self._session = platform.join(offer.task, agent_spec.signer)
        self._uploader.register(self._session)
        self._session.round_status(RoundStatusQuery(wait=0))
        self._takes_part = False
        self.sent: Update | None = None

    def upload(self, number: int, silent_at: int) -> None:
        while (
            status := self._session.round_status(
                RoundStatusQuery(opened=number - 1, settled=number)
            )
        ).opened < number:
            pass
        self._takes_part = status.asked
        if status.asked and silent_at > _GROUP:
            base = self._uploader.begin_round(self._session, number, status.model)
            if silent_at > _UPLOAD:
                self.sent = self._contributor.update(base, number)
                self._uploader.upload(self._session, number, base, self.sent, rows=1)

    def come_back(self, number: int, silent_at: int) -> None:
        """Once the round has closed, so as to be selected for the next."""
        path = f"/rounds/{number}/unmasking"
        while self._takes_part and self._session.call(UnmaskRequest, "GET", path).pending:
            pass
        self._session.round_status(RoundStatusQuery(wait=0))

    def answer(self, number: int, silent_at: int) -> None:
        if self._takes_part and silent_at > _ANSWER:
            self._uploader.finish_round(self._session, number)


def _checked(
    platform: Platform,
    offer: Offer,
    key: SealingKey,
    report: Report,
    crowd: Sequence[_DropOutAgent],
) -> Counter[str]:
    """Opens the round's record as an auditor does, and compares it with what the agents held."""
    sent, protocol = {each.address: each.sent for each in crowd if each.sent}, offer.methods.uploads
    opened = protocol.open(
        report.uploads, lambda cid: platform.get(cid, protocol.upload_bytes), key
    )
    sums = [each for each in opened if isinstance(each, GroupSum)]
    return Counter(
        groups=len(report.groups),
        opened=len(sums),
        exact=sum(
            np.array_equal(
                sum(map(in_units, each.halves)),
                sum(in_units(sent[it.address]) for it in each.members),
            )
            for each in sums
        ),
        blamed=sum(
            line.verdict.conduct_of(line.receipt.submission.author) == Conduct.BAD
            for line in report.lines()
        ),
        uploads=len(report.receipts),
        uploads_in_opened_groups=sum(len(each.members) for each in sums),
    )
