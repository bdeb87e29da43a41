"""The app, and serving it on loopback beside the home's agents."""

import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from flask import Flask, Response, flash, redirect, request, session
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response as AnyResponse

import fedsense_ui
from fedsense.data.advice import choices, span_in_words
from fedsense.errors import BadInputError, FedsenseError, NotFoundError
from fedsense.limits import LIMITS
from fedsense_participant.consent import listed
from fedsense_participant.http_server import serve
from fedsense_participant.jobs.manager import JobManager, Listener
from fedsense_participant.participant import Participant
from fedsense_participant.web import account, data_picker, join, limits, privacy, sensors, tasks
from fedsense_participant.web.access import LOOPBACK, AccessGuard
from fedsense_participant.web.context import Context
from fedsense_ui.filters import sentence


@dataclass(frozen=True)
class App:
    context: Context
    guard: AccessGuard
    port: int

    def url(self, path: str = "/") -> str:
        """Whoever has it may use the app, until it stops."""
        return self.guard.address(self.port, path, self.guard.token)

    def open_in_browser(self, path: str = "/") -> None:
        # Without a screen, a text browser would take over the terminal.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ):
            address = self.guard.address(self.port, path, self.guard.ticket())
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()


@contextmanager
def serving(
    participant: Participant, port: int = 0, listener: Listener | None = None
) -> Iterator[App]:
    """During the block the app answers, and the home's tasks run. Port 0 is any free one."""
    jobs, guard = JobManager(participant.home, listener=listener), AccessGuard()
    context = Context(participant, jobs)
    with serve(guard.around(create_app(context, guard)), LOOPBACK, port) as port, jobs:
        yield App(context, guard, port)


def create_app(context: Context, guard: AccessGuard) -> Flask:
    app = Flask(__package__)
    app.extensions["fedsense"] = context
    app.config.update(SESSION_COOKIE_PATH=guard.root, MAX_CONTENT_LENGTH=LIMITS.data_bytes)
    app.before_request(guard.admit)
    fedsense_ui.install(app, secret=secrets.token_bytes(32), cookie="fedsense-participant")
    for pages in (tasks, join, data_picker, limits, sensors, privacy, account):
        app.register_blueprint(pages.routes)
    app.context_processor(lambda: {"home": context.participant.home, "setups": context.setups})
    app.add_template_filter(listed)
    app.add_template_filter(span_in_words, "span")
    app.add_template_global(choices)
    app.register_error_handler(FedsenseError, _explain)
    app.register_error_handler(OSError, _explain)
    app.register_error_handler(HTTPException, _refuse)
    return app


def _explain(error: Exception) -> AnyResponse:
    """An action that fails leads back to its page, with the reason."""
    page = request.referrer or ""
    if request.method == "POST" and page.startswith(request.url_root):
        flash(sentence(error), "bad")
        return redirect(page)
    status = HTTPStatus.BAD_REQUEST if isinstance(error, BadInputError) else HTTPStatus.BAD_GATEWAY
    status = HTTPStatus.NOT_FOUND if isinstance(error, NotFoundError) else status
    return fedsense_ui.error_page(status, str(error), "layout.html")


def _refuse(error: HTTPException) -> Response:
    layout = "layout.html" if session.get("admitted") else "ui/base.html"
    return fedsense_ui.error_page(error.code or 500, error.description or "", layout)
