"""Fits a Flask app with the shared pages and safeguards."""

from http import HTTPStatus

from flask import Blueprint, Flask, Response, make_response, render_template
from flask_wtf.csrf import CSRFProtect

from fedsense_ui.filters import FILTERS

# `csrf.exempt(blueprint)` frees routes that take no cookie.
csrf = CSRFProtect()

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


def install(app: Flask, *, secret: bytes | str, cookie: str) -> None:
    """Browsers share cookies between a host's ports, so each server names its own `cookie`."""
    app.config.update(
        SECRET_KEY=secret,
        SESSION_COOKIE_NAME=cookie,
        SESSION_COOKIE_SAMESITE="Lax",
        # A page may stay open for as long as a task runs.
        WTF_CSRF_TIME_LIMIT=None,
    )
    csrf.init_app(app)
    app.register_blueprint(
        Blueprint("ui", __name__, "static", "/static/ui", template_folder="templates")
    )
    app.jinja_env.filters.update(FILTERS)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.after_request(_guard)


def error_page(status: int, message: str, layout: str = "ui/base.html") -> Response:
    page = render_template(
        "ui/error.html", status=HTTPStatus(status), message=message, layout=layout
    )
    return make_response(page, status)


def allow_images(response: Response, origin: str) -> None:
    """For one page. Tile servers want to be told which site is asking."""
    response.headers["Content-Security-Policy"] = _POLICY.replace("img-src", f"img-src {origin}")
    response.headers["Referrer-Policy"] = "strict-origin"


def _guard(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Referrer-Policy", "same-origin")
    response.headers.setdefault("Cache-Control", "no-store")
    return response
