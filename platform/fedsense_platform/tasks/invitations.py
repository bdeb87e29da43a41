"""Links to the platform, and the invitations among them: making, revoking and using one."""

import hmac
from base64 import urlsafe_b64encode
from datetime import UTC, datetime
from time import time

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from fedsense import api
from fedsense.errors import NotFoundError
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import new_token, token_hash
from fedsense_platform.db.tables import Invitation


def platform_url(backend: Backend) -> str:
    return _link(backend, "", None)


def join_url(backend: Backend, task_id: int, invitation: str | None = None) -> str:
    return _link(backend, f"/join/{task_id}", invitation)


def _link(backend: Backend, path: str, invitation: str | None) -> str:
    private = {"invite": invitation, "pin": backend.settings.tls_fingerprint}
    fragment = "&".join(f"{key}={value}" for key, value in private.items() if value)
    return f"{backend.settings.url}{path}#{fragment}".removesuffix("#")


def invite(
    backend: Backend, task_id: int, asked: api.InvitationBatch, seed: str | None = None
) -> list[api.Invitation]:
    """Only hashes are stored, so the links can be had again only by whoever keeps the `seed`."""
    labels, seed, now = asked.each_label, seed or new_token(), time()
    expires_at = None if asked.expires_in is None else now + asked.expires_in
    terms = {"task_id": task_id, "uses": asked.uses, "created_at": now, "expires_at": expires_at}
    with backend.db.writing() as session:
        session.add_all(
            Invitation(token_hash=token_hash(token), label=label, **terms)
            for token, label in zip(_tokens(seed, len(labels)), labels, strict=True)
        )
    return made_from(backend, task_id, seed, len(labels))


def made_from(backend: Backend, task_id: int, seed: str, count: int) -> list[api.Invitation]:
    tokens = {token_hash(token): token for token in _tokens(seed, count)}
    made = select(Invitation).filter_by(task_id=task_id).where(Invitation.token_hash.in_(tokens))
    with backend.db.reading() as session:
        return [
            api.Invitation(
                **dict(describe(each)), url=join_url(backend, task_id, tokens[each.token_hash])
            )
            for each in session.scalars(made.order_by(Invitation.id))
        ]


def _tokens(seed: str, count: int) -> list[str]:
    digests = (hmac.digest(seed.encode(), str(at).encode(), "sha256") for at in range(count))
    return [urlsafe_b64encode(digest).decode().rstrip("=") for digest in digests]


def describe(invitation: Invitation) -> api.InvitationInfo:
    return api.InvitationInfo(
        id=invitation.id,
        label=invitation.label,
        uses=invitation.uses,
        used=invitation.used,
        expires_at=invitation.expires_at,
        state=invitation.state,
    )


def revoke(backend: Backend, task_id: int, invitation_id: int) -> None:
    """The link admits nobody else. Those it has admitted stay."""
    named = update(Invitation).filter_by(task_id=task_id, id=invitation_id)
    with backend.db.writing() as session:
        if session.scalar(named.values(revoked=True).returning(Invitation.id)) is None:
            raise NotFoundError(f"task {task_id} has no invitation {invitation_id}")


def locked_invitation(session: Session, task_id: int, token: str | None) -> Invitation | None:
    """Keys that race for its last use take turns from here to the end of the transaction."""
    return session.scalar(_named(task_id, token).with_for_update())


def check(backend: Backend, task_id: int, token: str | None) -> str | None:
    """What joining with a new key would be refused for, if anything."""
    if backend.spec(task_id).settings.open:
        return None
    with backend.db.reading() as session:
        return refusal(task_id, session.scalar(_named(task_id, token)))


def _named(task_id: int, token: str | None) -> Select[Invitation]:
    return select(Invitation).filter_by(task_id=task_id, token_hash=token_hash(token or ""))


def refusal(task_id: int, invitation: Invitation | None) -> str | None:
    """Why it admits no new key, if it does not."""
    if invitation is None:
        return f"task {task_id} is by invitation, and this link has none that is valid"
    match invitation.state:
        case api.InvitationState.REVOKED:
            return "this invitation was revoked"
        case api.InvitationState.EXPIRED:
            when = datetime.fromtimestamp(invitation.expires_at or 0, UTC)
            return f"this invitation expired on {when:%Y-%m-%d at %H:%M} UTC"
        case api.InvitationState.USED:
            others = "another key" if invitation.uses == 1 else f"{invitation.uses:,} other keys"
            return f"this invitation has already been used by {others}, and admits no more"
    return None
