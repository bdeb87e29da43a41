"""The explorer's search, and its pages for addresses, transactions and CIDs."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from fedsense.errors import NotFoundError
from fedsense.rules.integers import ONE
from fedsense_chain.events import Event, event_from_log
from fedsense_platform.db.tables import Assignment, Publication, Round, StoredObject, Task
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.chain import from_chain, reputations
from fedsense_platform.web.pages.pagination import PAGE_SIZE, page_of
from fedsense_platform.web.pages.progress import thinning
from fedsense_ui import Chart, Line

routes = Blueprint("lookup", __name__, url_prefix="/explorer")

# What a name may look like, and the page that then shows it.
_PAGES = {
    r"(?P<address>0x[0-9a-f]{40})": "lookup.address",
    r"(?P<transaction>0x[0-9a-f]{64})": "lookup.transaction",
    r"(?:ipfs://)?(?P<cid>baf[a-z2-7]{56})": "lookup.content",
    r"(?:task ?|#)?(?P<task_id>[0-9]{1,9})(?:,? ?round ?|/)(?P<number>[0-9]{1,9})": (
        "explorer.one_round"
    ),
    r"(?:task ?|#)(?P<task_id>[0-9]{1,9})": "explorer.task",
}
_AMOUNTS = {"amount", "bond", "deposit", "escrow", "from_escrow", "paid", "reward", "slashed"}

_SETTLED_ASSIGNMENTS = select(Assignment).join(Task).where(Assignment.round <= Task.settled)


class ObjectUse(NamedTuple):
    """What an object is to a task."""

    role: str
    task_id: int
    round: int | None = None
    author: str | None = None


class Field(NamedTuple):
    name: str
    value: object
    is_amount: bool
    link: str | None


@routes.get("/search")
def search() -> ResponseReturnValue:
    asked = " ".join(request.args.get("q", "").replace("\0", "").split())[:200]
    if link := _link_to(asked.lower()):
        return redirect(link)
    number = int(asked) if re.fullmatch("[0-9]{1,9}", asked) else 0
    named = or_(Task.id == number, Task.name.icontains(asked, autoescape=True))
    with backend().db.reading() as session:
        tasks = page_of(session, select(Task).where(named).order_by(Task.id.desc()))
        addresses = _addresses_starting(session, asked.lower())
    return render_template("explorer/search.html", asked=asked, tasks=tasks, addresses=addresses)


@routes.get("/addresses/<address>")
def address(address: str) -> ResponseReturnValue:
    address = _spelled(address, "0x[0-9a-f]{40}", "an address")
    platform = backend()
    own = (platform.domain.contract, platform.coordinator.address, from_chain(lambda at: at.token))
    if address in own:
        return redirect(url_for("explorer.contracts"))
    selected_in = select(Assignment.round).where(
        Assignment.address == address, Assignment.task_id == Task.id
    )
    joined = select(Task).where(selected_in.where(Assignment.round <= Task.settled).exists())
    published = select(Task).filter_by(operator_address=address)
    with platform.db.reading() as session:
        tasks = {task.id: task for task in session.scalars(joined.order_by(Task.id.desc()))}
        shown = tasks.get(request.args.get("task", 0, type=int)) or next(iter(tasks.values()), None)
        operators = sorted({task.operator_address for task in tasks.values()})
        return render_template(
            "explorer/address.html",
            address=address,
            balance=from_chain(lambda ledger: ledger.balance(address)),
            earnings=tasks and from_chain(lambda ledger: ledger.earnings(address, operators)),
            published=None if tasks else page_of(session, published.order_by(Task.id.desc())),
            tasks=tasks.values(),
            **_record(session, address, shown) if shown else {},
        )


@routes.get("/transactions/<transaction>")
def transaction(transaction: str) -> str:
    transaction = _spelled(transaction, "0x[0-9a-f]{64}", "a transaction's hash")
    ledger = backend().ledger
    receipt = ledger.rpc.call("eth_getTransactionReceipt", transaction)
    if receipt is None:
        raise NotFoundError(f"the chain has no transaction {transaction}")
    logs = [log for log in receipt["logs"] if log["address"].lower() == ledger.address]
    return render_template(
        "explorer/transaction.html",
        transaction=transaction,
        receipt=receipt,
        block=ledger.block(int(receipt["blockNumber"], 16)),
        events=[
            (type(event).__name__, list(_fields(event.model_dump(exclude=set(Event.model_fields)))))
            for event in map(event_from_log, logs)
        ],
    )


@routes.get("/objects/<cid>")
def content(cid: str) -> str:
    cid = _spelled(cid, "baf[a-z2-7]{56}", "a CID")
    with backend().db.reading() as session:
        stored = session.get(StoredObject, cid)
        if stored is None:
            raise NotFoundError(f"this platform holds no object {cid}")
        return render_template("explorer/object.html", stored=stored, uses=[*_uses(session, cid)])


def _link_to(name: str) -> str | None:
    for pattern, endpoint in _PAGES.items():
        if match := re.fullmatch(pattern, name):
            values: dict[str, Any] = match.groupdict()
            return url_for(endpoint, **values)
    return None


def _spelled(given: str, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, given.lower()):
        raise NotFoundError(f"that is not {what}")
    return given.lower()


def _addresses_starting(session: Session, asked: str) -> list[str]:
    """Pages shorten addresses, and people search for what they see."""
    start = re.fullmatch("(0x[0-9a-f]{4,39})(?:…[0-9a-f]*)?", asked)
    if start is None:
        return []
    alike = _SETTLED_ASSIGNMENTS.where(
        Assignment.address.between(start[1], start[1].ljust(42, "f"))
    )
    return list(
        session.scalars(alike.with_only_columns(Assignment.address).distinct().limit(PAGE_SIZE))
    )


def _record(session: Session, address: str, task: Task) -> dict[str, Any]:
    """A participant's part in one task."""
    theirs = (
        Assignment.address == address,
        Assignment.task_id == task.id,
        Assignment.round <= task.settled,
    )
    scores = session.execute(
        select(Assignment.round, Assignment.reputation)
        .where(*theirs, (task.settled - Assignment.round) % thinning(task) == 0)
        .order_by(Assignment.round)
    ).all()
    line = Line("Reputation", [score / ONE for _, score in scores])
    return {
        "task": task,
        "assignments": page_of(
            session, select(Assignment).where(*theirs).order_by(Assignment.round.desc())
        ),
        "reputation": reputations(task.operator_address, [address]).get(address),
        "history": Chart([number for number, _ in scores], [line], y_range=(0, 1)),
    }


