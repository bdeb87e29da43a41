"""A task as a participant sees it, confirmed against the chain and not just the platform's word."""

from dataclasses import dataclass

from fedsense.errors import BadInputError
from fedsense.round.rulebook import Rulebook
from fedsense.spec.published import Spec
from fedsense.wire.messages import Domain
from fedsense_chain.ledger import Ledger
from fedsense_chain.translation import terms_for
from fedsense_client import Platform


@dataclass(frozen=True, eq=False)
class Offer:
    task: int
    domain: Domain
    operator: str
    coordinator: str
    spec: Spec
    rulebook: Rulebook


def ledger_of(platform: Platform) -> Ledger:
    return Ledger(platform.rpc_url, platform.info.domain.contract, session=platform.http.session)


def read_offer(platform: Platform, task: int) -> Offer:
    platform.task(task)
    ledger = ledger_of(platform)
    if ledger.domain != platform.info.domain or not ledger.code_is_ours():
        raise BadInputError("the platform's contract is not the one that this fedsense knows")
    terms = ledger.publication(task).terms
    spec = platform.spec(terms.spec)
    if terms != terms_for(spec, terms.model_root, terms.operator, terms.coordinator):
        raise BadInputError(f"task {task} is on the chain with other terms than its spec promises")
    return Offer(task, ledger.domain, terms.operator, terms.coordinator, spec, Rulebook(spec))
