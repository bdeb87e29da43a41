"""Operators, and the tokens that stand for them."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from sqlalchemy import delete, select

from fedsense.errors import BadInputError, ForbiddenError, NotFoundError
from fedsense.wire.signatures import Signer
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import ApiToken, Deployment, Operator

# The home's owner, who also publishes from the command line.
OWNER = "local"


def new_token() -> str:
    return secrets.token_urlsafe(32)


def token_hash(token: str) -> str:
    """Tokens are stored only as this. They are random, so a fast hash is enough."""
    return sha256(token.encode()).hexdigest()


def child_secret(parent: bytes, purpose: str) -> bytes:
    """Whoever has the parent can make it again. It says nothing of the parent."""
    return HKDF(SHA256(), 32, None, f"fedsense/1 {purpose}".encode()).derive(parent)


def find_operator(db: Database, name: str) -> Operator | None:
    with db.reading() as session:
        return session.scalar(select(Operator).filter_by(name=name))


def all_operators(db: Database) -> Sequence[Operator]:
    with db.reading() as session:
        return session.scalars(select(Operator).order_by(Operator.name)).all()


def operator_named(db: Database, name: str) -> Operator:
    """For whoever can read the home, to whom a new name is a new operator."""
    return find_operator(db, name) or create_operator(db, name)


def existing_operator(db: Database, name: str) -> Operator:
    if (found := find_operator(db, name)) is None:
        raise NotFoundError(f"there is no operator called {name!r}: see `fedsense operator list`")
    return found


def create_operator(db: Database, name: str) -> Operator:
    if not re.fullmatch(r"[A-Za-z0-9._@-]{1,64}", name):
        raise BadInputError("a name is 1 to 64 letters, digits and the marks . _ @ -")
    with db.reading() as session:
        seed = session.scalar(select(Deployment.key_seed))
    signer = Signer(child_secret(seed, f"operator {name}")) if seed else Signer.generate()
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
        revoke_token(db, operator_address, token_hash(token))


def revoke_token(db: Database, operator_address: str, hashed: str) -> None:
    theirs = delete(ApiToken).filter_by(operator_address=operator_address, token_hash=hashed)
    with db.writing() as session:
        session.execute(theirs)


def operator_with_token(db: Database, token: str) -> Operator:
    with db.reading() as session:
        found = session.get(ApiToken, token_hash(token))
    if found is None:
        raise ForbiddenError("this needs an operator's API token, as `Authorization: Bearer TOKEN`")
    return found.operator
