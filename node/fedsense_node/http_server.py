"""Serving a node's small HTTP interface."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socket import AF_INET, AF_INET6, create_server
from ssl import SSLContext

from flask import Flask, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from fedsense.api import Failure
from fedsense.errors import BadInputError, FedsenseError
from fedsense.http_errors import status_of
from fedsense.limits import LIMITS


@contextmanager
def serving(app: Flask, host: str, port: int, tls: SSLContext | None = None) -> Iterator[int]:
    """The app answers during the block, on the port that it yields. Port 0 is any free one.

    Errors that it raises are answered as the platform's are, so a `Transport` raises them again.
    """
    try:
        family = AF_INET6 if ":" in host else AF_INET
        bound = create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInputError(f"cannot listen on {host}, port {port}: {why}") from None
    app.register_error_handler(FedsenseError, _explain)
    with bound:
        port = bound.getsockname()[1]
        server = make_server(
            host, port, app, threaded=True, request_handler=_Handler, fd=bound.fileno()
        )
        if tls is not None:
            # The handshake is left to each connection's thread, so a slow one holds up no other.
            server.socket = tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
            server.ssl_context = tls
        thread = threading.Thread(target=server.serve_forever, name=app.name, daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.shutdown()
            thread.join()  # It closes the socket as it ends, which frees the port.


class _Handler(WSGIRequestHandler):
    timeout = LIMITS.stall_seconds

    def log(self, *entry: object) -> None:
        """A line for each request would drown what the node has to say."""


def _explain(error: FedsenseError) -> Response:
    failure = Failure(error=str(error))
    return Response(failure.to_bytes(), status_of(error), mimetype="application/json")
