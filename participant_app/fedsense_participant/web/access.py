"""Who gets in: a browser on this machine that was given the launch token, and no web page."""

import secrets
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import urlencode
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import redirect, request, session
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.wrappers import Request, Response

from fedsense_ui import error_page

LOOPBACK = "127.0.0.1"

_USE_THE_LINK = "Open this app with the address that `fedsense join` printed."


class AccessGuard:
    """Browsers send a cookie to every port of a host, so the app lives under a secret `root`.

    Its cookie is confined to that path, where no other server on this machine will see it.
    """

    def __init__(self) -> None:
        self.root = f"/{secrets.token_urlsafe(9)}"
        self.token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """A token good for one use, since other users can read a browser's command line."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    def address(self, port: int, path: str, token: str) -> str:
        return f"http://{LOOPBACK}:{port}{self.root}{path}?{urlencode({'token': token})}"

    def around(self, app: WSGIApplication) -> WSGIApplication:
        mounted = DispatcherMiddleware(_refusal(_USE_THE_LINK), {self.root: app})

        def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            headers = Request(environ).headers
            host, port = headers.get("Host"), environ["SERVER_PORT"]
            # Another site's name may be made to resolve to this machine.
            is_ours = host in (f"{LOOPBACK}:{port}", f"localhost:{port}")
            if not is_ours or headers.get("Origin") not in (None, f"http://{host}"):
                return _refusal("This app answers only its own pages.")(environ, start_response)
            return mounted(environ, start_response)

        return guarded

    def admit(self) -> Response | None:
        """Runs before each request. A token is swapped for a cookie, and leaves the address bar."""
        given = request.args.get("token", "")
        if request.method == "GET" and self._is_token(given):
            session["admitted"] = True
            return redirect(request.script_root + request.path)
        if session.get("admitted") or request.endpoint in ("static", "ui.static"):
            return None
        return error_page(HTTPStatus.FORBIDDEN, _USE_THE_LINK)

    def _is_token(self, given: str) -> bool:
        if given in self._tickets:
            self._tickets.discard(given)
            return True
        return secrets.compare_digest(given.encode(), self.token.encode())


def _refusal(text: str) -> Response:
    return Response(text, HTTPStatus.FORBIDDEN, mimetype="text/plain")
