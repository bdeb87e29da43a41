"""How a browser comes to act as an operator: by password, or by a one-time link."""

import threading
from functools import cache
from time import time

from sqlalchemy import ColumnElement, and_, delete, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from fedsense.errors import BadInputError
from fedsense_platform.db.accounts import find_operator, new_token, token_hash
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Operator, Purpose, Ticket

LINK_PATH = "/dashboard/welcome"
LIFETIMES = {Purpose.LINK: 86_400, Purpose.SESSION: 14 * 86_400}
SHORTEST_PASSWORD = 10

# Each scrypt takes 32 MB and a core, and strangers can ask for one.
_hashing = threading.Semaphore(1)


def new_link(db: Database, url: str, operator: Operator) -> str:
    return f"{url}{LINK_PATH}/{issue(db, operator, Purpose.LINK)}"


def issue(db: Database, operator: Operator, purpose: Purpose) -> str:
    token = new_token()
    ticket = Ticket(
        token_hash=token_hash(token),
        operator_address=operator.address,
        purpose=purpose,
        expires_at=time() + LIFETIMES[purpose],
    )
    with db.writing() as session:
        session.execute(delete(Ticket).where(Ticket.expires_at < time()))
        session.add(ticket)
    return token


def holder(db: Database, token: str, purpose: Purpose) -> Operator | None:
    with db.reading() as session:
        return session.scalar(select(Operator).join(Ticket).where(_valid(token, purpose)))


def use_up(db: Database, token: str, purpose: Purpose) -> bool:
    """True for one caller at most."""
    used = delete(Ticket).where(_valid(token, purpose)).returning(Ticket.token_hash)
    with db.writing() as session:
        return session.scalar(used) is not None


def with_password(db: Database, name: str, password: str) -> Operator | None:
    """Takes as long for an unknown name, so as not to give names away."""
    operator = find_operator(db, name) if name.isprintable() else None
    with _hashing:
        known = operator.password_hash if operator else None
        return operator if check_password_hash(known or _decoy(), password) and known else None


def check_strength(password: str) -> None:
    if len(password) < SHORTEST_PASSWORD:
        raise BadInputError(f"a password needs at least {SHORTEST_PASSWORD} characters")


def set_password(db: Database, operator: Operator, password: str | None) -> None:
    """None takes it away. Either way, every session and link of the operator's ends."""
    hashed = None
    if password is not None:
        check_strength(password)
        with _hashing:
            hashed = generate_password_hash(password)
    with db.writing() as session:
        session.execute(
            update(Operator).filter_by(address=operator.address).values(password_hash=hashed)
        )
        session.execute(delete(Ticket).filter_by(operator_address=operator.address))


def _valid(token: str, purpose: Purpose) -> ColumnElement[bool]:
    return and_(
        Ticket.token_hash == token_hash(token),
        Ticket.purpose == purpose,
        Ticket.expires_at > time(),
    )


@cache
def _decoy() -> str:
    return generate_password_hash(new_token())
