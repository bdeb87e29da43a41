"""The `task` commands that let people in and remove them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from fedsense.errors import BadInputError
from fedsense.files import write_private
from fedsense_cli.options import NEW_FILE, NUMBER, Invocation, common, platform_url, task_id
from fedsense_cli.output import note, table

if TYPE_CHECKING:
    from fedsense.api import InvitationBatch, NewInvitations
    from fedsense_client import Platform


@click.command()
@task_id
@click.option("--label", default="", help="Who it is for. With --count, a number follows it.")
@click.option("--uses", type=NUMBER, default=1, show_default=True, help="Keys that a link admits.")
@click.option("--expires", default="30d", show_default=True, help="Such as 12h or 90d, or never.")
@click.option("--count", type=NUMBER, help="Make this many links.")
@click.option("--labels", type=click.File("rb"), help="Make a link for each line of this file.")
@click.option("--csv", type=NEW_FILE, help="Write the links to this CSV file.")
@click.option("--qr", type=NEW_FILE, help="Write QR codes to this HTML file, to print.")
@platform_url
@common
def invite(
    invocation: Invocation,
    task_id: int,
    label: str,
    uses: int,
    expires: str,
    count: int | None,
    labels: BinaryIO | None,
    csv: Path | None,
    qr: Path | None,
    url: str | None,
) -> None:
    """Make a link that lets one person join, or many such links. They are shown only once."""
    from fedsense.api import InvitationBatch

    given = {"label": label, "uses": uses, "expires_in": expires, "count": count}
    given |= {"labels": labels and _read_labels(labels), "csv": bool(csv), "qr": bool(qr)}
    asked = InvitationBatch.parse(given, "the invitations")
    files = [path for path in (csv, qr) if path]
    _expect_new(files)
    with invocation.as_operator(url, task_id) as platform:
        made = platform.invite_many(task_id, **dict(asked))
        _tell_terms(platform, task_id, asked, made)
    if csv:
        # Without the mark, Excel does not take the file for UTF-8.
        write_private(csv, str(made.csv).encode("utf-8-sig"))
    if qr:
        write_private(qr, str(made.qr))

    fields = made.model_dump(mode="json", include={"invitations"})
    text = f"Wrote {' and '.join(map(str, files))}." if files else None
    if count is None and labels is None:
        if text:
            note(text)
        invocation.result(fields["invitations"][0], made.invitations[0].url)
    else:
        rows = ((each.id, each.label, each.url) for each in made.invitations)
        invocation.result(fields, text or (lambda: table(["No.", "Label", "Link"], rows)))


@click.command()
@task_id
@platform_url
@common
def invitations(invocation: Invocation, task_id: int, url: str | None) -> None:
    """List a task's invitations, and how many keys each has admitted."""
    with invocation.as_operator(url, task_id) as platform:
        made = platform.invitations(task_id)
    rows = [
        (it.id, it.label, f"{it.used} of {it.uses or 'any number'}", _when(it.expires_at), it.state)
        for it in made
    ]
    text = table(["No.", "Label", "Admitted", "Expires", "State"], rows) if rows else "None yet."
    invocation.result({"invitations": [each.model_dump(mode="json") for each in made]}, text)


@click.command()
@task_id
@click.argument("invitation", type=NUMBER)
@platform_url
@common
def revoke(invocation: Invocation, task_id: int, invitation: int, url: str | None) -> None:
    """Make an invitation admit nobody else. Those who have joined by it stay."""
    with invocation.as_operator(url, task_id) as platform:
        platform.revoke(task_id, invitation)
    invocation.result({"revoked": invitation}, f"Invitation {invitation} is revoked.")


@click.command()
@task_id
@platform_url
@common
def members(invocation: Invocation, task_id: int, url: str | None) -> None:
    """List who has joined a task, and by which invitation."""
    with invocation.as_operator(url, task_id) as platform:
        joined = platform.members(task_id)
    rows = [
        (
            each.address,
            each.label or "",
            each.invitation or "none",
            _when(each.joined_at),
            _when(each.removed_at) if each.removed_at else "",
        )
        for each in joined
    ]
    header = ["Address", "Label", "Invitation", "Joined", "Removed"]
    text = table(header, rows) if rows else "Nobody has joined yet."
    invocation.result({"members": [each.model_dump(mode="json") for each in joined]}, text)


@click.command()
@task_id
@click.argument("address", required=False)
@click.option(
    "--invitation", type=NUMBER, help="Revoke this invitation, and remove all whom it admitted."
)
@platform_url
@common
def remove(
    invocation: Invocation,
    task_id: int,
    address: str | None,
    invitation: int | None,
    url: str | None,
) -> None:
    """Remove a member, or all of an invitation's. They keep what they have earned."""
    with invocation.as_operator(url, task_id) as platform:
        if address and not invitation:
            removed = platform.remove(task_id, address)
        elif invitation and not address:
            removed = platform.remove_invited(task_id, invitation)
            note(f"Invitation {invitation} is revoked.")
        else:
            raise BadInputError(
                "give either a member's ADDRESS or --invitation NUMBER. "
                f"`fedsense task members {task_id}` lists both"
            )
        _tell_ways_back(platform, task_id, removed)
    text = "\n".join(f"Removed {who} from task {task_id}." for who in removed)
    invocation.result({"removed": removed}, text or "There was nobody left to remove.")


def _read_labels(file: BinaryIO) -> list[str]:
    from fedsense.api import labels_in

    try:
        labels = labels_in(file.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInputError("--labels takes a text file in UTF-8, with a label a line") from None
    if not labels:
        raise BadInputError("the file given to --labels has no labels")
    return labels


def _expect_new(files: list[Path]) -> None:
    """Links cannot be shown again, so this comes before any is made."""
    if len({path.resolve() for path in files}) < len(files):
        raise BadInputError("--csv and --qr each need a file of their own")
    for path in files:
        if path.exists():
            raise BadInputError(f"{path} exists, and may hold links that cannot be shown again")
        try:
            path.touch()
            path.unlink()
        except OSError as error:
            raise BadInputError(f"cannot write {path}: {error.strerror}") from None


def _tell_terms(
    platform: "Platform", task: int, asked: "InvitationBatch", made: "NewInvitations"
) -> None:
    from fedsense_client import Link

    first, last = made.invitations[0], made.invitations[-1]
    subject = f"Invitation {first.id}"
    if first != last:
        subject = f"Each of the invitations {first.id} to {last.id}"
    keys = "one key" if asked.uses == 1 else f"{asked.uses:,} keys"
    until = f", until {_when(first.expires_at)}" if first.expires_at else ""
    note(f"{subject} admits {keys}{until}.")
    if (info := platform.task(task)).status.is_over:
        note(f"But task {task} is {info.status}, so nobody can join it.")
    elif info.open:
        note("The task is open, so anyone may also join without one.")
    if (asked.csv or asked.qr) and Link.parse(first.url).is_local:
        note("The links work only on this machine. For others, see `fedsense up --public-url`.")


def _tell_ways_back(platform: "Platform", task: int, removed: list[str]) -> None:
    from fedsense.api import InvitationState

    if platform.task(task).open:
        note("The task is open, so a removed person can join with another key.")
        return
    gone = set(removed)
    theirs = {each.invitation for each in platform.members(task) if each.address in gone}
    for each in platform.invitations(task):
        if each.id in theirs and each.state == InvitationState.VALID:
            note(f"Its link still admits other keys: `fedsense task revoke {task} {each.id}`.")


def _when(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC" if moment else "never"
