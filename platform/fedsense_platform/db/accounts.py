"""Operators, and the tokens that stand for them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from sqlalchemy import delete, select

from fedsense.errors import BadInputError, ForbiddenError
from fedsense.wire.signing import Signer
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import ApiToken, Operator


def new_token() -> str:
    return secrets.token_urlsafe(32)


def token_hash(token: str) -> str:
    """Tokens are stored only as this. They are random, so a fast hash is enough."""
    return sha256(token.encode()).hexdigest()


def find_operator(db: Database, name: str) -> Operator | None:
    with db.reading() as session:
        return session.scalar(select(Operator).filter_by(name=name))


def create_operator(db: Database, name: str) -> Operator:
    signer = Signer.generate()
    operator = Operator(address=signer.address, name=name, secret=signer.secret)
    with db.writing() as session:
        if session.scalar(select(Operator).filter_by(name=name)):
            raise BadInputError(f"there is already an operator called {name!r}")
        session.add(operator)
    return operator


def issue_token(db: Database, operator_address: str, label: str) -> str:
    token = new_token()
    with db.writing() as session:
        session.add(
            ApiToken(token_hash=token_hash(token), operator_address=operator_address, label=label)
        )
    return token


@contextmanager
def temporary_token(db: Database, operator_address: str) -> Iterator[str]:
    token = issue_token(db, operator_address, "command line")
    try:
        yield token
    finally:
        with db.writing() as session:
            session.execute(delete(ApiToken).filter_by(token_hash=token_hash(token)))


def operator_with_token(db: Database, token: str) -> Operator:
    with db.reading() as session:
        found = session.get(ApiToken, token_hash(token))
    if found is None:
        raise ForbiddenError("this needs an operator's API token, as `Authorization: Bearer TOKEN`")
    return found.operator
