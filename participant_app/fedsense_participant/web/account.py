"""Earnings, where they go, and the key that owns them."""

from collections.abc import Sequence
from functools import partial
from io import BytesIO

from flask import Blueprint, flash, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense_participant.home import KeyInUseError
from fedsense_participant.participant import PlatformAccount
from fedsense_participant.storage.keystore import LARGEST_KEYSTORE_BYTES, from_keystore, to_keystore
from fedsense_participant.web.context import context

routes = Blueprint("account", __name__)


def claim_from(accounts: Sequence[PlatformAccount]) -> None:
    app = context()
    try:
        amount = app.participant.claim_all(accounts)
    finally:
        app.background.forget("money")
    home = app.participant.home
    if amount:
        flash(f"Sent {format_amount(amount)} tokens to {home.profile.payout or home.address}.")
    else:
        flash("There was nothing left to claim.", "info")


@routes.get("/earnings")
def earnings(payout_error: str | None = None) -> str:
    app = context()
    address = app.participant.home.address
    accounts = [
        (
            account,
            app.background.get(
                ("money", address, account.platform.domain, account.operators),
                partial(app.participant.earnings, account),
                fresh_for=4,
            ),
        )
        for account in app.participant.accounts()
    ]
    return render_template("earnings.html", accounts=accounts, payout_error=payout_error)


@routes.post("/earnings")
def set_payout() -> ResponseReturnValue:
    home = context().participant.home
    try:
        home.set_payout(request.form["payout"].strip())
    except BadInputError as error:
        return earnings(str(error))
    flash(f"Claims now pay {home.profile.payout or 'your own key'}.")
    return redirect(url_for(".earnings"))


@routes.post("/earnings/<contract>")
def claim(contract: str) -> ResponseReturnValue:
    accounts = context().participant.accounts()
    claim_from([each for each in accounts if each.platform.domain.contract == contract])
    return redirect(url_for(".earnings"))


@routes.get("/key")
def key(**errors: str) -> str:
    return render_template("key.html", errors=errors)


@routes.post("/key/backup")
def back_up() -> ResponseReturnValue:
    home, password = context().participant.home, request.form["password"]
    if password != request.form["again"]:
        return key(again="the two passwords differ")
    try:
        keystore = to_keystore(home.signer, password)
    except BadInputError as error:
        return key(password=str(error))
    home.note_backup()
    name = f"fedsense-key-{home.address[:10]}.json"
    return send_file(BytesIO(keystore), as_attachment=True, download_name=name)


@routes.post("/key/restore")
def restore() -> ResponseReturnValue:
    content = request.files["keystore"].read(LARGEST_KEYSTORE_BYTES)
    try:
        signer = from_keystore(content, request.form["keystore-password"])
        context().participant.home.adopt(signer, replace="replace" in request.form)
    except KeyInUseError as error:
        return key(replace=f"{error}: tick this to put it aside")
    except BadInputError as error:
        return key(keystore=str(error))
    context().participant.home.note_backup()
    return _now_using()


@routes.post("/key/<address>")
def go_back(address: str) -> ResponseReturnValue:
    home = context().participant.home
    home.adopt(home.kept_key(address), replace=True)
    return _now_using()


def _now_using() -> ResponseReturnValue:
    context().jobs.refresh()
    flash(f"Your key is now {context().participant.home.address}.")
    return redirect(url_for(".key"))
