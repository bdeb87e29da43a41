"""New invitations as files to hand out: CSV for a mail merge, and QR codes to print."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
import segno
from flask import render_template

from fedsense.api import Invitation
from fedsense.spreadsheets import to_csv
from fedsense_platform.db.tables import Task


def as_csv(invitations: Sequence[Invitation]) -> str:
    schema = {
        "id": pl.Int64(),
        "label": pl.String(),
        "url": pl.String(),
        "uses": pl.Int64(),
        "expires_at": pl.Datetime(time_zone="UTC"),
    }
    rows = [(it.id, it.label or None, it.url, it.uses, _expiry(it)) for it in invitations]
    return to_csv(pl.DataFrame(rows, schema, orient="row"))


def as_qr_sheet(task: Task, invitations: Sequence[Invitation]) -> str:
    """One page of HTML that needs no other file."""
    cards = [(each, _qr_code(each.url), _expiry(each)) for each in invitations]
    return render_template("invitation_sheet.html", task=task, cards=cards)


def _qr_code(url: str) -> str:
    # Any mask suits a link that is mostly random, and trying all eight takes most of the time.
    return segno.make_qr(url, error="m", mask=2).svg_inline(omitsize=True)


def _expiry(invitation: Invitation) -> datetime | None:
    if invitation.expires_at is None:
        return None
    return datetime.fromtimestamp(int(invitation.expires_at), UTC)
