"""From a link to consent: which task, and on what terms."""

from dataclasses import replace
from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.spec.data import ReadOptions
from fedsense_client import Link, Platform
from fedsense_participant.consent import consent_to
from fedsense_participant.offer import joinable_tasks
from fedsense_participant.participant import PlatformAccount, follow_link
from fedsense_participant.rewards.earnings import earnings
from fedsense_participant.web.account import claim_from
from fedsense_participant.web.context import Context, Setup, context
from fedsense_participant.web.limits import save_bid
from fedsense_participant.web.tasks import overview

routes = Blueprint("join", __name__)


def landing(
    app: Context, link: Link, data: Path | None = None, options: ReadOptions | None = None
) -> str:
    """The path of the page that a link leads to. Raises if it leads nowhere."""
    setup = Setup(link, data=data and data.expanduser().absolute())
    setup.options = options or setup.options
    try:
        if link.task is None and len(joinable_tasks(Platform(link))) != 1:
            return f"/join/{app.begin(setup).id}"
        setup.invitation = follow_link(link)
    except UnreachableError:
        if known := app.participant.joined(link):
            return f"/tasks/{known.name}"
        raise
    folder = app.participant.home.folder_for(setup.offer)
    if folder.exists():
        kept = folder.enrolment()
        if setup.data in (None, kept.data) and setup.options == ReadOptions():
            setup.data, setup.options = kept.data, kept.options
        same_place = (kept.platform, kept.fingerprint) == (link.platform, link.fingerprint)
        is_invited_back = folder.is_removed() and link.invitation not in (None, kept.invitation)
        if (
            same_place
            and not is_invited_back
            and (setup.data, setup.options) == (kept.data, kept.options)
        ):
            return f"/tasks/{folder.name}"
    return f"/join/{app.begin(setup).id}"


@routes.post("/")
def follow() -> ResponseReturnValue:
    # People paste the whole command as readily as its link.
    given = request.form["link"].strip().removeprefix("fedsense join").strip(" '\"")
    try:
        return redirect(request.script_root + landing(context(), Link.parse(given)))
    except FedsenseError as error:
        return overview(link=given, link_error=str(error))


@routes.get("/join/<setup_id>")
def offer(setup_id: str, problems: dict[str, str] | None = None) -> str:
    setup = context().setup(setup_id)
    if setup.invitation is None:
        return render_template(
            "platform.html", setup=setup, offered=joinable_tasks(Platform(setup.link))
        )
    platform, terms = setup.invitation.platform, setup.offer
    return render_template(
        "offer.html",
        setup=setup,
        problems=problems or {},
        task=platform.task(terms.task),
        refusal=platform.refusal(terms.task, setup.link.invitation),
        consent=consent_to(terms, setup.invitation.auditors),
        owed=earnings(platform, context().participant.home.address, [terms.operator]).unclaimed,
    )


@routes.post("/join/<setup_id>/tasks/<int:task>")
def pick(setup_id: str, task: int) -> ResponseReturnValue:
    setup = context().setup(setup_id)
    path = landing(context(), replace(setup.link, task=task), setup.data, setup.options)
    return redirect(request.script_root + path)


@routes.post("/join/<setup_id>/agree")
def agree(setup_id: str) -> ResponseReturnValue:
    setup = context().setup(setup_id)
    if setup.invitation:
        folder = context().participant.home.folder_for(setup.offer)
        if problems := save_bid(folder, setup.offer.methods):
            return offer(setup_id, problems)
    setup.agreed = setup.invitation is not None
    return redirect(url_for("data_picker.review", setup_id=setup_id))


@routes.post("/join/<setup_id>/claim")
def claim(setup_id: str) -> ResponseReturnValue:
    """For a key that was restored without the home in which it took part."""
    setup = context().setup(setup_id)
    claim_from([PlatformAccount(Platform(setup.link), (setup.offer.operator,))])
    return redirect(url_for(".offer", setup_id=setup_id))