def _fields(given: dict[str, Any], task: int | None = None) -> Iterator[Field]:
    task = given.get("task", task)
    for name, value in given.items():
        if isinstance(value, dict):
            yield from _fields(value, task)
        else:
            named = {"task": f"task {task}", "round": f"{task}/{value}"}.get(name, str(value))
            yield Field(name.replace("_", " "), value, name in _AMOUNTS, _link_to(named))


def _uses(session: Session, cid: str) -> Iterator[ObjectUse]:
    for role, column in (
        ("The spec", Publication.spec),
        ("The first model", Publication.initial_model),
        ("The sealed reference data", Publication.reference),
    ):
        tasks = select(Task.id).join(Publication).where(column == cid).limit(PAGE_SIZE)
        yield from (ObjectUse(role, task_id) for task_id in session.scalars(tasks))
    for role, of_round in (("The report", Round.report), ("The model", Round.model)):
        rounds = select(Round.task_id, Round.number).where(of_round == cid, Round.settled_at > 0)
        yield from (ObjectUse(role, *place) for place in session.execute(rounds.limit(PAGE_SIZE)))
    for assignment in session.scalars(
        _SETTLED_ASSIGNMENTS.where(Assignment.update == cid).limit(PAGE_SIZE)
    ):
        yield ObjectUse("A sealed update", assignment.task_id, assignment.round, assignment.address)
