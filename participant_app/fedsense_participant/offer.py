"""A task as a participant sees it, confirmed against the chain and not just the platform's word."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from eth_abi.exceptions import DecodingError

from fedsense.api import TaskInfo
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.spec.published import Spec
from fedsense.task.methods import load_methods
from fedsense.wire.messages import Domain, Receipt
from fedsense.wire.signatures import receipt_signer
from fedsense_chain.conversions import terms_for
from fedsense_chain.ledger import Ledger
from fedsense_client import Platform


@dataclass(frozen=True, eq=False)
class Offer:
    task: int
    domain: Domain
    operator: str
    coordinator: str
    spec: Spec
    methods: Methods

    def is_receipt_for(self, receipt: Receipt, round_number: int, author: str) -> bool:
        """The update is not compared, since the author may have sent another before a restart."""
        given = receipt.submission
        is_own = (given.task, given.round, given.author) == (self.task, round_number, author)
        return is_own and receipt_signer(self.domain, receipt) == self.coordinator


def ledger_of(platform: Platform) -> Ledger:
    return Ledger(platform.rpc_url, platform.domain.contract, session=platform.http.session)


@contextmanager
def asking_chain(platform: Platform) -> Iterator[Ledger]:
    """The platform relays the chain's answers, so they may be anything."""
    try:
        yield ledger_of(platform)
    except (ArithmeticError, AttributeError, DecodingError, LookupError, TypeError, ValueError):
        raise BadInputError(f"{platform.rpc_url} does not answer as a chain does") from None


def read_offer(platform: Platform, task: int) -> Offer:
    platform.task(task)
    with asking_chain(platform) as ledger:
        is_ours = ledger.domain == platform.domain and ledger.code_is_ours()
        if not is_ours or ledger.creation_is_ours() is False:
            raise BadInputError("the platform's contract is not the one that this fedsense knows")
        terms = ledger.publication(task).terms
    spec = platform.spec(terms.spec)
    LIMITS.enforce("parameters", sum(spec.sizes.values()), f"the model of task {task}")
    if terms != terms_for(spec, terms.spec, terms.model_root, terms.operator, terms.coordinator):
        raise BadInputError(f"task {task} is on the chain with other terms than its spec promises")
    return Offer(task, ledger.domain, terms.operator, terms.coordinator, spec, load_methods(spec))


def joinable_tasks(platform: Platform) -> list[TaskInfo]:
    """Those that need no invitation come first."""
    live = [task for task in platform.tasks() if not task.status.is_over]
    return sorted(live, key=lambda task: not task.open)


def linked_task(platform: Platform) -> int:
    """The task that the link names, or else the only one that could be meant."""
    if platform.link.task is not None:
        return platform.link.task
    live = joinable_tasks(platform)
    meant = [task for task in live if task.open] or live
    if not meant:
        raise BadInputError(f"{platform.link.platform} has no task to join")
    if len(meant) > 1:
        listed = "; ".join(f"{task.id}, {task.name}" for task in meant[:10])
        raise BadInputError(f"choose a task with {platform.link.platform}/join/ID: {listed}")
    return meant[0].id
