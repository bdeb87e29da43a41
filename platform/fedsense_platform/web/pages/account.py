"""An operator's password and API tokens, and the owner's list of operators."""

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from fedsense.errors import BadInputError, ForbiddenError
from fedsense_platform.db import accounts, sign_ins
from fedsense_platform.db.tables import ApiToken
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages import login
from fedsense_platform.web.pages.login import operator
from fedsense_platform.web.rate_limits import TooManyAttemptsError, check_password

routes = Blueprint("account", __name__, url_prefix="/dashboard/account")
routes.before_request(login.require_operator)

_LONGEST_LABEL = 80


@routes.get("")
def home(errors: dict[str, str] | None = None) -> str:
    db = backend().db
    tokens = select(ApiToken).filter_by(operator_address=operator().address)
    with db.reading() as reading:
        return render_template(
            "dashboard/account.html",
            errors=errors or {},
            tokens=reading.scalars(tokens.order_by(ApiToken.created_at)).all(),
            operators=accounts.all_operators(db) if operator().name == accounts.OWNER else None,
            new_token=session.pop("new_token", None),
            new_link=session.pop("new_link", None),
        )


@routes.post("/password")
def change_password() -> ResponseReturnValue:
    if errors := _current_password_errors() or login.new_password_errors():
        return home(errors)
    sign_ins.set_password(backend().db, operator(), request.form["password"])
    login.start_session(operator())
    flash("Your password is set, and every other browser is signed out.")
    return redirect(url_for(".home"))


@routes.post("/tokens")
def add_token() -> ResponseReturnValue:
    label = request.form.get("label", "").strip()
    if not (0 < len(label) <= _LONGEST_LABEL and label.isprintable()):
        return home({"label": f"say what it is for, in up to {_LONGEST_LABEL} characters"})
    session["new_token"] = accounts.issue_token(backend().db, operator().address, label)
    return redirect(url_for(".home", _anchor="tokens"))


@routes.post("/tokens/<hashed>/revoke")
def revoke_token(hashed: str) -> ResponseReturnValue:
    accounts.revoke_token(backend().db, operator().address, hashed)
    flash("The token is revoked.")
    return redirect(url_for(".home"))


@routes.post("/operators")
def add_operator() -> ResponseReturnValue:
    if operator().name != accounts.OWNER:
        raise ForbiddenError("only the platform's owner can add operators")
    try:
        added = accounts.create_operator(backend().db, request.form.get("name", "").strip())
    except BadInputError as error:
        return home({"name": str(error)})
    session["new_link"] = sign_ins.new_link(backend().db, backend().settings.url, added)
    return redirect(url_for(".home", _anchor="operators"))


def _current_password_errors() -> dict[str, str]:
    given = request.form.get("current", "")
    try:
        if operator().password_hash is None or check_password(operator().name, given):
            return {}
    except TooManyAttemptsError as error:
        return {"current": str(error)}
    return {"current": "that is not your password"}
