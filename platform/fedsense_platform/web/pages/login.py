"""Signing in and out, and the guard on every page of the dashboard."""

from contextlib import suppress
from http import HTTPStatus
from typing import cast

from flask import Blueprint, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from fedsense.errors import BadInputError, NotFoundError
from fedsense_platform.db import sign_ins
from fedsense_platform.db.tables import Operator, Purpose
from fedsense_platform.web.api.auth import refuse_anothers_task
from fedsense_platform.web.context import backend
from fedsense_platform.web.rate_limits import TooManyAttemptsError, check_password

routes = Blueprint("login", __name__)


def signed_in() -> Operator | None:
    if "operator" not in g:
        ticket = session.get("ticket")
        g.operator = ticket and sign_ins.holder(backend().db, ticket, Purpose.SESSION)
    return cast(Operator | None, g.operator)


def operator() -> Operator:
    """For pages behind `require_operator`."""
    found = signed_in()
    assert found is not None
    return found


def require_operator() -> ResponseReturnValue | None:
    if signed_in() is None:
        if request.method == "GET":
            session["wanted"] = request.path
        return redirect(url_for("login.sign_in"))
    refuse_anothers_task(operator())
    return None


def start_session(who: Operator) -> None:
    session.clear()
    session.permanent = True
    session["ticket"] = sign_ins.issue(backend().db, who, Purpose.SESSION)


def new_password_errors() -> dict[str, str]:
    try:
        sign_ins.check_strength(request.form.get("password", ""))
    except BadInputError as error:
        return {"password": str(error)}
    if request.form["password"] != request.form.get("again"):
        return {"again": "the two passwords differ"}
    return {}


@routes.route("/dashboard/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if signed_in():
        return redirect(url_for("dashboard.home"))
    name, error, status = request.form.get("name", "").strip(), None, HTTPStatus.OK
    if request.method == "POST":
        try:
            found = check_password(name, request.form.get("password", ""))
        except TooManyAttemptsError as refusal:
            found, error, status = None, str(refusal), HTTPStatus.TOO_MANY_REQUESTS
        if found:
            return _enter(found)
        error = error or "that name and password do not match"
    return render_template("dashboard/sign_in.html", name=name, error=error), status


@routes.route(f"{sign_ins.LINK_PATH}/<token>", methods=["GET", "POST"])
def welcome(token: str) -> ResponseReturnValue:
    """Only a POST uses the link up, since chat programs fetch links to preview them."""
    db, errors = backend().db, {}
    who = sign_ins.holder(db, token, Purpose.LINK)
    if who is not None and request.method == "POST":
        chooses = who.password_hash is None and "later" not in request.form
        errors = new_password_errors() if chooses else {}
        if not errors and sign_ins.use_up(db, token, Purpose.LINK):
            if chooses:
                sign_ins.set_password(db, who, request.form["password"])
            return _enter(who)
    if who is None:
        raise NotFoundError(
            "this link has been used, or is over a day old. The platform's owner can print "
            "another with `fedsense operator link`"
        )
    return render_template("dashboard/welcome.html", who=who, errors=errors)


@routes.post("/dashboard/sign-out")
def sign_out() -> ResponseReturnValue:
    with suppress(KeyError):
        sign_ins.use_up(backend().db, session["ticket"], Purpose.SESSION)
    session.clear()
    flash("You are signed out.")
    return redirect(url_for(".sign_in"))


def _enter(who: Operator) -> ResponseReturnValue:
    wanted = session.get("wanted", url_for("dashboard.home"))
    start_session(who)
    return redirect(wanted)
